"""Non-maximum suppression."""

import tensorflow as tf

from tfdet.ops import portable

_GROUPS_PER_ROW = 16
_BLOCK = 8192


def nms(boxes: tf.Tensor, scores: tf.Tensor, groups: tf.Tensor, iou: float, keep: int) -> tf.Tensor:
    """The positions of up to `keep` boxes, best first, after greedy suppression within each group.

    boxes [N, 4], scores [N], groups int32 [N] (classes, or pyramid levels). A box goes if its IoU with a better one
    of its group is strictly above `iou`.
    """
    return tf.image.non_max_suppression(_apart(boxes, groups), scores, keep, iou)


def soft_nms(
    boxes: tf.Tensor, scores: tf.Tensor, groups: tf.Tensor, sigma: float, floor: tf.Tensor | float, keep: int
) -> tuple[tf.Tensor, tf.Tensor]:
    """Bodla et al. (2017): the positions of up to `keep` boxes, best first, and their new scores, all above `floor`.

    Each better box of its group multiplies a box's score by exp(-IoU ** 2 / sigma).
    """
    if portable.IS_PORTABLE.get():
        return portable.soft_nms(_apart(boxes, groups), scores, sigma, floor, keep)
    # The op's sigma is half of the paper's.
    return tf.image.non_max_suppression_with_scores(_apart(boxes, groups), scores, keep, 1.0, floor, sigma / 2)


def _apart(boxes: tf.Tensor, groups: tf.Tensor) -> tf.Tensor:
    """Moving the groups apart lets one call serve them all. The ops want y first, but IoU is the same either way."""
    # They are laid out in a grid rather than a line because float32 corners lose precision far from the origin.
    pitch = 2 * tf.math.ceil(tf.reduce_max(tf.pad(tf.abs(boxes), [[0, 1], [0, 0]]))) + 1
    row = groups // _GROUPS_PER_ROW
    column = groups - row * _GROUPS_PER_ROW
    return boxes + tf.cast(tf.stack([column, row, column, row], axis=1), tf.float32) * pitch


def nms_in_blocks(boxes: tf.Tensor, scores: tf.Tensor, groups: tf.Tensor, iou: float, keep: int) -> tf.Tensor:
    """The same as `nms`, for any number of boxes: a GPU's kernel needs N * N / 8 bytes.

    The best few thousand go first, and the next ones only if fewer than `keep` are left. The survivors take part again,
    and since no box suppresses a better one, the result is exact.
    """
    if portable.IS_PORTABLE.get():
        return nms(boxes, scores, groups, iou, keep)
    order = tf.math.top_k(scores, tf.size(scores)).indices

    def add_block(start: tf.Tensor, kept: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
        rows = tf.concat([kept, order[start : start + _BLOCK]], axis=0)
        survivors = nms(tf.gather(boxes, rows), tf.gather(scores, rows), tf.gather(groups, rows), iou, keep)
        return start + _BLOCK, tf.gather(rows, survivors)

    return tf.while_loop(
        lambda start, kept: (start < tf.size(order)) & (tf.size(kept) < keep),
        add_block,
        (tf.constant(0), tf.zeros([0], tf.int32)),
        shape_invariants=(tf.TensorShape([]), tf.TensorShape([None])),
    )[1]
