"""What a stage should learn. The RPN and the RoI heads share this, and differ only in their numbers."""

from dataclasses import dataclass
from typing import Literal, NamedTuple, Self

import tensorflow as tf

from tfdet import runtime
from tfdet.config.training import StageLossSettings
from tfdet.models.structures import IGNORE_REGION, Objects
from tfdet.ops import boxes as box_ops
from tfdet.ops.matching import Matcher, Sampler, ignore_inside, ignoring
from tfdet.ops.rows import indices_of, pad_rows


class Samples(NamedTuple):
    """The S candidates of an image that a stage learns from."""

    indices: tf.Tensor  # int32 [S]: positions among the candidates
    boxes: tf.Tensor  # float32 [S, 4]: those candidates
    labels: tf.Tensor  # int32 [S]: 0 for background, otherwise the class id plus one, and -1 for padding
    gt_boxes: tf.Tensor  # float32 [S, 4]: the box to regress to, where the label is positive


SAMPLE_DTYPES = Samples(tf.int32, tf.float32, tf.int32, tf.float32)


@dataclass(frozen=True)
class TargetAssigner:
    matcher: Matcher
    sampler: Sampler

    @classmethod
    def from_settings(cls, loss: StageLossSettings, *, allow_low_quality_matches: bool = False) -> Self:
        return cls(
            Matcher(loss.positive_iou, loss.negative_iou, allow_low_quality_matches),
            Sampler(loss.samples, loss.positive_fraction, loss.balance_classes),
        )

    def __call__(
        self, candidates: tf.Tensor, objects: Objects, seed: tf.Tensor, usable: tf.Tensor | None = None
    ) -> Samples:
        """Match the candidates [N, 4] of one image, and sample among those that are `usable` [N]."""
        real, count = indices_of(objects.class_ids >= 0), self.sampler.count
        gt_boxes, gt_classes = tf.gather(objects.boxes, real), tf.gather(objects.class_ids, real)
        ignore_regions = tf.gather(objects.boxes, indices_of(tf.equal(objects.class_ids, IGNORE_REGION)))
        matches = ignore_inside(self.matcher(gt_boxes, candidates), candidates, ignore_regions)
        matches = matches if usable is None else ignoring(matches, ~usable)
        chosen = self.sampler(matches, gt_classes, seed)
        # Background is -1, so with a row put in front for it, one lookup serves every sample.
        row = tf.cast(tf.gather(matches, chosen), tf.int32) + 1
        return Samples(
            pad_rows(chosen, count),
            pad_rows(tf.gather(candidates, chosen), count),
            pad_rows(tf.gather(tf.pad(gt_classes + 1, [[1, 0]]), row), count, -1),
            pad_rows(tf.gather(tf.pad(gt_boxes, [[1, 0], [0, 0]]), row), count),
        )


@dataclass(frozen=True)
class BoxLoss:
    kind: Literal["smooth_l1", "giou"]
    beta: float
    weight: float

    @classmethod
    def from_settings(cls, loss: StageLossSettings) -> Self:
        return cls(loss.box_loss, loss.box_beta, loss.box_weight)

    def __call__(
        self, deltas: tf.Tensor, boxes: tf.Tensor, gt_boxes: tf.Tensor, code_weights: box_ops.CodeWeights
    ) -> tf.Tensor:
        """The loss [P] of each positive sample, from three arguments of [P, 4]."""
        if self.kind == "giou":
            giou_loss = runtime.addons("the GIoU loss").losses.giou_loss
            losses = giou_loss(box_ops.y_first(gt_boxes), box_ops.y_first(box_ops.decode(deltas, boxes, code_weights)))
        else:
            losses = tf.reduce_sum(smooth_l1(deltas - box_ops.encode(gt_boxes, boxes, code_weights), self.beta), axis=1)
        return self.weight * losses


def smooth_l1(errors: tf.Tensor, beta: float) -> tf.Tensor:
    """Equation 3 of Girshick (2015), with the bend at `beta`."""
    size = tf.abs(errors)
    return tf.where(size < beta, tf.square(size) / (2 * beta), size - beta / 2) if beta > 0 else size


def sample_shares(labels: tf.Tensor) -> tf.Tensor:
    """labels [B, S] -> each sample's weight [B, S] in the mean over its image and then over the batch.

    torchvision takes one mean over all the samples on a device. That is the same while every image has all S
    samples, but otherwise depends on which images share a device.
    """
    real = tf.cast(labels >= 0, tf.float32)
    return real / (tf.maximum(tf.reduce_sum(real, axis=1, keepdims=True), 1.0) * tf.cast(tf.shape(real)[0], tf.float32))
