"""Joining the detections of overlapping tiles, so that an object on a seam comes out once and whole.

Two boxes are of one object if they agree in the region that both of their tiles see. A box that may be cut off is a
piece. Two pieces become their hull, and otherwise the more trusted box stays.
"""

from typing import NamedTuple

import tensorflow as tf

from tfdet.ops.boxes import hull, intersection, iou_and_giou, pairwise_intersection
from tfdet.ops.rows import indices_of

_SAME_OBJECT_IOU = 0.5
# A piece shows less of its object, so its score and its class count for this much.
_TRUST_IN_PIECES = 0.5


class Sightings(NamedTuple):
    boxes: tf.Tensor  # float32 [N, 4]
    scores: tf.Tensor  # float32 [N]
    class_ids: tf.Tensor  # int32 [N]
    seen: tf.Tensor  # float32 [N, 4]: the region in which each was looked at

    def at(self, rows: tf.Tensor) -> "Sightings":
        return Sightings(*(tf.gather(part, rows) for part in self))

    def where(self, mask: tf.Tensor) -> "Sightings":
        return self.at(indices_of(mask))

    @property
    def is_piece(self) -> tf.Tensor:
        return tf.reduce_any(tf.not_equal(intersection(self.boxes, self.seen), self.boxes), axis=1)

    @property
    def trust(self) -> tf.Tensor:
        return self.scores * tf.where(self.is_piece, _TRUST_IN_PIECES, 1.0)


SIGHTINGS_SPEC = Sightings(
    tf.TensorSpec([None, 4]), tf.TensorSpec([None]), tf.TensorSpec([None], tf.int32), tf.TensorSpec([None, 4])
)


def merge(known: Sightings, new: Sightings) -> Sightings:
    """What earlier tiles have found, with what one more has."""
    is_near = tf.reduce_any(pairwise_intersection(known.boxes, new.seen[:1]) > 0, axis=1)
    old, joined, new, are_hulls = _pair(known.where(is_near), new)
    # As a hull grows, it may turn out to be an object that a coarser level has found whole.
    is_piece = old.is_piece
    *paired_again, _ = _pair(old.where(~is_piece), joined.where(are_hulls))
    parts = known.where(~is_near), old.where(is_piece), joined.where(~are_hulls), *paired_again, new
    return Sightings(*(tf.concat(values, axis=0) for values in zip(*parts, strict=True)))


def _pair(old: Sightings, new: Sightings) -> tuple[Sightings, Sightings, Sightings, tf.Tensor]:
    """The old without a partner, the pairs joined, the new without a partner, and which pairs were of two pieces."""
    rows, columns = _mutual_best(_affinity(old, new))
    first, second = old.at(rows), new.at(columns)
    are_pieces = first.is_piece & second.is_piece
    return _without(old, rows), _joined(first, second, are_pieces), _without(new, columns), are_pieces


def _affinity(old: Sightings, new: Sightings) -> tf.Tensor:
    """[O, N], 0 for different objects. The scores count, so that an object's best box is not joined to a faint one."""
    shared = intersection(old.seen[:, None], new.seen)
    iou, _ = iou_and_giou(intersection(old.boxes[:, None], shared), intersection(new.boxes, shared))
    across_classes = _TRUST_IN_PIECES * tf.cast(old.is_piece[:, None] | new.is_piece, tf.float32)
    kinship = tf.where(tf.equal(old.class_ids[:, None], new.class_ids), 1.0, across_classes)
    return tf.where(iou > _SAME_OBJECT_IOU, iou, 0.0) * kinship * tf.minimum(old.scores[:, None], new.scores)


def _mutual_best(affinity: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
    """The rows and columns of the pairs in which each is the other's first choice."""
    # The first row and column stand for no partner, and win a tie.
    padded = tf.pad(affinity, [[1, 0], [1, 0]])
    of_rows, of_columns = (tf.argmax(padded, axis, tf.int32) for axis in (1, 0))
    rows = indices_of((of_rows > 0) & tf.equal(tf.gather(of_columns, of_rows), tf.range(tf.size(of_rows))))
    return rows - 1, tf.gather(of_rows, rows) - 1


def _joined(old: Sightings, new: Sightings, are_pieces: tf.Tensor) -> Sightings:
    keeps_old = old.trust >= new.trust

    def region(first: tf.Tensor, second: tf.Tensor) -> tf.Tensor:
        return tf.where(are_pieces[:, None], hull(first, second), tf.where(keeps_old[:, None], first, second))

    scores, class_ids = tf.where(keeps_old, old.scores, new.scores), tf.where(keeps_old, old.class_ids, new.class_ids)
    return Sightings(region(old.boxes, new.boxes), scores, class_ids, region(old.seen, new.seen))


def _without(sightings: Sightings, rows: tf.Tensor) -> Sightings:
    taken = tf.scatter_nd(rows[:, None], tf.ones_like(rows), tf.shape(sightings.scores))
    return sightings.where(tf.equal(taken, 0))
