"""Finding the pictures of a labelled video, and making entries for its frames."""

import re
import sys
from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence
from itertools import pairwise
from pathlib import Path
from typing import Any

from tfdet.core.errors import Error
from tfdet.core.images import probe
from tfdet.core.records import Clip
from tfdet.core.video import TILTED, probe_video
from tfdet.core.words import count, some
from tfdet.data.entries import Entry, Problems, Size, Units, Video
from tfdet.data.files.parsing import skipping
from tfdet.data.files.paths import KINDS, fold, nearest, path_parts
from tfdet.data.files.sources import Files

MAX_FRAMES = 2_000_000
# Folders of frames that are named for what they hold, and not for their video.
_FRAME_FOLDERS = KINDS | {"img1", "frames"}
# What every export of CVAT calls a video's frame, counted from 0.
CVAT_FRAME = re.compile(r"frame_[0-9]{6,9}")


class FrameFiles(Sequence[Path]):
    """A folder's frames. A million paths would fill the memory, but clips share the names of their frames."""

    def __init__(self, folder: Path, names: Iterable[str]) -> None:
        self.folder = folder
        self.names = tuple(map(sys.intern, names))

    def __len__(self) -> int:
        return len(self.names)

    def __getitem__(self, index: Any) -> Any:
        if isinstance(index, slice):
            return FrameFiles(self.folder, self.names[index])
        return self.folder / self.names[index]


def folder_video(folder: Path, names: Sequence[str]) -> Video:
    home = folder.parent if folder.name.lower() in _FRAME_FOLDERS else folder
    return Video(home, Clip(folder, range(len(names)), FrameFiles(folder, names)) if names else None)


class Videos:
    """Finds the video file or folder of frames that labels belong to."""

    def __init__(self, files: Files, problems: Problems) -> None:
        self._folders, self._problems = files.images_by_folder, problems
        self._by_name, self._by_home = defaultdict(list), defaultdict(list)
        self._opened: dict[Path, Video] = {}
        for path in (*files.videos, *self._folders):
            for name in {folder_video(path, ()).home.name} if path in self._folders else {path.name, path.stem}:
                self._by_name[fold(name)].append(path)
            for home in (path, *path.parents[:2]):
                self._by_home[home].append(path)
        # Labels that were given without pictures belong to the pictures that were given without labels.
        loose = {file for source in files.sources if source.has_only_pictures for file in source.own}
        apart = [path for path in (*files.videos, *self._folders) if self._folders.get(path, [path])[0] in loose]
        for source in files.sources:
            self._by_home.setdefault(source.root, apart)

    def find(self, label: Path, names: Sequence[str], home: Path | None = None) -> Video:
        """The one that has one of `names`, or else the only one in `home`. If there is none, it gets the first name."""
        names = [name for stated in names for name in path_parts(stated)[-1:]] or [label.stem]
        named = (nearest(self._by_name.get(fold(name), []), label) for name in names)
        found = next(filter(None, named), None) or (self._by_home.get(home, []) if home else [])
        # MOT's frames come before a preview of them, and any other video file before pictures that lie about.
        found = [path for path in found if path.name == "img1"] or found
        found = [path for path in found if path not in self._folders] or found
        if len(found) > 1:
            choices = some(found, 4, " or ")
            raise Error(f"It could belong to {choices}. Name it, or its folder, after one of them.")
        if not found:
            return Video(home if home and home.name == names[0] else label.parent / names[0])
        return self.open(found[0])

    def part(self, folder: Path, numbers: range, name: str) -> Video | None:
        """The frames with these numbers, where one folder has several videos'."""
        stems = {f"frame_{number:06d}" for number in numbers}
        files = [image for image in self._folders.get(folder, []) if image.stem in stems]
        return listed_video(folder / name, files) if files else None

    def open(self, path: Path) -> Video:
        """The same object each time, so that all the records of a video share one clip."""
        if path not in self._opened:
            self._opened[path] = self._open(path)
        return self._opened[path]

    def _open(self, path: Path) -> Video:
        if path in self._folders:
            return folder_video(path, [image.name for image in self._folders[path]])
        try:
            info = probe_video(path)
        except Error as error:
            self._problems.add(path, "bad-video", f"Skipped. It{str(error).removeprefix(str(path))}")
            return Video(path)
        if info.tilt:
            self._problems.add(path, "unsure-rotation", TILTED.format(info.tilt))
        return Video(path, Clip(path, range(info.length)), info)


def listed_video(home: Path, files: Sequence[Path]) -> Video:
    """A video whose labels say which files are its frames, and in what order."""
    return Video(home, Clip(home, range(len(files)), tuple(files)))


def number_in(name: str) -> int | None:
    """The last number in a file's stem."""
    found = re.findall("[0-9]+", name.rpartition(".")[0] or name)
    return int(found[-1]) if found else None


