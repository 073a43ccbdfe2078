"""Working on one image's rows at a time, and padding the results to a common length."""

from collections.abc import Callable
from typing import Any

import tensorflow as tf


def shape_of(values: tf.Tensor) -> list[Any]:
    """Each axis's length: a plain number where that is known in advance, so that it stays known after a reshape."""
    return [tf.shape(values)[axis] if length is None else length for axis, length in enumerate(values.shape)]


def indices_of(mask: tf.Tensor) -> tf.Tensor:
    """bool [N] -> the int32 positions that are true."""
    return tf.cast(tf.reshape(tf.where(mask), [-1]), tf.int32)


def pad_rows(rows: tf.Tensor, count: int | tf.Tensor, value: float = 0) -> tf.Tensor:
    """[N, ...] -> [count, ...], where N <= count."""
    # By an amount that does not depend on N, which OpenVINO could not work out.
    padded = tf.pad(rows, [[0, count]] + [[0, 0]] * (rows.shape.rank - 1), constant_values=value)[:count]
    return tf.ensure_shape(padded, [count if isinstance(count, int) else None, *rows.shape[1:]])


def with_batch(nest: Any) -> Any:
    return tf.nest.map_structure(lambda part: tf.expand_dims(part, 0), nest)


def without_batch(nest: Any) -> Any:
    return tf.nest.map_structure(lambda part: part[0], nest)


def per_image(function: Callable[..., Any], inputs: tuple[Any, ...], dtypes: Any) -> Any:
    """Call `function(*inputs)` on each row of the batch and stack the results. No gradient passes through."""
    constant = tf.nest.map_structure(lambda part: tf.stop_gradient(part) if part.dtype.is_floating else part, inputs)
    if tf.nest.flatten(inputs)[0].shape[0] == 1:
        # Inference has such batches, and starts sooner without a loop to trace and optimise.
        results = with_batch(function(*without_batch(constant)))
    else:
        results = tf.map_fn(lambda row: function(*row), constant, fn_output_signature=dtypes)
    return tf.nest.map_structure(lambda part: tf.stop_gradient(part) if part.dtype.is_floating else part, results)
