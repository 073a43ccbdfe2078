"""Weights as a SavedModel's variables, for a model that gains little from constants.

TensorFlow copies a graph many times while it loads and optimises it, constants and all. Variables are held once.
"""

import tempfile
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import tensorflow as tf

from tfdet.core.files import copy_whole


class StoredVariables:
    """Adds a variable for each of `values` to the current graph. `tensors` read them."""

    def __init__(self, values: Sequence[np.ndarray]) -> None:
        self._values = {f"weight_{number}": value for number, value in enumerate(values)}
        variables = {
            name: tf.Variable(tf.zeros(value.shape, value.dtype), name=name) for name, value in self._values.items()
        }
        self.tensors = [variable.read_value() for variable in variables.values()]
        self.saver_def: Any = tf.compat.v1.train.Saver(variables).as_saver_def() if variables else None

    def write(self, folder: Path) -> None:
        """Call it outside the graph."""
        if not self._values:
            return
        # Inside `folder`, since the system's temporary folder may be small.
        with tempfile.TemporaryDirectory(dir=folder) as scratch:
            tf.raw_ops.SaveV2(
                prefix=str(Path(scratch, "variables")),
                tensor_names=list(self._values),
                shape_and_slices=[""] * len(self._values),
                tensors=list(self._values.values()),
            )
            copy_whole(Path(scratch), folder / "variables")
