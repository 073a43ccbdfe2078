"""The "CVAT for video" XML of a job, a task or a project.

CVAT exports a box for every frame that a track is on, and none for a deleted frame. Files that are made for importing
into CVAT have only keyframes.
"""

import re
from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import replace
from itertools import pairwise
from pathlib import Path
from typing import NamedTuple

from lxml import etree

from tfdet.core.errors import Error
from tfdet.core.records import Box
from tfdet.core.words import count, some
from tfdet.data.entries import Entry, Problems, Units, Video
from tfdet.data.files.clips import Videos, blank_frames, check_length, listed_video, place
from tfdet.data.files.parsing import class_name, flag, stated_size, whole
from tfdet.data.files.paths import path_parts
from tfdet.data.formats.cvat_shapes import object_tags, rectangle, report_shape
from tfdet.data.formats.shapes import CENTRE, Keyframe, interpolate


class _Track(NamedTuple):
    """`is_interpolated` says that CVAT filled in some of its boxes."""

    label: str
    id: int
    keys: list[Keyframe]
    is_interpolated: bool


def read(path: Path, root: etree._Element, videos: Videos, problems: Problems) -> list[Entry]:
    reader = _Reader(path, root, videos, problems)
    try:
        tasks = root.findall("meta/project/tasks/task")
        return reader.project(tasks) if len(tasks) > 1 else reader.task()
    except ValueError as error:
        raise Error(f"Its frames are not clear: {error}.") from error


class _Reader:
    def __init__(self, path: Path, root: etree._Element, videos: Videos, problems: Problems) -> None:
        self._path, self._root, self._videos, self._problems = path, root, videos, problems
        self._tags = object_tags(path, root, problems)

    def task(self) -> list[Entry]:
        path, meta = self._path, next(self._root.iterchildren("meta"), self._root)
        if not (numbered := self._entries(meta, self._root.findall("track"), 0)):
            raise Error("It has no tracks of boxes, and no images.")
        names = [meta.findtext(tag) or "" for tag in (".//source", ".//task/name")]
        names.append(path.parent.name if path.stem == "annotations" else path.stem)
        return self._place(self._videos.find(path, names, path.parent), meta, numbered)

    def project(self, tasks: list[etree._Element]) -> list[Entry]:
        """Within a subset, each task's frames are numbered on from the last one's, in tracks and in file names."""
        tracks = defaultdict(list)
        for track in self._root.iterchildren("track"):
            tracks[track.get("task_id")].append(track)
        if not tracks.keys() <= {task.findtext("id") for task in tasks}:
            raise ValueError("a track belongs to none of the project's tasks. Export each task on its own")
        subsets = [(task.findtext("subset") or "default").replace("/", "-") for task in tasks]
        offsets: Counter[str] = Counter()
        entries = []
        for task, subset in zip(tasks, subsets, strict=True):
            offset, frames, size = offsets[subset], _frames(task, []), whole(task.findtext("size"), "<size>")
            offsets[subset] += frames.start + frames.step * size
            numbered = self._entries(task, tracks[task.findtext("id")], offset)
            if any(frame not in frames for frame in numbered):
                raise ValueError(f"task {task.findtext('id')} has boxes beyond its frames. Export each task on its own")
            if len(set(subsets)) > 1:
                for entry in numbered.values():
                    entry.join(self._path.parent, subset)
            entries += self._place_task(task, numbered, offset, subset) if numbered else []
        if not entries:
            raise Error("It has no tracks of boxes, and no images.")
        return entries

    def _entries(self, meta: etree._Element, elements: list[etree._Element], offset: int) -> dict[int, Entry]:
        """An entry for each frame, by its number in the video. Empty if no track has a box."""
        if not (tracks := self._tracks(elements, offset)):
            return {}
        shown = _frames(meta, [key for track in tracks for key in track.keys])
        frames: Sequence[int] = shown
        if self._has_every_box(tracks, shown.step):
            if deleted := _deleted(tracks, shown):
                frames = [frame for frame in shown if frame not in deleted]
                reason = f"Its tracks pass over {count(len(deleted), 'frame')} ({some(sorted(deleted))})"
                self._report("deleted-frames", f"{reason}, taken to be deleted in CVAT and left unlabelled.")
            for track in tracks:
                track.keys[-1] = track.keys[-1]._replace(continues=False)
        size = stated_size(*(meta.findtext(f".//original_size/{side}") for side in ("width", "height")))
        boxes = interpolate([track.keys for track in tracks], frames)
        entries = blank_frames(frames, self._path, size, Units.CONTINUOUS)
        for index, at, shape in boxes:
            entries[frames[at]].add(Box(tracks[index].label, shape.enclosed(CENTRE), track=tracks[index].id))
        return entries

    def _tracks(self, elements: list[etree._Element], offset: int) -> list[_Track]:
        tracks = []
        for track in elements:
            shapes = list(track.iterchildren(*self._tags))
            try:
                keys = sorted((_keyframe(shape, offset) for shape in shapes), key=lambda key: key.frame)
                label, id = class_name(track.get("label"), "label"), whole(track.get("id"), "id")
                if keys:
                    tracks.append(_Track(label, id, keys, any(shape.get("keyframe") == "0" for shape in shapes)))
            except ValueError as error:
                self._report("bad-object", f"Skipped the track on line {track.sourceline}: {error}.")
            for tag in sorted({shape.tag for shape in track} - {*self._tags, "attribute"}):
                what = f"Skipped track {track.get('id')}, a {tag} of {track.get('label')!r}"
                report_shape(self._path, what, self._problems)
        return tracks

    def _has_every_box(self, tracks: Sequence[_Track], step: int) -> bool:
        """Whether the file is as CVAT exports it, and not only keyframes."""
        if any(track.is_interpolated for track in tracks):
            return True
        gaps = [b.frame - a.frame > step for track in tracks for a, b in pairwise(track.keys) if a.shown]
        if any(gaps):
            return self._root.find("meta/dumped") is not None and 2 * sum(gaps) < len(gaps)
        return self._root.find("track/*[@keyframe]") is not None

    def _place_task(self, task: etree._Element, numbered: dict[int, Entry], offset: int, subset: str) -> list[Entry]:
        names = [task.findtext(tag) or "" for tag in ("source", "name")]
        numbers = range(offset + min(numbered), offset + max(numbered) + 1)
        title = "-".join(path_parts(f"{task.findtext('id')}/{names[1]}"))
        if video := self._videos.part(self._path.parent / "images" / subset, numbers, title):
            renumbered = {offset + frame: entry for frame, entry in numbered.items()}
            return place(video, renumbered, numbers.start, self._problems)
        return self._place(self._videos.find(self._path, names), task, numbered)

    def _place(self, video: Video, meta: etree._Element, numbered: dict[int, Entry]) -> list[Entry]:
        if meta.findtext(".//mode") == "annotation" and video.clip and video.clip.files:
            return self._place_images(video, list(video.clip.files), meta, numbered)
        return place(video, numbered, 0, self._problems)

    def _place_images(
        self, video: Video, files: list[Path], meta: etree._Element, numbered: dict[int, Entry]
    ) -> list[Entry]:
        """A task of images. The file does not name them, and CVAT sorts them by character unless told otherwise."""
        remedy = 'Export it as "CVAT for images", which names each one.'
        ordered = sorted(files, key=lambda file: file.name)
        if ordered != files:
            reason = f"Its pictures were taken in CVAT's default order, by character: {some(f.name for f in ordered)}."
            self._report(
                "unsure-order", f"{reason} If the task was sorted otherwise, its boxes are misplaced. {remedy}"
            )
            video = listed_video(video.home, ordered)
        shown = _frames(meta, [])
        is_part = meta.find("job") is not None or shown.start > 0 or shown.step > 1
        # The pictures are those that were exported, or all that were uploaded.
        if len(files) == len(numbered):
            places = dict(enumerate(numbered.values()))
        elif len(files) == len(shown) and all(frame in shown for frame in numbered):
            places = {shown.index(frame): entry for frame, entry in numbered.items()}
        elif is_part and len(files) > max(numbered) and min(numbered) >= 0:
            places = numbered
        else:
            raise Error(f"It is for {count(len(numbered), 'image')}, but {video.home} has {len(files):,}. {remedy}")
        # Without a track that goes from one picture to the next, they may be unrelated.
        lengths = Counter(box.track for entry in numbered.values() for box in entry.boxes or ())
        is_video = max(lengths.values(), default=0) > 1
        for frame, entry in places.items():
            entry.image = ordered[frame]
            if is_video:
                entry.video, entry.frame = video, frame
            else:
                entry.boxes = [replace(box, track=None) for box in entry.boxes or ()]
        return list(places.values())

    def _report(self, kind: str, reason: str) -> None:
        self._problems.add(self._path, kind, reason)


