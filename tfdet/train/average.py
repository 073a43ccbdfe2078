"""`train.average`: a running average of the weights, which is what validation scores and the run keeps.

It is about as good as the weights would be after a decay of the rate, so a run can stop at any validation.
"""

from collections.abc import Mapping

import keras
import numpy as np
import tensorflow as tf

from tfdet.train.optimizers import assign_locally


class Average:
    """Polynomial-decay averaging (Shamir and Zhang, 2013), whose mean age is the share `age` of the steps so far."""

    def __init__(self, variables: Mapping[str, keras.Variable], age: float) -> None:
        self._variables, self._power = variables, 1 / age - 1
        self.means = {name: tf.Variable(tf.zeros(each.shape), trainable=False) for name, each in variables.items()}
        self._aside: dict[str, np.ndarray] = {}

    def add(self, step: tf.Tensor) -> None:
        """Count this device's copy of the weights, after the update with this number."""
        share = self._power / (tf.cast(step, tf.float32) + self._power)
        for name, mean in self.means.items():
            assign_locally(mean, mean + share * (tf.convert_to_tensor(self._variables[name]) - mean))

    def show(self) -> None:
        """Put the average into the model, and the latest weights aside."""
        for name, variable in self._variables.items():
            if name not in self._aside:
                self._aside[name] = variable.numpy()
                variable.assign(self.means[name].numpy())

    def hide(self) -> None:
        for name, values in self.latest().items():
            self._variables[name].assign(values)
        self._aside = {}

    def latest(self) -> dict[str, np.ndarray]:
        """The weights that are aside, if any, with whatever change a callback has made to those in the model."""
        return {
            name: values + (self._variables[name].numpy() - self.means[name].numpy())
            for name, values in self._aside.items()
        }
