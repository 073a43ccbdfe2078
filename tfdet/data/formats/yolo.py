"""YOLO's rows: a class's number, then a box's centre and sides or a polygon's points, as fractions of the image."""

import re
from collections.abc import Sequence

from tfdet.core.records import Box
from tfdet.data.files.parsing import is_numbers, number, whole
from tfdet.data.formats.shapes import MOST_FRACTION, around, fractions, from_centre
from tfdet.data.formats.yolo_project import Project

_WHOLE = re.compile(r"-?[0-9]+(\.0)?")
_AFTER_THE_BOX = {
    1: "Its sixth column was not used. If that is an angle, the boxes are wrong: give their four corners. If it is a "
    "confidence, these are a model's predictions.",
    2: "Its sixth and seventh columns, which look like a confidence and a track id, were not used.",
}


def recognises(row: Sequence[str]) -> bool:
    return len(row) >= 5 and is_numbers(row) and all(abs(float(value)) <= MOST_FRACTION for value in row[1:])


class Rows:
    """Parses the rows of one image. `remarks` then has what the user should know, by kind of problem."""

    def __init__(self, rows: Sequence[Sequence[str]], project: Project) -> None:
        self._project = project
        self.remarks: dict[str, str] = {}
        # No box is centred on an edge, so a whole number there is a track id, as in FairMOT's and JDE's labels.
        self._tracked = all(len(row) == 6 and _WHOLE.fullmatch(row[1]) for row in rows)
        self._scored = all(len(row) == 7 and row[6].isdigit() and not _WHOLE.fullmatch(row[5]) for row in rows)

    def parse(self, row: Sequence[str]) -> Box:
        label = self._project.class_name(whole(row[0] if row else None, "the class number"))
        values = row[1:]
        track = -1
        if self._tracked:
            track, values = whole(values[0], "the track id"), values[1:]
            self.remarks["track-column"] = "Its second column holds whole numbers, so it was taken for track ids."
        elif self._project.has_key_points or _has_key_points(values):
            values = values[:4]
        elif len(values) == 5 or self._scored:
            self.remarks["unused-column"] = _AFTER_THE_BOX[len(values) - 4]
            values = values[:4]
        numbers = fractions([number(value, "coordinate") for value in values])
        if len(numbers) == 4:
            return Box(label, from_centre(*numbers), track=track if track >= 0 else None)
        if len(numbers) < 6 or len(numbers) % 2:
            raise ValueError("it is not a class number and then centre x, centre y, width and height")
        self.remarks["enclosed-shape"] = "It has polygons. The boxes around them are used."
        return Box(label, around(numbers[::2], numbers[1::2]))


def _has_key_points(values: Sequence[str]) -> bool:
    """Each is x, y and a visibility of 0, 1 or 2. No polygon has a 2, nor the -1 of YOLOv5-Face's missing points."""
    if len(values) > 5 and is_numbers(values) and -1 in map(float, values[4:]):
        return True
    if len(values) < 7 or len(values) % 3 != 1 or not is_numbers(values):
        return False
    visibilities = {float(value) for value in values[6::3]}
    return 2 in visibilities and visibilities <= {0, 1, 2}
