"""KITTI's object labels, which NVIDIA's tools use too: a text file for each image, with a row for each object.

A row is the class, truncation, occlusion and viewing angle, the box's corners in pixels, and seven numbers in 3D.
"""

from collections.abc import Iterable, Sequence

from tfdet.core.records import Box
from tfdet.data.entries import ignored_region
from tfdet.data.files.parsing import class_name, is_numbers, number

# These hold text files that are named as the labels are.
OTHER_FOLDERS = ("calib", "planes")
_NUMBERS = 14


def recognises(row: Sequence[str]) -> bool:
    return len(row) > _NUMBERS and not is_numbers(row[:1]) and is_numbers(row[-_NUMBERS:])


def parse(row: Sequence[str]) -> Box:
    """A class may have spaces in it. The score that follows in a file of results is left to the caller."""
    first = next((index for index in range(1, len(row)) if is_numbers(row[index : index + 1])), len(row))
    if len(row) - first not in (_NUMBERS, _NUMBERS + 1):
        raise ValueError(f"it is not a class and then {_NUMBERS} numbers")
    x0, y0, x1, y1 = (number(value, "coordinate") for value in row[first + 3 : first + 7])
    label = class_name(" ".join(row[:first]))
    return ignored_region((x0, y0, x1, y1)) if label.lower() == "dontcare" else Box(label, (x0, y0, x1, y1))


def has_score(row: Sequence[str]) -> bool:
    return len(row) > _NUMBERS + 1 and is_numbers(row[-_NUMBERS - 1 :])


def remarks(rows: Iterable[Sequence[str]]) -> dict[str, str]:
    """By kind of problem."""
    reason = "Its sixteenth column, a score, was not used. These may be a model's predictions."
    return {"unused-column": reason} if any(has_score(row) and float(row[-1]) not in (0, 1) for row in rows) else {}
