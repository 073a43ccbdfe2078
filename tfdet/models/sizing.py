"""From an image's own pixels to the network's, and boxes back again."""

import tensorflow as tf

from tfdet.config.inputs import InputSettings
from tfdet.models.structures import Found, Images
from tfdet.ops.boxes import clip, rescale
from tfdet.ops.resize import bicubic, input_size, resize

_GREY = 128


def size_for(original_size: tf.Tensor, sizing: InputSettings, scale: float | tf.Tensor = 1) -> tf.Tensor:
    """Of the whole picture."""
    if sizing.crop_side:
        return _scaled(original_size, scale * sizing.min_size / sizing.crop_side)
    return input_size(original_size, sizing.min_size * scale, sizing.max_size * scale, sizing.rounding)


def to_input(original: tf.Tensor, sizing: InputSettings, size: tf.Tensor | None = None) -> tf.Tensor:
    """[H, W, 3] -> float32 [h, w, 3], at `size` or else at the size that suits it."""
    size = size_for(tf.shape(original)[:2], sizing) if size is None else size
    return resize(original, size, sizing.antialias, sizing.rounding)


def tile_input(pixels: tf.Tensor, sizing: InputSettings, side: tf.Tensor) -> Images:
    """A tile [H, W, 3], resized so that the length `side` becomes `min_size`, however much of that it fills."""
    size = _scaled(tf.shape(pixels)[:2], sizing.min_size / side)
    if sizing.rounding != "owlvit":
        # Always filtered: a coarse level shrinks a picture far more than the model's own resizing was meant to.
        return as_batch_of_one(resize(pixels, size, True, sizing.rounding))
    # In one pass, since the first of `resize`'s two would hold a coarse tile's every pixel in float32.
    spare = sizing.min_size - size
    image = tf.pad(bicubic(pixels, size), [[0, spare[0]], [0, spare[1]], [0, 0]], constant_values=_GREY)
    return Images(tf.ensure_shape(image, [sizing.min_size, sizing.min_size, 3])[None], size[None])


def _scaled(size: tf.Tensor, factor: float | tf.Tensor) -> tf.Tensor:
    return tf.maximum(tf.cast(tf.round(tf.cast(size, tf.float32) * factor), tf.int32), 1)


def to_original(found: Found, size: tf.Tensor, original_size: tf.Tensor) -> Found:
    return found._replace(boxes=clip(rescale(found.boxes, size, original_size), original_size))


def as_batch_of_one(image: tf.Tensor) -> Images:
    return Images(image[None], tf.shape(image)[None, :2])
