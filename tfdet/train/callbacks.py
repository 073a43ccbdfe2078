"""Driving Keras callbacks from the training loop."""

import math
import zlib
from collections.abc import Mapping, Sequence
from typing import Any

import keras
from keras.callbacks import Callback

from tfdet import runtime
from tfdet.core.errors import Error
from tfdet.models.weights import Weights, get_weights
from tfdet.train.trainer import Trainer
from tfdet.train.validation import SCORES, Scores

_VAL_LOGS = tuple(f"val_{name}" for name in SCORES)
_MONITORING = (keras.callbacks.EarlyStopping, keras.callbacks.ModelCheckpoint, keras.callbacks.ReduceLROnPlateau)
_UNSUPPORTED = {
    keras.callbacks.BackupAndRestore: "a run resumes by itself when tfdet.fit is called again",
    keras.callbacks.SwapEMAWeights: "train.average does its work",
}


def check_callbacks(callbacks: Sequence[object]) -> None:
    may_add_logs = False
    for callback in callbacks:
        name = type(callback).__name__
        if not isinstance(callback, Callback):
            raise Error(f"callbacks must be instances of keras.callbacks.Callback, and one is {callback!r:.80}.")
        for kind, why in _UNSUPPORTED.items():
            if isinstance(callback, kind):
                raise Error(f"{name} cannot be used with tfdet.fit: {why}.")
        # Keras would only warn, after each epoch. `val_loss` is what these monitor by default.
        monitors = isinstance(callback, _MONITORING) and getattr(callback, "save_best_only", True)
        if monitors and callback.monitor.startswith("val_") and callback.monitor not in _VAL_LOGS and not may_add_logs:
            raise Error(
                f"{name} monitors {callback.monitor}, which tfdet.fit does not log. "
                f'Give it monitor="val_AP", or one of: {", ".join(_VAL_LOGS[1:])}, loss.'
            )
        is_stock = type(callback).__module__.startswith("keras.")
        may_add_logs |= not is_stock or isinstance(callback, keras.callbacks.LambdaCallback)


class Callbacks:
    """Keras's `CallbackList` is not used: it would read every step's losses from the device, listener or none."""

    def __init__(self, callbacks: Sequence[Callback], trainer: Trainer, epochs: int) -> None:
        self._callbacks, self._trainer, self._model = callbacks, trainer, trainer.model
        self.read_each_step = any(map(_reads_each_step, callbacks))
        self._logs: dict[str, float] = {}
        self._steps_by_checksum: dict[int, int] = {}
        self._model.stop_training = False
        self._model.optimizer = _OptimizerView(trainer)
        for callback in callbacks:
            callback.set_model(self._model)
            callback.set_params({"verbose": 0, "epochs": epochs, "steps": math.ceil(trainer.settings.steps / epochs)})

    @property
    def stop_training(self) -> bool:
        return bool(self._model.stop_training)

    def call(self, hook: str, *arguments: object) -> None:
        for callback in self._callbacks:
            with runtime.repeatable_paused():
                getattr(callback, hook)(*arguments)

    def end_epoch(self, epoch: int, means: Mapping[str, float], scores: Scores, weights: Weights) -> None:
        """`means` are those of the epoch's steps, and `scores` are those of `weights`."""
        if not self._callbacks:
            return
        self._steps_by_checksum[_checksum(weights)] = self._trainer.step
        numbers = {name: math.nan if score is None else float(score) for name, score in scores.items()}
        self.call("on_test_end", numbers)
        # An epoch that was resumed at its validation has no steps, and CSVLogger takes its columns from the first.
        self._logs = dict.fromkeys(self._trainer.logged, math.nan) | dict(means)
        self._logs |= {f"val_{name}": score for name, score in numbers.items()}
        for callback in self._callbacks:
            # Keras works the direction out from a compiled model's metrics, and this model has none.
            if isinstance(callback, _MONITORING) and callback.mode == "auto" and callback.monitor in self._logs:
                callback.mode = "max" if callback.monitor in _VAL_LOGS else "min"
        self.call("on_epoch_end", epoch, self._logs)

    def end_training(self) -> int | None:
        """If a callback has put weights of its choice into the model, the step that they are from."""
        if not self._callbacks:
            return None
        last = _checksum(get_weights(self._model))
        self.call("on_train_end", self._logs)
        chosen = _checksum(get_weights(self._model))
        # The best weights by a callback's monitor may also be the last ones.
        restores = any(getattr(callback, "best_weights", None) is not None for callback in self._callbacks)
        return self._steps_by_checksum.get(chosen, self._trainer.step) if restores or chosen != last else None


class _OptimizerView:
    """What callbacks find as `model.optimizer`. A rate that they set replaces the decay, and warm-up still applies."""

    def __init__(self, trainer: Trainer) -> None:
        self._trainer = trainer

    @property
    def iterations(self) -> int:
        return self._trainer.step

    @property
    def learning_rate(self) -> "_Rate":
        rate = _Rate(self._trainer.learning_rate)
        rate.optimizer = self
        return rate

    @learning_rate.setter
    def learning_rate(self, rate: Any) -> None:
        if callable(rate) or not 0 <= float(rate) < math.inf:
            raise Error(f"A callback set the learning rate to {rate!r:.80}. It must be a number, 0 or more.")
        self._trainer.fixed_rate = float(rate)


class _Rate(float):
    """A number with the two methods that callbacks use on Keras's learning rate variable."""

    optimizer: _OptimizerView

    def numpy(self) -> float:
        return float(self)

    def assign(self, rate: Any) -> None:
        self.optimizer.learning_rate = rate


def _reads_each_step(callback: Callback) -> bool:
    if type(callback) is keras.callbacks.ModelCheckpoint:
        return bool(callback.save_freq != "epoch")
    hooks = ("on_batch_end", "on_train_batch_end")
    return any(getattr(getattr(callback, hook), "__func__", None) is not getattr(Callback, hook) for hook in hooks)


def _checksum(weights: Weights) -> int:
    return zlib.crc32(b"".join(values.tobytes() for values in weights.values()))
