"""Comparing paths as other machines write them, and the shortest names that tell files apart."""

import re
import unicodedata
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Generic, TypeVar

from tfdet.data.entries import Entry, Video

# Folders that say what kind of file they hold, and nothing about which.
KINDS = frozenset(
    {"annotations", "annotation", "annots", "anns", "labels", "label", "xml", "xmls"}
    | {"jpegimages", "pngimages", "images", "image", "imgs", "img"}
    | {"image_2", "label_2", "labels_with_ids"}
)

Place = tuple[str, ...]
T = TypeVar("T")
_TFRECORD = re.compile(r"(?i)(\.(tf)?rec(ord)?s?([-_.][0-9]+(-of-[0-9]+)?)?|^[^.]+-[0-9]{5}-of-[0-9]{5})(\.gz(ip)?)?$")


def is_tfrecord(path: Path) -> bool:
    return bool(_TFRECORD.search(path.name))


def spelt_out(name: str) -> str:
    """A file name as text. Under an ASCII locale, Python lists a UTF-8 name as escaped bytes."""
    return name.encode(errors="surrogateescape").decode(errors="surrogateescape")


def fold(name: str) -> str:
    """A name as Windows and macOS compare it."""
    return name.lower() if name.isascii() else unicodedata.normalize("NFC", spelt_out(name)).casefold()


def path_parts(stated: str) -> list[str]:
    """The folders and name of a path as any system writes it, without the steps that lead elsewhere."""
    return [part for part in re.split(r"[\\/]+", stated.strip().strip('"')) if part not in ("", ".", "..")]


def nearest(candidates: Sequence[Path], file: Path) -> list[Path]:
    """Those that share the most leading folders with `file`."""

    def shared(other: Path) -> int:
        pairs = zip(other.parts[:-1], file.parts[:-1], strict=False)
        return next((depth for depth, (a, b) in enumerate(pairs) if a != b), min(len(other.parts), len(file.parts)) - 1)

    depths = [shared(candidate) for candidate in candidates]
    deepest = max(depths, default=0)
    return [candidate for candidate, depth in zip(candidates, depths, strict=True) if depth == deepest]


class Endings(Generic[T]):
    """Things by every ending of their paths, with and without the suffix."""

    def __init__(self, items: Iterable[tuple[Path, T]]) -> None:
        by_name = defaultdict(list)
        for item in items:
            for name in {fold(item[0].stem), fold(item[0].name)}:
                by_name[name].append(item)
        # For an ending, read backwards, what has it by the next folder. Filled as needed, since most names are unique.
        self._steps: dict[Place, dict[str, list[tuple[Path, T]]]] = {(): by_name}

    def find(self, stated: str) -> tuple[list[T], int]:
        """The things whose paths end most like `stated`, and how many parts they share with it."""
        found: list[tuple[Path, T]] = []
        ending: Place = ()
        for part in map(fold, reversed(path_parts(stated))):
            if (step := self._steps.get(ending)) is None:
                step = defaultdict(list)
                for item in found:
                    step[fold(item[0].parts[max(0, len(item[0].parts) - len(ending) - 1)])].append(item)
                if len(found) > 1:
                    self._steps[ending] = step
            if part not in step:
                break
            found, ending = step[part], (*ending, part)
        return [thing for _, thing in found], len(ending)


def name_entries(entries: Sequence[Entry]) -> tuple[dict[Entry, str], dict[Video | None, str]]:
    """A frame is named after its video. An image has its file name, and as many folders before it as make it unique."""
    homes = {entry.video.home: entry.video.home for entry in entries if entry.video}
    by_home = _shortest(homes, ())
    videos: dict[Video | None, str] = {entry.video: by_home[entry.video.home] for entry in entries if entry.video}
    names = {
        entry: spelt_out(
            "/".join((videos[entry.video], *(entry.image.parts[len(entry.video.home.parts) :] or [entry.image.name])))
        )
        for entry in entries
        if entry.video and not entry.video.inferred
    }
    stills = [entry for entry in entries if entry not in names]
    for standing in sorted({entry.standing for entry in stills}, reverse=True):
        names |= _shortest({entry: entry.image for entry in stills if entry.standing == standing}, names.values())
    return names, videos


def _shortest(paths: Mapping[T, Path], taken: Iterable[str]) -> dict[T, str]:
    """The paths must differ."""
    used = set(taken)
    names: dict[T, str] = {}
    pending, depth = list(paths), 1
    while pending:
        claims = defaultdict(list)
        for item in pending:
            claims[spelt_out("/".join(paths[item].parts[-depth:]))].append(item)
        pending, depth = [], depth + 1
        for name, claimants in claims.items():
            if len(claimants) == 1 and name not in used:
                names[claimants[0]] = name
                used.add(name)
            else:
                pending.extend(claimants)
    return names
