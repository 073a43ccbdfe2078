"""The checks and repairs that every format shares. An entry goes in, and a record in upright pixels comes out."""

import math
from collections.abc import Sequence

from tfdet.core.errors import Error
from tfdet.core.images import ImageInfo, verify
from tfdet.core.records import Box, Record
from tfdet.data.entries import Corners, Entry, Problems, Size, Units, Video

UNKNOWN_SIZE = (0, 0)
# Rounding in an export can push a box this far out of its image, which is not worth a word.
_SLACK = 0.5


def to_record(entry: Entry, name: str, video: str | None, problems: Problems, stored_pixels: bool) -> Record | None:
    """None if the image is unreadable. `name` and `video` are what it and its video are called."""
    if not entry.present:
        if not entry.video:
            problems.add(entry.source, "missing-image", f"The image {name!r} was not found, so it is not trained on.")
        boxes = _boxes(entry, entry.size, problems)
        return Record(name, entry.size or UNKNOWN_SIZE, boxes, None, video, entry.frame)
    clip = entry.video.clip if entry.video else None
    if entry.video and entry.video.info:
        path, info, on_stored_pixels = entry.video.home, entry.video.info.picture, entry.video.on_stored_pixels
    else:
        try:
            path, info = entry.image, verify(entry.image)
        except Error as error:
            problems.add(entry.image, "bad-image", f"Skipped. It{str(error).removeprefix(str(entry.image))}")
            return None
        for kind, reason in info.remarks:
            problems.add(path, kind, reason)
        on_stored_pixels = _made_on_stored_pixels(entry, info, problems, stored_pixels)
    if on_stored_pixels:
        boxes = _boxes(entry, info.stored_size, problems)
        boxes = boxes and tuple(_moved(box, _turn(box.box, info)) for box in boxes)
    else:
        boxes = _boxes(entry, info.size, problems)
    if boxes is None:
        reason = "It has no usable labels, so it is left out of training and scoring."
        if entry.format == "YOLO" and entry.source == entry.image:
            reason += f" If it shows no object, an empty {entry.image.stem}.txt among the labels makes it background."
        problems.add(entry.image, "unlabelled", reason)
    return Record(name, info.size, boxes, path, video, entry.frame, clip=clip)


def orient_video(video: Video, frames: Sequence[Entry], problems: Problems, stored_pixels: bool) -> None:
    """Decide once, from all its boxes, whether a video file's labels ignore its rotation."""
    if video.info:
        boxes = [box for entry in frames for box in entry.boxes or ()]
        whole = Entry(video.home, frames[0].source, size=frames[0].size, boxes=boxes, units=frames[0].units)
        whole.upright = frames[0].upright
        video.on_stored_pixels = _made_on_stored_pixels(whole, video.info.picture, problems, stored_pixels)


def _report(entry: Entry, kind: str, reason: str, problems: Problems) -> None:
    """A file that labels many images must say which is meant."""
    if entry.source.stem != entry.image.stem:
        reason = f"{f'Frame {entry.frame} (from 0)' if entry.video else entry.image.name}: {reason}"
    problems.add(entry.source, kind, reason)


def _made_on_stored_pixels(entry: Entry, info: ImageInfo, problems: Problems, if_unsure: bool) -> bool:
    """Whether the labelling tool ignored the EXIF orientation. The stated size tells, or else where the boxes reach."""
    if not entry.boxes:
        return False
    relative = entry.units is Units.FRACTIONS
    if entry.size not in (None, info.size, info.stored_size):
        outcome = "The boxes are fractions, and were scaled to it." if relative else "The boxes were not rescaled."
        reason = "The size is given as {}x{}, but the image is {}x{}. {}".format(*entry.size or (), *info.size, outcome)
        _report(entry, "wrong-size", reason, problems)
    if info.orientation == 1 or entry.upright:
        return False
    frames = (info.stored_size, info.size)
    stored, upright = (entry.size == frame for frame in frames)
    if stored == upright and not relative:
        right, bottom = (max(max(box.box[axis::2]) for box in entry.boxes) for axis in (0, 1))
        stored, upright = (right <= width + _SLACK and bottom <= height + _SLACK for width, height in frames)
    if stored == upright and if_unsure:
        stored, upright = True, False
    fact = f"The image has EXIF orientation {info.orientation}"
    if info.format == "video":
        fact = "The video is turned or mirrored when it is played"
    if stored == upright:
        reason = f"{fact}, and nothing shows whether the labels allow for it. They were taken to; check with --draw."
        _report(entry, "unsure-rotation", reason, problems)
    elif stored:
        _report(entry, "rotated", f"{fact}, which the labels ignore. The boxes were turned upright with it.", problems)
    return stored and not upright


