"""The parts of the report that show what went wrong: the confusion table and the worst images, with close-ups."""

import io
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from PIL import Image

from tfdet.core.errors import Error
from tfdet.core.records import Box, Record
from tfdet.core.video import open_record
from tfdet.draw import draw_record
from tfdet.metrics.confusion import confusion
from tfdet.metrics.matching import ImageMatch
from tfdet.metrics.overlap import iou

_MOST_CLASSES = 100
_WORST_IMAGES = 8
_PICTURE_SIZE = (560, 480)
_CLOSE_UPS, _CLOSE_UP_SIDE = 6, 176
# A close-up is this many times as wide as its box is long.
_SURROUNDINGS = 2.5


class ConfusionTable(NamedTuple):
    names: list[str | None]  # of the rows and columns alike; the last is None, the background
    rows: list[list[int]]  # [labelled][detected]
    left_out: int  # classes for which there was no room
    mix_ups: list[tuple[str, str, int]]  # the commonest (labelled, detected, count) between two classes


class CloseUp(NamedTuple):
    kind: str  # "missed" or "false"
    box: Box
    picture: bytes  # JPEG


class BadImage(NamedTuple):
    name: str
    missed: int
    false: int
    pictures: tuple[bytes, bytes] | None  # the labels and the detections, as JPEG; None if the file can't be read
    close_ups: list[CloseUp]


def confusion_table(matches: Sequence[ImageMatch], classes: Sequence[str]) -> ConfusionTable:
    """Classes that never occur are dropped. Of very many, those with the most mistakes are kept."""
    counts = confusion(matches)
    mistakes: Counter[str | None] = Counter()
    for (labelled, detected), count in counts.items():
        for name in (labelled, detected):
            mistakes[name] += count * (labelled != detected)
    present = [name for name in classes if name in mistakes]
    kept = set(sorted(present, key=lambda name: -mistakes[name])[:_MOST_CLASSES])
    names = [*(name for name in present if name in kept), None]
    mix_ups = [
        (labelled, detected, count)
        for (labelled, detected), count in counts.most_common()
        if labelled is not None and detected is not None and labelled != detected
    ]
    rows = [[counts[labelled, detected] for detected in names] for labelled in names]
    return ConfusionTable(names, rows, len(present) - len(kept), mix_ups[:5])


def worst_images(matches: Sequence[ImageMatch], classes: Sequence[str]) -> list[BadImage]:
    """Those with the most missed objects and false detections, worst first."""
    counted = [(len(image.missed_labels()), len(image.false_detections()), image) for image in matches]
    counted.sort(key=lambda row: -(row[0] + row[1]))
    return [
        BadImage(image.record.image, missed, false, *_pictures(image, classes))
        for missed, false, image in counted[:_WORST_IMAGES]
        if missed or false
    ]


def _pictures(image: ImageMatch, classes: Sequence[str]) -> tuple[tuple[bytes, bytes] | None, list[CloseUp]]:
    if image.record.path is None:
        return None, []
    try:
        picture = open_record(image.record)
    except Error:
        return None, []
    missed, false = image.missed_labels(), image.false_detections()
    # The two kinds share the room equally, unless one has too few.
    missed = missed[: max(_CLOSE_UPS // 2, _CLOSE_UPS - len(false))]
    mistakes = [("missed", box, image.detections) for box in missed] + [("false", box, image.labels) for box in false]
    close_ups = [_close_up(picture, image.record, classes, *mistake) for mistake in mistakes[:_CLOSE_UPS]]
    return _overviews(picture, image, classes), close_ups


def _close_up(
    picture: Image.Image, record: Record, classes: Sequence[str], kind: str, box: Box, others: Sequence[Box]
) -> CloseUp:
    """The box in its surroundings, with the one of `others` that overlaps it most."""
    corners, size = np.array(box.box, float), np.array(record.size)
    sides = np.minimum(max(_SURROUNDINGS * np.max(corners[2:] - corners[:2]), _CLOSE_UP_SIDE / 4), size).astype(int)
    start = np.clip((corners[:2] + corners[2:] - sides) // 2, 0, size - sides)
    overlaps = iou(corners, np.reshape([other.box for other in others], (-1, 4)))
    shown = [box, *([others[int(overlaps.argmax())]] if overlaps.any() else [])]
    moved = tuple(replace(each, box=tuple((each.box - np.tile(start, 2)).tolist())) for each in shown)
    source = np.concatenate([start, start + sides]) * np.tile(picture.size / size, 2)
    part = picture.resize(tuple(np.maximum(sides * _CLOSE_UP_SIDE // sides.max(), 1)), box=tuple(source))
    drawn = draw_record(part, Record(record.image, (sides[0], sides[1]), moved), classes, {moved[0]: kind})
    return CloseUp(kind, box, _jpeg(drawn))


def _overviews(picture: Image.Image, image: ImageMatch, classes: Sequence[str]) -> tuple[bytes, bytes]:
    scale = min(room / side for room, side in zip(_PICTURE_SIZE, picture.size, strict=True))
    picture = picture.resize((max(1, round(picture.width * scale)), max(1, round(picture.height * scale))))
    detections = replace(image.record, boxes=image.detections)
    return (
        _jpeg(draw_record(picture, image.record, classes, dict.fromkeys(image.missed_labels(), "missed"))),
        _jpeg(draw_record(picture, detections, classes, dict.fromkeys(image.false_detections(), "false"))),
    )


def _jpeg(picture: Image.Image) -> bytes:
    file = io.BytesIO()
    picture.save(file, "JPEG", quality=80, subsampling=0)
    return file.getvalue()
