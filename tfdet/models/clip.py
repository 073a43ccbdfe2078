"""The two towers of CLIP (Radford et al., 2021), which OWL-ViT is built on.

CLIP's activation is x * sigmoid(1.702 x). The importer moves that factor into the weights, which leaves swish.
"""

import tensorflow as tf

from tfdet.models.layers import Dense, Part
from tfdet.models.transformer import LayerNorm, Transformer, TransformerShape
from tfdet.ops.rows import shape_of

_PIXEL_MEAN = tuple(255 * value for value in (0.48145466, 0.4578275, 0.40821073))
_PIXEL_STD = tuple(255 * value for value in (0.26862954, 0.26130258, 0.27577711))


def _swish(values: tf.Tensor) -> tf.Tensor:
    return values * tf.sigmoid(values)


class ImageTower(Part):
    """A ViT for square images of `grid` by `grid` patches."""

    def __init__(self, shape: TransformerShape, patch: int, grid: int) -> None:
        super().__init__("image")
        self.patch, self.grid = patch, grid
        self.patches = Dense("patches", patch * patch * 3, shape.width)
        self.class_token = self.new_weight("class_token", (shape.width,))
        self.positions = self.new_weight("positions", (1 + grid * grid, shape.width))
        self.norm = LayerNorm("norm", shape.width, shape.norm_epsilon)
        self.transformer = Transformer(shape, _swish)

    def call(self, pixels: tf.Tensor) -> tf.Tensor:
        """RGB from 0 to 255, [B, S, S, 3] -> float32 [B, 1 + patches, D]: the class token, then the patches by rows."""
        batch, row = shape_of(pixels)[0], self.patch * 3
        cells = tf.transpose(tf.reshape(pixels, [batch, self.grid, self.patch, self.grid, row]), [0, 1, 3, 2, 4])
        # Statistics as long as a patch's row: broadcasting along an axis of three is slow.
        cells = (cells - _PIXEL_MEAN * self.patch) / (_PIXEL_STD * self.patch)
        patches = tf.cast(self.patches(tf.reshape(cells, [batch, self.grid**2, self.patch * row])), tf.float32)
        first = tf.broadcast_to(self.class_token, [batch, 1, patches.shape[-1]])
        return self.transformer(self.norm(tf.concat([first, patches], axis=1) + self.positions))


class TextTower(Part):
    def __init__(self, shape: TransformerShape, vocabulary: int, length: int, outputs: int) -> None:
        super().__init__("text")
        self.words = self.new_weight("words", (vocabulary, shape.width))
        self.positions = self.new_weight("positions", (length, shape.width))
        self.transformer = Transformer(shape, _swish, causal=True)
        self.project = Dense("project", shape.width, outputs)

    def call(self, token_ids: tf.Tensor) -> tf.Tensor:
        """int32 [B, N], with no padding -> unit vectors [B, outputs]. The last token stands for its text."""
        tokens = tf.gather(self.words, token_ids) + self.positions[: shape_of(token_ids)[1]]
        return tf.math.l2_normalize(self.project(self.transformer(tokens)[:, -1]), axis=-1)
