"""The run folder during training: starting or resuming it, the best weights and the state."""

import time
from collections.abc import Sequence
from typing import Self

import numpy as np

from tfdet import metrics
from tfdet.core.console import say, warn
from tfdet.core.errors import Error
from tfdet.core.records import Record
from tfdet.models.weights import Weights, get_weights, initialise, set_weights
from tfdet.runs.folder import STATE, WEIGHTS, Row, Run, can_resume
from tfdet.train.digest import data_changes
from tfdet.train.flow_start import learn_synthetic_motion
from tfdet.train.plan import Plan, Request
from tfdet.train.summary import Trained
from tfdet.train.trainer import Trainer
from tfdet.train.validation import SCORES, Scores, Validator, describe, validation_steps
from tfdet.train.writers import MetricsWriter

_STOPPED_EARLY = "stopped_early"
# In AP.
_LEARNT, _LEAST_GAIN = 0.1, 0.003


class Checkpointer:
    """Of several workers, only the chief has one. Get it from `begin` or `resume`."""

    def __init__(self, run: Run, plan: Plan, trainer: Trainer, validator: Validator, state: Weights) -> None:
        """`state` is what the trainer was restored from, or empty."""
        self.run, self._plan, self._trainer, self._validator = run, plan, trainer, validator
        self.metrics = MetricsWriter(run, trainer.step, state)
        self.saved_step, self._saved_at = trainer.step, time.monotonic()
        self.stopped_early = _STOPPED_EARLY in state
        """A callback or `train.patience` ended the run, which is therefore finished."""
        self._best_results: list[Record] | None = None

    @classmethod
    def begin(cls, request: Request, plan: Plan, trainer: Trainer, validator: Validator) -> Self:
        # The starting weights are made on one device.
        model, source = validator.model, request.init or plan.settings.model.backbone.weights
        initialise(model, plan.settings.seed)
        set_weights(model, plan.start(get_weights(model)), source)
        # Whatever is wrong with the settings shows by now, before an earlier run is replaced.
        trainer.traced.get_concrete_function()
        if plan.learns_motion:
            learn_synthetic_motion(model.flownet, plan.splits.train, plan.classes, plan.settings)
        set_weights(trainer.model, get_weights(model), source)
        run = Run.create(request.out, plan.settings, plan.classes, overwrite=True)
        self = cls(run, plan, trainer, validator, {})
        self._record_data()
        if plan.learns_motion:
            self.save()
        return self

    @classmethod
    def resume(cls, run: Run, plan: Plan, trainer: Trainer, validator: Validator) -> Self:
        state = run.state()
        trainer.restore(state, run.path / STATE)
        other_data, other_settings = data_changes(run.data_digest, plan.digest), plan.settings != run.settings
        changed = bool(other_data or other_settings)
        stays_stopped = _STOPPED_EARLY in state and not changed
        goes_on = (trainer.step < plan.settings.train.steps and not stays_stopped) or owes_validation(run, trainer)
        if goes_on:
            say(f"Resuming {run.path} from step {trainer.step}.")
            if other_data:
                warn(
                    f"{other_data} since the run began. It goes on with them as they are now, and scores its best "
                    "weights again. To start again, give --overwrite."
                )
            trainer.traced.get_concrete_function()
        else:
            finished = (
                f"{run.path} {'was stopped early, after' if stays_stopped else 'has taken'} {trainer.step} steps. "
                "To go on, raise train.steps; to start again, give --overwrite; "
                "or train into another --out, with --init to keep what it has learnt."
            )
            if other_data:
                raise Error(f"{other_data}, and no step is left to take with the changed data: {finished}")
            if other_settings:
                raise Error(f"No step is left to take with the changed settings: {finished}")
            say(finished)
        self = cls(run, plan, trainer, validator, state)
        # These come before the changes are recorded, so that a kill in between cannot hide them from the next start.
        if self.stopped_early and goes_on:
            self.stopped_early = False
            self.save()
        if run.best is not None:
            run.mend_weights(get_weights(trainer.model), trainer.step)
            if changed or run.best["AP"] is None:
                self.replace_best(run.weights(), run.best["step"])
        if other_settings:
            run.save_settings(plan.settings)
        if goes_on and run.data_digest != plan.digest:
            self._record_data()
        return self

    def add_validation(self, weights: Weights, results: list[Record]) -> Scores:
        """Score this step's weights, and keep them unless earlier ones had a higher COCO AP."""
        step, scores = self._trainer.step, self._score(results)
        is_best = self.run.best is None or (scores["AP"] or 0) >= (self.run.best["AP"] or 0)
        # For a callback that saves the model.
        self._trainer.model.threshold = threshold = self._threshold(results)
        if is_best:
            self._save_best(weights, results, step, scores, threshold)
        say(f"step {step}: validation {describe(scores)}{' (best so far)' if is_best else ''}")
        self.metrics.add_scores(step, scores)
        return scores

    def replace_best(self, weights: Weights, step: int) -> None:
        """Score these weights, and keep them whatever they score."""
        results = self._validator.detect_alone(weights, self.run.path / WEIGHTS)
        self._save_best(weights, results, step, self._score(results), self._threshold(results))

    @property
    def save_is_due(self) -> bool:
        return time.monotonic() - self._saved_at >= 60 * self.run.settings.train.save_minutes

    def save(self) -> None:
        # The state goes last: once it says that a step is done, all that belongs to that step is on disk.
        self.metrics.save()
        flag = {_STOPPED_EARLY: np.array(True)} if self.stopped_early else {}
        self.run.save_state(self._trainer.state() | self.metrics.state() | flag)
        self.saved_step, self._saved_at = self._trainer.step, time.monotonic()

    def describe_saved(self) -> str:
        if can_resume(self.run.path):
            return f"The run is saved as it was at step {self.saved_step}."
        return "Nothing has been saved yet."

    @property
    def has_stalled(self) -> bool:
        """Whether the last `train.patience` validations gained nothing on a model that had begun to learn."""
        patience = self.run.settings.train.patience
        aps = [row["AP"] or 0 for row in self.metrics.rows if "AP" in row]
        if patience is None or len(aps) <= patience:
            return False
        before = max(aps[:-patience])
        return before >= _LEARNT and max(aps[-patience:]) < before + _LEAST_GAIN

    def outcome(self) -> Trained:
        run, metrics = self.run, self.metrics
        assert run.best is not None
        results = self._best_results or self._validator.detect_alone(run.weights(), run.path / WEIGHTS)
        return Trained(run, run.best, results, metrics.rows, self._trainer.step, metrics.skipped_steps)

    def _score(self, results: Sequence[Record]) -> Scores:
        everything = metrics.score(self._plan.validated, results, self.run.classes)
        return {name: everything[name] for name in SCORES}

    def _threshold(self, results: Sequence[Record]) -> float:
        return metrics.best_threshold(self._plan.validated, results).threshold

    def _save_best(self, weights: Weights, results: list[Record], step: int, scores: Scores, threshold: float) -> None:
        best: Row = {"step": step, **scores}
        if self._plan.labelled_by:
            best["model_labelled_by"] = list(self._plan.labelled_by)
        self.run.save_weights(weights, threshold, best)
        self._best_results = results

    def _record_data(self) -> None:
        splits = self._plan.splits
        if splits.generated:
            self.run.save_split([record.image for record in splits.train], [record.image for record in splits.val])
        self.run.save_data_digest(self._plan.digest)


def owes_validation(run: Run, trainer: Trainer) -> bool:
    """Whether the run was stopped in the middle of validating the step that it stands at."""
    scored = {row["step"] for row in run.history() if "AP" in row}
    return trainer.step in validation_steps(trainer.settings) and trainer.step not in scored
