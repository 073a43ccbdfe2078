"""RoIAlign (He et al., 2017), exactly, from `tf.image.crop_and_resize`."""

import math
from collections.abc import Sequence

import tensorflow as tf

from tfdet.ops import portable
from tfdet.ops.boxes import area, y_first
from tfdet.ops.rows import indices_of


def roi_align(
    features: tf.Tensor,
    boxes: tf.Tensor,
    image_ids: tf.Tensor,
    *,
    stride: float,
    size: int,
    samples: int,
    aligned: bool,
) -> tf.Tensor:
    """features [B, H, W, D], boxes [R, 4] in pixels, image_ids [R] -> float32 [R, size, size, D].

    Each bin is the mean of `samples` x `samples` bilinear samples, or with `samples` 0, of about one per cell.
    A sample up to one cell outside the map takes the edge's value, and one further out is zero.
    `aligned` puts a cell's value at its centre; otherwise it is at its corner, and boxes span at least one cell.
    """
    # crop_and_resize gives zero anywhere outside its input, so a border of repeated cells supplies the rule above.
    # It has no bfloat16 kernel.
    bordered = _with_border(tf.cast(features, tf.float32))
    first, last = tf.split(y_first(boxes) / stride, 2, axis=1)
    start = first + (0.5 if aligned else 1.0)
    extent = last - first if aligned else tf.maximum(last - first, 1.0)
    if samples == 0:
        return _pool_adaptively(bordered, start, extent, image_ids, size)
    points = _sample(bordered, start, extent, image_ids, tf.constant([size * samples] * 2))
    return points if samples == 1 else tf.nn.avg_pool2d(points, samples, samples, "VALID")


def pyramid_levels(boxes: tf.Tensor, strides: Sequence[int], canonical_size: float) -> tf.Tensor:
    """Which of the maps each box is pooled from: equation 1 of Lin et al. (2017), as a position in `strides`."""
    level = tf.floor(4 + tf.math.log(tf.sqrt(tf.nn.relu(area(boxes))) / canonical_size) / math.log(2) + 1e-6)
    return tf.cast(tf.clip_by_value(level - math.log2(strides[0]), 0, len(strides) - 1), tf.int32)


def pyramid_roi_align(
    maps: Sequence[tf.Tensor],
    boxes: tf.Tensor,
    image_ids: tf.Tensor,
    *,
    strides: Sequence[int],
    canonical_size: float,
    size: int,
    samples: int,
    aligned: bool,
) -> tf.Tensor:
    """`roi_align`, with each box pooled from the map that suits its size."""
    levels = pyramid_levels(boxes, strides, canonical_size)
    if portable.IS_PORTABLE.get():
        return portable.roi_align(maps, boxes, levels, strides=strides, size=size, samples=samples, aligned=aligned)
    members = [indices_of(tf.equal(levels, level)) for level in range(len(maps))]
    pooled = [
        roi_align(
            features,
            tf.gather(boxes, rows),
            tf.gather(image_ids, rows),
            stride=stride,
            size=size,
            samples=samples,
            aligned=aligned,
        )
        for features, stride, rows in zip(maps, strides, members, strict=True)
    ]
    return pooled[0] if len(maps) == 1 else tf.dynamic_stitch(members, pooled)


def region_means(features: tf.Tensor, boxes: tf.Tensor, stride: int) -> tf.Tensor:
    """features [B, H, W, D], boxes [B, R, 4] -> float32 [B, R, D]: the cells' mean, weighted by the area in the box.

    A cell is centred on the pixel `stride` times its position, and the last one reaches to the edge. For one bin, a
    product is far cheaper than RoIAlign.
    """

    def shares(axis: int) -> tf.Tensor:
        starts = (tf.cast(tf.range(tf.shape(features)[2 - axis]), tf.float32) - 0.5) * stride
        ends = tf.concat([starts[1:], [math.inf]], axis=0)
        lengths = tf.nn.relu(tf.minimum(boxes[..., axis + 2, None], ends) - tf.maximum(boxes[..., axis, None], starts))
        return lengths / tf.maximum(tf.reduce_sum(lengths, axis=2, keepdims=True), 1e-6)

    batch, cells = tf.shape(features)[0], tf.shape(features)[1] * tf.shape(features)[2]
    weights = tf.reshape(shares(1)[..., None] * shares(0)[:, :, None], [batch, tf.shape(boxes)[1], cells])
    return tf.stop_gradient(weights) @ tf.reshape(tf.cast(features, tf.float32), [batch, cells, features.shape[-1]])


def _with_border(maps: tf.Tensor) -> tf.Tensor:
    """The edges repeated once on every side. `tf.pad` can do this too, but takes three times as long."""
    batch, height, width = tf.unstack(tf.shape(maps)[:3])
    rows, columns = (tf.clip_by_value(tf.range(-1, length + 1), 0, length - 1) for length in (height, width))
    return tf.gather_nd(maps, tf.stack(tf.meshgrid(tf.range(batch), rows, columns, indexing="ij"), axis=-1))


def _sample(maps: tf.Tensor, start: tf.Tensor, extent: tf.Tensor, image_ids: tf.Tensor, grid: tf.Tensor) -> tf.Tensor:
    """Values at the centres of a `grid` (rows, columns) laid over each box. `start` and `extent` are in cells."""
    half_step = extent / tf.cast(2 * grid, tf.float32)
    last_cell = tf.cast(tf.shape(maps)[1:3] - 1, tf.float32)
    centres = tf.concat([(start + half_step) / last_cell, (start + extent - half_step) / last_cell], axis=1)
    return tf.image.crop_and_resize(maps, tf.stop_gradient(centres), image_ids, grid)


def _pool_adaptively(
    maps: tf.Tensor, start: tf.Tensor, extent: tf.Tensor, image_ids: tf.Tensor, size: int
) -> tf.Tensor:
    """Boxes that need the same number of samples share a call."""
    depth = maps.shape[-1]
    counts = tf.cast(tf.math.ceil(extent / size), tf.int32)  # [R, 2]
    some = tf.maximum(counts, 1)
    kinds, kind_of = tf.unique(some[:, 0] * 2**15 + some[:, 1])

    def pool_kind(kind: tf.Tensor, pooled: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
        rows = indices_of(tf.equal(kind_of, kind))
        count = some[rows[0]]
        points = _sample(
            maps, tf.gather(start, rows), tf.gather(extent, rows), tf.gather(image_ids, rows), count * size
        )
        points = tf.reduce_mean(tf.reshape(points, [-1, count[0], size * count[1] * depth]), axis=1)
        points = tf.reduce_mean(tf.reshape(points, [-1, count[1], depth]), axis=1)
        return kind + 1, tf.tensor_scatter_nd_add(pooled, rows[:, None], tf.reshape(points, [-1, size, size, depth]))

    nothing = tf.zeros([tf.shape(start)[0], size, size, depth])
    _, pooled = tf.while_loop(lambda kind, _: kind < tf.size(kinds), pool_kind, (tf.constant(0), nothing))
    # An aligned box with no width or height has no samples, and pools to zero.
    return pooled * tf.cast(tf.reduce_all(counts > 0, axis=1), tf.float32)[:, None, None, None]
