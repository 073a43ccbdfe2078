"""Precision-recall curves by the size of the objects, which is the square root of their area in pixels."""

import math
from collections import Counter, defaultdict
from collections.abc import Sequence

from tfdet.core.records import Box
from tfdet.metrics.matching import ImageMatch, is_required
from tfdet.metrics.voc import Curve, curve_of

SMALLEST = 8


def size_curves(matches: Sequence[ImageMatch]) -> dict[int, Curve]:
    """All classes pooled, for each octave that has objects, by the size at which it ends. The first begins at 0.

    A true detection has its object's size, and a false one its own.
    """
    objects = Counter(_octave(label) for image in matches for label in image.labels if is_required(label))
    rows = defaultdict(list)
    for image in matches:
        for box, outcome, target in zip(image.detections, image.outcomes, image.targets, strict=True):
            rows[_octave(image.labels[target] if target >= 0 else box)].append((box.score or 0.0, outcome))
    return {end: curve_of(rows[end], objects[end]) for end in sorted(objects)}


def _octave(box: Box) -> int:
    x0, y0, x1, y1 = box.box
    return max(SMALLEST, 1 << math.isqrt(int((x1 - x0) * (y1 - y0))).bit_length())
