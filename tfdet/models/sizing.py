"""From an image's own pixels to the network's, and boxes back again."""

import tensorflow as tf

from tfdet.config.inputs import InputSettings
from tfdet.models.structures import Found, Images
from tfdet.ops.boxes import clip, rescale
from tfdet.ops.resize import input_size, resize


def size_for(original_size: tf.Tensor, sizing: InputSettings, scale: float | tf.Tensor = 1) -> tf.Tensor:
    return input_size(original_size, sizing.min_size * scale, sizing.max_size * scale, sizing.rounding)


def to_input(original: tf.Tensor, sizing: InputSettings, size: tf.Tensor | None = None) -> tf.Tensor:
    """[H, W, 3] -> float32 [h, w, 3], at `size` or else at the size that suits it."""
    size = size_for(tf.shape(original)[:2], sizing) if size is None else size
    return resize(original, size, sizing.antialias, sizing.rounding)


def to_original(found: Found, size: tf.Tensor, original_size: tf.Tensor) -> Found:
    return found._replace(boxes=clip(rescale(found.boxes, size, original_size), original_size))


def as_batch_of_one(image: tf.Tensor) -> Images:
    return Images(image[None], tf.shape(image)[None, :2])
