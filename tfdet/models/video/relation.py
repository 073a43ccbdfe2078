"""The detector around an aggregator: RDN, MEGA, or a user's own."""

import tensorflow as tf

from tfdet.config.settings import Sources
from tfdet.models.box_head import Predictions
from tfdet.models.faster_rcnn import Parts
from tfdet.models.necks import Maps
from tfdet.models.structures import Batch, Found, Images, Regions
from tfdet.models.video.aggregator import Rows
from tfdet.models.video.detector import Encoded, Nest, VideoDetector, support_images
from tfdet.ops.rows import shape_of, with_batch, without_batch


class RelationDetector(VideoDetector):
    """A frame supports others with its first `rows` proposals. Training draws `supports` frames for each key frame."""

    def __init__(
        self, parts: Parts, *, window: int, pool: int, rows: int, supports: Sources, support_gradients: bool
    ) -> None:
        super().__init__(parts)
        self.window, self.pool, self.rows = window, pool, rows
        self.supports, self.support_gradients = supports, support_gradients

    def encode(self, frame: Images) -> Encoded:
        maps, levels = self.first_stage(frame)
        rows = self.describe(maps, self.rpn.propose(levels, frame.sizes, self.detect_quota))
        return without_batch(Encoded((rows, frame.sizes), rows.cut(0, self.rows)))

    def initial_state(self) -> Nest:
        return self.head.initial_state()

    def step(self, state: Nest, key: Encoded, window: Rows, pool: Rows) -> tuple[Found, Nest]:
        (rows, sizes), window, pool = with_batch((key.key, window, pool))
        features, state = self.head.step(state, rows, window, pool)
        found = self.predictor.select(self._predict(features), Regions(rows.boxes, rows.valid), sizes)
        return without_batch(found), state

    def losses(self, batch: Batch) -> dict[str, tf.Tensor]:
        maps, levels = self.first_stage(batch.images)
        local, pool, memory = self._support_rows(batch)

        def second_stage(sampled: Regions, proposals: Regions) -> Predictions:
            count = sampled.valid.shape[1]
            # One pooling serves the sampled regions and the key frame's own support rows.
            regions = (
                tf.concat([own, other[:, : self.rows]], 1) for own, other in zip(sampled, proposals, strict=True)
            )
            both = self.describe(maps, Regions(*regions))
            window = both.cut(count).by_frame(1).then(local)
            return self._predict(self.head.train_features(both.cut(0, count), window, pool, memory))

        return self.losses_on(maps, levels, batch, second_stage)

    def describe(self, maps: Maps, regions: Regions) -> Rows:
        features = tf.reshape(self.roi(maps.roi, regions.boxes), [*shape_of(regions.valid), self.head.width])
        return Rows(features, *regions)

    def _predict(self, features: tf.Tensor) -> Predictions:
        return self.predictor(tf.reshape(features, [-1, self.head.width]))

    def _support_rows(self, batch: Batch) -> tuple[Rows, Rows, Rows]:
        """Those of the local, global and memory frames, each [B, F, S]."""
        local, memory, pool = self.supports
        # Frames that train nothing take a pass of their own, for which no gradient is worked out.
        live = local + pool if self.support_gradients else 0
        shape = (tf.shape(batch.seeds)[0], 0, self.rows)
        rows = Rows(
            tf.zeros([*shape, self.head.width], self.compute_dtype), tf.zeros([*shape, 4]), tf.zeros(shape, tf.bool)
        )
        for first, count, trains in ((0, live, True), (live, local + pool + memory - live, False)):
            if count:
                images = support_images(batch, first, count)
                maps, levels = self.first_stage(images)
                proposals = self.rpn.propose(levels, images.sizes, self.train_quota._replace(proposals=self.rows))
                described = self.describe(maps if trains else tf.nest.map_structure(tf.stop_gradient, maps), proposals)
                rows = rows.then(Rows(*(tf.reshape(part, [-1, count, *part.shape[1:]]) for part in described)))
        return rows.cut(0, local), rows.cut(local, local + pool), rows.cut(local + pool)
