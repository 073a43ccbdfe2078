"""Images that follow each other and have one input size share a pass through the network. None is ever padded."""

from collections.abc import Callable, Iterable, Iterator
from typing import Any, NamedTuple

import tensorflow as tf

from tfdet.config.inputs import InputSettings
from tfdet.models.detector import DetectionModel
from tfdet.models.sizing import to_input, to_original
from tfdet.models.structures import Found, Images
from tfdet.models.video.nests import concat


class Resized(NamedTuple):
    pixels: tf.Tensor  # float32 [B, h, w, 3]
    original_sizes: tf.Tensor  # int32 [B, 2]


RESIZED_SPEC = Resized(tf.TensorSpec([None, None, None, 3]), tf.TensorSpec([None, 2], tf.int32))


def resized(original: tf.Tensor, sizing: InputSettings) -> Resized:
    return Resized(to_input(original, sizing)[None], tf.shape(original)[None, :2])


def detect_resized(model: DetectionModel, batch: Resized) -> Found:
    """In the original pixels."""
    size = tf.shape(batch.pixels)[1:3]
    found = model.detect(Images(batch.pixels, tf.broadcast_to(size, tf.shape(batch.original_sizes))))
    return to_original(found, size, batch.original_sizes[:, None])


def _can_join(batch: Any, image: Any, most_pixels: int) -> Any:
    """They are the shapes of two `Resized.pixels`, as numbers or as tensors."""
    is_alike = (batch[1] == image[1]) & (batch[2] == image[2])
    return is_alike & (batch[0] < most_pixels // (image[1] * image[2]))


def grouped(images: Iterable[Resized], most_pixels: int) -> Iterator[list[Resized]]:
    group: list[Resized] = []
    for image in images:
        if group and not _can_join((len(group), *group[0].pixels.shape[1:]), image.pixels.shape, most_pixels):
            yield group
            group = []
        group.append(image)
    if group:
        yield group


def in_passes(
    count: tf.Tensor, read: Callable[[tf.Tensor], Resized], detect: Callable[[Resized], Found], most_pixels: int
) -> Found:
    """`grouped` and `detect`, within a graph. The next image is read while the network is busy."""
    traced = tf.function(detect, input_signature=[RESIZED_SPEC], autograph=False)
    outputs = traced.get_concrete_function().structured_outputs
    nothing = tf.nest.map_structure(lambda part: tf.zeros([0, *part.shape[1:]], part.dtype), outputs)
    no_image = Resized(tf.zeros([0, 1, 1, 3]), tf.zeros([0, 2], tf.int32))

    def step(index: tf.Tensor, waiting: Resized, found: Found) -> tuple[tf.Tensor, Resized, Found]:
        image = tf.cond(index < count, lambda: read(index), lambda: no_image)
        joins = _can_join(tf.shape(waiting.pixels), tf.shape(image.pixels), most_pixels)
        joins &= (index > 0) & (index < count)  # The round after the last image detects in what is left.
        found = tf.cond(joins | tf.equal(index, 0), lambda: found, lambda: concat([found, traced(waiting)]))
        return index + 1, tf.cond(joins, lambda: concat([waiting, image]), lambda: image), found

    shapes = tf.nest.map_structure(lambda spec: spec.shape, (tf.TensorSpec([]), RESIZED_SPEC, outputs))
    return tf.while_loop(
        lambda index, *_: index <= count,
        tf.autograph.experimental.do_not_convert(step),
        (0, no_image, nothing),
        shape_invariants=shapes,
        parallel_iterations=2,
    )[2]
