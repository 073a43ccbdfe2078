"""A model and its optimiser: one traced update, and the state that resuming needs."""

import math
from collections.abc import Iterator, Mapping
from functools import cached_property
from typing import Any, NamedTuple

import keras
import numpy as np
import tensorflow as tf

from tfdet.config.training import TrainSettings
from tfdet.models.weights import assign, named_variables
from tfdet.train.average import Average
from tfdet.train.optimizers import OPTIMIZERS, LossScale, assign_locally, decayed_rate, warmup_factor

Losses = dict[str, tf.Tensor]


class StepResult(Mapping[str, float]):
    """A step's losses, their sum as `loss`, and its rate. They stay on the device until one of them is read."""

    def __init__(self, losses: Losses, finite_gradient: tf.Tensor, rate: float) -> None:
        self._tensors, self._finite_gradient, self._rate = losses, finite_gradient, rate

    @cached_property
    def _values(self) -> dict[str, float]:
        losses = {name: float(value) for name, value in self._tensors.items()}
        return {"loss": sum(losses.values()), **losses, "learning_rate": self._rate}

    @property
    def not_finite(self) -> str | None:
        """Why the step was skipped, as in `the loss (rpn_box)`. An overflow that loss scaling mends does not count."""
        if terms := [name for name in self._tensors if not math.isfinite(self[name])]:
            return f"the loss ({', '.join(terms)})"
        return None if self._finite_gradient else "the gradient"

    def __getitem__(self, name: str) -> float:
        return self._values[name]

    def __iter__(self) -> Iterator[str]:
        return iter(self._values)

    def __len__(self) -> int:
        return len(self._values)


class _Sums(NamedTuple):
    """What some rows add to the whole batch's update."""

    losses: tf.Tensor  # [terms]
    gradients: list[tf.Tensor]
    changes: tf.Tensor  # [N]: of the weights that the forward pass assigns, such as batch norm's statistics


