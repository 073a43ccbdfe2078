"""One stage of the RoI heads: pool -> head -> predictor, with the stage's loss."""

from collections.abc import Sequence
from typing import NamedTuple, Self

import tensorflow as tf

from tfdet.config import Settings
from tfdet.models.layers import Dense, Part
from tfdet.models.necks import Neck
from tfdet.models.targets import BoxLoss, Samples, sample_shares
from tfdet.ops import boxes as box_ops
from tfdet.ops.roi_align import pyramid_roi_align, region_means
from tfdet.ops.rows import indices_of, shape_of

CODE_WEIGHTS = (10.0, 10.0, 5.0, 5.0)
# The length of a probe's input, which sets how fast it learns.
_PROBE_GAIN = 20.0

Probed = tuple[tf.Tensor, ...]
"""The probe's logits [B, R, C + 1], if there is a probe."""


class RoIFeatures(Part):
    """RoIAlign and the first dense layer: one vector per region."""

    def __init__(
        self,
        inputs: int,
        width: int,
        *,
        strides: Sequence[int],
        canonical_size: float,
        size: int,
        samples: int,
        aligned: bool,
        inclusive: bool,
    ) -> None:
        super().__init__("roi")
        self.strides, self.canonical_size = tuple(strides), canonical_size
        self.size, self.samples, self.aligned, self.inclusive = size, samples, aligned, inclusive
        self.dense = Dense("dense", size * size * inputs, width, relu=True)

    def pool(self, maps: list[tf.Tensor], boxes: tf.Tensor) -> tf.Tensor:
        """boxes [B, R, 4] -> [B * R, size, size, D]."""
        return pyramid_roi_align(
            maps[: len(self.strides)],
            tf.reshape(boxes - box_ops.LAST_PIXEL if self.inclusive else boxes, [-1, 4]),
            tf.range(tf.shape(boxes)[0] * tf.shape(boxes)[1]) // tf.shape(boxes)[1],
            strides=self.strides,
            canonical_size=self.canonical_size,
            size=self.size,
            samples=self.samples,
            aligned=self.aligned,
        )

    def call(self, maps: list[tf.Tensor], boxes: tf.Tensor) -> tf.Tensor:
        """boxes [B, R, 4] -> [B, R, width]."""
        inputs, width = self.dense.kernel.shape
        return tf.reshape(self.dense(tf.reshape(self.pool(maps, boxes), [-1, inputs])), [*shape_of(boxes)[:2], width])


class Predictions(NamedTuple):
    """Column 0 is the background, and any unused columns follow the C classes."""

    logits: tf.Tensor  # float32 [B, R, C + 1]
    deltas: tf.Tensor  # float32 [B, R, C + 1, 4]


class BoxPredictor(Part):
    """Scores each class and refines the box for each, as in Girshick (2015).

    A probe reads the backbone's own features, in which a few examples are enough to tell classes apart.
    """

    def __init__(self, inputs: int, columns: int, *, shared_deltas: bool, probe_inputs: int | None = None) -> None:
        super().__init__("predictor")
        self.columns, self.delta_sets = columns, 1 if shared_deltas else columns
        self.classes = Dense("classes", inputs, columns, spread=0.01).in_float32()
        self.deltas = Dense("deltas", inputs, 4 * self.delta_sets, spread=0.001).in_float32()
        self.probe = None if probe_inputs is None else Dense("probe", probe_inputs, columns, spread=0.001).in_float32()

    def call(self, features: tf.Tensor, probed: Probed = ()) -> Predictions:
        """features [B, R, D], and what the stage's `probed` gives for the same regions."""
        logits = sum(probed, self.classes(features))
        deltas = tf.reshape(self.deltas(features), [*shape_of(features)[:2], self.delta_sets, 4])
        deltas = tf.tile(deltas, [1, 1, self.columns // self.delta_sets, 1])
        return Predictions(logits, deltas)


class BoxStage(Part):
    """Without a `head`, whoever owns the stage works on the features between `features` and `predictor`."""

    def __init__(
        self,
        name: str | None,
        features: RoIFeatures,
        head: Dense | None,
        predictor: BoxPredictor,
        *,
        box_loss: BoxLoss,
        code_weights: box_ops.CodeWeights,
    ) -> None:
        """The last stage has no `name`, so that every kind of RoI heads stores it alike and can start from another."""
        super().__init__(name or "last_stage")
        self.in_stored_names = name is not None
        self.features, self.head, self.predictor = features, head, predictor
        self.box_loss, self.code_weights = box_loss, code_weights

    @classmethod
    def from_settings(
        cls,
        settings: Settings,
        classes: int,
        neck: Neck,
        *,
        name: str | None = None,
        code_weights: box_ops.CodeWeights = CODE_WEIGHTS,
    ) -> Self:
        """A stage that is not the last refines boxes for the next, and so has one refinement for all classes."""
        model, roi, is_last = settings.model, settings.model.roi, name is None
        features = RoIFeatures(
            neck.roi_channels,
            roi.width,
            strides=neck.roi_strides,
            canonical_size=roi.canonical_size,
            size=roi.size,
            samples=roi.samples,
            aligned=roi.aligned,
            inclusive=model.inclusive_corners,
        )
        head = None if is_last and model.temporal.aggregates_regions else Dense("head", roi.width, roi.width, relu=True)
        columns = 1 + classes + model.unused_classes
        probe_inputs = neck.c5_channels if model.has_probe else None
        shared_deltas = model.shared_deltas or not is_last
        predictor = BoxPredictor(roi.width, columns, shared_deltas=shared_deltas, probe_inputs=probe_inputs)
        box_loss = BoxLoss.from_settings(settings.loss.roi)
        return cls(name, features, head, predictor, box_loss=box_loss, code_weights=code_weights)

    def call(self, maps: list[tf.Tensor], boxes: tf.Tensor) -> Predictions:
        """boxes [B, R, 4]."""
        features = self.features(maps, boxes)
        return self.predictor(features if self.head is None else self.head(features), self.probed(maps, boxes))

    def probed(self, maps: list[tf.Tensor], boxes: tf.Tensor) -> Probed:
        if self.predictor.probe is None:
            return ()
        means = region_means(maps[-1], boxes, self.features.strides[-1])
        # Short vectors are not stretched, which would magnify their gradients.
        return (self.predictor.probe(_PROBE_GAIN * tf.math.l2_normalize(means, axis=2, epsilon=1.0)),)

    def compute_losses(self, predictions: Predictions, samples: Samples) -> dict[str, tf.Tensor]:
        """Equation 1 of Girshick (2015), divided by the number of sampled regions."""
        columns = self.predictor.columns
        labels, shares = tf.reshape(samples.labels, [-1]), tf.reshape(sample_shares(samples.labels), [-1])
        logits, deltas = tf.reshape(predictions.logits, [-1, columns]), tf.reshape(predictions.deltas, [-1, columns, 4])
        # Padding's label is -1, whose one-hot row is all zeros.
        entropy = -tf.reduce_sum(tf.one_hot(labels, columns) * tf.nn.log_softmax(logits), axis=1)
        positives = indices_of(labels > 0)
        regression = self.box_loss(
            tf.gather_nd(deltas, tf.stack([positives, tf.gather(labels, positives)], axis=1)),
            tf.gather(tf.reshape(samples.boxes, [-1, 4]), positives),
            tf.gather(tf.reshape(samples.gt_boxes, [-1, 4]), positives),
            self.code_weights,
        )
        return {
            "roi_class": tf.reduce_sum(entropy * shares),
            "roi_box": tf.reduce_sum(regression * tf.gather(shares, positives)),
        }
