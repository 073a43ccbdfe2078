"""From image files to boxes. Validation, prediction and exports all run this."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager

import numpy as np
import tensorflow as tf

from tfdet.core.errors import Error
from tfdet.core.refusals import reason
from tfdet.models.detector import DetectionModel, by_name, detect_original
from tfdet.models.structures import FOUND_DTYPES, Found
from tfdet.pipeline.decode import decode_image, decode_now, with_places

Outputs = dict[str, tf.Tensor]


class Inference:
    """A model with its decoding, resizing and class names. It is an `ImageBackend`."""

    def __init__(self, model: DetectionModel) -> None:
        self.model, self.settings, self.classes = model, model.settings, tuple(model.classes)
        self.max_proposals = model.max_proposals
        self._traced = tf.function(
            lambda original: as_outputs(detect_original(model, original), self.classes),
            input_signature=[tf.TensorSpec([None, None, 3], tf.uint8)],
            autograph=False,
        )

    @property
    def threshold(self) -> float:
        return self.model.threshold

    def predict(self, files: Sequence[bytes]) -> dict[str, np.ndarray]:
        """`detect_files` on one file or more. With Python's loop for the graph's, the first call is done sooner."""
        with explaining("input.min_size and input.max_size, or detect.proposals"):
            rows = [as_arrays(self._traced(decode_now(file, self.settings.input.autocontrast))) for file in files]
        return {name: np.stack([row[name] for row in rows]) for name in rows[0]}

    def detect_files(self, files: tf.Tensor) -> Outputs:
        """Encoded images, string [B] -> the outputs of `serving_default`."""
        return self._each(
            with_places(files), lambda row: decode_image(row[0], self.settings.input.autocontrast, row[1])
        )

    def detect_pixels(self, images: tf.Tensor) -> Outputs:
        """uint8 [B, H, W, 3] -> the same outputs."""
        return self._each(images, tf.identity)

    def _each(self, inputs: tf.Tensor, to_pixels: Callable[[tf.Tensor], tf.Tensor]) -> Outputs:
        """Images pass through the model one at a time: none is padded to another's size, or affected by it."""
        found = tf.map_fn(
            tf.autograph.experimental.do_not_convert(lambda one: detect_original(self.model, to_pixels(one))),
            inputs,
            fn_output_signature=FOUND_DTYPES,
            parallel_iterations=1,
        )
        return as_outputs(found, self.classes)


def as_outputs(found: Found, classes: Sequence[str]) -> Outputs:
    return by_name(found) | {"labels": tf.gather(tf.constant(["", *classes]), found.class_ids + 1)}


def as_arrays(outputs: Outputs) -> dict[str, np.ndarray]:
    return {name: value.numpy() for name, value in outputs.items()}


@contextmanager
def explaining(to_lower: str) -> Iterator[None]:
    """Turn a graph's refusal into an `Error`. `to_lower` names the settings that save memory."""
    try:
        yield
    except tf.errors.InvalidArgumentError as error:
        raise Error(reason(error)) from error
    except tf.errors.ResourceExhaustedError as error:
        raise Error(f"Out of memory. Lower {to_lower}.") from error
