"""Convolutions, each with what follows it: a bias, a frozen batch norm or a group norm."""

import math
from typing import Any, Literal, NamedTuple

import tensorflow as tf

from tfdet.models.layers import Linear
from tfdet.ops import winograd

# With fewer channels, Winograd's method spends more on mixing rows than it saves.
_WINOGRAD_CHANNELS = 256


class Norm(NamedTuple):
    kind: Literal["none", "frozen", "group"] = "none"
    epsilon: float = 1e-5


NO_NORM = Norm()


class Conv(Linear):
    """A convolution padded equally on all sides, then a bias, then perhaps a ReLU."""

    learns_bias = True

    def __init__(
        self,
        name: str,
        inputs: int,
        outputs: int,
        size: int,
        *,
        stride: int = 1,
        dilation: int = 1,
        relu: bool = False,
        spread: float | None = None,
    ) -> None:
        super().__init__(name, (size, size, inputs, outputs), spread, relu)
        self.stride, self.dilation = stride, dilation
        self.bias = self.new_weight("bias", (outputs,), trainable=self.learns_bias)

    def call(self, maps: tf.Tensor) -> tf.Tensor:
        maps = self._before_relu(self.cast(maps), tf.convert_to_tensor(self.kernel), tf.convert_to_tensor(self.bias))
        return tf.nn.relu(maps) if self.relu else maps

    def _before_relu(self, maps: tf.Tensor, kernel: tf.Tensor, bias: tf.Tensor) -> tf.Tensor:
        return tf.nn.bias_add(self._convolve(maps, self.cast(kernel)), self.cast(bias))

    def _convolve(self, maps: tf.Tensor, kernel: tf.Tensor) -> tf.Tensor:
        if self.dilation > 1:
            # The plain op has no gradient for dilated kernels on a CPU.
            return tf.nn.atrous_conv2d(maps, kernel, self.dilation, "SAME")
        if self.stride == 1:
            return tf.nn.conv2d(maps, kernel, 1, "SAME")
        # With a stride, SAME pads one side more than the other, which no imported weights expect.
        return tf.nn.conv2d(pad_evenly(maps, kernel.shape[0] // 2), kernel, self.stride, "VALID")


class WinogradConv(Conv):
    """A 3x3 convolution at half the multiplications. That pays on a CPU; cuDNN chooses the method for itself."""

    def _before_relu(self, maps: tf.Tensor, kernel: tf.Tensor, bias: tf.Tensor) -> tf.Tensor:
        return winograd.convolve(maps, kernel, bias)


class FrozenNormConv(Conv):
    """A frozen batch norm is a fixed scale and shift. Folded into the kernel, it lets bias and ReLU fuse too."""

    learns_bias = False

    def __init__(self, *arguments: Any, gain: float, epsilon: float, **options: Any) -> None:
        super().__init__(*arguments, **options)
        self.epsilon, shape = epsilon, self.bias.shape
        self.gain = self.new_weight("gain", shape, gain, trainable=False)
        self.mean = self.new_weight("mean", shape, trainable=False)
        self.variance = self.new_weight("variance", shape, 1, trainable=False)

    def _before_relu(self, maps: tf.Tensor, kernel: tf.Tensor, bias: tf.Tensor) -> tf.Tensor:
        scale = tf.math.rsqrt(tf.convert_to_tensor(self.variance) + self.epsilon) * self.gain
        return super()._before_relu(maps, kernel * scale, bias - scale * self.mean)


class GroupNormConv(Conv):
    """Wu and He (2018), with up to 32 groups. Each image is normalised alone, in float32."""

    def __init__(self, *arguments: Any, gain: float, epsilon: float, **options: Any) -> None:
        super().__init__(*arguments, **options)
        self.epsilon, self.gain = epsilon, self.new_weight("gain", self.bias.shape, gain)

    def _before_relu(self, maps: tf.Tensor, kernel: tf.Tensor, bias: tf.Tensor) -> tf.Tensor:
        maps = tf.cast(self._convolve(maps, self.cast(kernel)), tf.float32)
        centred = maps - _group_mean(maps)
        scale = tf.math.rsqrt(_group_mean(tf.square(centred)) + self.epsilon) * self.gain
        return self.cast(tf.nn.bias_add(centred * scale, bias))


def conv(name: str, inputs: int, outputs: int, size: int, *, norm: Norm, gain: float = 1, **options: Any) -> Conv:
    """A convolution with that norm. `gain` is where the norm's scale starts, and `options` are those of `Conv`."""
    if norm.kind == "none":
        return Conv(name, inputs, outputs, size, **options)
    kind = FrozenNormConv if norm.kind == "frozen" else GroupNormConv
    return kind(name, inputs, outputs, size, gain=gain, epsilon=norm.epsilon, **options)


def conv3x3(name: str, inputs: int, outputs: int, *, winograd: bool, norm: Norm = NO_NORM, relu: bool = False) -> Conv:
    """A 3x3 convolution of large maps: by Winograd's method, if that is allowed and would pay."""
    if winograd and norm.kind == "none" and min(inputs, outputs) >= _WINOGRAD_CHANNELS:
        return WinogradConv(name, inputs, outputs, 3, relu=relu)
    return conv(name, inputs, outputs, 3, norm=norm, relu=relu)


def pad_evenly(maps: tf.Tensor, margin: int) -> tf.Tensor:
    return tf.pad(maps, [[0, 0], [margin, margin], [margin, margin], [0, 0]]) if margin else maps


def _group_mean(maps: tf.Tensor) -> tf.Tensor:
    """[B, H, W, D] -> [B, 1, 1, D]: for each channel, the mean of its group."""
    depth = maps.shape[-1]
    groups = math.gcd(32, depth)
    # Pooling the cells first leaves only [B, D] to regroup.
    by_group = tf.reshape(tf.reduce_mean(maps, axis=[1, 2]), [-1, groups, depth // groups])
    return tf.reshape(
        tf.tile(tf.reduce_mean(by_group, axis=2, keepdims=True), [1, 1, depth // groups]), [-1, 1, 1, depth]
    )
