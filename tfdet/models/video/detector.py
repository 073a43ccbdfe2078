"""What the schedulers need of a video detector, and the simplest one."""

from functools import cached_property
from typing import Any

import tensorflow as tf

from tfdet.models.faster_rcnn import FasterRCNN
from tfdet.models.structures import WITH_FEATURES, Batch, Found, Images
from tfdet.models.video.clips import ClipRunner
from tfdet.models.video.nests import Encoded, Nest, gather
from tfdet.ops.rows import with_batch, without_batch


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

    def detect_originals(self, pixels: tf.Tensor) -> Found:
        """pixels [T, H, W, 3] are one clip, which is detected offline."""
        return self._runner.detect_clip(pixels, tf.identity, tf.shape(pixels)[1:3])

    def predict(self, x: Any, batch_size: int | None = None, *arguments: Any, **options: Any) -> Any:
        """An array is one clip. Keras would cut it into clips of 32 frames."""
        whole = x.shape[0] if batch_size is None and hasattr(x, "shape") else batch_size
        return super().predict(x, whole, *arguments, **options)

    @cached_property
    def _runner(self) -> ClipRunner:
        return ClipRunner(self)

    def detect(self, images: Images) -> Found:
        """Each image as a clip of one frame."""

        def alone(image: Images) -> Found:
            key = self.encode(with_batch(image))
            window, pool = (gather(with_batch(key.support), tf.zeros([n], tf.int32)) for n in (self.window, self.pool))
            return self.step(self.initial_state(), key, window, pool)[0]

        return tf.map_fn(tf.autograph.experimental.do_not_convert(alone), images, fn_output_signature=WITH_FEATURES)


class SingleFrame(VideoDetector):
    """The video papers' baseline: Faster R-CNN on each frame alone."""

    def encode(self, frame: Images) -> Encoded:
        return Encoded(without_batch(self.detect(frame)), ())

    def step(self, state: Nest, key: Encoded, window: Nest, pool: Nest) -> tuple[Found, Nest]:
        return key.key, state

    def detect(self, images: Images) -> Found:
        return FasterRCNN.detect(self, images)


def support_images(batch: Batch, first: int, count: int) -> Images:
    """`count` support frames of each key frame as one batch [B * count], a key frame's own together."""
    pixels = tf.convert_to_tensor(batch.supports)[:, first : first + count]
    flat = tf.reshape(pixels, [-1, tf.shape(pixels)[2], tf.shape(pixels)[3], 3])
    return Images(flat, tf.gather(batch.images.sizes, tf.range(tf.shape(flat)[0]) // count))
