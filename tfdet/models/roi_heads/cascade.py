"""Cascade R-CNN (Cai and Vasconcelos, 2018).

As in detectron2, regions are sampled once and matched again at each stage, the stages' losses have equal weights, the
maps get the mean of their gradients, and a score is the mean of the stages'. Under RDN or MEGA it is the last stage's
alone, since only that one sees other frames.
"""

from collections.abc import Callable, Sequence
from typing import Any

import tensorflow as tf

from tfdet.config import Settings
from tfdet.models.necks import Neck
from tfdet.models.roi_heads.box_head import CODE_WEIGHTS, BoxStage
from tfdet.models.roi_heads.standard import Predict, RoIHeads
from tfdet.models.structures import Batch, Found, Losses, Regions
from tfdet.models.targets import SAMPLE_DTYPES, TargetAssigner
from tfdet.ops.matching import Matcher, Sampler
from tfdet.ops.rows import per_image


class CascadeRoIHeads(RoIHeads):
    """Each of the `earlier` stages refines the boxes for the next, whose positives must overlap by its `ious`."""

    def __init__(self, stage: BoxStage, *, earlier: list[BoxStage], ious: Sequence[float], **options: Any) -> None:
        super().__init__(stage, **options)
        self.earlier, self.ious = earlier, tuple(ious)

    def call(
        self, maps: list[tf.Tensor], proposals: Regions, sizes: tf.Tensor, score_floor: tf.Tensor | float
    ) -> Found:
        regions, earlier_logits = self._run_earlier(maps, proposals, sizes)
        logits, deltas = self.stage(maps, regions.boxes)
        scores = tf.reduce_mean(tf.nn.softmax(tf.stack([*earlier_logits, logits])), axis=0)
        return self.select(scores, deltas, regions, sizes, score_floor)

    def refine(self, maps: list[tf.Tensor], proposals: Regions, sizes: tf.Tensor) -> Regions:
        return self._run_earlier(maps, proposals, sizes)[0]

    def compute_losses(
        self, maps: list[tf.Tensor], proposals: Regions, batch: Batch, predict: Predict | None = None
    ) -> Losses:
        """Equation 8 of the paper, summed over the stages."""
        maps = [_scale_gradient(level, 1 / (len(self.earlier) + 1)) for level in maps]
        samples = self.sample(proposals, batch)
        losses: Losses = {}
        for stage, iou in zip(self.earlier, self.ious, strict=True):
            predictions = stage(maps, samples.boxes)
            losses |= {
                f"{stage.name}_{name}": loss for name, loss in stage.compute_losses(predictions, samples).items()
            }
            boxes = self.moved(stage, predictions.deltas[:, :, 0], samples.boxes, batch.images.sizes)
            keep_all = TargetAssigner(Matcher(iou, iou), Sampler(self.assigner.sampler.count, positive_fraction=1))
            samples = per_image(keep_all, (boxes, batch.objects, batch.seeds, samples.labels >= 0), SAMPLE_DTYPES)
        return losses | self.last_stage_losses(maps, samples, predict)

    def _run_earlier(
        self, maps: list[tf.Tensor], regions: Regions, sizes: tf.Tensor
    ) -> tuple[Regions, list[tf.Tensor]]:
        """Equation 6 of the paper, but for its last step. Also gives each stage's logits."""
        all_logits = []
        for stage in self.earlier:
            logits, deltas = stage(maps, regions.boxes)
            regions = regions._replace(boxes=self.moved(stage, deltas[:, :, 0], regions.boxes, sizes))
            all_logits.append(logits)
        return regions, all_logits


def _scale_gradient(values: tf.Tensor, factor: float) -> tf.Tensor:
    @tf.custom_gradient
    def identity(values: tf.Tensor) -> tuple[tf.Tensor, Callable[[tf.Tensor], tf.Tensor]]:
        return values, lambda gradient: gradient * factor

    return identity(values)


def build(settings: Settings, classes: int, neck: Neck) -> CascadeRoIHeads:
    ious = settings.model.cascade.ious

    def stage(number: int, name: str | None) -> BoxStage:
        # Later stages make smaller corrections, which larger weights bring to the same range.
        x, y, width, height = (number * weight for weight in CODE_WEIGHTS)
        return BoxStage.from_settings(settings, classes, neck, name=name, code_weights=(x, y, width, height))

    earlier = [stage(number, f"stage{number}") for number in range(1, len(ious) + 1)]
    return CascadeRoIHeads.from_settings(settings, classes, stage(len(ious) + 1, None), earlier=earlier, ious=ious)
