"""Telling objects from scenery: what looks just the same in frames from all over a clip is probably part of the place.

A detector knows the lamp posts of its training clips by heart, and is fooled by new ones. So how much stillness says
against each class is learnt apart from its scores, and the two are combined as independent evidence.
"""

from typing import Any

import keras
import tensorflow as tf

from tfdet.models.faster_rcnn import Parts
from tfdet.models.layers import Dense, Part
from tfdet.models.necks import Maps
from tfdet.models.structures import PADDING, Batch, Found, Images, Losses, Regions
from tfdet.models.video.aggregator import Aggregator
from tfdet.models.video.nests import Encoded, Nest
from tfdet.models.video.relation import RelationDetector
from tfdet.ops.boxes import area, intersection
from tfdet.ops.stillness import stillness, thumbnails

# The weights must reach several units within a short run.
_GAIN = 20.0


class Scenery(Part):
    def __init__(self, columns: int) -> None:
        super().__init__("scenery")
        self.classes = Dense("classes", 1, columns, spread=0).in_float32()

    def call(self, key: tf.Tensor, window: tf.Tensor, pool: tf.Tensor, boxes: tf.Tensor) -> tf.Tensor:
        """Thumbnails [B, h, w], [B, W, h, w] and [B, P, h, w], boxes [B, R, 4] -> log-odds [B, R, C + 1].

        A frame of the window is too near in time to say anything. So a still, or a stream's start, gives zeros.
        """
        is_far = ~tf.reduce_any(tf.reduce_all(tf.equal(pool[:, :, None], window[:, None]), axis=[3, 4]), axis=2)
        logits = _GAIN * self.classes(stillness(key, pool, boxes)[..., None])
        return tf.reduce_mean((logits - logits[..., :1]) * tf.cast(is_far, tf.float32)[:, None, :, None], axis=2)

    def compute_loss(self, batch: Batch, pool: tf.Tensor, proposals: Regions) -> tf.Tensor:
        """Each object is told from its image's proposals that touch none. The two weigh alike: no prior is learnt."""
        (objects, class_ids), key = batch.objects, thumbnails(batch.images.pixels)
        odds = self(key, key[:, None], pool, tf.concat([objects, proposals.boxes], axis=1))
        own_class, count = tf.one_hot(class_ids + 1, odds.shape[-1]), tf.shape(objects)[1]
        touches = (area(intersection(proposals.boxes[:, :, None], objects[:, None])) > 0) & tf.not_equal(
            class_ids, PADDING
        )[:, None]
        clutter = tf.cast(proposals.valid & ~tf.reduce_any(touches, axis=2), tf.float32)
        losses = tf.nn.softplus(-odds[:, :count]) + _mean(tf.nn.softplus(odds[:, count:]), clutter[..., None])[:, None]
        counted = tf.cast(class_ids >= 0, tf.float32) * tf.reduce_max(clutter, axis=1, keepdims=True)
        return tf.reduce_mean(_mean(tf.reduce_sum(losses * own_class, axis=2), counted))


class SceneryDetector(RelationDetector):
    """A frame supports others with its thumbnail too."""

    def __init__(self, parts: Parts, aggregator: Aggregator, **options: Any) -> None:
        super().__init__(parts, aggregator, **options)
        self.scenery = Scenery(parts.roi_heads.stage.predictor.columns)

    def encode(self, frame: Images) -> Encoded:
        (key, rows), thumbnail = super().encode(frame), thumbnails(frame.pixels)[0]
        return Encoded(key, (rows, thumbnail))

    def step(self, state: Nest, key: Encoded, window: Nest, pool: Nest) -> tuple[Found, Nest]:
        if self.pool:
            odds = self.scenery(key.support[1][None], window[1][None], pool[1][None], key.key[0].boxes[None])
            key = key._replace(key=(*key.key, odds[0]))  # They are added to the logits, as a probe's are.
        return super().step(state, key, window[0], pool[0])

    def region_losses(self, maps: Maps, proposals: Regions, batch: Batch, training: bool) -> Losses:
        losses, (local, _, pool) = super().region_losses(maps, proposals, batch, training), self.supports
        if pool:
            frames = tf.convert_to_tensor(batch.supports)[:, local : local + pool]
            losses["scenery"] = self.scenery.compute_loss(batch, thumbnails(frames), proposals)
        return losses

    def call_symbolically(self, pixels: keras.KerasTensor) -> None:
        super().call_symbolically(pixels)
        key, others = (keras.KerasTensor((*shape, None, None), "uint8") for shape in ((1,), (1, 1)))
        self.scenery(key, others, others, keras.KerasTensor((1, self.detect_top_k.post_nms_top_k, 4)))


def _mean(values: tf.Tensor, weights: tf.Tensor) -> tf.Tensor:
    """Over the second axis, and 0 where nothing has weight."""
    return tf.reduce_sum(values * weights, axis=1) / tf.maximum(tf.reduce_sum(weights, axis=1), 1.0)
