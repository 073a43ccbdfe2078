"""ResNet (He et al., 2016), in torchvision's form or the original one."""

from collections.abc import Sequence
from typing import Literal

import tensorflow as tf

from tfdet.config import Settings
from tfdet.models.backbone import Backbone
from tfdet.models.convolutions import Norm, conv, pad_evenly
from tfdet.models.layers import Part

BLOCKS = {"resnet18": (2, 2, 2, 2), "resnet34": (3, 4, 6, 3), "resnet50": (3, 4, 6, 3), "resnet101": (3, 4, 23, 3)}
_BOTTLENECKED = ("resnet50", "resnet101")


class Block(Part):
    """A residual block: two 3x3 convolutions, or a 1x1, 3x3, 1x1 bottleneck."""

    def __init__(
        self,
        name: str,
        inputs: int,
        width: int,
        outputs: int,
        *,
        stride: int,
        dilation: int,
        stride_on: str,
        norm: Norm,
    ) -> None:
        super().__init__(name)
        # The last gain starts at zero, so that an untrained block is the identity, which steadies early training.
        if outputs == width:
            self.convs = [
                conv("conv1", inputs, width, 3, stride=stride, dilation=dilation, norm=norm, relu=True),
                conv("conv2", width, width, 3, dilation=dilation, norm=norm, gain=0),
            ]
        else:
            first, second = (stride, 1) if stride_on == "1x1" else (1, stride)
            self.convs = [
                conv("conv1", inputs, width, 1, stride=first, norm=norm, relu=True),
                conv("conv2", width, width, 3, stride=second, dilation=dilation, norm=norm, relu=True),
                conv("conv3", width, outputs, 1, norm=norm, gain=0),
            ]
        self.shortcut = conv("shortcut", inputs, outputs, 1, stride=stride, norm=norm) if inputs != outputs else None

    def call(self, maps: tf.Tensor) -> tf.Tensor:
        shortcut = maps if self.shortcut is None else self.shortcut(maps)
        for layer in self.convs:
            maps = layer(maps)
        return tf.nn.relu(maps + shortcut)


class Stage(Part):
    def __init__(self, name: str, blocks: list[Block]) -> None:
        super().__init__(name)
        self.blocks = blocks

    def call(self, maps: tf.Tensor) -> tf.Tensor:
        for block in self.blocks:
            maps = block(maps)
        return maps


class ResNet(Backbone):
    """Normalised pixels [B, H, W, 3] -> C2 to C5, with strides 4, 8, 16 and 32 (16 with `dilate_c5`)."""

    def __init__(
        self,
        architecture: str,
        *,
        norm: Norm,
        stride_on: Literal["3x3", "1x1"],
        channel_order: Literal["rgb", "bgr"],
        pixel_mean: Sequence[float],
        pixel_std: Sequence[float],
        dilate_c5: bool,
    ) -> None:
        super().__init__()
        self.channel_order, self.pixel_mean, self.pixel_std = channel_order, tuple(pixel_mean), tuple(pixel_std)
        self.channels = tuple(64 * 2**index * (4 if architecture in _BOTTLENECKED else 1) for index in range(4))
        # Rounding the pixels and the first kernel to 16 bits would cause about half of the error in the boxes.
        self.stem = conv("stem", 3, 64, 7, stride=2, norm=norm, relu=True).in_float32()
        stages = []
        inputs = 64
        for index, (count, outputs) in enumerate(zip(BLOCKS[architecture], self.channels, strict=True)):
            dilation = 2 if dilate_c5 and index == 3 else 1
            blocks = []
            for number in range(count):
                stride = 2 if number == 0 and index > 0 and dilation == 1 else 1
                shape = (inputs, 64 * 2**index, outputs)
                blocks.append(
                    Block(str(number), *shape, stride=stride, dilation=dilation, stride_on=stride_on, norm=norm)
                )
                inputs = outputs
            stages.append(Stage(f"c{index + 2}", blocks))
        self.stages = stages
        self.strides = (4, 8, 16, 16 if dilate_c5 else 32)

    def freeze(self, stages: int) -> None:
        for part in [self.stem, *self.stages][:stages]:
            part.trainable = False

    def call(self, pixels: tf.Tensor) -> list[tf.Tensor]:
        levels = self.up_to_c4(pixels)
        return [*levels, self.stages[3](levels[-1])]

    def up_to_c4(self, pixels: tf.Tensor) -> list[tf.Tensor]:
        # After a ReLU nothing is below zero, so zeros are a neutral border for the pooling.
        maps = tf.nn.max_pool2d(pad_evenly(self.cast(self.stem(pixels)), 1), 3, 2, "VALID")
        levels = []
        for stage in self.stages[:3]:
            maps = stage(maps)
            levels.append(maps)
        return levels


def build(settings: Settings) -> ResNet:
    backbone = settings.model.backbone
    resnet = ResNet(
        backbone.name,
        norm=Norm(backbone.norm, backbone.norm_epsilon),
        stride_on=backbone.stride_on,
        channel_order=backbone.channel_order,
        pixel_mean=backbone.pixel_mean,
        pixel_std=backbone.pixel_std,
        dilate_c5=settings.model.neck.type == "dilated_c5",
    )
    resnet.pretrained = backbone.weights is not None
    return resnet
