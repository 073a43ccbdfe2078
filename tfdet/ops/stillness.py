"""Whether other frames show the same as the key frame at the same place."""

import tensorflow as tf

from tfdet.ops.roi_align import roi_align
from tfdet.ops.rows import shape_of

_STRIDE, _CELLS = 4, 8
# Parts of a picture correlate a little by chance. This power leaves only a close match.
_STRICTNESS = 4
# In grey levels. A patch with less detail than this matches nothing.
_NOISE = 0.5


def thumbnails(pixels: tf.Tensor) -> tf.Tensor:
    """float32 [..., H, W, 3] -> grey uint8 [..., H / 4, W / 4], rounded up."""
    *outer, height, width, _ = shape_of(pixels)
    small = tf.nn.avg_pool2d(tf.reshape(pixels, [-1, height, width, 3]), _STRIDE, _STRIDE, "SAME")
    return tf.cast(tf.round(tf.reshape(tf.reduce_mean(small, axis=3), [*outer, *shape_of(small)[1:3]])), tf.uint8)


def stillness(key: tf.Tensor, others: tf.Tensor, boxes: tf.Tensor) -> tf.Tensor:
    """Thumbnails [B, h, w] and [B, F, h, w], and boxes [B, R, 4] in the frames' pixels -> [B, R, F], from 0 to 1.

    It is the correlation of the two patches' gradients, which neither a change of light nor a smooth sky affects.
    """
    (batch, count, _), frames = shape_of(boxes), 1 + others.shape[1]
    stack = tf.transpose(tf.cast(tf.concat([key[:, None], others], axis=1), tf.float32), [0, 2, 3, 1])
    owners = tf.range(batch * count) // count
    patches = roi_align(stack, tf.reshape(boxes, [-1, 4]), owners, stride=_STRIDE, size=_CELLS, samples=1, aligned=True)
    slopes = [patches[:, 1:] - patches[:, :-1], patches[:, :, 1:] - patches[:, :, :-1]]
    slopes = [tf.reshape(each, [batch, count, _CELLS * (_CELLS - 1), frames]) for each in slopes]
    detail = tf.concat([each - tf.reduce_mean(each, axis=2, keepdims=True) for each in slopes], axis=2)
    detail *= tf.math.rsqrt(tf.reduce_sum(tf.square(detail), axis=2, keepdims=True) + _NOISE**2)
    return tf.nn.relu(tf.reduce_sum(detail[..., :1] * detail[..., 1:], axis=2)) ** _STRICTNESS