def _deleted(tracks: Sequence[_Track], frames: range) -> set[int]:
    """The frames without any box on which an exported track should have had one."""
    passed: set[int] = set()
    for track in tracks:
        # A single shape is exported as a track too, and does not always get the `outside` box that would end it.
        ends = [key.frame for key in track.keys[1:]] + [frames.stop] * track.is_interpolated
        for key, end in zip(track.keys, ends, strict=False):
            if key.shown:
                passed.update(range(int(key.frame), min(int(end), frames.stop), frames.step))
    return passed - {key.frame for track in tracks for key in track.keys if key.shown}


def _frames(meta: etree._Element, keys: list[Keyframe]) -> range:
    """Those that the task or job showed, by their numbers in the video. A track may end just after them."""
    used, last = [int(key.frame) for key in keys if key.shown], max((key.frame for key in keys), default=0)
    start = whole(meta.findtext(".//start_frame") or 0, "<start_frame>")
    stop = whole(meta.findtext(".//stop_frame") or last, "<stop_frame>")
    step = re.search("step *= *([1-9][0-9]{0,8})", meta.findtext(".//frame_filter") or "")
    start, stop = min([start, *used]), max([stop, *used])
    check_length(max(stop, -start))
    frames = range(start, stop + 1, int(step[1]) if step else 1)
    if stray := [frame for frame in used if frame not in frames]:
        raise ValueError(f"it has a box on frame {stray[0]}, which its <frame_filter> leaves out")
    return frames


def _keyframe(shape: etree._Element, offset: int) -> Keyframe:
    inside = not flag(shape.get("outside"), "outside")
    return Keyframe(whole(shape.get("frame"), "frame") - offset, rectangle(shape), inside, inside)
