"""What makes a detector a Keras model: it takes pixels, and has a config and a summary with shapes."""

from collections.abc import Sequence
from typing import Any

import keras
import tensorflow as tf

from tfdet.config import Settings, as_layer
from tfdet.config.stored import ModelConfig
from tfdet.core.errors import Error
from tfdet.metrics.threshold import FALLBACK_THRESHOLD
from tfdet.models.sizing import as_batch_of_one, to_input, to_original
from tfdet.models.structures import FOUND_DTYPES, Batch, Found, Images
from tfdet.models.tiling import detect_tiles
from tfdet.models.weights import initialise, walk
from tfdet.ops.rows import without_batch


class DetectionModel(keras.Model):
    """A subclass writes `detect`, `with_classes` and `call_symbolically`.

    `settings` and `classes` are what the model was built from, and is built from again when it is loaded.
    """

    exports_constants = True
    """An export holds the weights as constants, which is faster, and takes many times their size in memory."""
    gives_features = False
    """Whether `detect` fills in `Found.features`."""
    shares_passes = False
    """Whether several images are better given to `detect` at once."""

    def __init_subclass__(cls) -> None:
        super().__init_subclass__()
        keras.saving.register_keras_serializable("tfdet")(cls)

    def __init__(self, settings: Settings, classes: Sequence[str]) -> None:
        super().__init__(autocast=False)
        self.settings, self.classes = settings, tuple(classes)
        self.threshold = FALLBACK_THRESHOLD
        """The suggested score threshold."""
        self.category_ids: tuple[int, ...] | None = None
        """Each class's id in the model that this one was imported from."""
        self.score_floor: float | tf.Tensor = settings.detect.score_floor
        """What `detect` leaves out. An export puts a tensor here while it is traced."""
        # NMS and sampling have shapes that depend on their inputs' values, which XLA cannot compile.
        self.supports_jit = False
        self.built = True

    def detect(self, images: Images) -> Found:
        """The objects in images that have the network's size already, in those pixels."""
        raise NotImplementedError

    def with_classes(self, class_ids: Sequence[int]) -> "DetectionModel":
        """A copy that has only these classes, in this order, and gives them the same scores."""
        raise NotImplementedError

    def detect_originals(self, pixels: tf.Tensor) -> Found:
        """Images [B, H, W, 3] pass through the network one at a time, so that none affects another's result."""
        one = tf.autograph.experimental.do_not_convert(lambda image: detect_original(self, image)._replace(features=()))
        return tf.map_fn(one, pixels, fn_output_signature=FOUND_DTYPES, parallel_iterations=1)

    def call(self, pixels: tf.Tensor) -> dict[str, tf.Tensor]:
        """RGB from 0 to 255, [B, H, W, 3] of any size -> detections in those pixels, best first.

        `boxes` [B, N, 4] are (x0, y0, x1, y1), and `scores` and `class_ids` are [B, N]. Of each image's N rows, the
        first `num_detections` [B] are real, and the rest are zeros with the class id -1.
        """
        if isinstance(pixels, list):
            raise Error("The model takes one array of images. Stack them, or use tfdet.load(...).detect for any sizes.")
        if pixels.shape.rank != 4 or pixels.shape[-1] not in (3, None):
            raise Error(f"The model takes RGB pixels of shape [images, height, width, 3], not {pixels.shape}.")
        pixels = tf.ensure_shape(pixels, [None, None, None, 3])
        return by_name(tf.autograph.experimental.do_not_convert(self.detect_originals)(pixels))

    def predict_step(self, data: Any) -> dict[str, tf.Tensor]:
        if isinstance(data, Batch):
            raise Error("tfdet.dataset is for fit and evaluate. Give predict pixels, or use tfdet.load(...).detect.")
        return super().predict_step(data)

    def export(self, *arguments: Any, input_signature: Any = None, **options: Any) -> None:
        """Keras's export, which takes pixels. The one for TensorFlow Serving is `tfdet export`, which takes files."""
        signature = input_signature or [tf.TensorSpec([None, None, None, 3], name="pixels")]
        super().export(*arguments, input_signature=signature, **options)

    def call_symbolically(self, pixels: keras.KerasTensor) -> None:
        """Call each of the model's layers on Keras's symbolic tensors, starting from `pixels` [1, H, W, 3]."""
        raise NotImplementedError

    def summary(self, *arguments: Any, **options: Any) -> None:
        """Keras's summary, with the shapes that a square image gives."""
        # Keras knows a layer's shapes only from a symbolic call.
        side = -(-self.settings.input.min_size // 32) * 32
        self.call_symbolically(keras.Input((side, side, 3), batch_size=1))
        super().summary(*arguments, **options)

    def get_config(self) -> dict[str, Any]:
        config = ModelConfig(
            classes=self.classes,
            settings=as_layer(self.settings),
            threshold=self.threshold,
            category_ids=self.category_ids,
            frozen=tuple(name for name, layer in self._layers_by_name().items() if not layer.trainable),
        )
        return config.model_dump(mode="json")

    @classmethod
    def from_config(cls, config: dict[str, Any]) -> "DetectionModel":
        """The same model with fresh weights."""
        stored = ModelConfig.read(config, "The model's config")
        from tfdet.models.build import build_model  # It imports the subclasses.

        model = build_model(stored.resolved(), stored.classes)
        model.threshold, model.category_ids = stored.threshold, stored.category_ids
        for name, layer in model._layers_by_name().items():
            if stored.frozen is not None and layer.trainable == (name in stored.frozen):
                layer.trainable = not layer.trainable
        initialise(model, model.settings.seed)
        return model

    def _layers_by_name(self) -> dict[str, keras.Layer]:
        """All the layers inside it, outer ones first."""
        return {prefix + layer.name: layer for prefix, layer in walk(self) if layer is not self}


def detect_original(model: DetectionModel, original: tf.Tensor) -> Found:
    """One image [H, W, 3] -> its objects, in its own pixels."""
    if model.settings.input.tile:
        return detect_tiles(model, original).best(model.settings.detect.max_merged)
    images = as_batch_of_one(to_input(original, model.settings.input))
    return to_original(without_batch(model.detect(images)), images.sizes[0], tf.shape(original)[:2])


def by_name(found: Found) -> dict[str, tf.Tensor]:
    return {"boxes": found.boxes, "scores": found.scores, "class_ids": found.class_ids, "num_detections": found.counts}
