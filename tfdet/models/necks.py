"""Necks: from the backbone's C2 to C5, the maps that the RPN reads and those that regions are pooled from."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import tensorflow as tf

from tfdet.models.convolutions import Norm, conv, conv3x3
from tfdet.models.layers import Part


class Maps(NamedTuple):
    rpn: list[tf.Tensor]  # each [B, h, w, rpn_channels], finest first
    roi: list[tf.Tensor]  # each [B, h, w, roi_channels], finest first; then C5, if the RoI heads have a probe
    finest: tuple[Any, ...] = ()  # the finest map at hand and its stride, which the detector adds for `appearance`


class Neck(Part):
    rpn_strides: tuple[int, ...]
    roi_strides: tuple[int, ...]
    rpn_channels: int
    roi_channels: int
    c5_channels: int
    size_multiple: int
    """Images are padded to a multiple of this."""


class FeaturePyramid(Neck):
    """Lin et al. (2017), section 3. P6 is every other cell of P5."""

    def __init__(
        self, inputs: Sequence[int], channels: int, *, min_level: int, max_level: int, norm: Norm, winograd: bool
    ) -> None:
        super().__init__("neck")
        levels = range(min_level, 6)
        self.laterals = [conv(f"lateral{level}", inputs[level - 2], channels, 1, norm=norm) for level in levels]
        self.output_convs = [
            conv3x3(f"output{level}", channels, channels, norm=norm, winograd=winograd) for level in levels
        ]
        self.roi_strides = tuple(2**level for level in levels)
        self.rpn_strides = tuple(2**level for level in range(min_level, max_level + 1))
        self.rpn_channels = self.roi_channels = channels
        self.c5_channels, self.size_multiple = inputs[3], 32

    def call(self, levels: list[tf.Tensor]) -> Maps:
        pyramid: list[tf.Tensor] = []
        merged = None
        for level, lateral, output_conv in zip(
            levels[::-1], self.laterals[::-1], self.output_convs[::-1], strict=False
        ):
            merged = lateral(level) if merged is None else lateral(level) + _double(merged)
            pyramid.insert(0, output_conv(merged))
        return self.as_maps(pyramid)

    def as_maps(self, pyramid: list[tf.Tensor]) -> Maps:
        coarsest = [pyramid[-1][:, ::2, ::2]] if len(self.rpn_strides) > len(pyramid) else []
        return Maps(rpn=pyramid + coarsest, roi=pyramid)


class DilatedC5(Neck):
    """One level at stride 16, as in the video papers: the RPN reads C4, and regions come from a dilated C5."""

    def __init__(self, inputs: Sequence[int], channels: int | None, *, norm: Norm) -> None:
        super().__init__("neck")
        self.reduce = None if channels is None else conv("reduce", inputs[3], channels, 1, norm=norm, relu=True)
        self.rpn_strides = self.roi_strides = (16,)
        self.rpn_channels, self.roi_channels = inputs[2], channels or inputs[3]
        self.c5_channels, self.size_multiple = inputs[3], 1

    def call(self, levels: list[tf.Tensor]) -> Maps:
        c4, c5 = levels[-2:]
        return Maps(rpn=[c4], roi=[c5 if self.reduce is None else self.reduce(c5)])


def _double(maps: tf.Tensor) -> tf.Tensor:
    return tf.image.resize(maps, tf.shape(maps)[1:3] * 2, method="nearest")
