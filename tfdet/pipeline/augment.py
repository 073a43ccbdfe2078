"""Random changes to training images. Each is a function of its seed, and none moves an object out of the picture."""

import tensorflow as tf

from tfdet import runtime
from tfdet.config.inputs import AugmentSettings
from tfdet.ops.boxes import mirror

_LUMA = (0.299, 0.587, 0.114)


def jitter(seed: tf.Tensor, amount: float, shape: tuple[int, ...] = ()) -> tf.Tensor:
    """Factors spread evenly within `amount` of one."""
    return 1 + amount * tf.random.stateless_uniform(shape, seed, -1, 1)


def augment(
    image: tf.Tensor, boxes: tf.Tensor, seed: tf.Tensor, settings: AugmentSettings
) -> tuple[tf.Tensor, tf.Tensor]:
    """image float32 [H, W, 3] from 0 to 255, boxes [G, 4] -> the same, changed."""
    flip_seed, colour_seed, sharpness_seed, equalize_seed = tf.unstack(tf.random.split(seed, 4))
    if settings.flip:
        flips = tf.random.stateless_uniform((), flip_seed) < 0.5
        boxes = tf.where(flips, mirror(boxes, tf.shape(image)[1]), boxes)
        image = tf.cond(flips, lambda: tf.reverse(image, [1]), lambda: image)
    if settings.colour:
        image = _recolour(image, *tf.unstack(jitter(colour_seed, settings.colour, (3,))))
    if settings.tint:
        gains = jitter(tf.random.fold_in(colour_seed, 1), settings.tint, (3,))
        image = tf.minimum(image * (gains / tf.reduce_mean(gains)), 255.0)
    if settings.sharpness:
        sharpness = runtime.addons("augment.sharpness").image.sharpness
        image = tf.clip_by_value(sharpness(image, jitter(sharpness_seed, settings.sharpness)), 0.0, 255.0)
    if settings.equalize:
        equalize = runtime.addons("augment.equalize").image.equalize
        chosen = tf.random.stateless_uniform((), equalize_seed) < settings.equalize
        image = tf.cond(chosen, lambda: tf.cast(equalize(tf.saturate_cast(image, tf.uint8)), tf.float32), lambda: image)
    return tf.ensure_shape(image, [None, None, 3]), boxes


def _recolour(image: tf.Tensor, brightness: tf.Tensor, contrast: tf.Tensor, saturation: tf.Tensor) -> tf.Tensor:
    """Hue is left alone, since it is often what tells two classes apart. All three changes are one affine map."""
    to_grey = tf.transpose(tf.constant([_LUMA] * 3))
    mixing = (saturation * tf.eye(3) + (1 - saturation) * to_grey) * contrast * brightness
    shift = (1 - contrast) * brightness * tf.reduce_mean(image)
    return tf.clip_by_value(tf.reshape(tf.reshape(image, [-1, 3]) @ mixing, tf.shape(image)) + shift, 0.0, 255.0)
