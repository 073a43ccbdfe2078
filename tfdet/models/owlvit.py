"""OWL-ViT (Minderer et al., 2022): each patch of a ViT gives one box, which is scored against a query for each class.

B batch, P patches, C classes, D width. The queries are the text tower's embeddings of the class names. They are
weights of the detector, which has no text tower itself. Training changes only the heads and the queries.
"""

from collections.abc import Sequence

import keras
import numpy as np
import tensorflow as tf

from tfdet.config import Settings
from tfdet.config.model import OwlViTSettings
from tfdet.config.owlvit import QUERIES
from tfdet.models.build import using_precision
from tfdet.models.clip import ImageTower
from tfdet.models.fitting import TrainableModel
from tfdet.models.layers import Dense, Part
from tfdet.models.patch_losses import patch_losses
from tfdet.models.selection import Selector
from tfdet.models.structures import FOUND_DTYPES, Batch, Found, Images, Losses
from tfdet.models.transformer import LayerNorm, TransformerShape
from tfdet.models.weights import get_weights, set_weights
from tfdet.ops.boxes import clip
from tfdet.ops.rows import per_image


class OwlViT(TrainableModel):
    """image -> ViT -> box head and class head -> NMS. The paper has no NMS."""

    exports_constants = False  # Its 360 MB would take 7 GB to load.

    def __init__(self, settings: Settings, classes: Sequence[str]) -> None:
        super().__init__(settings, classes)
        shape, self.side = settings.model.owlvit, settings.input.min_size
        tower = TransformerShape(shape.width, shape.depth, shape.heads, shape.mlp_width, shape.norm_epsilon)
        with using_precision(settings.precision):
            self.image = ImageTower(tower, shape.patch, self.side // shape.patch)
        # bfloat16 would round a box's corners to several pixels.
        with using_precision("float32"):
            self.heads = Heads(shape, self.image.grid, len(classes))
        self.image.trainable = self.heads.norm.trainable = False

    def predict_patches(self, pixels: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
        """RGB from 0 to 255, [B, side, side, 3] -> boxes [B, P, 4] in those pixels, and scores [B, P, C]."""
        boxes, logits = self.heads(self._tokens(pixels))
        return boxes * self.side, tf.sigmoid(logits)

    def compute_losses(self, batch: Batch, training: bool = True) -> Losses:
        features = self.heads.features(self._tokens(batch.images.pixels))
        objects = batch.objects._replace(boxes=batch.objects.boxes / self.side)
        return patch_losses(self.heads.logits(features), lambda rows: self.heads.boxes(features, rows), objects)

    def detect(self, images: Images) -> Found:
        selector = Selector.from_settings(self.settings.detect)

        def select(boxes: tf.Tensor, scores: tf.Tensor, size: tf.Tensor) -> Found:
            pairs = tf.cast(tf.where(scores > self.score_floor), tf.int32)  # (patch, class)
            boxes = tf.gather(clip(boxes, size), pairs[:, 0])
            return selector(boxes, tf.gather_nd(scores, pairs), pairs[:, 1], self.score_floor)

        return per_image(select, (*self.predict_patches(images.pixels), images.sizes), FOUND_DTYPES)

    def with_classes(self, class_ids: Sequence[int]) -> "OwlViT":
        model = OwlViT(self.settings, [self.classes[index] for index in class_ids])
        weights = get_weights(self)
        set_weights(model, weights | {QUERIES: weights[QUERIES][list(class_ids)]}, self.name)
        return model

    def call_symbolically(self, pixels: keras.KerasTensor) -> None:
        self.heads(self.image(pixels))

    def _tokens(self, pixels: tf.Tensor) -> tf.Tensor:
        if (cache := self.cache) is None:
            return self.image(pixels)
        tokens = per_image(lambda image: cache(lambda one: self.image(one[None])[0], image), (pixels,), tf.float32)
        return tf.ensure_shape(tokens, [pixels.shape[0], *self.image.positions.shape])


class Heads(Part):
    """Section 3.1 of the paper."""

    def __init__(self, shape: OwlViTSettings, grid: int, classes: int) -> None:
        super().__init__("heads")
        width = shape.width
        self.norm = LayerNorm("norm", width, shape.norm_epsilon)
        self.queries = self.new_weight("queries", (classes, shape.query_width))
        self.embed = Dense("embed", width, shape.query_width)
        self.shift, self.scale = Dense("shift", width, 1), Dense("scale", width, 1)
        self.box = [Dense(f"box{number}", width, outputs) for number, outputs in enumerate((width, width, 4))]
        self.grid = grid

    def call(self, tokens: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
        """The tower's tokens [B, 1 + P, D] -> boxes [B, P, 4] as fractions of the image, and logits [B, P, C]."""
        features = self.features(tokens)
        return self.boxes(features), self.logits(features)

    def features(self, tokens: tf.Tensor) -> tf.Tensor:
        return self.norm(tokens[:, 1:] * tokens[:, :1])

    def logits(self, features: tf.Tensor) -> tf.Tensor:
        cosines = tf.matmul(tf.math.l2_normalize(self.embed(features), axis=-1), self.queries, transpose_b=True)
        return (cosines + self.shift(features)) * (tf.nn.elu(self.scale(features)) + 1)

    def boxes(self, features: tf.Tensor, patches: tf.Tensor | None = None) -> tf.Tensor:
        """Those of all patches, or only of `patches` [B, N]."""
        bias = _box_bias(self.grid)
        if patches is not None:
            features, bias = tf.gather(features, patches, batch_dims=1), tf.gather(bias, patches)
        for layer in self.box[:-1]:
            features = layer(features)
            features *= (1 + tf.math.erf(features * 0.5**0.5)) / 2  # GELU. TensorFlow's uses erfc, which ONNX lacks.
        centres, sides = tf.split(tf.sigmoid(self.box[-1](features) + bias), 2, axis=-1)
        return tf.concat([centres - sides / 2, centres + sides / 2], axis=-1)


def _box_bias(grid: int) -> np.ndarray:
    """[P, 4]: the logits of a box that is one patch in size, centred on its patch's lower right corner."""
    y, x = np.indices((grid, grid)).reshape(2, -1) + 1
    boxes = np.stack([x, y, np.ones_like(x), np.ones_like(y)], axis=1) / grid
    return np.log((boxes + 1e-4) / (1 - boxes + 1e-4)).astype(np.float32)
