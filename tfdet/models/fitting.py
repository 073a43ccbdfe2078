"""Training under Keras's own `compile` and `fit`. `tfdet.fit` and `tfdet train` have a loop of their own."""

from typing import Any

import keras
import tensorflow as tf

from tfdet import runtime
from tfdet.core.errors import Error
from tfdet.models.detector import DetectionModel
from tfdet.models.feature_cache import FeatureCache
from tfdet.models.sizing import size_for, to_input
from tfdet.models.structures import Batch, Images, Losses, Objects
from tfdet.ops.boxes import rescale


class TrainableModel(DetectionModel):
    """A subclass writes `compute_losses`, so `compile` needs an optimiser and no loss."""

    cache: FeatureCache | None = None
    """Where it may keep what its frozen layers give for an image, if the same images will come again."""

    def compute_losses(self, batch: Batch, training: bool = True) -> Losses:
        """Each is a mean over the batch's images."""
        raise NotImplementedError

    def train_step(self, data: Any) -> dict[str, tf.Tensor]:
        batch, weights = self._as_batch(data), self.trainable_weights
        with tf.GradientTape() as tape:
            loss = tf.add_n(list(self.compute_losses(batch).values()))
            # Keras's optimisers add up the devices' gradients.
            scaled = self.optimizer.scale_loss(loss / self.distribute_strategy.num_replicas_in_sync)
        gradients = tape.gradient(scaled, [weight.value for weight in weights], unconnected_gradients="zero")
        self.optimizer.apply(gradients, weights)
        return self._log(loss, batch)

    def test_step(self, data: Any) -> dict[str, tf.Tensor]:
        batch = self._as_batch(data)
        return self._log(tf.add_n(list(self.compute_losses(batch, training=False).values())), batch)

    def make_train_function(self, force: bool = False) -> None:
        before = self.train_function
        super().make_train_function(force)
        if self.train_function is not before:
            self.train_function: Any = runtime.repeatable()(self.train_function)

    def _log(self, loss: tf.Tensor, batch: Batch) -> dict[str, tf.Tensor]:
        (mean,) = (metric for metric in self.metrics if metric.name == "loss")
        mean.update_state(loss, sample_weight=tf.shape(batch.seeds)[0])
        return {"loss": mean.result()}

    def _as_batch(self, data: Any) -> Batch:
        """What `tfdet.dataset` gives, or pixels with labels in the form of the model's own outputs."""
        if isinstance(data, Batch):
            return data
        pixels, labels, _ = keras.utils.unpack_x_y_sample_weight(data)
        if any(self.settings.supports) or not (isinstance(labels, dict) and {"boxes", "class_ids"} <= labels.keys()):
            raise Error(
                "The model learns from tfdet.dataset(...). An image model also takes pixels [B, H, W, 3] with "
                'the labels {"boxes": [B, G, 4], "class_ids": [B, G]}, where the class id -1 is padding.'
            )
        sizing, count, original_size = self.settings.input, tf.shape(pixels)[0], tf.shape(pixels)[1:3]
        size = size_for(original_size, sizing)
        images = Images(to_input(pixels, sizing, size), tf.tile(size[None], [count, 1]))
        boxes = rescale(tf.cast(labels["boxes"], tf.float32), original_size, size)
        step = tf.cast(tf.convert_to_tensor(self.optimizer.iterations), tf.int32)
        seeds = tf.random.split(tf.stack([self.settings.seed, step]), count)
        class_ids = tf.cast(labels["class_ids"], tf.int32)
        message = f"Class ids count from 0, and the model has {len(self.classes)} classes."
        with tf.control_dependencies([tf.debugging.assert_less(class_ids, len(self.classes), message)]):
            return Batch(images, Objects(boxes, tf.identity(class_ids)), seeds)
