"""How much boxes overlap. Arguments are corners [..., 4] that broadcast, so `a[:, None]` and `b` give every pair."""

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float64]


def iou(first: Floats, second: Floats) -> Floats:
    shared = _shared(first, second)
    return _share(shared, _area(first) + _area(second) - shared)


def inside(first: Floats, second: Floats) -> Floats:
    """The share of `first` that lies in `second`."""
    return _share(_shared(first, second), _area(first))


def _area(boxes: Floats) -> Floats:
    return (boxes[..., 2] - boxes[..., 0]) * (boxes[..., 3] - boxes[..., 1])


def _shared(first: Floats, second: Floats) -> Floats:
    sides = np.maximum(np.minimum(first[..., 2:], second[..., 2:]) - np.maximum(first[..., :2], second[..., :2]), 0)
    return sides[..., 0] * sides[..., 1]


def _share(part: Floats, whole: Floats) -> Floats:
    return np.divide(part, whole, out=np.zeros(np.shape(part)), where=part > 0)
