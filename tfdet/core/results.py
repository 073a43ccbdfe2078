"""The JSON file that holds labels or results: one record per image or frame."""

import json
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import asdict
from itertools import chain, repeat
from pathlib import Path
from typing import Annotated, Any, NamedTuple, TextIO

import numpy as np
from pydantic import BaseModel, Field, ValidationError

from tfdet.core.errors import Error
from tfdet.core.files import read_json, writing_text
from tfdet.core.records import Box, Problem, Record

FORMAT = 1
OF_MODEL = "model_"
"""Before `threshold` and `thresholds` in what `predict` writes: those that the model suggests, whichever were used."""
_START = f'{{"format": {FORMAT}, "classes": '


class Results(NamedTuple):
    classes: tuple[str, ...]
    records: tuple[Record, ...]
    problems: tuple[Problem, ...]


def write_results(
    path: Path, classes: Sequence[str], records: Iterable[Record], problems: Iterable[Problem] = ()
) -> None:
    with writing_results(path, classes, problems) as write:
        for record in records:
            write(record)


@contextmanager
def writing_results(
    path: Path,
    classes: Sequence[str],
    problems: Iterable[Problem],
    ending: Callable[[], dict[str, Any]] = dict,
    /,
    **about: Any,
) -> Iterator[Callable[[Record], object]]:
    """A function that writes one more record, on a line of its own.

    `about` are further top-level keys, such as `model` and `threshold`. When the block ends, `problems` is read, and
    `ending` gives the last keys.
    """
    with writing_text(path) as file:
        more = "".join(f"{_json(key)}: {_json(value)}, " for key, value in about.items())
        file.write(f'{_START}{_json(list(classes))}, {more}"records": [')
        separators = chain(["\n"], repeat(",\n"))
        yield lambda record: file.write(next(separators) + record_line(record))
        file.write(f"\n], {_json({'problems': [asdict(problem) for problem in problems], **ending()})[1:]}\n")


def is_written_predictions(file: TextIO) -> bool:
    """Whether `writing_results` wrote this file, and every box has a score."""
    return _is_written(file, _has_scores)


def is_prediction_line(line: str) -> bool:
    return line.startswith('{"image": ') and '], "boxes": [' in line and _has_scores(line)


def _has_scores(line: str) -> bool:
    return line.count('"score": ') == line.count('"label": ')


def is_written_labels(file: TextIO) -> bool:
    """Whether `writing_results` wrote this file, and it names no model and has no score."""
    return _is_written(file, lambda line: '"score": ' not in line and '"model": ' not in line)


def _is_written(file: TextIO, fits: Callable[[str], bool]) -> bool:
    """Told by its layout, a record to a line, so that a large file is not parsed."""
    if file.read(len(_START)) != _START or not (head := file.readline()).endswith('"records": [\n'):
        return False
    after_records = next((line for line in file if not (line.startswith('{"image": ') and fits(line))), "")
    return fits(head) and after_records.startswith('], "problems": ') and not file.read(1)


def _json(value: Any) -> str:
    return json.dumps(value, ensure_ascii=False, allow_nan=False)


def record_line(record: Record) -> str:
    return _json(record_json(record))


def record_json(record: Record) -> dict[str, Any]:
    time = None if record.time is None else round(record.time, 6)
    place = _known(video=record.video, frame=record.frame, time=time)
    boxes = None if record.boxes is None else [_box_json(box) for box in record.boxes]
    return {"image": record.image, **place, "size": list(record.size), "boxes": boxes}


def _box_json(box: Box) -> dict[str, Any]:
    if box.score is not None:
        corners = [_short(value) for value in box.box]
        return _known(label=box.label, box=corners, score=_short(box.score), track=box.track)
    flags = {"difficult": box.difficult or None, "crowd": box.crowd or None}
    return _known(label=box.label, box=list(box.box), **flags, track=box.track, area=box.area)


def _known(**values: Any) -> dict[str, Any]:
    return {key: value for key, value in values.items() if value is not None}


def _short(value: float) -> float:
    """The shortest decimal that is the same float32. Plain rounding would make ties and reorder detections."""
    return float(str(np.float32(value)))


_Number = Annotated[float, Field(strict=True, allow_inf_nan=False)]
_Count = Annotated[int, Field(ge=0)]


class _Box(BaseModel):
    label: str
    box: tuple[_Number, _Number, _Number, _Number]
    score: _Number | None = None
    difficult: bool = False
    crowd: bool = False
    track: int | None = None
    area: _Number | None = None


class _Record(BaseModel):
    image: str
    size: tuple[_Count, _Count]
    boxes: list[_Box] | None
    video: str | None = None
    frame: _Count | None = None
    time: _Number | None = None


class _File(BaseModel):
    records: list[_Record]
    classes: list[str] = []
    problems: list[Problem] = []


def read_results(path: Path) -> Results:
    return parse_results(read_json(path), path)


def parse_results(content: Any, path: Path) -> Results:
    """Other keys are ignored. `classes` is the file's list, followed by any other labels that its boxes use."""
    if not isinstance(content, dict) or "records" not in content:
        raise Error(f'{path} is not in the shape that `tfdet predict --json` writes: an object with "records".')
    if content.get("format", FORMAT) != FORMAT:
        raise Error(f"{path} has format {content['format']!r}, and this version of tfdet reads format {FORMAT}.")
    try:
        file = _File.model_validate(content)
    except ValidationError as error:
        first = error.errors()[0]
        place = "".join(f"[{step}]" if isinstance(step, int) else f".{step}" for step in first["loc"])
        raise Error(f"{path}, {place.removeprefix('.')}: {first['msg']}.") from error
    for image, count in Counter(record.image for record in file.records).items():
        if count > 1:
            raise Error(f"{path} has {count} records for {image!r}. Put all of an image's boxes in one.")
    records = tuple(_read_record(path, record) for record in file.records)
    used = (box.label for record in records for box in record.boxes or ())
    return Results(tuple(dict.fromkeys([*file.classes, *used])), records, tuple(file.problems))


def _read_record(path: Path, record: _Record) -> Record:
    for entry in record.boxes or ():
        x0, y0, x1, y1 = entry.box
        if x1 < x0 or y1 < y0:
            raise Error(
                f"{path}, {record.image!r}: the box {list(entry.box)} ends before it begins. "
                "Boxes are [x0, y0, x1, y1]; are these a width and a height?"
            )
    boxes = None if record.boxes is None else tuple(Box(**vars(entry)) for entry in record.boxes)
    return Record(record.image, record.size, boxes, video=record.video, frame=record.frame, time=record.time)
