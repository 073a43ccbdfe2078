"""The base of tfdet's layers, and the dense layer.

They are told their input width, so every weight exists on construction, and a model can be loaded without being run.
Weights are float32 whatever the precision. They start as zeros or ones; `weights.initialise` draws the random ones.
"""

import math
from typing import Self

import keras
import numpy as np
import tensorflow as tf

from tfdet.ops.rows import shape_of


class Part(keras.layers.Layer):
    """A layer that is complete on construction. Its name is one step of its weights' stored names."""

    in_stored_names = True
    """False for a layer that only groups others, and whose name is left out of theirs."""

    def __init__(self, name: str) -> None:
        super().__init__(name=name, autocast=False)
        self.built = True

    def new_weight(self, name: str, shape: tuple[int, ...], value: float = 0, trainable: bool = True) -> keras.Variable:
        start = keras.initializers.Constant(value)
        return self.add_weight(name=name, shape=shape, initializer=start, trainable=trainable, autocast=False)

    def in_float32(self) -> Self:
        """Compute in float32 whatever the precision."""
        self.dtype_policy = "float32"
        return self

    def cast(self, values: tf.Tensor) -> tf.Tensor:
        return tf.cast(values, self.compute_dtype)

    def draw(self, random: np.random.Generator) -> None:
        """Set the weights that training starts from. The parts inside this one have drawn theirs already."""


class Linear(Part):
    """A layer with a kernel, whose starting values have the standard deviation `spread`."""

    def __init__(self, name: str, shape: tuple[int, ...], spread: float | None, relu: bool) -> None:
        super().__init__(name)
        self.kernel = self.new_weight("kernel", shape)
        self.spread = math.sqrt(1 / math.prod(shape[:-1])) if spread is None else spread
        self.relu = relu

    def draw(self, random: np.random.Generator) -> None:
        self.kernel.assign(random.standard_normal(tuple(self.kernel.shape), np.float32) * self.spread)


class Dense(Linear):
    def __init__(
        self, name: str, inputs: int, outputs: int, *, relu: bool = False, spread: float | None = None
    ) -> None:
        super().__init__(name, (inputs, outputs), spread, relu)
        self.bias = self.new_weight("bias", (outputs,))

    def call(self, rows: tf.Tensor) -> tf.Tensor:
        """[..., inputs] -> [..., outputs]."""
        inputs, outputs = self.kernel.shape
        flat = tf.matmul(tf.reshape(self.cast(rows), [-1, inputs]), self.cast(self.kernel))
        flat = tf.nn.bias_add(flat, self.cast(self.bias))
        flat = tf.nn.relu(flat) if self.relu else flat
        return flat if rows.shape.rank == 2 else tf.reshape(flat, [*shape_of(rows)[:-1], outputs])
