"""Anchor shapes and input sizes, as plain numbers that can be worked out before any model exists."""

from collections.abc import Sequence
from typing import Literal

import numpy as np
from numpy.typing import NDArray

from tfdet.core.errors import Error

AnchorStyle = Literal["centred", "torchvision", "caffe"]

TILE_OVERLAP = 0.2
"""Neighbouring tiles share at least this much of their side."""
TILE_STEP = 4
"""Each level's tiles are this many times as wide as those of the level before."""
LARGE_IN_TILE = 0.5
"""An object that is longer than this share of a tile is looked for on the next level too."""


def resize_factor(size: tuple[int, int], min_size: int, max_size: int) -> float:
    """What an image's sides are multiplied by on the way into the network."""
    return min(min_size / min(size), max_size / max(size))


def first_cell_anchors(
    sizes: Sequence[float], ratios: Sequence[float], strides: Sequence[int], style: AnchorStyle
) -> list[NDArray[np.float32]]:
    """For each level, the anchors [K, 4] of its top left cell: all of its sizes for one ratio, then the next ratio.

    centred      exact shapes, in the middle of the cell
    torchvision  corners rounded to whole pixels, around the cell's corner
    caffe        one cell's area rounded to whole pixels in each ratio and then magnified, as Ren et al. did
    """
    if len(sizes) % len(strides):
        raise Error(
            f"model.anchors.sizes has {len(sizes)} sizes, which the neck's {len(strides)} levels cannot share equally"
        )
    ratio = np.asarray(ratios, np.float64)[:, None]
    levels = []
    for stride, size in zip(strides, np.reshape(sizes, (len(strides), 1, -1)), strict=True):
        if style == "caffe":
            unit_width = np.round(stride / np.sqrt(ratio))
            width, height = unit_width * size / stride, np.round(unit_width * ratio) * size / stride
        else:
            width, height = size / np.sqrt(ratio), size * np.sqrt(ratio)
        corners = np.stack([-width, -height, width, height], axis=-1).reshape(-1, 4) / 2
        levels.append((np.round(corners) if style == "torchvision" else corners + stride / 2).astype(np.float32))
    return levels


def best_anchor_iou(sides: NDArray[np.float64], anchors: NDArray[np.float32]) -> NDArray[np.float64]:
    """For each (width, height) in `sides` [N, 2], its IoU with the most alike of `anchors` [K, 4], centred on it."""
    best = np.zeros(len(sides))
    for shape in anchors[:, 2:] - anchors[:, :2]:
        shared = np.minimum(sides, shape).prod(axis=1)
        best = np.maximum(best, shared / (sides.prod(axis=1) + shape.prod() - shared))
    return best
