"""OWL-ViT (Minderer et al., 2022): each patch of a ViT gives one box, which is scored against a query for each class.

B batch, P patches, C classes, D width. The queries are the text tower's embeddings of the class names. They are
weights of the detector, which has no text tower itself.
"""

from collections.abc import Sequence
from typing import Any, NamedTuple

import keras
import numpy as np
import tensorflow as tf

from tfdet.config import Settings, differences
from tfdet.config.owlvit import check_obeyed, default_settings
from tfdet.config.stored import ModelConfig
from tfdet.models.build import using_precision
from tfdet.models.clip import ImageTower
from tfdet.models.detector import DetectionModel
from tfdet.models.layers import Dense, Part
from tfdet.models.selection import select_detections
from tfdet.models.structures import FOUND_DTYPES, Found, Images
from tfdet.models.transformer import LayerNorm, TransformerShape
from tfdet.models.weights import get_weights, set_weights
from tfdet.ops.boxes import clip
from tfdet.ops.rows import per_image

QUERIES = "heads/queries"


class OwlShape(NamedTuple):
    tower: TransformerShape
    patch: int
    grid: int  # patches along a side
    query_width: int


class OwlViT(DetectionModel):
    """image -> ViT -> box head and class head -> NMS. The paper has no NMS."""

    exports_constants = False  # Its 360 MB would take 7 GB to load.

    def __init__(self, settings: Settings, classes: Sequence[str], shape: OwlShape) -> None:
        super().__init__(settings, classes)
        self.shape, self.side = shape, shape.patch * shape.grid
        check_obeyed(differences(default_settings(self.side), settings))
        with using_precision(settings.precision):
            self.image = ImageTower(shape.tower, shape.patch, shape.grid)
        # bfloat16 would round a box's corners to several pixels.
        with using_precision("float32"):
            self.heads = Heads(shape, len(classes))

    def resize(self, original: tf.Tensor) -> tf.Tensor:
        """Stretched to a square as Pillow does it for transformers: bicubic, across and then down, in 8 bits each time.

        The rounding matters. The network loses objects in an enlarged picture that is smoother than 8 bits allow.
        """
        image = original
        for height in (tf.shape(original)[0], self.side):
            image = tf.image.resize(image, (height, self.side), "bicubic", antialias=True)
            image = tf.round(tf.clip_by_value(image, 0, 255))
        return image

    def predict_patches(self, pixels: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
        """RGB from 0 to 255, [B, side, side, 3] -> boxes [B, P, 4] in those pixels, and scores [B, P, C]."""
        boxes, scores = self.heads(self.image(pixels))
        return boxes * self.side, scores

    def detect(self, images: Images) -> Found:
        def select(boxes: tf.Tensor, scores: tf.Tensor, size: tf.Tensor) -> Found:
            pairs = tf.cast(tf.where(scores > self.score_floor), tf.int32)  # (patch, class)
            return select_detections(
                tf.gather(clip(boxes, size), pairs[:, 0]),
                tf.gather_nd(scores, pairs),
                pairs[:, 1],
                nms_iou=self.settings.detect.nms_iou,
                max_detections=self.settings.detect.max_detections,
            )

        return per_image(select, (*self.predict_patches(images.pixels), images.sizes), FOUND_DTYPES)

    def with_classes(self, class_ids: Sequence[int]) -> "OwlViT":
        model = OwlViT(self.settings, [self.classes[index] for index in class_ids], self.shape)
        weights = get_weights(self)
        set_weights(model, weights | {QUERIES: weights[QUERIES][list(class_ids)]}, self.name)
        return model

    def call_symbolically(self, pixels: keras.KerasTensor) -> None:
        self.heads(self.image(pixels))

    def get_config(self) -> dict[str, Any]:
        return super().get_config() | {"shape": self.shape._asdict() | {"tower": self.shape.tower._asdict()}}

    @classmethod
    def build_from(cls, config: ModelConfig) -> "OwlViT":
        shape = config.model_dump()["shape"]
        return cls(config.resolved(), config.classes, OwlShape(**shape | {"tower": TransformerShape(**shape["tower"])}))


class Heads(Part):
    """Section 3.1 of the paper."""

    def __init__(self, shape: OwlShape, classes: int) -> None:
        super().__init__("heads")
        width = shape.tower.width
        self.norm = LayerNorm("norm", width, shape.tower.norm_epsilon)
        self.queries = self.new_weight("queries", (classes, shape.query_width))
        self.embed = Dense("embed", width, shape.query_width)
        self.shift, self.scale = Dense("shift", width, 1), Dense("scale", width, 1)
        self.box = [Dense(f"box{number}", width, outputs) for number, outputs in enumerate((width, width, 4))]
        self.grid = shape.grid

    def call(self, tokens: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
        """The tower's tokens [B, 1 + P, D] -> boxes [B, P, 4] as fractions of the image, and scores [B, P, C]."""
        features = self.norm(tokens[:, 1:] * tokens[:, :1])
        cosines = tf.matmul(tf.math.l2_normalize(self.embed(features), axis=-1), self.queries, transpose_b=True)
        logits = (cosines + self.shift(features)) * (tf.nn.elu(self.scale(features)) + 1)
        for layer in self.box[:-1]:
            features = tf.nn.gelu(layer(features))
        centres, sides = tf.split(tf.sigmoid(self.box[-1](features) + _box_bias(self.grid)), 2, axis=-1)
        return tf.concat([centres - sides / 2, centres + sides / 2], axis=-1), tf.sigmoid(logits)


def _box_bias(grid: int) -> np.ndarray:
    """[P, 4]: the logits of a box that is one patch in size, centred on its patch's lower right corner."""
    y, x = np.indices((grid, grid)).reshape(2, -1) + 1
    boxes = np.stack([x, y, np.ones_like(x), np.ones_like(y)], axis=1) / grid
    return np.log((boxes + 1e-4) / (1 - boxes + 1e-4)).astype(np.float32)
