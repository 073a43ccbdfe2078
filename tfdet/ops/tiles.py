"""Where a picture's tiles lie. Boxes are (x0, y0, x1, y1) in the picture's pixels.

The finest level has tiles of the side that is asked for. Each further level has larger ones, for the objects that are
too large for the level before, until one holds the whole picture. A level's tiles overlap and are spread evenly.
"""

import math
from typing import NamedTuple

import numpy as np
import tensorflow as tf

from tfdet.core.geometry import LARGE_IN_TILE, TILE_OVERLAP, TILE_STEP

# How far a box's corner or centre may be off, as a share of the tile's side.
_SLACK = TILE_OVERLAP / 8
# From the smallest tile to the longest picture.
_MOST_LEVELS = 13


class Tiles(NamedTuple):
    """The coarsest level comes first. An edge of `core` or `seen` that has no neighbour beyond it is infinite."""

    window: tf.Tensor  # int32 [T, 4]
    side: tf.Tensor  # float32 [T]: the length that becomes `input.min_size`; a small picture's window is shorter
    core: tf.Tensor  # float32 [T, 4]: the tile answers for the boxes whose centres are in here
    seen: tf.Tensor  # float32 [T, 4]: a box that reaches beyond this may be cut off
    least: tf.Tensor  # float32 [T]: a box whose longer side is no more than this is left to a finer level


def tiles_of(size: tf.Tensor, tile: int) -> Tiles:
    """For a picture of `size` (height, width)."""
    lengths = tf.cast(size[::-1], tf.float64)
    longest = tf.maximum(tf.reduce_max(lengths), tile)
    usual = tile * np.float64(TILE_STEP) ** np.arange(_MOST_LEVELS)[::-1]
    sides, finer = tf.minimum(usual, longest), np.append(usual[1:], 0)
    spare = tf.nn.relu(lengths - sides[:, None])
    counts = 1 + tf.cast(tf.math.ceil(spare / (sides[:, None] * (1 - TILE_OVERLAP))), tf.int32)
    totals = tf.reduce_prod(counts, axis=1) * tf.cast(finer < longest, tf.int32)

    level = tf.repeat(tf.range(_MOST_LEVELS), totals)
    number = tf.range(tf.size(level)) - tf.gather(tf.cumsum(totals, exclusive=True), level)
    side, spare, counts = (tf.gather(values, level) for values in (sides[:, None], spare, counts))
    position = tf.stack([number % counts[:, 0], number // counts[:, 0]], axis=1)
    pitch = tf.math.divide_no_nan(spare, tf.cast(counts - 1, tf.float64))
    start = tf.round(tf.cast(position, tf.float64) * pitch)
    is_outer = tf.concat([tf.equal(position, 0), tf.equal(position, counts - 1)], axis=1)

    def within(margin: tf.Tensor) -> tf.Tensor:
        inner = tf.cast(tf.concat([start + margin, start + side - margin], axis=1), tf.float32)
        return tf.where(is_outer, [-math.inf, -math.inf, math.inf, math.inf], inner)

    return Tiles(
        window=tf.cast(tf.concat([start, tf.minimum(start + side, lengths)], axis=1), tf.int32),
        side=tf.cast(side[:, 0], tf.float32),
        core=within((side - pitch) / 2 - _SLACK * side),
        seen=within(_SLACK * side),
        least=tf.gather((LARGE_IN_TILE * finer).astype(np.float32), level),
    )
