"""The RoI heads of Faster R-CNN, and the interface that other kinds override."""

from collections.abc import Callable
from typing import Any, Self

import tensorflow as tf

from tfdet.config import Settings
from tfdet.models.layers import Part
from tfdet.models.necks import Neck
from tfdet.models.roi_heads.box_head import BoxStage, Predictions
from tfdet.models.selection import Selector
from tfdet.models.structures import FOUND_DTYPES, Batch, Found, Losses, Objects, Regions
from tfdet.models.targets import SAMPLE_DTYPES, Samples, TargetAssigner
from tfdet.ops import boxes as box_ops
from tfdet.ops.rows import indices_of, per_image

Predict = Callable[[list[tf.Tensor], Regions], Predictions]
"""From the maps and the regions to the last stage's predictions."""


class RoIHeads(Part):
    """One `stage`, with the sampling before it and the NMS after it.

    A temporal method that aggregates regions works inside that stage: it calls `refine`, the stage's `features`,
    `probed` and `predictor`, and `select`, and gives `compute_losses` its own `predict`. Other kinds of RoI heads
    put their further stages before it, and so work with every temporal method.
    """

    in_stored_names = False

    def __init__(
        self,
        stage: BoxStage,
        *,
        classes: int,
        assigner: TargetAssigner,
        jittered_boxes: int,
        passes: int,
        selector: Selector,
        inclusive: bool,
    ) -> None:
        super().__init__("roi_heads")
        self.stage, self.class_count, self.assigner, self.jittered_boxes = stage, classes, assigner, jittered_boxes
        self.passes, self.selector, self.inclusive = passes, selector, inclusive

    @classmethod
    def from_settings(cls, settings: Settings, classes: int, stage: BoxStage, **more: Any) -> Self:
        return cls(
            stage,
            classes=classes,
            assigner=TargetAssigner.from_settings(settings.loss.roi),
            jittered_boxes=settings.loss.jittered_boxes,
            passes=settings.detect.passes,
            selector=Selector.from_settings(settings.detect),
            inclusive=settings.model.inclusive_corners,
            **more,
        )

    def call(
        self, maps: list[tf.Tensor], proposals: Regions, sizes: tf.Tensor, score_floor: tf.Tensor | float
    ) -> Found:
        regions, (logits, deltas) = proposals, self.stage(maps, proposals.boxes)
        scores = tf.nn.softmax(logits)
        for number in range(1, self.passes):
            likeliest = 1 + tf.argmax(logits[:, :, 1:], axis=2)
            moves = tf.gather(deltas, likeliest, batch_dims=2)
            regions = regions._replace(boxes=self.moved(self.stage, moves, regions.boxes, sizes))
            logits, deltas = self.stage(maps, regions.boxes)
            scores += (tf.nn.softmax(logits) - scores) / (number + 1)
        return self.select(scores, deltas, regions, sizes, score_floor)

    def moved(self, stage: BoxStage, deltas: tf.Tensor, boxes: tf.Tensor, sizes: tf.Tensor) -> tf.Tensor:
        """boxes [B, R, 4], as a stage's deltas [B, R, 4] refine them. No gradient flows through them."""
        refined = box_ops.decode(tf.stop_gradient(deltas), boxes, stage.code_weights)
        return box_ops.clip(refined, sizes[:, None], self.inclusive)

    def refine(self, maps: list[tf.Tensor], proposals: Regions, sizes: tf.Tensor) -> Regions:
        """The regions that the last stage looks at."""
        return proposals

    def compute_losses(
        self, maps: list[tf.Tensor], proposals: Regions, batch: Batch, predict: Predict | None = None
    ) -> Losses:
        return self.last_stage_losses(maps, self.sample(proposals, batch), predict)

    def last_stage_losses(self, maps: list[tf.Tensor], samples: Samples, predict: Predict | None) -> Losses:
        if predict is None:
            return self.stage.compute_losses(self.stage(maps, samples.boxes), samples)
        return self.stage.compute_losses(predict(maps, Regions(samples.boxes, samples.labels >= 0)), samples)

    def sample(self, proposals: Regions, batch: Batch) -> Samples:
        """The regions [B, S] to train on. The objects' own boxes are candidates too, so each has a positive."""

        def assign(regions: Regions, objects: Objects, size: tf.Tensor, seed: tf.Tensor) -> Samples:
            gt_boxes = tf.gather(objects.boxes, indices_of(objects.class_ids >= 0))
            copies = box_ops.clip(box_ops.jitter(tf.tile(gt_boxes, [self.jittered_boxes, 1]), seed + 1), size)
            candidates = tf.concat([tf.gather(regions.boxes, indices_of(regions.valid)), gt_boxes, copies], axis=0)
            return self.assigner(candidates, objects, seed)

        # A different seed keeps RoI sampling independent of anchor sampling.
        return per_image(assign, (proposals, batch.objects, batch.images.sizes, batch.seeds + 1), SAMPLE_DTYPES)

    def select(
        self, scores: tf.Tensor, deltas: tf.Tensor, regions: Regions, sizes: tf.Tensor, score_floor: tf.Tensor | float
    ) -> Found:
        """scores [B, R, C + 1], deltas [B, R, C + 1, 4]: decode each likely pair of region and class, then NMS."""

        def select_one(scores: tf.Tensor, deltas: tf.Tensor, regions: Regions, size: tf.Tensor) -> Found:
            pairs = tf.cast(tf.where((scores > score_floor) & regions.valid[:, None]), tf.int32)  # (region, class)
            sources = tf.gather(regions.boxes, pairs[:, 0])
            boxes = box_ops.decode(tf.gather_nd(deltas, pairs), sources, self.stage.code_weights)
            boxes = box_ops.clip(boxes, size, self.inclusive)
            return self.selector(boxes, tf.gather_nd(scores, pairs), pairs[:, 1], score_floor)

        classes = slice(1, 1 + self.class_count)
        return per_image(select_one, (scores[:, :, classes], deltas[:, :, classes], regions, sizes), FOUND_DTYPES)


def build(settings: Settings, classes: int, neck: Neck) -> RoIHeads:
    return RoIHeads.from_settings(settings, classes, BoxStage.from_settings(settings, classes, neck))
