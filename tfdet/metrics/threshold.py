"""Precision, recall and F1 as the score threshold moves, with all classes pooled."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from tfdet.core.records import Record
from tfdet.metrics.matching import match
from tfdet.metrics.voc import Curve, pooled_curve

FALLBACK_THRESHOLD = 0.5


class OperatingPoint(NamedTuple):
    threshold: float
    f1: float
    precision: float
    recall: float


def best_threshold(labels: Sequence[Record], results: Sequence[Record]) -> OperatingPoint:
    """The threshold with the best F1 at IoU 0.5; of equals, the highest. If nothing was found it is 0.5."""
    return best_point(pooled_curve(match(labels, results)))


def best_point(curve: Curve) -> OperatingPoint:
    if not curve.found.any():
        return point_at(curve, FALLBACK_THRESHOLD)
    return point_at(curve, keeping(curve, 1 + int(np.argmax(_f1(curve) * can_stop(curve)))))


def can_stop(curve: Curve) -> NDArray[np.bool_]:
    """[N]: whether a threshold can keep each detection and drop the next. None can part equal scores."""
    return curve.scores > np.append(curve.scores[1:], -np.inf)


def keeping(curve: Curve, count: int, floor: float = 0.0) -> float:
    """A threshold that keeps just the best `count` detections. Of those under `floor`, nothing is known."""
    kept = float(curve.scores[count - 1]) if count else 1.0
    return _between(float(curve.scores[count]) if count < len(curve.scores) else min(floor, kept), kept)


def point_at(curve: Curve, threshold: float) -> OperatingPoint:
    """What keeping the detections that score at least `threshold` gives."""
    kept = int(np.count_nonzero(curve.scores >= threshold))
    if not kept:
        return OperatingPoint(threshold, 0.0, 0.0, 0.0)
    f1, precision, recall = (float(values[kept - 1]) for values in (_f1(curve), curve.precision, curve.recall))
    return OperatingPoint(threshold, f1, precision, recall)


def _f1(curve: Curve) -> NDArray[np.float64]:
    return 2 * curve.found / (np.arange(1, len(curve.found) + 1) + curve.objects)


def _between(low: float, high: float) -> float:
    """A short decimal near the middle, so that a score computed a little differently stays on its side."""
    candidates = (round((low + high) / 2, digits) for digits in range(2, 9))
    return next((value for value in candidates if np.float32(low) < np.float32(value) < np.float32(high)), high)
