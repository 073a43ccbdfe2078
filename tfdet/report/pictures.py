"""The pictures in a page."""

import io
from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from PIL import Image

from tfdet.core.errors import Error
from tfdet.core.records import Box, Record
from tfdet.core.video import open_record
from tfdet.draw import draw_record

# A close-up is this many times as wide as its box is long.
_SURROUNDINGS = 2.5
_MOST_ZOOM = 4


def picture_of(record: Record) -> Image.Image | None:
    """None if the file can't be read."""
    try:
        return open_record(record)
    except Error:
        return None


def close_up(
    picture: Image.Image, record: Record, classes: Sequence[str], boxes: Sequence[Box], remark: str, side: int
) -> bytes:
    """The first of `boxes`, which gets the remark, in its surroundings."""
    corners, size = np.array(boxes[0].box, float), np.array(record.size)
    sides = np.minimum(max(_SURROUNDINGS * np.max(corners[2:] - corners[:2]), side / _MOST_ZOOM), size).astype(int)
    start = np.clip((corners[:2] + corners[2:] - sides) // 2, 0, size - sides)
    moved = tuple(replace(each, box=tuple((each.box - np.tile(start, 2)).tolist())) for each in boxes)
    source = np.concatenate([start, start + sides]) * np.tile(picture.size / size, 2)
    part = picture.resize(tuple(np.maximum(sides * side // sides.max(), 1)), box=tuple(source))
    return as_jpeg(draw_record(part, Record(record.image, (sides[0], sides[1]), moved), classes, {moved[0]: remark}))


def as_jpeg(picture: Image.Image) -> bytes:
    file = io.BytesIO()
    picture.save(file, "JPEG", quality=80, subsampling=0)
    return file.getvalue()
