"""The pre-norm transformer encoder of ViT (Dosovitskiy et al., 2021) and CLIP (Radford et al., 2021).

B batch, N tokens, D width. Tokens stay in float32 between blocks whatever the precision: they are a running sum.
"""

from collections.abc import Callable
from typing import NamedTuple

import tensorflow as tf

from tfdet.models.layers import Dense, Part
from tfdet.ops.rows import shape_of

Activation = Callable[[tf.Tensor], tf.Tensor]


class TransformerShape(NamedTuple):
    width: int
    depth: int
    heads: int
    mlp_width: int
    norm_epsilon: float


class LayerNorm(Part):
    def __init__(self, name: str, width: int, epsilon: float) -> None:
        super().__init__(name)
        self.gain, self.bias = self.new_weight("gain", (width,), 1), self.new_weight("bias", (width,))
        self.epsilon = epsilon

    def call(self, tokens: tf.Tensor) -> tf.Tensor:
        """float32 [..., D] -> the same."""
        centred = tokens - tf.reduce_mean(tokens, axis=-1, keepdims=True)
        variance = tf.reduce_mean(tf.square(centred), axis=-1, keepdims=True)
        return centred * tf.math.rsqrt(variance + self.epsilon) * self.gain + self.bias


class SelfAttention(Part):
    """With `causal`, a token sees only itself and those before it."""

    def __init__(self, width: int, heads: int, causal: bool) -> None:
        super().__init__("attention")
        self.heads, self.causal = heads, causal
        self.query, self.key, self.value = (Dense(name, width, width) for name in ("query", "key", "value"))
        self.project = Dense("project", width, width)

    def call(self, tokens: tf.Tensor) -> tf.Tensor:
        """[B, N, D] -> the same."""
        batch, count, width = shape_of(tokens)
        tokens = self.cast(tokens)
        queries, keys, values = (
            tf.transpose(tf.reshape(layer(tokens), [batch, count, self.heads, width // self.heads]), [0, 2, 1, 3])
            for layer in (self.query, self.key, self.value)
        )
        logits = tf.matmul(queries * (width // self.heads) ** -0.5, keys, transpose_b=True)
        if self.causal:
            logits = tf.where(tf.range(count)[:, None] >= tf.range(count), logits, logits.dtype.min)
        mixed = tf.transpose(tf.matmul(tf.nn.softmax(logits), values), [0, 2, 1, 3])
        return self.project(tf.reshape(mixed, [batch, count, width]))


class Block(Part):
    """Equations 2 and 3 of the ViT paper."""

    def __init__(self, name: str, shape: TransformerShape, activation: Activation, causal: bool) -> None:
        super().__init__(name)
        self.norm1, self.norm2 = (LayerNorm(name, shape.width, shape.norm_epsilon) for name in ("norm1", "norm2"))
        self.attention = SelfAttention(shape.width, shape.heads, causal)
        self.expand = Dense("expand", shape.width, shape.mlp_width)
        self.reduce = Dense("reduce", shape.mlp_width, shape.width)
        self.activation = activation

    def call(self, tokens: tf.Tensor) -> tf.Tensor:
        """float32 [B, N, D] -> the same."""
        tokens += tf.cast(self.attention(self.norm1(tokens)), tf.float32)
        # As rows, so that no reshape keeps the product, its bias and the activation from fusing.
        rows = tf.reshape(self.norm2(tokens), [-1, tokens.shape[-1]])
        change = self.reduce(self.activation(self.expand(rows)))
        return tokens + tf.reshape(tf.cast(change, tf.float32), shape_of(tokens))


class Transformer(Part):
    """Blocks, and the norm after the last."""

    def __init__(self, shape: TransformerShape, activation: Activation, *, causal: bool = False) -> None:
        super().__init__("transformer")
        self.blocks = [Block(str(number), shape, activation, causal) for number in range(shape.depth)]
        self.norm = LayerNorm("norm", shape.width, shape.norm_epsilon)

    def call(self, tokens: tf.Tensor) -> tf.Tensor:
        """float32 [B, N, D] -> the same."""
        for block in self.blocks:
            tokens = block(tokens)
        return self.norm(tokens)
