"""Drawn pictures, as JPEG files."""

from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from tfdet.core.console import progress, warn
from tfdet.core.drawings import CHECK_MARK
from tfdet.core.errors import Error
from tfdet.core.files import replacing
from tfdet.core.records import Problem, Record
from tfdet.core.video import open_record
from tfdet.draw.boxes import draw_record, enlarged
from tfdet.draw.folder import Folder

_JPEG_SIDE = 65500


class Drawn(NamedTuple):
    files: list[Path]
    problems: list[Problem]


def write_pictures(records: Sequence[Record], folder: Path, classes: Sequence[str]) -> Drawn:
    """For `data check`: draw each image or frame that has a `path` into `folder`. A bad one is named and skipped."""
    place = Folder(folder, {record.path for record in records if record.path is not None}, CHECK_MARK)
    drawn = Drawn([], [])
    for record in progress([record for record in records if record.path is not None], "Drawing"):
        try:
            drawn.files.append(write_picture(record, place, classes))
        except Error as error:
            warn(str(error))
            drawn.problems.append(Problem(record.image, "not-drawn", str(error)))
    return drawn


def write_picture(record: Record, folder: Folder, classes: Sequence[str]) -> Path:
    picture = draw_record(enlarged(open_record(record)), record, classes)
    if max(picture.size) > _JPEG_SIDE:
        picture.thumbnail((_JPEG_SIDE, _JPEG_SIDE))
    target = folder.claim(record.image, ".jpg")
    with replacing(target) as temporary:
        picture.save(temporary, "JPEG", quality=90, subsampling=0, comment=folder.mark)
    return target
