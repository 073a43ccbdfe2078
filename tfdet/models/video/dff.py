"""Deep Feature Flow (Zhu et al., 2017)."""

from typing import NamedTuple

import keras
import tensorflow as tf

from tfdet.models.faster_rcnn import Parts
from tfdet.models.layers import Linear
from tfdet.models.structures import Batch, Found, Images, Losses
from tfdet.models.video.detector import support_images
from tfdet.models.video.flow import FlowDetector, fitted
from tfdet.models.video.flownet import STRIDE
from tfdet.models.video.nests import Encoded, Nest
from tfdet.ops.rows import with_batch, without_batch


class Reference(NamedTuple):
    """DFF's state: the last frame that went through the backbone, which the paper calls the key frame."""

    age: tf.Tensor  # int32 []: frames since, or 0 when the next one is to replace it
    pixels: tf.Tensor  # float32 [1, H / 2, W / 2, 3], as FlowNetS reads them
    features: list[tf.Tensor]  # each [1, h, w, D]


class Scale(Linear):
    """DFF's scale field, equation 3 of the paper: one, plus a 1x1 convolution without a bias."""

    def __init__(self, inputs: int, outputs: int) -> None:
        super().__init__("scale", (1, 1, inputs, outputs), spread=0, relu=False)

    def call(self, maps: tf.Tensor) -> tf.Tensor:
        return 1 + tf.nn.conv2d(maps, self.cast(self.kernel), 1, "VALID")


class DFF(FlowDetector):
    """The backbone runs on one frame in `interval`, and the others borrow that frame's maps."""

    def __init__(self, parts: Parts, flow_width: int, *, interval: int) -> None:
        super().__init__(parts, flow_width)
        self.interval = interval
        self.scale = Scale(self.flownet.channels, self.depth)

    def compute_losses(self, batch: Batch, training: bool = True) -> Losses:
        references = support_images(batch, 0, 1)
        features = self.features(references, training)
        features = self._propagate(self.flow_input(batch.images), self.flow_input(references), features)
        return self.losses_from(*self.finish(features), batch)

    def encode(self, frame: Images) -> Encoded:
        """Whether this frame will be a reference is not known yet, so all the work waits for `step`."""
        return Encoded(without_batch(frame), ())

    def initial_state(self) -> Reference:
        nothing = [tf.zeros([1, 0, 0, self.depth], self.compute_dtype) for _ in self.strides]
        return Reference(tf.constant(0), tf.zeros([1, 0, 0, 3]), nothing)

    def step(self, state: Reference, key: Encoded, window: Nest, pool: Nest) -> tuple[Found, Reference]:
        frame = with_batch(key.key)
        current = self.flow_input(frame)
        pixels, features = tf.cond(
            tf.equal(state.age, 0), lambda: (current, self.features(frame)), lambda: (state.pixels, state.features)
        )
        # A reference frame is warped onto itself, as in training.
        found = self.detect_from(*self.finish(self._propagate(current, pixels, features)), frame.sizes)
        return without_batch(found), Reference((state.age + 1) % self.interval, pixels, list(features))

    def call_symbolically(self, pixels: keras.KerasTensor) -> None:
        super().call_symbolically(pixels)
        self.scale(self.symbolic_motion(pixels).features)

    def _propagate(self, current: tf.Tensor, reference: tf.Tensor, features: list[tf.Tensor]) -> list[tf.Tensor]:
        motion = self.flownet(current, reference)
        scale = self.scale(motion.features)
        return [
            maps * fitted(scale, STRIDE, maps, stride)
            for maps, stride in zip(self.warped(features, motion.flow), self.strides, strict=True)
        ]


def build(parts: Parts) -> DFF:
    return DFF(parts, parts.settings.model.flow.width, interval=parts.settings.video.interval)