class Trainer:
    """Works with any Keras model whose `compute_losses(batch)` are means over the batch's rows.

    A step whose loss or gradient is not finite changes neither the weights nor the optimiser's state.
    To train on several devices, make the model and the trainer in the scope of a strategy.
    """

    def __init__(self, model: keras.Model, settings: TrainSettings, batch_spec: Any, seed: int = 0) -> None:
        self.model, self.settings, self._seed = model, settings, seed
        self.strategy = tf.distribute.get_strategy()
        self.step = 0
        """How many steps have been taken, skipped ones included."""
        self.fixed_rate: float | None = None
        """A rate that a callback has set, which replaces the decay."""
        rows = math.ceil(settings.batch_size / self.strategy.num_replicas_in_sync)
        self.passes = math.ceil(rows / (settings.device_batch_size or rows))
        """How many parts a device takes its share of a batch in."""
        self._trained = {name: variable for name, variable in named_variables(model).items() if variable.trainable}
        self._optimizer = OPTIMIZERS[settings.optimizer](settings, self._trained)
        self._average = Average(self._trained, settings.average) if settings.average else None
        self._loss_scale = LossScale() if model.compute_dtype == "float16" else None
        # These two are found when the model is traced.
        self._loss_names: list[str] = []
        self._assigned: list[keras.Variable] = []
        signature = [batch_spec, tf.TensorSpec([]), tf.TensorSpec([], tf.int32)]
        self.traced = tf.function(self._update, input_signature=signature, autograph=False)

    @property
    def learning_rate(self) -> float:
        """The next step's rate, before warm-up."""
        return decayed_rate(self.step, self.settings) if self.fixed_rate is None else self.fixed_rate

    @property
    def logged(self) -> list[str]:
        """The names in a step's result, once the model is traced."""
        return ["loss", *self._loss_names, "learning_rate"]

    def update(self, batch: Any) -> StepResult:
        """Take one step. Each of several workers gives its own share of the batch."""
        self._hide_average()
        rate = self.learning_rate * warmup_factor(self.step, self.settings)
        losses, finite_gradient = self.traced(batch, np.float32(rate), np.int32(self.step))
        self.step += 1
        return StepResult(dict(zip(self._loss_names, losses, strict=True)), finite_gradient, rate)

    def show_average(self) -> None:
        """Until the next update, the model has the averaged weights, if there are any. The state is not affected."""
        if self._average is not None and self.step:
            self._average.show()

    def _hide_average(self) -> None:
        if self._average is not None:
            self._average.hide()

    def _update(self, batch: Any, rate: tf.Tensor, step: tf.Tensor) -> tuple[list[tf.Tensor], tf.Tensor]:
        seed = tf.stack([self._seed, step])
        if self.strategy.num_replicas_in_sync == 1:
            return self._update_device(batch, rate, seed, step)
        devices = len(self.strategy.extended.worker_devices)

        def share(context: tf.distribute.experimental.ValueContext) -> tuple[Any, tf.Tensor]:
            number, rows = context.replica_id_in_sync_group % devices, _rows(batch)
            own_seed = tf.random.fold_in(seed, context.replica_id_in_sync_group)
            return _cut(batch, rows * number // devices, rows * (number + 1) // devices), own_seed

        with tf.device("CPU:0"):
            shares, seeds = self.strategy.experimental_distribute_values_from_function(share)
        # Each device is traced in a thread of its own, where AutoGraph is on again.
        update_device = tf.autograph.experimental.do_not_convert(self._update_device)
        results = self.strategy.run(update_device, (shares, rate, seeds, step))
        return self.strategy.experimental_local_results(results)[0]

    def _update_device(
        self, batch: Any, rate: tf.Tensor, seed: tf.Tensor, step: tf.Tensor
    ) -> tuple[list[tf.Tensor], tf.Tensor]:
        sums = self._backward(batch, seed) if self.passes == 1 else self._accumulate(batch, seed)
        losses, gradients, changes = sums
        if self.strategy.num_replicas_in_sync > 1:
            all_reduce = tf.distribute.get_replica_context().all_reduce
            losses, gradients = all_reduce("SUM", (losses, gradients))
            changes = all_reduce("SUM", changes) if self._assigned else changes
        # From here on, every device works out the same numbers.
        norm, limit = tf.linalg.global_norm(gradients), self.settings.clip_norm
        finite_gradient = tf.math.is_finite(norm)
        finite = finite_gradient & tf.math.is_finite(tf.reduce_sum(losses))
        enabled = tf.cast(finite, tf.float32)
        scale = 1.0 if self._loss_scale is None else tf.identity(self._loss_scale.scale)
        factor = tf.where(finite, 1 / scale if limit is None else limit / tf.maximum(norm, limit * scale), 0.0)
        self._optimizer.apply([tf.math.multiply_no_nan(gradient, factor) for gradient in gradients], rate, enabled)
        if self._average is not None:
            self._average.add(step)
        if self._assigned:
            parts = tf.split(tf.math.multiply_no_nan(changes, enabled), [math.prod(v.shape) for v in self._assigned])
            for variable, change in zip(self._assigned, parts, strict=True):
                assign_locally(variable, variable.value + tf.cast(tf.reshape(change, variable.shape), variable.dtype))
        if self._loss_scale is not None:
            self._loss_scale.adjust(finite_gradient)
            finite_gradient |= scale > 1
        return tf.unstack(losses, len(self._loss_names)), finite_gradient

    def _backward(self, part: Any, seed: tf.Tensor) -> _Sums:
        is_split = self.passes * self.strategy.num_replicas_in_sync > 1
        share = tf.cast(_rows(part), tf.float32) / self.settings.batch_size if is_split else 1.0
        # The scope holds back what the layers assign, so that a skipped step leaves no trace.
        with tf.GradientTape() as tape, keras.StatelessScope(self._layer_seeds(seed)) as scope:
            losses = self.model.compute_losses(part)
            terms = share * tf.stack(list(losses.values()))
            total = tf.reduce_sum(terms) if self._loss_scale is None else tf.reduce_sum(terms) * self._loss_scale.scale
        self._loss_names = list(losses)
        self._assigned = [each for each in self.model.weights if scope.get_current_value(each) is not None]
        changes = [tf.cast(scope.get_current_value(each) - each.value, tf.float32) for each in self._assigned]
        # Some weights may be unused. TensorFlow makes zeros only for its own variables, not for Keras's.
        gradients = tape.gradient(total, [each.value for each in self._trained.values()], unconnected_gradients="zero")
        return _Sums(
            terms,
            [tf.convert_to_tensor(gradient) for gradient in gradients],
            share * tf.concat([tf.zeros([0]), *(tf.reshape(change, [-1]) for change in changes)], axis=0),
        )

    def _layer_seeds(self, seed: tf.Tensor) -> list[tuple[keras.Variable, tf.Tensor]]:
        """The state of each layer's `SeedGenerator`, as in dropout. As functions of the step, they need no saving."""
        weights = {id(variable) for variable in self.model.weights}
        states = [variable for variable in self.model.variables if id(variable) not in weights]
        if not states:
            return []
        values = tf.random.stateless_uniform([len(states), 2], seed, 0, 2**30, tf.int32)
        return [(state, tf.cast(values[number], state.dtype)) for number, state in enumerate(states)]

    def _accumulate(self, batch: Any, seed: tf.Tensor) -> _Sums:
        size = self.settings.device_batch_size

        def add(start: tf.Tensor, sums: _Sums) -> tuple[tf.Tensor, _Sums]:
            new = self._backward(_cut(batch, start, start + size), tf.random.fold_in(seed, start))
            sums = tf.nest.map_structure(lambda old, more: tf.ensure_shape(old + more, old.shape), sums, new)
            # The next part waits for this one's gradients, or both would be in memory at once.
            with tf.control_dependencies(sums.gradients):
                return start + size, sums

        zeros = [tf.zeros(variable.shape) for variable in self._trained.values()]
        # The lengths of the other two are not known before tracing, so they start as one zero, which broadcasts.
        vector = tf.TensorShape([None])
        return tf.while_loop(
            lambda start, _: start < _rows(batch),
            add,
            (0, _Sums(tf.zeros([1]), zeros, tf.zeros([1]))),
            (tf.TensorShape([]), _Sums(vector, [each.shape for each in zeros], vector)),
            parallel_iterations=1,
        )[1]

    def state(self) -> dict[str, np.ndarray]:
        """Data order, augmentation, sampling and the rate are functions of the step, and need nothing more."""
        state = {name: variable.numpy() for name, variable in self._variables().items()}
        aside = {} if self._average is None else self._average.latest()
        return {"step": np.array(self.step), **state, **{f"model/{name}": values for name, values in aside.items()}}

    def restore(self, state: Mapping[str, np.ndarray], source: object) -> None:
        self._hide_average()
        variables = self._variables()
        # The loss scale exists only in float16, and the precision may have changed since.
        arrays = {name: variable.numpy() for name, variable in variables.items() if name.startswith("loss_scale/")}
        arrays |= {name: values for name, values in state.items() if name in variables or name.startswith("model/")}
        assign(variables, arrays, source)
        self.step = int(state["step"])

    def _variables(self) -> dict[str, Any]:
        variables = {f"model/{name}": variable for name, variable in named_variables(self.model).items()}
        variables |= self._optimizer.state
        if self._average is not None:
            variables |= {f"average/{name}": mean for name, mean in self._average.means.items()}
        if self._loss_scale is not None:
            variables |= {"loss_scale/scale": self._loss_scale.scale, "loss_scale/steps": self._loss_scale.steps}
        return variables


def _rows(batch: Any) -> tf.Tensor:
    return tf.shape(tf.nest.flatten(batch)[0])[0]


def _cut(batch: Any, start: tf.Tensor, end: tf.Tensor) -> Any:
    return tf.nest.map_structure(lambda part: part[start:end], batch)
