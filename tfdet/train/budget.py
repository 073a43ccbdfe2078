"""`train.minutes`: timing a few steps, to find how many fit."""

import time
from statistics import fmean

from tfdet import runtime
from tfdet.config import Layer, Settings, as_layer, resolve
from tfdet.core.console import say, warn
from tfdet.pipeline.batches import TrainingBatches, read_batch
from tfdet.train.cluster import Cluster
from tfdet.train.plan import Plan
from tfdet.train.sizes import frames_to_detect
from tfdet.train.trainer import Trainer

# The first two are not timed: they wait for the graph and for the first images.
_TRIAL_STEPS = (5, 40)
_TRIAL_SHARE = 0.03
# Detecting in an image costs up to this share of training on one.
_VALIDATION_COST = 0.7
_MOST_VALIDATING = 0.2
# For a pace that drifts, and for saving and the report.
_RESERVE = 0.05


def budgeted(plan: Plan, trainer: Trainer, cluster: Cluster, began: float) -> Settings:
    """The plan's settings, with the steps and validations that end within its minutes from `began`."""
    train = plan.settings.train
    assert train.minutes is not None
    start_up, pace = _time_steps(plan, trainer, cluster, _TRIAL_SHARE * 60 * train.minutes)
    # Validation has a graph of its own to prepare.
    left = began + (1 - _RESERVE) * 60 * train.minutes - time.monotonic() - start_up
    validation = _VALIDATION_COST * frames_to_detect(plan.settings, plan.validated) * pace / train.batch_size
    fitting = cluster.gather(fit_into(left, pace, validation, train.validations))[0]
    if fitting["train.steps"] == 1:
        warn(f"train.minutes={train.minutes:g} is too short for more than starting and validating. Raise it.")
    say(f"At {pace:.2f} s a step, train.minutes={train.minutes:g} comes to {fitting['train.steps']} steps.")
    return resolve(as_layer(plan.settings), fitting)


def fit_into(seconds: float, pace: float, validation: float, most_validations: int) -> Layer:
    """`pace` and `validation` are the seconds for one step and for one validation."""
    validations = max(1, min(most_validations, int(_MOST_VALIDATING * seconds / validation)))
    return {"train.steps": max(1, int((seconds - validations * validation) / pace)), "train.validations": validations}


def _time_steps(plan: Plan, trainer: Trainer, cluster: Cluster, seconds: float) -> tuple[float, float]:
    """The seconds for the first step, and for a later one. The trainer ends as it began."""
    settings, state = resolve(as_layer(plan.settings), {"train.steps": _TRIAL_STEPS[1]}), trainer.state()
    batches = TrainingBatches(plan.splits.train, plan.classes, settings, cluster.share(settings.train.batch_size))
    times: list[float] = []
    with batches.unpacked():
        feed = runtime.reading_ahead(batches.dataset())
        for step in range(settings.train.steps):
            began = time.monotonic()
            dict(trainer.update(read_batch(feed, batches, step)))  # Reading the losses waits for the device.
            times.append(time.monotonic() - began)
            if cluster.gather(len(times) >= _TRIAL_STEPS[0] and sum(times[2:]) >= seconds)[0]:
                break
    trainer.restore(state, "the starting state")
    return times[0], fmean(times[2:])
