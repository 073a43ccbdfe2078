"""What it says of a region that other frames show just the same there.

A detector knows its training clips by heart, so it finds no use for this, and is then fooled by new ones. So what
stillness says of each class is learnt apart from the detector's scores, and they are combined as independent evidence.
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
from tfdet.ops.rows import with_batch
from tfdet.ops.stillness import stillness, thumbnails

# The weights must reach several units within a short run.
_GAIN = 100.0
# Adam ignores this. It keeps the gain from unsettling SGD, or from using up the limit on the gradients' norm.
_LOSS_WEIGHT = 0.001


class Scenery(Part):
    """What is the same all over a clip is probably part of the place."""

    def __init__(self, columns: int) -> None:
        super().__init__("scenery")
        self.classes = Dense("classes", 1, columns, spread=0).in_float32()

    def call(self, key: tf.Tensor, window: tf.Tensor, pool: tf.Tensor, boxes: tf.Tensor) -> tf.Tensor:
        """Thumbnails [B, h, w], [B, W, h, w] and [B, P, h, w], boxes [B, R, 4] -> log-odds [B, R, C + 1].

        A frame of the window is too near in time to say anything. So a still, or a stream's start, gives zeros.
        """
        logits = _GAIN * self.classes(stillness(key, pool, boxes)[..., None])
        return _together(logits - logits[..., :1], pool, window)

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


class Pace(Part):
    """How soon an object leaves its place says which class it is: a far airplane creeps, and a bird darts."""

    def __init__(self, columns: int) -> None:
        super().__init__("pace")
        # Its bias alone is how common each class is.
        self.classes = Dense("classes", 2, columns, spread=0).in_float32()

    def call(self, key: tf.Tensor, window: tf.Tensor, boxes: tf.Tensor) -> tf.Tensor:
        """Thumbnails [B, h, w] and [B, W, h, w], boxes [B, R, 4] -> log-odds [B, R, C + 1]. A still gives zeros."""
        given, prior = self._log_shares(key, window, boxes)
        return tf.pad(given - prior, [(0, 0), (0, 0), (1, 0)])

    def compute_loss(self, batch: Batch, window: tf.Tensor) -> tf.Tensor:
        boxes, class_ids = batch.objects
        given, prior = self._log_shares(thumbnails(batch.images.pixels), window, boxes)
        losses = -tf.reduce_sum((given + prior) * tf.one_hot(class_ids, given.shape[-1]), axis=2)
        return tf.reduce_mean(_mean(losses, tf.cast(class_ids >= 0, tf.float32)))

    def _log_shares(self, key: tf.Tensor, window: tf.Tensor, boxes: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
        """Each class's, [B, R, C], with the window's word and without."""
        still = stillness(key, window, boxes)
        signs = _together(tf.stack([2 * still - 1, tf.ones_like(still)], axis=3), window, key[:, None])
        given, prior = (tf.nn.log_softmax(_GAIN * self.classes(each)[..., 1:]) for each in (signs, 0 * signs))
        return given, prior


class StillnessDetector(RelationDetector):
    """A frame supports others with its thumbnail too."""

    def __init__(self, parts: Parts, aggregator: Aggregator, **options: Any) -> None:
        super().__init__(parts, aggregator, **options)
        columns = parts.roi_heads.stage.predictor.columns
        self.scenery, self.pace = Scenery(columns), Pace(columns)

    def encode(self, frame: Images) -> Encoded:
        (key, rows), thumbnail = super().encode(frame), thumbnails(frame.pixels)[0]
        return Encoded(key, (rows, thumbnail))

    def step(self, state: Nest, key: Encoded, window: Nest, pool: Nest) -> tuple[Found, Nest]:
        own, near, far, boxes = with_batch((key.support[1], window[1], pool[1], key.key[0].boxes))
        odds = self.pace(own, near, boxes) + (self.scenery(own, near, far, boxes) if self.pool else 0)
        key = key._replace(key=(*key.key, odds[0]))  # They are added to the logits, as a probe's are.
        return super().step(state, key, window[0], pool[0])

    def region_losses(self, maps: Maps, proposals: Regions, batch: Batch, training: bool) -> Losses:
        losses, (local, _, pool) = super().region_losses(maps, proposals, batch, training), self.supports
        frames = thumbnails(tf.convert_to_tensor(batch.supports)[:, : local + pool])
        loss = self.pace.compute_loss(batch, frames[:, :local])
        loss += self.scenery.compute_loss(batch, frames[:, local:], proposals) if pool else 0
        return losses | {"stillness": _LOSS_WEIGHT * loss}

    def call_symbolically(self, pixels: keras.KerasTensor) -> None:
        super().call_symbolically(pixels)
        key, others = (keras.KerasTensor((*shape, None, None), "uint8") for shape in ((1,), (1, 1)))
        boxes = keras.KerasTensor((1, self.detect_top_k.post_nms_top_k, 4))
        self.scenery(key, others, others, boxes)
        self.pace(key, others, boxes)


def _together(evidence: tf.Tensor, frames: tf.Tensor, excluded: tf.Tensor) -> tf.Tensor:
    """[B, R, F, K] -> [B, R, K], from those of the thumbnails [B, F, h, w] that are not among `excluded`.

    Frames of one clip are far from independent, so n of them count as the square root of n.
    """
    is_excluded = tf.reduce_any(tf.reduce_all(tf.equal(frames[:, :, None], excluded[:, None]), axis=[3, 4]), axis=2)
    counts = tf.cast(~is_excluded, tf.float32)[:, None, :, None]
    return tf.reduce_sum(evidence * tf.math.l2_normalize(counts, axis=2), axis=2)


def _mean(values: tf.Tensor, weights: tf.Tensor) -> tf.Tensor:
    """Over the second axis, and 0 where nothing has weight."""
    return tf.reduce_sum(values * weights, axis=1) / tf.maximum(tf.reduce_sum(weights, axis=1), 1.0)
