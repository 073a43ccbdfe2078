"""What the schedulers need of a video detector, and the simplest one."""

from typing import Any, NamedTuple

import tensorflow as tf

from tfdet.models.faster_rcnn import FasterRCNN
from tfdet.models.structures import FOUND_DTYPES, Batch, Found, Images
from tfdet.ops.rows import with_batch, without_batch

Nest = Any
"""Tensors, in any arrangement of tuples, lists and dicts."""


class Encoded(NamedTuple):
    """All that is kept of a frame once it has been through the backbone."""

    key: Nest  # needed only to detect in this frame
    support: Nest  # what it offers the frames around it


class VideoDetector(FasterRCNN):
    """Three pure functions, on one clip at a time. No state lives on the model."""

    window = 1
    """How many frames `step` wants from around the key frame, which is one of them."""
    pool = 0
    """How many it wants from anywhere in the clip."""

    def encode(self, frame: Images) -> Encoded:
        """A batch of one frame -> tensors without a batch axis. This is called once for each frame."""
        raise NotImplementedError

    def initial_state(self) -> Nest:
        """What `step` starts a clip from. An axis of length 0 may have any length later."""
        return ()

    def step(self, state: Nest, key: Encoded, window: Nest, pool: Nest) -> tuple[Found, Nest]:
        """The key frame's objects, without a batch axis, and the next state.

        `window` and `pool` are other frames' `support`, stacked. The window's oldest frame comes first.
        """
        raise NotImplementedError

    def detect(self, images: Images) -> Found:
        """Each image as a clip of one frame."""

        def alone(image: Images) -> Found:
            key = self.encode(with_batch(image))
            window, pool = (gather(with_batch(key.support), tf.zeros([n], tf.int32)) for n in (self.window, self.pool))
            return self.step(self.initial_state(), key, window, pool)[0]

        return tf.map_fn(tf.autograph.experimental.do_not_convert(alone), images, fn_output_signature=FOUND_DTYPES)


class SingleFrame(VideoDetector):
    """The video papers' baseline: Faster R-CNN on each frame alone."""

    def encode(self, frame: Images) -> Encoded:
        return Encoded(without_batch(self.detect(frame)), ())

    def step(self, state: Nest, key: Encoded, window: Nest, pool: Nest) -> tuple[Found, Nest]:
        return key.key, state

    def detect(self, images: Images) -> Found:
        return FasterRCNN.detect(self, images)


def gather(nest: Nest, indices: tf.Tensor) -> Nest:
    return tf.nest.map_structure(lambda part: tf.gather(part, indices), nest)


def concat(nests: list[Nest], axis: int = 0) -> Nest:
    return tf.nest.map_structure(lambda *parts: tf.concat(parts, axis), *nests)


def support_images(batch: Batch, first: int, count: int) -> Images:
    """`count` support frames of each key frame as one batch [B * count], a key frame's own together."""
    pixels = tf.convert_to_tensor(batch.supports)[:, first : first + count]
    flat = tf.reshape(pixels, [-1, tf.shape(pixels)[2], tf.shape(pixels)[3], 3])
    return Images(flat, tf.gather(batch.images.sizes, tf.range(tf.shape(flat)[0]) // count))
