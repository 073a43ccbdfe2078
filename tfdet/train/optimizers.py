"""SGD and AdamW, the learning rate's schedule, and loss scaling.

Both optimisers are TensorFlow's fused kernels, applied on each device to gradients that are already summed over the
whole batch. Keras's optimisers clip each device's gradients before summing them, have one rate for all weights, and
take longer to trace and to run (see benchmarks/optimizers.py).
"""

import math
from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping, Sequence

import keras
import tensorflow as tf

from tfdet.config.training import TrainSettings

_BETA_2, _EPSILON = 0.999, 1e-8
_FIRST_SCALE = 2.0**10
_STEPS_TO_DOUBLE = 2000


def decayed_rate(step: int, settings: TrainSettings) -> float:
    """The rate of the update with this number, counted from 0, before warm-up is applied."""
    done = step / settings.steps
    if settings.decay == "cosine":
        return settings.learning_rate * (1 + math.cos(math.pi * done)) / 2
    return settings.learning_rate * 0.1 ** sum(done >= drop for drop in settings.drops)


def warmup_factor(step: int, settings: TrainSettings) -> float:
    steps = min(settings.warmup_steps, settings.steps // 4)
    return settings.warmup_start + (1 - settings.warmup_start) * step / steps if step < steps else 1.0


class Optimizer(ABC):
    def __init__(self, settings: TrainSettings, variables: Mapping[str, keras.Variable]) -> None:
        """`variables` are those to train, by their stored names."""
        self._settings, self._variables = settings, variables
        self.state: dict[str, tf.Variable] = {}
        """What resuming needs, by stored name."""

    @abstractmethod
    def apply(self, gradients: Sequence[tf.Tensor], rate: tf.Tensor, enabled: tf.Tensor) -> None:
        """Update this device's copy of the weights and the state.

        `enabled` is 1.0, or 0.0 with gradients of zero to change nothing. That is done by arithmetic, because to
        take a branch the host would have to wait for the device.
        """

    def _add_slots(self, slot: str) -> None:
        for name, variable in self._variables.items():
            self.state[f"{slot}/{name}"] = tf.Variable(tf.zeros(variable.shape), trainable=False)

    def _parameters(self) -> Iterator[tuple[str, keras.Variable, float, float]]:
        """Each variable's name, itself, its multiple of the rate, and its weight decay."""
        settings = self._settings
        by_part = {"backbone": settings.backbone_rate, "flow": settings.flow_rate}
        for name, variable in self._variables.items():
            multiple = by_part.get(name.partition("/")[0], 1.0)
            if len(variable.shape) > 1:
                yield name, variable, multiple, settings.weight_decay
            else:
                yield name, variable, multiple * settings.bias_rate, 0.0


class SGD(Optimizer):
    """v = momentum * v + gradient + decay * w, then w = w - rate * v.

    This is PyTorch's form, which the published recipes assume. Keras's SGD folds the rate into v and leaves the
    decay out of it.
    """

    def __init__(self, settings: TrainSettings, variables: Mapping[str, keras.Variable]) -> None:
        super().__init__(settings, variables)
        self._add_slots("velocity")

    def apply(self, gradients: Sequence[tf.Tensor], rate: tf.Tensor, enabled: tf.Tensor) -> None:
        rate, momentum = rate * enabled, _or_one(self._settings.momentum, enabled)
        for (name, variable, multiple, decay), gradient in zip(self._parameters(), gradients, strict=True):
            tf.raw_ops.ResourceApplyMomentum(
                var=variable.handle,
                accum=self.state[f"velocity/{name}"].handle,
                lr=rate * multiple,
                grad=gradient + (decay * enabled) * tf.convert_to_tensor(variable) if decay else gradient,
                momentum=momentum,
            )


class AdamW(Optimizer):
    """Loshchilov and Hutter (2019), as Keras has it: w = w - rate * decay * w, and then Adam's update."""

    def __init__(self, settings: TrainSettings, variables: Mapping[str, keras.Variable]) -> None:
        super().__init__(settings, variables)
        self._add_slots("first_moment")
        self._add_slots("second_moment")
        # For the bias correction. It is less than the step if any were skipped.
        self._updates = self.state["adam/updates"] = tf.Variable(0, dtype=tf.int64, trainable=False)

    def apply(self, gradients: Sequence[tf.Tensor], rate: tf.Tensor, enabled: tf.Tensor) -> None:
        rate, updates, betas = rate * enabled, tf.identity(self._updates), (self._settings.momentum, _BETA_2)
        power_1, power_2 = (beta ** tf.cast(updates + 1, tf.float32) for beta in betas)
        beta_1, beta_2 = (_or_one(beta, enabled) for beta in betas)
        assign_locally(self._updates, updates + tf.cast(enabled, tf.int64))
        for (name, variable, multiple, decay), gradient in zip(self._parameters(), gradients, strict=True):
            if decay:
                assign_locally(variable, tf.convert_to_tensor(variable) * (1 - rate * (multiple * decay)))
            tf.raw_ops.ResourceApplyAdam(
                var=variable.handle,
                m=self.state[f"first_moment/{name}"].handle,
                v=self.state[f"second_moment/{name}"].handle,
                beta1_power=power_1,
                beta2_power=power_2,
                lr=rate * multiple,
                beta1=beta_1,
                beta2=beta_2,
                epsilon=_EPSILON,
                grad=gradient,
            )


OPTIMIZERS: dict[str, type[SGD | AdamW]] = {"sgd": SGD, "adamw": AdamW}


class LossScale:
    """Small gradients underflow in float16 unless the loss is scaled up first."""

    def __init__(self) -> None:
        self.scale = tf.Variable(_FIRST_SCALE, trainable=False)
        self.steps = tf.Variable(0, dtype=tf.int64, trainable=False)

    def adjust(self, finite: tf.Tensor) -> None:
        """Halve this device's copy after an overflow, down to 1, and double it after many steps without one."""
        steps = (self.steps + 1) * tf.cast(finite, tf.int64)
        doubles = steps >= _STEPS_TO_DOUBLE
        assign_locally(self.scale, tf.maximum(self.scale * tf.where(finite, tf.where(doubles, 2.0, 1.0), 0.5), 1.0))
        assign_locally(self.steps, tf.where(doubles, tf.zeros_like(steps), steps))


def assign_locally(variable: tf.Variable | keras.Variable, value: tf.Tensor) -> None:
    """Set this device's copy. `variable.assign` would first combine the values of all devices, which are equal."""
    tf.raw_ops.AssignVariableOp(resource=variable.handle, value=value)


def _or_one(value: float, enabled: tf.Tensor) -> tf.Tensor:
    return value * enabled + (1 - enabled)
