"""Matching candidates (anchors or proposals) to ground-truth boxes, and sampling among them."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import TypeVar

import tensorflow as tf

from tfdet.ops.boxes import area, pairwise_intersection, pairwise_iou
from tfdet.ops.rows import indices_of

BACKGROUND = -1
IGNORED = -2

# Overlaps are worked out for this many pairs at a time. All at once, 3,000 boxes would take gigabytes.
_PAIRS_PER_BLOCK = 2**21

T = TypeVar("T")


@dataclass(frozen=True)
class Matcher:
    """With `allow_low_quality_matches`, a candidate that ties for some box's best overlap is positive however low
    that is, as long as the two touch.
    """

    positive_iou: float
    negative_iou: float
    allow_low_quality_matches: bool = False

    def __call__(self, gt_boxes: tf.Tensor, candidates: tf.Tensor) -> tf.Tensor:
        """gt_boxes [G, 4], candidates [N, 4] -> int64 [N]: the box overlapped most, or BACKGROUND or IGNORED.

        On a GPU, TensorFlow would copy int32 to the host and back for each of these ops.
        """

        def add(so_far: tuple[tf.Tensor, ...], block: tf.Tensor, start: tf.Tensor) -> tuple[tf.Tensor, ...]:
            best_iou, best_box, is_best_of_a_box = so_far
            iou = pairwise_iou(block, candidates)
            if self.allow_low_quality_matches:
                box_best = tf.reduce_max(iou, axis=1, keepdims=True)
                is_best_of_a_box |= tf.reduce_any(iou >= tf.where(box_best > 0, box_best, 2.0), axis=0)
            block_iou, block_box = tf.reduce_max(iou, axis=0), tf.cast(start, tf.int64) + tf.argmax(iou, axis=0)
            return (
                tf.maximum(best_iou, block_iou),
                tf.where(block_iou > best_iou, block_box, best_box),
                is_best_of_a_box,
            )

        nothing = tuple(tf.zeros_like(candidates[:, 0], dtype) for dtype in (tf.float32, tf.int64, tf.bool))
        best_iou, best_box, is_best_of_a_box = _fold_blocks(add, nothing, gt_boxes, candidates)
        others = tf.constant([BACKGROUND, IGNORED], tf.int64)
        positive = ((best_iou >= self.positive_iou) | is_best_of_a_box) & (best_iou > 0)
        return tf.where(positive, best_box, tf.where(best_iou < self.negative_iou, *tf.unstack(others)))


def ignoring(matches: tf.Tensor, mask: tf.Tensor) -> tf.Tensor:
    return tf.where(mask, tf.constant(IGNORED, matches.dtype), matches)


def ignore_inside(matches: tf.Tensor, candidates: tf.Tensor, regions: tf.Tensor) -> tf.Tensor:
    """Ignore background candidates that lie at least half inside one of `regions` [M, 4], such as a crowd."""

    def add(so_far: tuple[tf.Tensor], block: tf.Tensor, _: tf.Tensor) -> tuple[tf.Tensor]:
        return (so_far[0] | tf.reduce_any(pairwise_intersection(block, candidates) * 2 >= area(candidates), axis=0),)

    (inside,) = _fold_blocks(add, (tf.zeros_like(matches, tf.bool),), regions, candidates)
    return ignoring(matches, inside & tf.equal(matches, BACKGROUND))


def _fold_blocks(add: Callable[[T, tf.Tensor, tf.Tensor], T], start: T, boxes: tf.Tensor, candidates: tf.Tensor) -> T:
    """Fold `add(so_far, block, position of the block)` over `boxes`, a few at a time. Each result has shape [N]."""
    size = tf.maximum(_PAIRS_PER_BLOCK // tf.maximum(tf.shape(candidates)[0], 1), 1)
    return tf.while_loop(
        lambda first, _: first < tf.shape(boxes)[0],
        lambda first, so_far: (first + size, add(so_far, boxes[first : first + size], first)),
        (tf.constant(0), start),
        shape_invariants=(tf.TensorShape([]), tf.nest.map_structure(lambda _: tf.TensorShape([None]), start)),
        parallel_iterations=1,
    )[1]


@dataclass(frozen=True)
class Sampler:
    """With `balance_classes`, each class has an equal claim on the positives, however many candidates it has."""

    count: int
    positive_fraction: float
    balance_classes: bool = False

    def __call__(self, matches: tf.Tensor, gt_classes: tf.Tensor, seed: tf.Tensor) -> tf.Tensor:
        """Up to `count` positions in `matches` [N], drawn at random: positives up to their share, then background."""
        # Weighted sampling without replacement (Efraimidis and Spirakis, 2006): the smallest keys are taken.
        keys = -tf.math.log1p(-tf.random.stateless_uniform(tf.shape(matches), seed))

        def draw(pool: tf.Tensor, inverse_weights: tf.Tensor | float, most: int | tf.Tensor) -> tf.Tensor:
            chosen = tf.math.top_k(-tf.gather(keys, pool) * inverse_weights, tf.minimum(most, tf.size(pool))).indices
            return tf.gather(pool, chosen)

        pool, class_sizes = indices_of(matches >= 0), 1.0
        if self.balance_classes:
            classes, class_of = tf.unique(tf.gather(gt_classes, tf.gather(matches, pool)))
            sizes = tf.math.unsorted_segment_sum(tf.ones_like(class_of, tf.float32), class_of, tf.size(classes))
            class_sizes = tf.gather(sizes, class_of)
        positives = draw(pool, class_sizes, int(self.count * self.positive_fraction))
        background = draw(indices_of(tf.equal(matches, BACKGROUND)), 1.0, self.count - tf.size(positives))
        return tf.concat([positives, background], axis=0)
