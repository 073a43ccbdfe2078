"""The parts of the report that show what went wrong: the confusion table and the worst images, with close-ups."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from PIL import Image

from tfdet.core.records import Box, Record
from tfdet.draw import draw_record
from tfdet.metrics.confusion import confusion
from tfdet.metrics.matching import ImageMatch
from tfdet.metrics.overlap import iou
from tfdet.report.pictures import as_jpeg, close_up, picture_of

_MOST_CLASSES = 100
_WORST_IMAGES = 8
_PICTURE_SIZE = (560, 480)
_CLOSE_UPS, _CLOSE_UP_SIDE = 6, 176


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
    if (picture := picture_of(image.record)) is None:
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
    overlaps = iou(np.array(box.box, float), np.reshape([other.box for other in others], (-1, 4)))
    shown = [box, *([others[int(overlaps.argmax())]] if overlaps.any() else [])]
    return CloseUp(kind, box, close_up(picture, record, classes, shown, kind, _CLOSE_UP_SIDE))


def _overviews(picture: Image.Image, image: ImageMatch, classes: Sequence[str]) -> tuple[bytes, bytes]:
    scale = min(room / side for room, side in zip(_PICTURE_SIZE, picture.size, strict=True))
    picture = picture.resize((max(1, round(picture.width * scale)), max(1, round(picture.height * scale))))
    detections = replace(image.record, boxes=image.detections)
    return (
        as_jpeg(draw_record(picture, image.record, classes, dict.fromkeys(image.missed_labels(), "missed"))),
        as_jpeg(draw_record(picture, detections, classes, dict.fromkeys(image.false_detections(), "false"))),
    )
