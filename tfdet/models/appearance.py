"""What each detected object looks like, so that linking can tell one from another.

The box head has learnt to see all of a class alike. The backbone's first map still has colours and textures.
"""

import numpy as np
import tensorflow as tf

from tfdet.models.necks import Maps
from tfdet.ops.boxes import sides
from tfdet.ops.roi_align import roi_align
from tfdet.ops.rows import shape_of

_STRIPS, _GROUPS = 4, 32
# Shares of a box's width and height at each edge, which mostly show the background.
_MARGINS = (0.25, 0.08)


def appearance(maps: Maps, boxes: tf.Tensor) -> tf.Tensor:
    """boxes [B, R, 4] -> float32 [B, R, 128]: the means of groups of channels, in four strips from top to bottom."""
    (batch, count, _), flat, (finest, stride) = shape_of(boxes), tf.reshape(boxes, [-1, 4]), maps.finest
    inner = flat + tf.concat([sides(flat) * _MARGINS, -sides(flat) * _MARGINS], axis=1)
    owners, depth = tf.range(batch * count) // count, finest.shape[-1]
    bins = roi_align(finest, inner, owners, stride=stride, size=_STRIPS, samples=2, aligned=True)
    groups = np.eye(_GROUPS, dtype=np.float32)[np.arange(depth) % _GROUPS]
    strips = tf.reshape(tf.reduce_mean(bins, axis=2), [-1, depth]) @ (groups / np.maximum(groups.sum(axis=0), 1))
    return tf.reshape(strips, [batch, count, _STRIPS * _GROUPS])
