"""The training loop, which every worker runs in lockstep. An epoch is the steps up to a validation."""

from bisect import bisect_left, bisect_right
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager
from statistics import fmean

import keras
import tensorflow as tf
from safetensors.numpy import load

from tfdet import runtime
from tfdet.config import Settings
from tfdet.core import stopping
from tfdet.core.console import say, warn
from tfdet.core.errors import Error
from tfdet.core.records import Record
from tfdet.core.words import count, some
from tfdet.models.build import build_model
from tfdet.models.feature_cache import FeatureCache
from tfdet.models.structures import Batch
from tfdet.models.weights import Weights, get_weights
from tfdet.pipeline.batches import TrainingBatches, batch_spec, read_batch
from tfdet.runs.arrays import encode_arrays
from tfdet.train.budget import budgeted
from tfdet.train.callbacks import Callbacks
from tfdet.train.checkpointer import Checkpointer, owes_validation
from tfdet.train.cluster import Cluster, Stopped
from tfdet.train.plan import Plan, Request
from tfdet.train.summary import Trained
from tfdet.train.trainer import StepResult, Trainer
from tfdet.train.validation import Validator, validation_steps
from tfdet.train.writers import ProgressBar

# Reading a loss makes the host wait until the device has nothing left to do.
_STEPS_PER_READING = 10
_MOST_SKIPPED_IN_A_ROW = 10
_MOST_WARNINGS = 3


def run_training(request: Request, plan: Plan, cluster: Cluster) -> Trained | None:
    """Train from wherever the run stands to its last step. Only the chief has the run."""
    settings, slots = plan.settings, cluster.share(plan.settings.train.batch_size)
    with explaining_out_of_memory(settings), ExitStack() as stack:
        with cluster.strategy(settings.train.batch_size).scope():
            trainer = Trainer(build_model(settings, plan.classes), settings.train, batch_spec(settings), settings.seed)
        validator, checkpointer = Validator(plan), None
        trainer.model.cache = validator.model.cache = stack.enter_context(closing(FeatureCache()))
        stack.callback(setattr, trainer.model, "cache", None)  # A callback may keep the model.
        if not cluster.is_chief:
            trainer.traced.get_concrete_function()  # while the chief does the same
        elif plan.resumed is None:
            checkpointer = Checkpointer.begin(request, plan, trainer, validator)
        else:
            checkpointer = Checkpointer.resume(plan.resumed, plan, trainer, validator)
        if checkpointer is not None:
            stack.enter_context(closing(checkpointer.metrics))
        if cluster.size > 1:
            state = cluster.gather_bytes(encode_arrays(trainer.state()) if cluster.is_chief else b"")[0]
            if not cluster.is_chief:
                trainer.restore(load(state), "the chief's state")
        if settings.train.minutes is not None and trainer.step == 0:
            settings = budgeted(plan, trainer, cluster, request.began)
            trainer.settings, trainer.model.settings = settings.train, settings
            if checkpointer is not None:
                checkpointer.run.save_settings(settings)
        validates_first, stopped_early = cluster.gather(
            checkpointer and (owes_validation(checkpointer.run, trainer), checkpointer.stopped_early)
        )[0]
        if validates_first or (trainer.step < settings.train.steps and not stopped_early):
            batches = TrainingBatches(plan.splits.train, plan.classes, settings, slots)
            stack.enter_context(batches.unpacked(trainer.step, says=True))
            with stopping.deferred() as has_signal:
                loop = Loop(trainer, batches, validator, cluster, checkpointer, request.callbacks, has_signal)
                loop.run(validates_first)
        return None if checkpointer is None else checkpointer.outcome()