def place(video: Video, numbered: Mapping[int, Entry], first: int, problems: Problems) -> list[Entry]:
    """Make each entry a frame of `video`. They are `numbered` as their labels do it: from `first`."""
    frames = _frames(video.clip, sorted(numbered), first)
    if beyond := [number for number in numbered if number not in frames]:
        fact = f"has {count(len(video.clip.frames), 'frame')}" if video.clip else f"starts at frame {first}"
        reason = f"Skipped the labels of {count(len(beyond), 'frame')}, such as {beyond[0]}: {video.home.name} {fact}."
        problems.add(numbered[beyond[0]].source, "no-such-frame", reason)
    for number, frame in frames.items():
        entry = numbered[number]
        entry.image = video.clip.files[frame] if video.clip and video.clip.files else video.home / f"{frame:06d}"
        entry.present, entry.video, entry.frame = video.clip is not None, video, frame
    return [numbered[number] for number in frames]


def into_videos(entries: list[Entry], files: Files, problems: Problems) -> list[Entry]:
    """CVAT exports a video's labels in image formats too. Without those images, they are frames of the video file."""
    absent = [e for e in entries if not e.video and CVAT_FRAME.fullmatch(e.image.stem)] if files.videos else []
    if not absent or any(entry.present for entry in absent):
        return entries
    videos, lost = Videos(files, problems), set()
    for root in {source.root for source in files.sources}:
        own = [entry for entry in absent if not entry.video and entry.source.is_relative_to(root)]
        numbered = {number_in(entry.image.name) or 0: entry for entry in own}
        if own and len(numbered) == len(own):
            with skipping(own[0].source, problems):
                if (video := videos.find(own[0].source, [root.name], root)).size:
                    reason = f"Labels for images such as {own[0].image.stem} were taken to be for its frames."
                    problems.add(video.home, "frames-of-video", reason)
                    lost |= set(own).difference(place(video, numbered, 0, problems))
    return [entry for entry in entries if entry not in lost]


def into_folder_videos(entries: Sequence[Entry], files: Files, videos: Videos) -> None:
    """Make each entry whose image is present a frame of the folder that holds it."""
    places: dict[Path, tuple[Video, int]] = {}
    for folder in {entry.image.parent for entry in entries if entry.present}:
        video = videos.open(folder)
        places |= {image: (video, frame) for frame, image in enumerate(files.images_by_folder[folder])}
    for entry in entries:
        entry.video, entry.frame = places.get(entry.image, (None, None))


def join_frames(entries: Sequence[Entry], problems: Problems) -> None:
    """Make a video of each folder of images that are named as CVAT names frames, at even steps and of one size."""
    folders = defaultdict(list)
    for entry in entries:
        if entry.present and not entry.video and CVAT_FRAME.fullmatch(entry.image.stem):
            folders[entry.image.parent].append(entry)
    for folder, frames in folders.items():
        frames.sort(key=lambda entry: number_in(entry.image.name) or 0)
        numbers = [number_in(entry.image.name) or 0 for entry in frames]
        steps = Counter(after - before for before, after in pairwise(numbers))
        # A few frames may have been deleted. A share that was drawn at random has steps of all lengths.
        is_even = len(frames) > 2 and 0 not in steps and steps[min(steps)] >= max(2, 0.9 * steps.total() - 1)
        if is_even and _are_one_size(frames):
            video = folder_video(folder, [entry.image.name for entry in frames])
            video.inferred = True
            for frame, entry in enumerate(frames):
                entry.video, entry.frame = video, frame
            reason = f"{frames[0].image.name} to {frames[-1].image.name} were taken to be the frames of one video."
            problems.add(folder, "frames-of-video", reason)


def _are_one_size(entries: Iterable[Entry]) -> bool:
    try:
        return len({probe(entry.image).size for entry in entries}) == 1
    except Error:
        return False


def blank_frames(numbers: Iterable[int], source: Path, size: Size | None, units: Units) -> dict[int, Entry]:
    """Entries without objects, for a reader to fill and then `place`."""
    return {number: Entry(source, source, size=size, boxes=[], units=units) for number in numbers}


def _frames(clip: Clip | None, numbers: Sequence[int], first: int) -> dict[int, int]:
    """The frame that each number means. Files go by their order, unless their names show that some were left out."""
    known = clip.frames if clip else range(MAX_FRAMES)
    by_order = {number: number - first for number in numbers if number - first in known}
    if not clip or not clip.files:
        return by_order
    named = {number: frame for frame, file in enumerate(clip.files) if (number := number_in(file.name)) is not None}
    if len(named) < len(known):
        return by_order
    by_name = {number: named[number] for number in numbers if number in named}
    if min(named) <= 1 and max(named) - min(named) < len(named):
        # Names from 1 may be those of frames from 0, unless the labels reach as far as the names.
        return by_name if len(by_order) < len(numbers) and numbers[-1] == max(named) else by_order
    # Frames that were cut from a longer video may keep their names, while their labels are numbered afresh.
    renumbered = len(by_order) == len(numbers) > len(by_name)
    return by_order if renumbered else by_name or by_order


def check_length(frames: int) -> None:
    if frames > MAX_FRAMES:
        raise Error(f"It speaks of frame {frames:,}, and a video may have {MAX_FRAMES:,}.")
