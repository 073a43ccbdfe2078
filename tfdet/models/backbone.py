"""What a detector needs of its backbone."""

import inspect
from collections.abc import Sequence
from itertools import accumulate

import keras
import tensorflow as tf

from tfdet.models.layers import Part
from tfdet.models.weights import walk


class Backbone(Part):
    """Subclass this, make every weight in `__init__`, set `channels`, and write `call`."""

    channels: Sequence[int]
    """The depths of the four maps."""
    strides: Sequence[int] = (4, 8, 16, 32)
    """Theirs. A feature pyramid needs these four."""
    pretrained = False
    """Whether it starts from trained weights, which then learn more slowly, and whose first stages are frozen."""

    channel_order = "rgb"
    pixel_mean: Sequence[float] = (123.675, 116.28, 103.53)
    pixel_std: Sequence[float] = (58.395, 57.12, 57.375)

    def __init__(self) -> None:
        super().__init__("backbone")

    def normalise(self, pixels: tf.Tensor) -> tf.Tensor:
        """RGB from 0 to 255, as these weights saw it in training."""
        ordered = pixels[..., ::-1] if self.channel_order == "bgr" else pixels
        return (ordered - tf.constant(self.pixel_mean, tf.float32)) / tf.constant(self.pixel_std, tf.float32)

    def call(self, pixels: tf.Tensor) -> list[tf.Tensor]:
        """Normalised pixels [B, H, W, 3], with H and W multiples of 32 -> a map for each of `strides`.

        A `call` that has a `training` parameter is told whether the detector is being trained.
        """
        raise NotImplementedError

    def freeze(self, stages: int) -> None:
        """Fix the weights of the stem (1), or all that the first map (2) to the last map (5) depend on."""
        if stages == 0:
            return
        used = _weights_behind(self, max(stages - 2, 0))
        if stages == 1:
            # The stem is taken to be all that comes before the second kernel.
            kernels = accumulate(len(weight.shape) > 1 for weight in used)
            used = [weight for weight, count in zip(used, kernels, strict=True) if count < 2]
        frozen = set(map(id, used))
        for _, layer in walk(self):
            # Whole layers where possible, so that a batch norm stops updating its statistics too.
            if layer.weights and frozen.issuperset(map(id, layer.weights)):
                layer.trainable = False
        for weight in used:
            weight.trainable = False


def call_backbone(backbone: Backbone, pixels: tf.Tensor, training: bool) -> list[tf.Tensor]:
    """Keras would pass `training` on to the inner layers even of a backbone that did not ask for it."""
    return backbone(pixels, training=training and "training" in inspect.signature(backbone.call).parameters)


def trace_backbone(backbone: Backbone) -> tf.types.experimental.ConcreteFunction:
    """Its graph for images of any size, as an export has it."""
    function = tf.function(lambda pixels: list(backbone(pixels)), autograph=False)
    return function.get_concrete_function(tf.TensorSpec([1, None, None, 3]))


def variables_by_handle(variables: Sequence[keras.Variable]) -> dict[int, keras.Variable]:
    """By the ids of the resources that a graph captures for them. Under a strategy, there is one for each device."""
    copies = tf.distribute.get_strategy().experimental_local_results
    return {id(copy.handle): variable for variable in variables for copy in copies(variable.value)}


def _weights_behind(backbone: Backbone, level: int) -> list[keras.Variable]:
    """The weights that one map depends on, in the order in which they are read."""
    traced = trace_backbone(backbone)
    needed, pending = set(), [traced.outputs[level].op]
    while pending:
        if (op := pending.pop()) not in needed:
            needed.add(op)
            pending += [tensor.op for tensor in op.inputs]
    by_handle = variables_by_handle(backbone.weights)
    by_op = {inner.op: by_handle[id(outer)] for outer, inner in traced.graph.captures if id(outer) in by_handle}
    return [by_op[op] for op in traced.graph.get_operations() if op in needed and op in by_op]
