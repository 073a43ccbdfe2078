"""Bringing an image to the network's input size."""

import tensorflow as tf


def input_size(size: tf.Tensor, min_size: float | tf.Tensor, max_size: float | tf.Tensor, rounding: str) -> tf.Tensor:
    """(height, width) -> the same shape, whose short side is `min_size` unless the long one would exceed `max_size`."""
    if rounding == "owlvit":
        return tf.cast(tf.fill([2], min_size), tf.int32)
    # float64, as in Python: float32 would now and then differ from the originals by a pixel.
    size, min_size, max_size = (tf.cast(value, tf.float64) for value in (size, min_size, max_size))
    short, long = tf.reduce_min(size), tf.reduce_max(size)
    if rounding == "maskrcnn":
        scaled = tf.round(tf.minimum(min_size, max_size * short / long)) * size / short
    else:
        scaled = size * tf.minimum(min_size / short, max_size / long)
    return tf.maximum(tf.cast(scaled, tf.int32), 1)


def resize(image: tf.Tensor, size: tf.Tensor, antialias: bool, rounding: str) -> tf.Tensor:
    """[..., H, W, 3] -> float32 [..., *size, 3]."""
    if rounding == "owlvit":
        return _as_pillow(image, size)
    resized = tf.cond(
        tf.reduce_all(tf.equal(tf.shape(image)[-3:-1], size)),
        lambda: tf.cast(image, tf.float32),
        lambda: tf.image.resize(image, size, antialias=antialias),
    )
    return tf.round(resized) if rounding == "maskrcnn" else resized


def _as_pillow(image: tf.Tensor, size: tf.Tensor) -> tf.Tensor:
    """Bicubic, across and then down, in 8 bits each time, as for transformers' OWL-ViT.

    The rounding matters. That network loses objects in an enlarged picture that is smoother than 8 bits allow.
    """
    for height in (tf.shape(image)[-3], size[0]):
        image = bicubic(image, (height, size[1]))
    return image


def bicubic(image: tf.Tensor, size: tf.Tensor | tuple[tf.Tensor, tf.Tensor]) -> tf.Tensor:
    """float32, rounded to 8 bits."""
    return tf.round(tf.clip_by_value(tf.image.resize(image, size, "bicubic", antialias=True), 0, 255))
