"""ImageNet VID and DET: `Data/TASK/NAME.JPEG`, `Annotations/TASK/NAME.xml`, and perhaps lists in `ImageSets/`.

Where there are lists, only what they name is opened.
"""

import os
import re
from collections import Counter
from collections.abc import Iterator
from functools import lru_cache
from pathlib import Path
from typing import NamedTuple

from tfdet.core.console import progress
from tfdet.core.errors import Error
from tfdet.core.images import SUFFIXES, natural_order
from tfdet.core.words import count
from tfdet.data.entries import Entry, Problems, Units, Video
from tfdet.data.files.clips import MAX_FRAMES, folder_video
from tfdet.data.files.parsing import read_xml, skipping
from tfdet.data.files.paths import path_parts
from tfdet.data.files.sources import Files
from tfdet.data.formats import voc, wordnet
from tfdet.data.splits.lists import list_lines
from tfdet.data.splits.names import USUAL_NAMES

_TASKS = ("VID", "DET")
_NUMBER = re.compile("[0-9]{1,9}")
_order = lru_cache(100_000)(natural_order)


class _Folder(NamedTuple):
    """One folder of annotations, and its twin of images. Both hold file names by stem, in natural order."""

    task: str
    parts: tuple[str, ...]
    label_folder: Path
    image_folder: Path
    labels: dict[str, str]
    images: dict[str, str]
    video: Video | None
    frames: dict[str, int]


def read(files: Files, problems: Problems) -> list[Entry]:
    return [entry for home in files.imagenet for entry in _Reader(home, files.encoding, problems).entries()]


