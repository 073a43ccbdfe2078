"""Faster R-CNN (Ren et al., 2015)."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import keras
import tensorflow as tf

from tfdet.config import Settings
from tfdet.models.appearance import appearance
from tfdet.models.backbone import Backbone, call_backbone
from tfdet.models.fitting import TrainableModel
from tfdet.models.necks import Maps, Neck
from tfdet.models.roi_heads.standard import RoIHeads
from tfdet.models.rpn import RPN, RPNOutput, TopK
from tfdet.models.structures import Batch, Found, Images, Losses, Regions
from tfdet.ops.portable import IS_PORTABLE


class Parts(NamedTuple):
    """What every R-CNN is made of, and what that was built from."""

    backbone: Backbone
    neck: Neck
    rpn: RPN
    roi_heads: RoIHeads
    train_top_k: TopK
    detect_top_k: TopK
    settings: Settings
    classes: Sequence[str]


class FasterRCNN(TrainableModel):
    """image -> backbone -> neck -> RPN -> RoI heads (pool -> head -> predictor -> NMS)"""

    gives_features = shares_passes = True

    def __init__(self, parts: Parts) -> None:
        super().__init__(parts.settings, parts.classes)
        self.backbone, self.neck, self.rpn, self.roi_heads = parts.backbone, parts.neck, parts.rpn, parts.roi_heads
        self.train_top_k, self.detect_top_k = parts.train_top_k, parts.detect_top_k

    def compute_losses(self, batch: Batch, training: bool = True) -> Losses:
        return self.losses_from(*self.first_stage(batch.images, training), batch)

    def detect(self, images: Images) -> Found:
        return self.detect_from(*self.first_stage(images), images.sizes)

    def first_stage(self, images: Images, training: bool = False) -> tuple[Maps, list[RPNOutput]]:
        pixels = self.network_input(images)
        maps = self._maps(call_backbone(self.backbone, pixels, training))
        return maps, self.rpn(maps.rpn, tf.shape(pixels)[1:3])

    def _maps(self, levels: list[tf.Tensor]) -> Maps:
        maps = self.neck(levels)._replace(finest=(levels[0], self.backbone.strides[0]))
        return maps._replace(roi=[*maps.roi, levels[-1]]) if self.settings.model.has_probe else maps

    def losses_from(self, maps: Maps, levels: list[RPNOutput], batch: Batch) -> Losses:
        proposals = self.rpn.propose(levels, batch.images.sizes, self.train_top_k)
        return self.rpn.compute_losses(levels, batch) | self.roi_heads.compute_losses(maps.roi, proposals, batch)

    def detect_from(self, maps: Maps, levels: list[RPNOutput], sizes: tf.Tensor) -> Found:
        proposals = self.rpn.propose(levels, sizes, self.detect_top_k)
        found = self.roi_heads(maps.roi, proposals, sizes, score_floor=self.score_floor)
        return found._replace(features=appearance(maps, found.boxes))

    def network_input(self, images: Images, normalise: Callable[[tf.Tensor], tf.Tensor] | None = None) -> tf.Tensor:
        """Normalised pixels, zero outside each image, padded to a size that the neck can halve evenly."""
        size = tf.shape(images.pixels)[1:3]
        rows, columns = (tf.sequence_mask(images.sizes[:, axis], size[axis], tf.float32) for axis in (0, 1))
        inside = rows[:, :, None, None] * columns[:, None, :, None]
        pixels = (normalise or self.backbone.normalise)(images.pixels)
        pixels = pixels if IS_PORTABLE.get() else pixels * inside
        multiple = self.neck.size_multiple
        extra = (size + multiple - 1) // multiple * multiple - size
        return tf.pad(pixels, [[0, 0], [0, extra[0]], [0, extra[1]], [0, 0]])

    def with_classes(self, class_ids: Sequence[int]) -> "FasterRCNN":
        from tfdet.models.subset import subset_of  # It imports the builder, which imports this.

        return subset_of(self, class_ids)

    def call_symbolically(self, pixels: keras.KerasTensor) -> None:
        maps, count = self._maps(self.backbone(pixels)), self.detect_top_k.post_nms_top_k
        self.rpn(maps.rpn, keras.KerasTensor((2,), "int32"))
        proposals = Regions(keras.KerasTensor((1, count, 4)), keras.KerasTensor((1, count), "bool"))
        self.roi_heads(maps.roi, proposals, keras.KerasTensor((1, 2), "int32"), score_floor=self.score_floor)
