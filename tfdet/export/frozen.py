"""A model as functions whose weights are constants.

With constants, TensorFlow folds each batch norm into its kernel on loading, and lays the kernels out for the CPU once
instead of on every call. Each is made where it is used: passed into a loop or a branch it would be an argument, which
nothing folds. Every signature calls the same functions, so the file holds the weights once.

A model whose `exports_constants` is false gets its weights as arguments, from variables.
"""

from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from functools import partial
from typing import Any

import keras
import numpy as np
import tensorflow as tf

# Private: within a `tf.Graph`, the public `tf.init_scope` leads to that graph and not to eager execution.
from tensorflow.python.eager.context import eager_mode

from tfdet.core.errors import Error
from tfdet.export.variables import StoredVariables
from tfdet.models.detector import DetectionModel
from tfdet.models.video.detector import VideoDetector
from tfdet.models.video.nests import Nest


class FrozenModel:
    """Takes a model's place in `Inference` or `VideoInference`. Each method is traced once, for its first arguments."""

    def __init__(self, model: DetectionModel, score_floor: tf.Tensor) -> None:
        self._model, self._score_floor = model, score_floor
        self.settings, self.classes, self.threshold = model.settings, model.classes, model.threshold
        self.gives_features, self.shares_passes = model.gives_features, model.shares_passes
        with eager_mode():
            values = {id(variable): variable.numpy() for variable in model.variables}
        self._constants, others = (values, {}) if model.exports_constants else ({}, values)
        self._variable_ids, self.stored = list(others), StoredVariables(list(others.values()))
        self.detect = self._frozen(model.detect)
        if isinstance(model, VideoDetector):
            self.window, self.pool = model.window, model.pool
            self.encode, self.step = self._frozen(model.encode), self._frozen(model.step)
            self.initial_state = self._frozen(model.initial_state)

    def _frozen(self, method: Callable[..., Nest]) -> Callable[..., Nest]:
        traced = None

        def network(score_floor: tf.Tensor, weights: list[tf.Tensor], arguments: Nest) -> Nest:
            values = self._constants | dict(zip(self._variable_ids, weights, strict=True))
            with _Constants(values), using_floor(self._model, score_floor):
                return method(*arguments)

        def call(*arguments: Nest) -> Nest:
            nonlocal traced
            given = self.stored.tensors, arguments
            if traced is None:
                specs = tf.nest.map_structure(lambda part: tf.TensorSpec(part.shape, part.dtype), given)
                traced = _trace(network, tf.TensorSpec([]), *specs)
            return traced(self._score_floor, *given)

        return call


class _Constants(keras.StatelessScope):
    """In this scope, reading a Keras variable gives its entry in `values`, by id. An array becomes a constant."""

    def __init__(self, values: Mapping[int, np.ndarray | tf.Tensor]) -> None:
        super().__init__()
        self._values = values
        self._made: dict[tuple[tf.Graph, int], tf.Tensor] = {}

    def get_current_value(self, variable: keras.Variable) -> tf.Tensor | None:
        if id(variable) not in self._values:
            return None
        graph = around = tf.compat.v1.get_default_graph()
        while around is not None:
            if (around, id(variable)) in self._made:
                return self._made[around, id(variable)]
            around = getattr(around, "outer_graph", None)
        return self._made.setdefault((graph, id(variable)), tf.convert_to_tensor(self._values[id(variable)]))


def _trace(function: Callable[..., Nest], *specs: Nest) -> Any:
    # The caller is building the export's graph, in which no eager tensor could be read.
    with eager_mode():
        traced = tf.function(function, autograph=False).get_concrete_function(*specs)
        if any(tensor.dtype == tf.resource for tensor in traced.captured_inputs):
            raise Error(
                "The model reads a variable that cannot be made a constant. In a backbone or aggregator of your own, "
                "make weights with add_weight or Keras layers, and use neither tf.Variable nor tf.function."
            )
        # Tensors that a layer keeps beside its weights, such as a table that it worked out when it was made.
        traced.set_external_captures([partial(tf.constant, tensor.numpy()) for tensor in traced.captured_inputs])
    return traced


@contextmanager
def using_floor(model: DetectionModel, score_floor: tf.Tensor | float) -> Iterator[None]:
    """Whatever is traced in the block has this score floor."""
    before, model.score_floor = model.score_floor, score_floor
    try:
        yield
    finally:
        model.score_floor = before
