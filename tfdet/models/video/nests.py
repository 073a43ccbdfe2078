"""Tensors in any arrangement, which is how video detectors keep frames and state."""

from typing import Any, NamedTuple

import tensorflow as tf

Nest = Any
"""Tensors, in any arrangement of tuples, lists and dicts."""


class Encoded(NamedTuple):
    """All that is kept of a frame once it has been through the backbone."""

    key: Nest  # needed only to detect in this frame
    support: Nest  # what it offers the frames around it


def gather(nest: Nest, indices: tf.Tensor) -> Nest:
    return tf.nest.map_structure(lambda part: tf.gather(part, indices), nest)


def concat(nests: list[Nest], axis: int = 0) -> Nest:
    return tf.nest.map_structure(lambda *parts: tf.concat(parts, axis), *nests)


def state_specs(state: Nest) -> Nest:
    """What later states may look like, given a first one."""
    return tf.nest.map_structure(lambda part: tf.TensorSpec([n or None for n in part.shape], part.dtype), state)


def stacked(specs: Nest, count: int | None) -> Nest:
    return tf.nest.map_structure(lambda spec: tf.TensorSpec([count, *spec.shape], spec.dtype), specs)