class _Reader:
    def __init__(self, home: Path, encoding: str | None, problems: Problems) -> None:
        self._home, self._encoding, self._problems = home, encoding, problems
        self._tasks = [task for task in _TASKS if (home / "Annotations" / task).is_dir()]
        self._folder = lru_cache(64)(self._open_folder)
        self._videos: dict[tuple[str, ...], Video] = {}
        self._entries: dict[tuple[str, ...], Entry | None] = {}
        self._foreign: Counter[str] = Counter()

    def entries(self) -> list[Entry]:
        lists = [self._home / "ImageSets" / name for name in _names(self._home / "ImageSets", {".txt"}).values()]
        for path in lists:
            self._read_list(path)
        if self._entries:
            self._report_unlisted()
        else:
            self._read_folders()
        if self._foreign:
            reason = (
                f"Skipped {count(self._foreign['objects'], 'object')} of classes that VID lacks, "
                f"and {count(self._foreign['images'], 'image')} with no others."
            )
            self._problems.add(self._home / "Annotations" / "DET", "other-class", reason)
        return [entry for entry in self._entries.values() if entry]

    def _read_list(self, path: Path) -> None:
        lines = {at: line for at, line in list_lines(path, self._encoding).items() if not line.startswith("#")}
        rows = {at: _columns(line) for at, line in lines.items()}
        # Some lists have one line for each whole video.
        whole = all(row[1] == 0 for row in rows.values()) and len({row[0] for row in rows.values()}) == len(rows)
        name = path.stem if path.stem.endswith(("frames", "videos")) else path.stem.removeprefix("VID_")
        unknown = []
        # By name, so that each folder is listed once even if the lines are shuffled.
        for at in progress(sorted(rows, key=lambda at: rows[at][0]), f"Reading {path.name}"):
            if not (found := list(self._listed(*rows[at], whole, path.stem))):
                unknown.append(at)
            for place, (folder, stem) in enumerate(found, at * MAX_FRAMES):
                if entry := self._entry(folder, stem):
                    entry.join(self._home, name, place)
        if unknown:
            reason = f"Skipped {count(len(unknown), 'line')} with no annotation, from line {min(unknown)}: "
            self._problems.add(path, "bad-list-line", f"{reason}{lines[min(unknown)]!r}.")
        if len(unknown) == len(rows):
            self._problems.add(path, "empty-split", "It lists no image of this data set, so it is not a split.")

    def _listed(self, name: str, frame: int | None, whole: bool, hint: str) -> Iterator[tuple[_Folder, str]]:
        parts = tuple(path_parts(name))
        if frame is None and parts:
            for task in sorted(self._tasks, key=lambda task: task not in hint):
                folder = self._folder(task, parts[:-1])
                if stem := next((s for s in (parts[-1], os.path.splitext(parts[-1])[0]) if s in folder.labels), None):
                    yield folder, stem
                    return
        folder = self._folder("VID", parts)
        if frame is None or whole:
            yield from ((folder, stem) for stem in folder.labels)
        elif "000000" in folder.frames or not folder.images:
            yield from ((folder, stem) for stem in [f"{frame:06d}"] if stem in folder.labels)
        else:  # The frames have names of the user's own.
            yield from ((folder, stem) for stem in list(folder.images)[frame : frame + 1] if stem in folder.labels)

    def _report_unlisted(self) -> None:
        used = {key[:2] for key in self._entries}
        for task in self._tasks:
            for part in sorted((self._home / "Annotations" / task).iterdir()):
                if part.is_dir() and not part.name.startswith(".") and (task, part.name) not in used:
                    self._problems.add(part, "unlisted-folder", "No list in ImageSets names it, so it was not read.")

    def _read_folders(self) -> None:
        for task in self._tasks:
            labelled = _folders(self._home / "Annotations" / task)
            for parts in progress(labelled, f"Reading {task}"):
                folder = self._folder(task, parts)
                split = next((part for part in parts if part.lower() in USUAL_NAMES), None)
                if task == "DET" and "VID" in self._tasks and split not in (None, "train"):
                    split = f"DET_{split}"  # Still images help to train a video model, but do not validate it.
                for stem in folder.labels:
                    if entry := self._entry(folder, stem):
                        entry.join(Path(task), split)
            self._report_unlabelled(task, set(labelled))

    def _report_unlabelled(self, task: str, labelled: set[tuple[str, ...]]) -> None:
        """Once for a whole tree, such as the test set. A labelled clip's own frames are counted elsewhere."""
        spare: Counter[tuple[str, ...]] = Counter()
        for parts in _folders(self._home / "Data" / task):
            if parts not in labelled or task == "DET":
                folder = self._folder(task, parts)
                spare[parts[:1]] += len(folder.images.keys() - folder.labels.keys())
        for parts, images in (+spare).items():
            reason = f"It has {count(images, 'image')} without an annotation, left out of training and scoring."
            self._problems.add(self._home.joinpath("Data", task, *parts), "unlabelled", reason)

    def _open_folder(self, task: str, parts: tuple[str, ...]) -> _Folder:
        label_folder, image_folder = (self._home.joinpath(kind, task, *parts) for kind in ("Annotations", "Data"))
        labels, images = _names(label_folder, {".xml"}), _names(image_folder, SUFFIXES)
        if task == "DET":
            return _Folder(task, parts, label_folder, image_folder, labels, images, None, {})
        video = self._videos.setdefault(parts, folder_video(image_folder, list(images.values())))
        frames = {stem: frame for frame, stem in enumerate(images or labels)}
        if not images and all(_NUMBER.fullmatch(stem) and int(stem) < MAX_FRAMES for stem in labels):
            frames = {stem: int(stem) for stem in labels}
        return _Folder(task, parts, label_folder, image_folder, labels, images, video, frames)

    def _entry(self, folder: _Folder, stem: str) -> Entry | None:
        key = (folder.task, *folder.parts, stem)
        if key not in self._entries:
            self._entries[key] = None
            label = folder.label_folder / folder.labels[stem]
            with skipping(label, self._problems):
                self._entries[key] = self._parse(folder, stem, label)
        return self._entries[key]

    def _parse(self, folder: _Folder, stem: str, label: Path) -> Entry | None:
        if not voc.recognises(root := read_xml(label, self._encoding)):
            raise Error(f"Its outer element is <{root.tag}>, not <annotation>.")
        annotation = voc.parse(label, root, self._problems)
        boxes = wordnet.with_names(annotation.boxes)
        if boxes and folder.task == "DET" and "VID" in self._tasks:
            kept = [box for box in boxes if not wordnet.is_id(box.label)]
            self._foreign += Counter(objects=len(boxes) - len(kept), images=not kept)
            if not (boxes := kept):
                return None  # DET's training images are not labelled for every class, so this is not known to be empty.
        image = folder.image_folder / folder.images.get(stem, f"{stem}.JPEG")
        entry = Entry(image, label, stem in folder.images, annotation.size, boxes, Units.FROM_ZERO)
        if stem in folder.frames:
            entry.video, entry.frame = folder.video, folder.frames[stem]
        return entry


def _columns(line: str) -> tuple[str, int | None]:
    """The name, which may hold spaces, and the frame's number if there are four columns."""
    for columns in (4, 2):
        name, *numbers = line.rsplit(maxsplit=columns - 1)
        if len(numbers) == columns - 1 and all(map(_NUMBER.fullmatch, numbers)):
            return name, int(numbers[1]) if columns == 4 else None
    return line, None


def _names(folder: Path, suffixes: frozenset[str] | set[str]) -> dict[str, str]:
    try:
        names = [name for name in os.listdir(folder) if not name.startswith(".")]
    except PermissionError:
        raise
    except (OSError, ValueError):  # A list may name anything.
        return {}
    pieces = (os.path.splitext(name) for name in sorted(names, key=_order))
    return {stem: stem + suffix for stem, suffix in pieces if suffix.lower() in suffixes}


def _folders(top: Path) -> list[tuple[str, ...]]:
    """`top` and every folder below it, as paths from there. Links are followed, but to each folder only once."""
    found: dict[str, tuple[str, ...]] = {}
    for folder, below, _ in os.walk(top, followlinks=True):
        parts = Path(folder).relative_to(top).parts
        is_new = found.setdefault(os.path.realpath(folder), parts) == parts
        below[:] = sorted((name for name in below if is_new and not name.startswith(".")), key=_order)
    return list(found.values())
