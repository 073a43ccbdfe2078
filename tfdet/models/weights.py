"""A model's weights by their stored names, such as `backbone/c3/0/conv1/kernel`.

A name is made of the layers' `name` arguments, never of Python attributes, so moving code does not change it.
"""

import zlib
from collections.abc import Iterator, Mapping

import keras
import numpy as np

from tfdet.core.errors import Error
from tfdet.core.words import some
from tfdet.models.layers import Part

Weights = Mapping[str, np.ndarray]


def walk(layer: keras.Layer, prefix: str = "") -> Iterator[tuple[str, keras.Layer]]:
    """The layer and all those inside it, outer ones first, each with the start of its weights' names."""
    yield prefix, layer
    # Private, because Keras lists the layers of a Model only, and not those of a Layer.
    for child in layer._flatten_layers(include_self=False, recursive=False):
        yield from walk(child, f"{prefix}{child.name}/" if getattr(child, "in_stored_names", True) else prefix)


def named_variables(model: keras.Layer) -> dict[str, keras.Variable]:
    # Inner layers come later in the walk, so each variable ends up under the layer that made it.
    homes = {id(variable): prefix for prefix, layer in walk(model) for variable in layer.weights}
    return {homes[id(variable)] + variable.name: variable for variable in model.weights}


def get_weights(model: keras.Layer) -> dict[str, np.ndarray]:
    return {name: variable.numpy() for name, variable in named_variables(model).items()}


def set_weights(model: keras.Layer, weights: Weights, source: object) -> None:
    """Load every weight of the model. `source` names where they came from, should they not fit."""
    assign(named_variables(model), weights, source)


def assign(variables: Mapping[str, keras.Variable], weights: Weights, source: object) -> None:
    faults = [f"{name} is missing" for name in variables if name not in weights]
    for name, values in weights.items():
        if name not in variables:
            faults.append(f"{name} has no place")
        elif values.shape != tuple(variables[name].shape):
            faults.append(f"{name} has shape {values.shape}, not {tuple(variables[name].shape)}")
    if faults:
        raise Error(f"{source} does not fit the model: {some(faults, 3, '; ')}")
    for name, variable in variables.items():
        variable.assign(weights[name])


def initialise(model: keras.Layer, seed: int) -> None:
    """Draw every kernel. Each depends only on the seed and its own name."""
    for prefix, layer in reversed(list(walk(model))):
        if isinstance(layer, Part):
            layer.draw(np.random.default_rng([seed, zlib.crc32(prefix.encode())]))
