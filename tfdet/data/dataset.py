"""A data set after reading and repair."""

import re
from collections.abc import Iterable
from dataclasses import dataclass, field
from pathlib import Path

from tfdet.core.errors import Error, suggest
from tfdet.core.records import Problem, Record
from tfdet.data.splits.cuts import cut
from tfdet.data.splits.names import PUBLISHED, TRAIN

EVERYTHING = "all"
UNLISTED = "unlisted"

_RANGE = re.compile(r"(.*?)\s*\[\s*(-?[0-9]+)?\s*:\s*(-?[0-9]+)?\s*\]")
# ImageNet's names for every frame of a split.
_SYNONYMS = [(part, f"VID_{part}_videos", f"VID_{part}_frames") for part in ("train", "val", "test")]


@dataclass(frozen=True)
class Dataset:
    """`splits` has the plain names, such as `test`. `qualified` has each folder's share, such as `VOC2007/test`.

    `labelled_by` names the models whose results were given as labels.
    """

    classes: tuple[str, ...]
    records: tuple[Record, ...]
    splits: dict[str, tuple[Record, ...]]
    problems: tuple[Problem, ...]
    qualified: dict[str, tuple[Record, ...]] = field(default_factory=dict)
    formats: tuple[str, ...] = field(default=(), compare=False)
    label_files: frozenset[Path] = field(default=frozenset(), compare=False)
    labelled_by: tuple[str, ...] = ()

    @property
    def unlisted(self) -> tuple[Record, ...]:
        """The records that no split holds."""
        listed = {record.image for records in self.splits.values() for record in records}
        return tuple(record for record in self.records if record.image not in listed)

    def split(self, name: str) -> tuple[Record, ...]:
        """The records of a split, or of several joined by `+`, each once. Each name may end in a range of frames."""
        if (records := self._known(name)) is not None:
            return records
        parts = [self._part(part.strip().replace("\\", "/")) for part in name.split("+")]
        if len(parts) == 1:
            return parts[0]
        chosen = {record.image: record for records in reversed(parts) for record in records}
        return tuple(chosen[record.image] for record in self.select(chosen))

    def select(self, images: Iterable[str]) -> tuple[Record, ...]:
        """The records with these names, in the data set's order."""
        wanted = set(images)
        return tuple(record for record in self.records if record.image in wanted)

    def _known(self, name: str) -> tuple[Record, ...] | None:
        known = {EVERYTHING: self.records, **self.qualified, **self.splits}
        synonyms = next((group for group in _SYNONYMS if name in group), ())
        found = next((known[other] for other in (name, name.removeprefix("VID_"), *synonyms) if other in known), None)
        return self.unlisted if found is None and name == UNLISTED else found

    def _part(self, name: str) -> tuple[Record, ...]:
        if (records := self._known(name)) is not None:
            return records
        if match := _RANGE.fullmatch(name):
            start, stop = (None if end is None else int(end) for end in match.groups()[1:])
            if records := cut(self._part(match[1]), slice(start, stop)):
                return records
            raise Error(f"{name} holds no labelled frame. A range picks frames of videos by their numbers, from 0.")
        if "[" in name:
            hint = "A range of frames is written as in all[:500] or all[500:]."
        elif any(name in group for group in PUBLISHED[TRAIN]):
            hint = f"Put the list {name}.txt, which comes with MEGA's code, in ImageSets, or give --train-split."
        else:
            hint = suggest(name, self.qualified if "/" in name and self.qualified else [*self.splits, EVERYTHING])
        raise Error(f"The data has no split named {name!r}. {hint}")
