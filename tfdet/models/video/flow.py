"""What the detectors that warp one frame's maps onto another share.

With the dilated C5 they warp C4, as the papers do. With a pyramid they warp each of its levels.
"""

import keras
import tensorflow as tf

from tfdet.models.backbone import call_backbone
from tfdet.models.faster_rcnn import Parts
from tfdet.models.necks import FeaturePyramid, Maps
from tfdet.models.rpn import RPNOutput
from tfdet.models.structures import Images
from tfdet.models.video.detector import VideoDetector
from tfdet.models.video.flownet import STRIDE, FlowNet, Motion, halve
from tfdet.ops.warp import warp


class FlowDetector(VideoDetector):
    def __init__(self, parts: Parts, flow_width: int) -> None:
        super().__init__(parts)
        self.flownet = FlowNet(flow_width)
        self.strides, self.depth = self.neck.roi_strides, self.neck.rpn_channels

    def features(self, images: Images, training: bool = False) -> list[tf.Tensor]:
        """The maps that are warped, one for each of `strides`."""
        pixels = self.network_input(images)
        if isinstance(self.neck, FeaturePyramid):
            return self.neck(call_backbone(self.backbone, pixels, training)).roi
        return self.backbone.up_to_c4(pixels)[-1:]

    def flow_input(self, images: Images) -> tf.Tensor:
        return halve(self.network_input(images, self.flownet.normalise))

    def warped(self, features: list[tf.Tensor], flow: tf.Tensor) -> list[tf.Tensor]:
        return [warp_level(maps, stride, flow) for maps, stride in zip(features, self.strides, strict=True)]

    def finish(self, features: list[tf.Tensor]) -> tuple[Maps, list[RPNOutput]]:
        """The rest of the first stage."""
        if isinstance(self.neck, FeaturePyramid):
            maps = self.neck.as_maps(features)
        else:
            maps = self.neck([features[0], self.backbone.stages[3](features[0])])
        maps = maps._replace(finest=(features[0], self.strides[0]))
        return maps, self.rpn(maps.rpn, tf.shape(features[0])[1:3] * self.strides[0])

    def symbolic_motion(self, pixels: keras.KerasTensor) -> Motion:
        half = keras.layers.AveragePooling2D(2)(pixels)
        return self.flownet(half, half)


def warp_level(maps: tf.Tensor, stride: int, flow: tf.Tensor) -> tf.Tensor:
    return warp(maps, fitted(flow, STRIDE, maps, stride) * (STRIDE / stride))


def fitted(field: tf.Tensor, field_stride: int, maps: tf.Tensor, stride: int) -> tf.Tensor:
    """`field` at the resolution of `maps`."""
    if stride == field_stride:
        return field
    return tf.cast(tf.image.resize(tf.cast(field, tf.float32), tf.shape(maps)[1:3]), field.dtype)