class Loop:
    """While the latest step is a skipped one, the weights may have diverged, so saves and validations wait."""

    def __init__(
        self,
        trainer: Trainer,
        batches: TrainingBatches,
        validator: Validator,
        cluster: Cluster,
        checkpointer: Checkpointer | None,
        callbacks: Sequence[keras.callbacks.Callback],
        has_signal: Callable[[], bool],
    ) -> None:
        self._trainer, self._batches, self._validator, self._cluster = trainer, batches, validator, cluster
        self._checkpointer, self._has_signal, self._first_step = checkpointer, has_signal, trainer.step
        self._epoch_ends = validation_steps(trainer.settings)
        self._callbacks = Callbacks(callbacks, trainer, len(self._epoch_ends))
        self._feed = runtime.reading_ahead(runtime.on_device(batches.dataset(trainer.step), trainer.strategy))
        self._bar = ProgressBar(trainer.step, trainer.settings.steps)
        self._unread: dict[int, StepResult] = {}
        self._epoch_values: dict[str, list[float]] = defaultdict(list)
        self._skipped_in_a_row: list[str] = []
        self._warnings = 0
        self._has_stalled = False

    def run(self, validates_first: bool) -> None:
        trainer, checkpointer, settings = self._trainer, self._checkpointer, self._trainer.settings
        devices = trainer.strategy.num_replicas_in_sync
        runtime.warn_of_unusable_gpu()
        say(f"Device: {runtime.describe_devices(devices // self._cluster.size)}.")
        split = f" on {devices} devices" * (devices > 1) + f" in {trainer.passes} passes" * (trainer.passes > 1)
        precision = trainer.model.compute_dtype
        say(f"Training {settings.steps} steps of {settings.batch_size} images{split}, in {precision}.")
        with self._bar:
            self._callbacks.call("on_train_begin", {})
            if validates_first:
                self._run_epoch(bisect_left(self._epoch_ends, trainer.step))
            while trainer.step < settings.steps and not (self._callbacks.stop_training or self._has_stalled):
                self._run_epoch(bisect_right(self._epoch_ends, trainer.step))
        if checkpointer is None:
            return
        if checkpointer.run.best is None:
            raise Error("A callback stopped training before it began.")
        if trainer.step < settings.steps:
            why = (
                "Validation has stopped improving, so training ends"
                if self._has_stalled
                else "A callback stopped training"
            )
            say(f"{why} at step {trainer.step} of {settings.steps}.")
        if skipped := checkpointer.metrics.skipped_steps:
            warn(f"Skipped {skipped} of {count(trainer.step, 'step')}, whose loss or gradient was not finite.")
        # The callbacks of a resumed run have not seen the earlier weights, and so cannot overrule those.
        step = self._callbacks.end_training()
        if step is not None and checkpointer.run.best["step"] > self._first_step - validates_first:
            checkpointer.replace_best(get_weights(trainer.model), step)

    def _run_epoch(self, epoch: int) -> None:
        trainer, callbacks, steps = self._trainer, self._callbacks, self._trainer.settings.steps
        first, end = self._epoch_ends[epoch - 1] if epoch else 0, self._epoch_ends[epoch]
        self._epoch_values.clear()
        with self._saving_on_failure():
            callbacks.call("on_epoch_begin", epoch, {})
        while trainer.step < (steps if self._skipped_in_a_row else end) and not callbacks.stop_training:
            self._run_step(trainer.step - first, end)
        self._read_losses()
        # No later step can show that the weights are sound, so only a single skipped step may end the run.
        if len(self._skipped_in_a_row) >= min(2, steps) and not callbacks.stop_training:
            raise self._diverged()
        self._end_epoch(epoch)

    def _run_step(self, number_in_epoch: int, epoch_end: int) -> None:
        trainer, checkpointer = self._trainer, self._checkpointer
        with self._saving_on_failure():
            batch = self._next_batch()
            self._callbacks.call("on_train_batch_begin", number_in_epoch, {})
        result = trainer.update(batch)
        step = trainer.step
        self._unread[step] = result
        self._bar.advance(step)
        if self._callbacks.read_each_step:
            with self._saving_on_failure():
                self._callbacks.call("on_train_batch_end", number_in_epoch, dict(result))
        saves = checkpointer is not None and checkpointer.save_is_due
        if saves or step >= epoch_end or step == self._first_step + 1 or step % _STEPS_PER_READING == 0:
            self._read_losses()
        if checkpointer is not None and saves and step < epoch_end and not self._skipped_in_a_row:
            checkpointer.save()

    def _next_batch(self) -> Batch:
        """No worker begins a step unless all can and will."""
        failure: str | None
        try:
            batch = read_batch(self._feed, self._batches, self._trainer.step)
            failure = "" if self._has_signal() else None
        except Error as error:
            failure = str(error)
        if (failure := self._cluster.first(failure)) is not None:
            raise Error(failure) if failure else Stopped
        return batch

    def _end_epoch(self, epoch: int) -> None:
        trainer, checkpointer, callbacks = self._trainer, self._checkpointer, self._callbacks
        if self._cluster.size > 1 and checkpointer is not None:
            # If told to stop, the chief waits for the others to end their shares, and may be killed by then.
            checkpointer.save()
        with self._saving_on_failure():
            trainer.show_average()
            callbacks.call("on_test_begin", {})
            weights = get_weights(trainer.model)
            results = self._validator.detect(weights, self._cluster, self._has_signal)
        if checkpointer is not None:
            self._record_epoch(checkpointer, epoch, weights, results)
        self._has_stalled = self._cluster.gather(checkpointer is not None and checkpointer.has_stalled)[0]

    def _record_epoch(self, checkpointer: Checkpointer, epoch: int, weights: Weights, results: list[Record]) -> None:
        trainer, callbacks = self._trainer, self._callbacks
        scores = checkpointer.add_validation(weights, results)
        with self._saving_on_failure():
            means = {name: fmean(values) for name, values in self._epoch_values.items()}
            callbacks.end_epoch(epoch, means, scores, weights)
        if (callbacks.stop_training or checkpointer.has_stalled) and trainer.step < trainer.settings.steps:
            checkpointer.metrics.end_row(trainer.step)
            if self._skipped_in_a_row:
                checkpointer.metrics.save()
                return
            checkpointer.stopped_early = True
        checkpointer.save()

    def _read_losses(self) -> None:
        while self._unread:
            step = next(iter(self._unread))
            result = self._unread.pop(step)
            fault = result.not_finite
            if self._checkpointer is not None:
                self._checkpointer.metrics.add_step(step, None if fault else result)
            if fault:
                self._note_skipped(step, fault)
                continue
            self._skipped_in_a_row.clear()
            self._bar.add_loss(result["loss"])
            for name, value in result.items():
                self._epoch_values[name].append(value)

    def _note_skipped(self, step: int, fault: str) -> None:
        images = some(dict.fromkeys(record.image for record in self._batches.records_at(step - 1)))
        self._skipped_in_a_row.append(f"step {step}, on {images}, {fault} was not finite")
        if len(self._skipped_in_a_row) >= _MOST_SKIPPED_IN_A_ROW:
            self._unread.clear()
            raise self._diverged()
        if self._warnings < _MOST_WARNINGS:
            self._warnings += 1
            last = " Any more will only be counted." * (self._warnings == _MOST_WARNINGS)
            warn(f"At {self._skipped_in_a_row[-1]}, so the step was skipped.{last}")

    def _diverged(self) -> Error:
        settings, skipped = self._batches.settings, self._skipped_in_a_row
        remedies = [f"Lower train.learning_rate, which is {settings.train.learning_rate:g}"]
        remedies += ["set train.clip_norm"] * (settings.train.clip_norm is None)
        remedies += ["choose another precision than float16"] * (settings.precision == "float16")
        saved = "" if self._checkpointer is None else f" {self._checkpointer.describe_saved()}"
        return Error(
            f"Training has diverged: {count(len(skipped), 'step')} in a row had to be skipped. "
            f"At the first, {skipped[0]}.{saved} {', or '.join(remedies)}."
        )

    @contextmanager
    def _saving_on_failure(self) -> Iterator[None]:
        """For what happens between updates. Whatever ends the run there leaves a whole state, which is saved."""
        try:
            yield
        except (Stopped, Exception):
            self._read_losses()
            checkpointer, step = self._checkpointer, self._trainer.step
            if checkpointer is not None and self._skipped_in_a_row:
                say(f"Step {step} was skipped, and is not saved. {checkpointer.describe_saved()}")
            elif checkpointer is not None and checkpointer.saved_step < step:
                checkpointer.save()
                say(f"Saved step {step}. Run the same command again to go on from there.")
            raise


@contextmanager
def explaining_out_of_memory(settings: Settings) -> Iterator[None]:
    try:
        yield
    except (tf.errors.ResourceExhaustedError, MemoryError) as error:
        size = "input.tile" if settings.input.crop_side else "input.max_size"
        remedies = [f"input.min_size and {size}", "loss.roi.samples"]
        if 1 not in (settings.train.batch_size, settings.train.device_batch_size):
            remedies.insert(0, "train.device_batch_size (as far as 1, with the same result)")
        if sum(settings.supports) > 1:
            remedies.append("the counts under train.supports")
        raise Error(f"Out of memory. Lower {', or '.join(remedies)}.") from error
