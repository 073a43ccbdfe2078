"""`tfdet.ops.resize` without TensorFlow, for an ONNX file."""

from functools import lru_cache
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import csr_array  # type: ignore[import-untyped]


def input_size(size: tuple[int, int], min_size: int, max_size: int, rounding: str) -> tuple[int, int]:
    if rounding == "owlvit":
        return min_size, min_size
    sides, short, long = np.array(size, float), min(size), max(size)
    if rounding == "maskrcnn":
        scaled = round(min(min_size, max_size * short / long)) * sides / short
    else:
        scaled = sides * min(min_size / short, max_size / long)
    return max(int(scaled[0]), 1), max(int(scaled[1]), 1)


def resize(image: NDArray[Any], size: tuple[int, int], antialias: bool, rounding: str) -> NDArray[np.float32]:
    """[H, W, 3] -> [3, *size]."""
    is_cubic = rounding == "owlvit"
    image, lengths = (image.swapaxes(0, 1), size[::-1]) if is_cubic else (image, size)
    for length in lengths:  # Each turn resizes the first axis, and makes it the last.
        rows = _weights(len(image), length, antialias or is_cubic, is_cubic) @ image.reshape(len(image), -1)
        image = np.ascontiguousarray(rows.T).reshape(*image.shape[1:], length)
        image = np.round(np.clip(image, 0, 255)) if is_cubic else image
    if is_cubic:
        return np.ascontiguousarray(image.swapaxes(1, 2))
    return np.round(image) if rounding == "maskrcnn" else image


@lru_cache(maxsize=16)
def _weights(old: int, new: int, antialias: bool, is_cubic: bool) -> csr_array:
    """[new, old]: the triangle filter, or Keys's cubic one, which is widened to `antialias`."""
    width = max(old / new, 1) if antialias else 1
    centres, reach = (np.arange(new)[:, None] + 0.5) * old / new - 0.5, int((1 + is_cubic) * width) + 1
    columns = np.floor(centres).astype(int) + np.arange(1 - reach, reach + 1)
    x = np.abs(columns - centres) / width
    cubic = np.where(x < 1, (1.5 * x - 2.5) * x**2 + 1, (((2.5 - 0.5 * x) * x - 4) * x + 2) * (x < 2))
    weights = (cubic if is_cubic else np.maximum(1 - x, 0)) * ((columns >= 0) & (columns < old))
    weights = (weights / weights.sum(axis=1, keepdims=True)).astype(np.float32)
    rows, taps = np.nonzero(weights)
    return csr_array((weights[rows, taps], (rows, columns[rows, taps])), (new, old))
