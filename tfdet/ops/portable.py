"""RoIAlign and Soft-NMS in plain tensor ops, for runtimes that lack TensorFlow's kernels for them."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar

import tensorflow as tf

from tfdet.ops.boxes import pairwise_iou, y_first

IS_PORTABLE = ContextVar("is_portable", default=False)


@contextmanager
def portably() -> Iterator[None]:
    """Whatever is traced in the block uses these. It must take one image at a time."""
    token = IS_PORTABLE.set(True)
    try:
        yield
    finally:
        IS_PORTABLE.reset(token)


def roi_align(
    maps: Sequence[tf.Tensor],
    boxes: tf.Tensor,
    levels: tf.Tensor,
    *,
    strides: Sequence[int],
    size: int,
    samples: int,
    aligned: bool,
) -> tf.Tensor:
    """The cells of all the maps are the rows of one table, from which each sample gathers its four neighbours."""
    depth, points = maps[0].shape[-1], size * samples
    table = tf.concat([tf.reshape(level, [-1, depth]) for level in maps], axis=0)
    grids = tf.cast(tf.stack([tf.shape(level)[1:3] for level in maps]), tf.float32)
    grid, first_row = (
        tf.gather(each, levels) for each in (grids, tf.cumsum(grids[:, 0] * grids[:, 1], exclusive=True))
    )
    first, last = tf.split(y_first(boxes) / tf.gather(tf.constant(strides, tf.float32), levels)[:, None], 2, axis=1)
    extent = last - first if aligned else tf.maximum(last - first, 1.0)
    # [R, 2, points], for rows and then columns. Boxes lie within the picture, so no sample is far before its map.
    places = (first - 0.5 * aligned)[..., None] + extent[..., None] * [(n + 0.5) / points for n in range(points)]
    is_inside = tf.cast(places <= grid[..., None], tf.float32)[..., None]
    places = tf.minimum(tf.nn.relu(places), grid[..., None] - 1)
    low = tf.floor(places)
    cells, shares = (
        tf.stack([low, tf.minimum(low + 1, grid[..., None] - 1)], -1),
        tf.stack([1 + low - places, places - low], -1),
    )

    def paired(values: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
        """[R, 2, points, 2] -> the rows' and the columns', which broadcast to [points, points, 2, 2, R].

        ONNX Runtime is slow to broadcast along a short last axis.
        """
        values = tf.transpose(tf.reshape(values, [-1, 4 * points]))
        rows, columns = tf.split(values, 2)
        return tf.reshape(rows, [points, 1, 2, 1, -1]), tf.reshape(columns, [1, points, 1, 2, -1])

    def by_box(values: tf.Tensor) -> tf.Tensor:
        return tf.transpose(tf.reshape(values, [4 * points**2, -1]))

    (rows, columns), (down, across) = paired(cells), paired(shares * is_inside)
    rows = tf.cast(by_box(first_row + rows * grid[:, 1] + columns), tf.int32)
    neighbours = tf.gather(table, tf.reshape(rows, [-1, 4]))
    sampled = tf.reshape(tf.reshape(by_box(down * across), [-1, 1, 4]) @ neighbours, [-1, points, points, depth])
    return sampled if samples == 1 else tf.nn.avg_pool2d(sampled, samples, samples, "VALID")


def soft_nms(
    boxes: tf.Tensor, scores: tf.Tensor, sigma: float, floor: tf.Tensor | float, keep: int
) -> tuple[tf.Tensor, tf.Tensor]:
    # With one empty box more, there is always a best.
    boxes, scores = tf.pad(boxes, [[0, 1], [0, 0]]), tf.pad(scores, [[0, 1]])
    itself = tf.cast(tf.equal(*tf.meshgrid(*[tf.range(tf.size(scores))] * 2)), tf.float32)
    kept_shares = tf.exp(-tf.square(pairwise_iou(boxes, boxes)) / sigma) * (1 - itself)

    def take_best(count: tf.Tensor, waiting: tf.Tensor, taken: tf.Tensor) -> tuple[tf.Tensor, ...]:
        best = tf.argmax(waiting, output_type=tf.int32)
        return count + 1, waiting * tf.gather(kept_shares, best), taken + waiting * tf.gather(itself, best)

    count, _, taken = tf.while_loop(
        lambda count, waiting, _: (count < keep) & (tf.reduce_max(waiting) > floor),
        take_best,
        (tf.constant(0), scores, scores * 0),
    )
    lowered, rows = tf.math.top_k(taken, tf.size(taken))
    return rows[:count], lowered[:count]
