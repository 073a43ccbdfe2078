"""The detector around an aggregator: RDN, MEGA, or a user's own."""

from typing import Self

import keras
import tensorflow as tf

from tfdet.config import Settings
from tfdet.config.parts import SupportCounts
from tfdet.models.appearance import appearance
from tfdet.models.faster_rcnn import Parts
from tfdet.models.necks import Maps
from tfdet.models.roi_heads.box_head import Predictions
from tfdet.models.structures import Batch, Found, Images, Losses, Regions
from tfdet.models.video.aggregator import Aggregator, Rows
from tfdet.models.video.detector import VideoDetector, support_images
from tfdet.models.video.nests import Encoded, Nest, concat
from tfdet.ops.boxes import pairwise_iou
from tfdet.ops.rows import with_batch, without_batch


class RelationDetector(VideoDetector):
    """A frame supports others with its first `rows` proposals. Training draws `supports` frames for each key frame."""

    def __init__(
        self,
        parts: Parts,
        aggregator: Aggregator,
        *,
        window: int,
        pool: int,
        rows: int,
        supports: SupportCounts,
        support_gradients: bool,
    ) -> None:
        super().__init__(parts)
        self.aggregator, self.window, self.pool, self.rows = aggregator, window, pool, rows
        self.supports, self.support_gradients = supports, support_gradients

    @classmethod
    def around(cls, aggregator: Aggregator, parts: Parts) -> Self:
        settings = parts.settings
        return cls(
            parts,
            aggregator,
            window=settings.video.window,
            pool=settings.video.pool if settings.supports.pool else 0,
            rows=support_rows(settings),
            supports=settings.supports,
            support_gradients=settings.train.supports.gradients,
        )

    def encode(self, frame: Images) -> Encoded:
        maps, levels = self.first_stage(frame)
        proposals = self.rpn.propose(levels, frame.sizes, self.detect_top_k)
        rows = self._rows(maps.roi, self.roi_heads.refine(maps.roi, proposals, frame.sizes))
        probed = self.roi_heads.stage.probed(maps.roi, rows.boxes)
        return without_batch(
            Encoded((rows, frame.sizes, appearance(maps, rows.boxes), *probed), rows.cut(0, self.rows))
        )

    def initial_state(self) -> Nest:
        return self.aggregator.initial_state()

    def step(self, state: Nest, key: Encoded, window: Rows, pool: Rows) -> tuple[Found, Nest]:
        (rows, sizes, looks, *probed), window, pool = with_batch((key.key, window, pool))
        features, state = self.aggregator.step(state, rows, window, pool)
        logits, deltas = self.roi_heads.stage.predictor(features, tuple(probed))
        regions = Regions(rows.boxes, rows.valid)
        found = without_batch(self.roi_heads.select(tf.nn.softmax(logits), deltas, regions, sizes, self.score_floor))
        # The maps are gone by now, so a box takes the features of the region that it overlaps most.
        nearest = tf.argmax(pairwise_iou(found.boxes, rows.boxes[0]), axis=1)
        return found._replace(features=tf.gather(looks[0], nearest)), state

    def compute_losses(self, batch: Batch, training: bool = True) -> Losses:
        maps, levels = self.first_stage(batch.images, training)
        proposals = self.rpn.propose(levels, batch.images.sizes, self.train_top_k)
        return self.rpn.compute_losses(levels, batch) | self.region_losses(maps, proposals, batch, training)

    def region_losses(self, maps: Maps, proposals: Regions, batch: Batch, training: bool) -> Losses:
        best = Regions(*(part[:, : self.rows] for part in proposals))
        own = self.roi_heads.refine(maps.roi, best, batch.images.sizes)
        local, pool, memory = self._support_rows(batch, training)

        def predict(roi_maps: list[tf.Tensor], sampled: Regions) -> Predictions:
            count = sampled.valid.shape[1]
            # One pooling serves the sampled regions and the key frame's own support rows.
            both = self._rows(roi_maps, concat([sampled, own], axis=1))
            window = both.cut(count).by_frame(1).then(local)
            features = self.aggregator.train_features(both.cut(0, count), window, pool, memory)
            return self.roi_heads.stage.predictor(features, self.roi_heads.stage.probed(roi_maps, sampled.boxes))

        return self.roi_heads.compute_losses(maps.roi, proposals, batch, predict)

    def call_symbolically(self, pixels: keras.KerasTensor) -> None:
        super().call_symbolically(pixels)

        def rows(*shape: int) -> Rows:
            features = keras.KerasTensor((1, *shape, self.aggregator.width), self.compute_dtype)
            return Rows(features, keras.KerasTensor((1, *shape, 4)), keras.KerasTensor((1, *shape), "bool"))

        self.aggregator(
            rows(self.detect_top_k.post_nms_top_k), rows(self.window, self.rows), rows(self.pool, self.rows)
        )

    def _rows(self, maps: list[tf.Tensor], regions: Regions) -> Rows:
        return Rows(self.roi_heads.stage.features(maps, regions.boxes), *regions)

    def _support_rows(self, batch: Batch, training: bool) -> tuple[Rows, Rows, Rows]:
        """Those of the local, global and memory frames, each [B, F, S]."""
        local, memory, pool = self.supports
        # Frames that train nothing take a pass of their own, for which no gradient is worked out.
        trained = local + pool if self.support_gradients else 0
        shape, width = (tf.shape(batch.seeds)[0], 0, self.rows), self.aggregator.width
        rows = Rows(tf.zeros([*shape, width], self.compute_dtype), tf.zeros([*shape, 4]), tf.zeros(shape, tf.bool))
        for first, count, trains in ((0, trained, True), (trained, local + pool + memory - trained, False)):
            if count:
                images = support_images(batch, first, count)
                maps, levels = self.first_stage(images, training and trains)
                roi_maps = maps.roi if trains else [tf.stop_gradient(level) for level in maps.roi]
                proposals = self.rpn.propose(levels, images.sizes, self.train_top_k._replace(post_nms_top_k=self.rows))
                more = self._rows(roi_maps, self.roi_heads.refine(roi_maps, proposals, images.sizes))
                rows = rows.then(Rows(*(tf.reshape(part, [-1, count, *part.shape[1:]]) for part in more)))
        return rows.cut(0, local), rows.cut(local, local + pool), rows.cut(local + pool)


def support_rows(settings: Settings) -> int:
    """A frame cannot offer more proposals than it has."""
    return min(settings.video.support_proposals, settings.detect.proposals, settings.loss.proposals)
