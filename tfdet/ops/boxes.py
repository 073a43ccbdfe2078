"""Box arithmetic. Leading axes are free unless a shape is given."""

import math

import tensorflow as tf

CodeWeights = tuple[float, float, float, float]

LAST_PIXEL = (0.0, 0.0, 1.0, 1.0)
"""Subtracted from a box, this gives the inclusive corners that Caffe's descendants use."""

# An untrained head may ask for any growth; this keeps exp() finite.
_MAX_LOG_GROWTH = math.log(1000 / 16)


def sides(boxes: tf.Tensor) -> tf.Tensor:
    """[..., 4] -> widths and heights [..., 2]."""
    return boxes[..., 2:] - boxes[..., :2]


def area(boxes: tf.Tensor) -> tf.Tensor:
    x0, y0, x1, y1 = tf.unstack(boxes, 4, axis=-1)
    return (x1 - x0) * (y1 - y0)


def intersection(first: tf.Tensor, second: tf.Tensor) -> tf.Tensor:
    """What each box shares with its counterpart, as a box. It has no area if they are apart."""
    low = tf.maximum(first[..., :2], second[..., :2])
    return tf.concat([low, tf.maximum(low, tf.minimum(first[..., 2:], second[..., 2:]))], axis=-1)


def hull(first: tf.Tensor, second: tf.Tensor) -> tf.Tensor:
    """The least box around each box and its counterpart."""
    low, high = tf.minimum(first[..., :2], second[..., :2]), tf.maximum(first[..., 2:], second[..., 2:])
    return tf.concat([low, high], axis=-1)


def pairwise_intersection(first: tf.Tensor, second: tf.Tensor) -> tf.Tensor:
    """[N, 4], [M, 4] -> areas [N, M]."""
    ax0, ay0, ax1, ay1 = tf.unstack(first[:, None], 4, axis=-1)
    bx0, by0, bx1, by1 = tf.unstack(second[None], 4, axis=-1)
    width = tf.nn.relu(tf.minimum(ax1, bx1) - tf.maximum(ax0, bx0))
    return width * tf.nn.relu(tf.minimum(ay1, by1) - tf.maximum(ay0, by0))


def pairwise_iou(first: tf.Tensor, second: tf.Tensor) -> tf.Tensor:
    """[N, 4], [M, 4] -> [N, M]. Two empty boxes have IoU 0."""
    shared = pairwise_intersection(first, second)
    return tf.math.divide_no_nan(shared, area(first)[:, None] + area(second)[None] - shared)


def iou_and_giou(first: tf.Tensor, second: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
    """Of each box with its counterpart. The generalised IoU is that of Rezatofighi et al. (2019)."""
    shared, around = area(intersection(first, second)), area(hull(first, second))
    union = area(first) + area(second) - shared
    iou = tf.math.divide_no_nan(shared, union)
    return iou, iou - tf.math.divide_no_nan(around - union, around)


def corner_limits(size: tf.Tensor) -> tf.Tensor:
    """(height, width) [..., 2] -> (width, height, width, height) [..., 4], to divide or limit boxes by."""
    height, width = tf.unstack(tf.cast(size, tf.float32), 2, axis=-1)
    return tf.stack([width, height, width, height], axis=-1)


def clip(boxes: tf.Tensor, size: tf.Tensor, inclusive: bool = False) -> tf.Tensor:
    """With `inclusive`, a box's first and last pixels are kept within the image, so no box is clipped to nothing."""
    if inclusive:
        return clip(boxes - LAST_PIXEL, size - 1) + LAST_PIXEL
    return tf.minimum(tf.nn.relu(boxes), corner_limits(size))


def rescale(boxes: tf.Tensor, old_size: tf.Tensor, new_size: tf.Tensor) -> tf.Tensor:
    """The same boxes in a resized image."""
    return boxes * (corner_limits(new_size) / corner_limits(old_size))


def mirror(boxes: tf.Tensor, width: tf.Tensor) -> tf.Tensor:
    """The same boxes in an image flipped left to right."""
    x0, y0, x1, y1 = tf.unstack(boxes, 4, axis=-1)
    width = tf.cast(width, tf.float32)
    return tf.stack([width - x1, y0, width - x0, y1], axis=-1)


def y_first(boxes: tf.Tensor) -> tf.Tensor:
    """(y0, x0, y1, x1), for the libraries that want it."""
    return tf.gather(boxes, [1, 0, 3, 2], axis=-1)


def encode(targets: tf.Tensor, sources: tf.Tensor, weights: CodeWeights) -> tf.Tensor:
    """The (dx, dy, dw, dh) that take `sources` to `targets`: equation 2 of Ren et al. (2015), weighted."""
    source_sides, target_sides = sides(sources), sides(targets)
    shift = (targets[..., :2] + target_sides / 2) - (sources[..., :2] + source_sides / 2)
    return tf.concat([shift / source_sides, tf.math.log(target_sides / source_sides)], axis=-1) * weights


def decode(deltas: tf.Tensor, sources: tf.Tensor, weights: CodeWeights) -> tf.Tensor:
    """The inverse of `encode`."""
    shift, growth = tf.split(deltas / weights, 2, axis=-1)
    source_sides = sides(sources)
    centre = sources[..., :2] + source_sides / 2 + shift * source_sides
    half = tf.exp(tf.minimum(growth, _MAX_LOG_GROWTH)) * source_sides / 2
    return tf.concat([centre - half, centre + half], axis=-1)


def jitter(boxes: tf.Tensor, seed: tf.Tensor) -> tf.Tensor:
    """Each box moved and stretched at random, about as far as a proposal for it would be."""
    return decode(tf.random.stateless_normal(tf.shape(boxes), seed) * [0.1, 0.1, 0.2, 0.2], boxes, (1.0, 1.0, 1.0, 1.0))
