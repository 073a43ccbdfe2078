"""Split lists: text files that name one image, or one clip, a line."""

import re
from collections import Counter, defaultdict
from collections.abc import Sequence
from pathlib import Path

from tfdet.core.errors import Error
from tfdet.core.images import is_image
from tfdet.core.words import count
from tfdet.data.entries import Entry, Problems
from tfdet.data.files.parsing import read_lines
from tfdet.data.files.paths import Endings
from tfdet.data.files.sources import Files
from tfdet.data.splits.names import USUAL_NAMES, role

_PER_CLASS_LINE = re.compile(r".+\s(-1|0|1)")


def assign(files: Files, entries: Sequence[Entry], problems: Problems) -> None:
    """Put the entries into the splits that the lists among `files` give them."""
    labels = {entry.source for entry in entries}
    lists: dict[Path, list[Path]] = defaultdict(list)
    for file in files.labels(".txt"):
        if file not in labels and (home := _home(file)):
            lists[home].append(file)
    for home, paths in lists.items():
        depth = len(home.parts)
        if inside := [e for e in entries if home.parts in (e.image.parts[:depth], e.source.parts[:depth])]:
            index = Index(inside)
            for path in paths:
                _assign(path, home, members(path, index, files.encoding, problems), problems)


def _assign(path: Path, home: Path, listed: Sequence[Entry], problems: Problems) -> None:
    overruled = 0
    for entry in listed:
        if not entry.settled:
            entry.join(home, path.stem)
        elif not any(role(name) == role(path.stem) for _, name in entry.splits):
            overruled += 1
    if overruled:
        reason = f"It was not used, since the YAML file decides the splits. They differ on {count(overruled, 'image')}."
        problems.add(path, "unused-split", reason)


def _home(file: Path) -> Path | None:
    """The folder whose images `file` lists, if it is a split list."""
    folder, above = file.parent, file.parent.parent
    if above.name.lower() == "imagesets":
        return above.parent if folder.name.lower() == "main" else None
    if folder.name.lower() == "imagesets":
        return above
    return folder if file.stem.lower() in USUAL_NAMES else None


class Index:
    """What a line can name: an entry, by its image or by a label file of its own, or all the entries of a video."""

    def __init__(self, entries: Sequence[Entry]) -> None:
        uses = Counter(entry.source for entry in entries)
        videos = defaultdict(list)
        named: list[tuple[Path, list[Entry]]] = []
        for entry in entries:
            own = [entry]
            named.append((entry.image, own))
            if uses[entry.source] == 1:
                named.append((entry.source, own))
            if entry.video:
                videos[entry.video.home].append(entry)
        self._endings = Endings([*named, *videos.items()])

    def find(self, line: str, folder: str = "") -> list[list[Entry]]:
        """What lies in a `folder` of that name comes first."""
        found = list({id(group): group for group in self._endings.find(line)[0]}.values())
        found = [group for group in found if folder in group[0].image.parts[-3:-1]] or found
        if not found and is_image(Path(line)):  # A label file does not say what suffix its image has, or had.
            return self.find(line.rpartition(".")[0])
        best = max((group[0].standing for group in found), default=None)
        # Two label files may both have an image, which becomes one entry later.
        return list({(it[0].image, len(it)): it for it in found if it[0].standing == best}.values())


def members(path: Path, index: Index, encoding: str | None, problems: Problems) -> list[Entry]:
    lines = list_lines(path, encoding)
    if "_" in path.stem and all(_PER_CLASS_LINE.fullmatch(line) and not index.find(line) for line in lines.values()):
        return []
    listed: list[Entry] = []
    # KITTI's unlabelled test images have the same numbers as its labelled ones.
    folder = "testing" if role(path.stem) == "test" else ""
    for number, line in lines.items():
        # Some tools follow the image with its annotation, or with a number.
        found = index.find(line, folder) or index.find(line.split()[0], folder)
        if len(found) > 1 and line.startswith(("./", ".\\")):
            found = index.find(f"{path.parent}/{line}")
        if len(found) == 1:
            listed.extend(found[0])
        elif not line.startswith("#"):
            fault = "fits several images; put its folder before it" if found else "names no image or annotation"
            problems.add(path, "bad-list-line", f"Skipped line {number}: {line[:200]!r} {fault}.")
    if not listed:
        problems.add(path, "empty-split", "It lists no image of this data set, so it is not a split.")
    return listed


def list_lines(path: Path, encoding: str | None) -> dict[int, str]:
    """A list is never skipped: without it, test images could be trained on."""
    try:
        return read_lines(path, encoding)
    except Error as error:
        raise Error(f"{path}{str(error).removeprefix('It')}") from error
