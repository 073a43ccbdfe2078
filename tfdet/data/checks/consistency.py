"""Faults that show only in a data set as a whole, and ways in which it does not suit the settings."""

import hashlib
import re
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from pathlib import Path

import numpy as np

from tfdet.config import Settings
from tfdet.core.geometry import best_anchor_iou, first_cell_anchors
from tfdet.core.records import Problem, Record
from tfdet.core.words import count, some
from tfdet.data.splits.names import role

_SIDES = re.compile(r"(?<![a-z])(left|right|clockwise|anticlockwise|counterclockwise)(?![a-z])|^[lr](?= )|(?<= )[lr]$")


def alike_classes(records: Sequence[Record]) -> list[Problem]:
    """Names that differ only in case, width, spaces, hyphens, underscores, a final stop or the .0 of a float."""
    spellings = defaultdict(list)
    for label, record in _first_uses(records).items():
        spellings[re.sub(r"[\s_-]|\.0?$", "", unicodedata.normalize("NFKC", label).casefold()) or label].append(
            (label, record)
        )
    return [
        Problem(
            _file(record),
            "alike-classes",
            f"The class {label!r} differs from {first!r} only in case or spacing. They stay two classes.",
        )
        for (first, _), *others in spellings.values()
        for label, record in others
    ]


def never_learnt(records: Sequence[Record]) -> list[Problem]:
    """Classes that have several boxes, all of them crowds."""
    boxes = Counter((box.label, box.crowd) for record in records for box in record.boxes or ())
    crowds = [label for (label, _), total in boxes.items() if total > 1 and (label, False) not in boxes]
    firsts = _first_uses(records) if crowds else {}
    remedy = "so it is never learnt or scored. If they are single objects, clear their crowd flags."
    return [
        Problem(_file(firsts[name]), "only-crowds", f"Every box of {name!r} is a crowd, {remedy}") for name in crowds
    ]


def leaks(splits: Mapping[str, Sequence[Record]]) -> list[Problem]:
    """Images that are in two of training, validation and test, whether listed twice or copied."""
    homes: dict[str, tuple[Record, dict[str, str]]] = {}
    for name, records in splits.items():
        if part := role(name):
            for record in records:
                homes.setdefault(record.image, (record, {}))[1].setdefault(part, name)
    found = [
        Problem(_file(record), "two-splits", f"It is in both {pair[0]} and {pair[1]}.")
        for record, own in homes.values()
        if (pair := _clash(own, own))
    ]
    files = {
        record.path: own for record, own in homes.values() if record.path and (not record.clip or record.clip.files)
    }
    for first, *copies in _copies(files):
        for copy in copies:
            if pair := _clash(files[copy], files[first]):
                found.append(
                    Problem(str(copy), "two-splits", f"It is in {pair[0]}, and its copy {first} in {pair[1]}.")
                )
    return found


def mirrored_classes(records: Sequence[Record], settings: Settings) -> list[Problem]:
    """Classes that a flip would turn into one another, as far as English names show."""
    if not settings.augment.flip:
        return []
    twins = defaultdict(list)
    for label, record in _first_uses(records).items():
        words = re.sub(r"[\s_-]+", " ", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", label)).lower()
        if _SIDES.search(words):
            twins[_SIDES.sub("*", words)].append((label, record, words))
    return [
        Problem(
            _file(group[0][1]),
            "mirrored-classes",
            f"Flipping images would confuse {some((repr(label) for label, *_ in group), between=' with ')}. "
            "Train with augment.flip=false.",
        )
        for group in twins.values()
        if len({words for *_, words in group}) > 1
    ]


def uncovered_objects(records: Sequence[Record], settings: Settings) -> list[Problem]:
    """Objects that every anchor, even centred on them, overlaps so little that it would count as background."""
    objects = [
        (record, box, settings.input.factor(record.size))
        for record in records
        if min(record.size) > 0
        for box in record.boxes or ()
        if not (box.difficult or box.crowd)
    ]
    corners = np.array([box.box for _, box, _ in objects]).reshape(-1, 4)
    sides = (corners[:, 2:] - corners[:, :2]) * np.array([factor for *_, factor in objects])[:, None]
    anchors = settings.model.anchors
    cells = first_cell_anchors(anchors.sizes, anchors.ratios, settings.model.neck.strides, anchors.style)
    missed = np.flatnonzero(best_anchor_iou(sides, np.concatenate(cells)) < settings.loss.rpn.negative_iou)
    by_image = defaultdict(list)
    for index in missed:
        by_image[objects[index][0].image].append(index)
    return [
        Problem(
            _file(objects[first][0]),
            "no-anchor",
            "No anchor covers {}, such as a {!r} of {:.0f}x{:.0f} input pixels. ".format(
                count(1 + len(others), "object"), objects[first][1].label, *sides[first]
            )
            + "If there are many, change model.anchors.sizes, model.anchors.ratios or input.min_size.",
        )
        for first, *others in by_image.values()
    ]


def _file(record: Record) -> str:
    """As precisely as one name can say it."""
    if record.path is None:
        return record.image
    return str(record.path if not record.clip or record.clip.files else record.path / f"{record.frame:06d}")


def _first_uses(records: Sequence[Record]) -> dict[str, Record]:
    first: dict[str, Record] = {}
    for record in records:
        for box in record.boxes or ():
            first.setdefault(box.label, record)
    return first


def _clash(ours: Mapping[str, str], theirs: Mapping[str, str]) -> tuple[str, str] | None:
    """Two splits, by role, that should share nothing."""
    pairs = ((a, b) for a in ours for b in theirs if a != b and ("trainval" not in (a, b) or "test" in (a, b)))
    return next(((ours[a], theirs[b]) for a, b in pairs), None)


def _copies(files: Mapping[Path, Mapping[str, str]]) -> list[list[Path]]:
    """Groups of equal files that span roles. Each test is dearer than the last, and sees only what that left."""
    tests: tuple[Callable[[Path], Hashable], ...] = (
        lambda path: path.stat().st_size,
        _middle,
        lambda path: hashlib.sha256(path.read_bytes()).digest(),
    )

    def spanning(groups: Iterable[list[Path]]) -> list[list[Path]]:
        return [group for group in groups if len(group) > 1 and len({part for p in group for part in files[p]}) > 1]

    groups = spanning([list(files)])
    for test in tests:
        finer = defaultdict(list)
        for number, group in enumerate(groups):
            for path in group:
                finer[number, test(path)].append(path)
        groups = spanning(finer.values())
    return groups


def _middle(path: Path) -> bytes:
    with path.open("rb", buffering=0) as file:
        file.seek(path.stat().st_size // 2)
        return file.read(64)
