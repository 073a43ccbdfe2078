"""FlowNetS (Dosovitskiy et al., 2015) on frames of half the size, as DFF and FGFA use it."""

import math
from typing import NamedTuple

import tensorflow as tf

from tfdet.models.convolutions import Conv
from tfdet.models.layers import Linear, Part

STRIDE = 16
_BGR_MEAN = (102.9801, 115.9465, 122.7717)
# Name, kernel size, stride, and depth in units of the first layer's.
_ENCODER = (
    ("conv1", 7, 2, 1),
    ("conv2", 5, 2, 2),
    ("conv3", 5, 2, 4),
    ("conv3_1", 3, 1, 4),
    ("conv4", 3, 2, 8),
    ("conv4_1", 3, 1, 8),
    ("conv5", 3, 2, 8),
    ("conv5_1", 3, 1, 8),
    ("conv6", 3, 2, 16),
    ("conv6_1", 3, 1, 16),
)
# Each level of the decoder, the layer whose output it joins, and its depth.
_DECODER = ((5, "conv5_1", 8), (4, "conv4_1", 4), (3, "conv3_1", 2), (2, "conv2", 1))


class Motion(NamedTuple):
    flow: tf.Tensor  # float32 [B, h, w, (x, y)], in cells of STRIDE pixels
    features: tf.Tensor  # [B, h, w, FlowNet.channels]: what the flow was read from


class Upsample(Linear):
    """A 4x4 transposed convolution with stride 2, less its first row and column, cut to the size of another map."""

    def __init__(self, name: str, inputs: int, outputs: int) -> None:
        super().__init__(name, (4, 4, outputs, inputs), math.sqrt(1 / (4 * inputs)), relu=False)
        self.bias = self.new_weight("bias", (outputs,))

    def call(self, maps: tf.Tensor, like: tf.Tensor) -> tf.Tensor:
        batch, height, width, _ = tf.unstack(tf.shape(maps))
        shape = [batch, 2 * height, 2 * width, self.bias.shape[0]]
        # SAME is the whole result, 2n + 2 cells, less one on every side.
        doubled = tf.nn.conv2d_transpose(self.cast(maps), self.cast(self.kernel), shape, 2, "SAME")
        return tf.nn.bias_add(doubled[:, : tf.shape(like)[1], : tf.shape(like)[2]], self.cast(self.bias))


class FlowNet(Part):
    def __init__(self, width: int) -> None:
        super().__init__("flow")
        inputs, depths, encoder, decoder = 6, {}, [], []
        for name, size, stride, depth in _ENCODER:
            spread = math.sqrt(2 / (size * size * inputs))
            encoder.append(Conv(name, inputs, depth * width, size, stride=stride, spread=spread))
            inputs = depths[name] = depth * width
        for level, skip, depth in _DECODER:
            decoder.append(
                [
                    Upsample(f"deconv{level}", inputs, depth * width),
                    Conv(f"predict{level + 1}", inputs, 2, 3),
                    Upsample(f"upsample{level}", 2, 2),
                ]
            )
            inputs = depths[skip] + depth * width + 2
        self.encoder, self.decoder, self.channels = encoder, decoder, inputs
        # Untrained, it finds no motion at all.
        self.predict = Conv("predict", inputs, 2, 3, spread=0)

    @staticmethod
    def normalise(pixels: tf.Tensor) -> tf.Tensor:
        """RGB from 0 to 255, as the pretrained file saw it, whatever the backbone expects."""
        return (pixels[..., ::-1] - _BGR_MEAN) / 255

    def call(self, current: tf.Tensor, other: tf.Tensor) -> Motion:
        """Where each cell of `current` is in `other`. Both have been through `normalise` and `halve`."""
        maps, skips = tf.concat([current, other], axis=-1), {}
        for conv in self.encoder:
            maps = skips[conv.name] = _activate(conv(maps))
        for (deconv, predict, upsample), (_, name, _) in zip(self.decoder, _DECODER, strict=True):
            skip = skips[name]
            maps = tf.concat([skip, _activate(deconv(maps, skip)), upsample(predict(maps), skip)], axis=-1)
        features = halve(maps)
        return Motion(2.5 * tf.cast(self.predict(features), tf.float32), features)


def halve(maps: tf.Tensor) -> tf.Tensor:
    """The mean of each 2x2 cells, or at an odd edge, of those that there are."""
    return tf.nn.avg_pool2d(maps, 2, 2, "SAME")


def _activate(maps: tf.Tensor) -> tf.Tensor:
    return tf.nn.leaky_relu(maps, 0.1)