def _moved(box: Box, corners: Corners) -> Box:
    """`dataclasses.replace` would take a tenth of a whole check."""
    return Box(box.label, corners, None, box.difficult, box.crowd, box.track, box.area)


def _turn(corners: Corners, info: ImageInfo) -> Corners:
    """From the stored pixels to the upright ones."""
    x0, y0, x1, y1 = corners
    width, height = info.size
    if info.orientation in (5, 6, 7, 8):
        x0, y0, x1, y1 = y0, x0, y1, x1
    if info.orientation in (2, 3, 6, 7):
        x0, x1 = width - x1, width - x0
    if info.orientation in (3, 4, 7, 8):
        y0, y1 = height - y1, height - y0
    return x0, y0, x1, y1


def _boxes(entry: Entry, size: Size | None, problems: Problems) -> tuple[Box, ...] | None:
    if entry.boxes is None or (entry.boxes and entry.units is Units.FRACTIONS and size is None):
        return None
    kept: dict[Box, None] = {}
    for box in entry.boxes:
        corners, faults = _mend(box.box, size, entry.units)
        if corners:
            before = len(kept)
            kept[_moved(box, corners)] = None
            if len(kept) == before:
                faults = {"repeated-box": "is there twice, and was kept once"}
        for kind, fault in faults.items():
            where = ", ".join(f"{value:g}" for value in box.box)
            _report(entry, kind, f"The {box.label!r} box ({where}) {fault}.", problems)
    # An image that lost all its boxes is not known to be empty.
    return tuple(kept) if kept or not entry.boxes else None


def _mend(corners: Corners, size: Size | None, units: Units) -> tuple[Corners | None, dict[str, str]]:
    """Continuous corners inside the image, or None, and what was wrong by kind."""
    faults = {}
    x0, y0, x1, y1 = corners
    width, height = size or (math.inf, math.inf)
    if units is Units.FRACTIONS:
        # To hundredths, so that a whole pixel that was saved with six decimals comes back whole.
        x0, y0, x1, y1 = round(x0 * width, 2), round(y0 * height, 2), round(x1 * width, 2), round(y1 * height, 2)
    elif max(corners) <= 1 and min(corners) >= 0 and any(value % 1 for value in corners):
        return None, {"fractional-box": "is in fractions of the image rather than pixels, and was skipped"}
    if x0 > x1 or y0 > y1:
        (x0, x1), (y0, y1) = sorted((x0, x1)), sorted((y0, y1))
        faults["swapped-corners"] = "has its corners swapped, and they were put in order"
    if x0 == x1 or y0 == y1:
        faults["thin-box"] = "is one pixel wide or high, which may be a stray click; it was kept"
    # Judged before the shift, because many tools count from 0 where they should count from 1, and the reverse.
    if x0 < -_SLACK or y0 < -_SLACK or x1 > width + _SLACK or y1 > height + _SLACK:
        faults["clipped-box"] = "reaches outside the image, and was clipped"
    before, after = units is Units.FROM_ONE, units is Units.FROM_ZERO
    x0, y0 = float(max(x0 - before, 0)), float(max(y0 - before, 0))
    x1, y1 = float(min(x1 + after, width)), float(min(y1 + after, height))
    if x1 <= x0 or y1 <= y0:
        return None, {"empty-box": "covers none of the image, and was skipped"}
    return (x0, y0, x1, y1), faults
