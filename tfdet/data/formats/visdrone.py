"""VisDrone's image labels: a text file for each image, with a row for each object.

A row is left, top, width, height, whether it counts, the class's number, truncation and occlusion.
"""

from collections.abc import Sequence

from tfdet.core.records import Box
from tfdet.data.entries import Corners, ignored_region
from tfdet.data.files.parsing import is_numbers, number, whole

# From 1. Classes 0 ("ignored regions") and 11 ("others") are not scored.
NAMES = ("pedestrian", "people", "bicycle", "car", "van", "truck", "tricycle", "awning-tricycle", "bus", "motor")
# Whether a row counts, its class, truncation and occlusion.
_CHOICES = (range(2), range(len(NAMES) + 2), range(3), range(3))


def recognises(row: Sequence[str]) -> bool:
    if len(row) != 8 or not is_numbers(row) or any(float(value) % 1 for value in row):
        return False
    return all(float(value) in choices for value, choices in zip(row[4:], _CHOICES, strict=True))


def parse(row: Sequence[str]) -> Box:
    if len(row) != 8:
        raise ValueError("it does not have VisDrone's 8 columns")
    x, y, width, height, counts = (number(value, "a value") for value in row[:5])
    return to_box((x, y, x + width, y + height), whole(row[5], "the class"), counts != 0)


def to_box(corners: Corners, category: int, counts: bool, track: int | None = None) -> Box:
    if category in (0, len(NAMES) + 1):
        return ignored_region(corners)
    if not 0 < category <= len(NAMES):
        raise ValueError(f"VisDrone has no class {category}")
    return Box(NAMES[category - 1], corners, difficult=not counts, track=track)
