"""Callbacks, skipped steps and changed data, with a model of one weight whose scores follow a script."""

import csv
import itertools
import json
import shutil
from dataclasses import replace
from types import SimpleNamespace

import keras
import numpy as np
import pytest
import tensorflow as tf
from keras.callbacks import (
    CSVLogger,
    EarlyStopping,
    LambdaCallback,
    LearningRateScheduler,
    ModelCheckpoint,
    ReduceLROnPlateau,
    TerminateOnNaN,
)

import tfdet
from tests.promises.small import SMALL
from tfdet import data, report
from tfdet.models.layers import Dense
from tfdet.runs import Run
from tfdet.train import budget, loop
from tfdet.train.job import train
from tfdet.train.plan import Request
from tfdet.train.trainer import StepResult

# Each update adds 1 to the weight, which therefore counts them.
SETTINGS = SMALL | {"train.steps": 12, "train.validations": 6, "train.learning_rate": 1, "train.momentum": 0}
SETTINGS |= {"train.warmup_steps": 0, "train.decay": "step", "train.drops": [], "train.average": 0}
# By the weight: the share of the objects that is found, and how much of each box's width.
SCRIPT = {2: (0.5, 1), 4: (1, 0.52)}


class Counter(keras.Model):
    def __init__(self, *_):
        super().__init__()
        self.head, self.built = Dense("head", 1, 1), True

    def compute_losses(self, batch):
        return {"count": -tf.reduce_sum(self.head.bias) * batch}


class ScriptedValidator:
    def __init__(self, plan):
        self.model, self._records = Counter(), plan.splits.val

    def detect(self, weights, *_):
        share, width = SCRIPT.get(weights["head/bias"].item(), (0, 1))

        def found(box):
            x0, y0, x1, y1 = box.box
            return replace(box, box=(x0, y0, x0 + (x1 - x0) * width, y1), score=0.9)

        kept = round(share * len(self._records))
        return [replace(r, boxes=tuple(map(found, r.boxes)) * (n < kept)) for n, r in enumerate(self._records)]

    detect_alone = detect


@pytest.fixture
def fit(tiny_data, tmp_path, monkeypatch):
    """`fit(*callbacks, spoilt=steps whose loss is not finite, **train settings)`"""
    batches = SimpleNamespace(spoilt=())

    def dataset(_, first=0):
        numbers = [np.nan if step + 1 in batches.spoilt else 1.0 for step in range(first, 99)]
        return tf.data.Dataset.from_tensor_slices(numbers)

    monkeypatch.setattr(loop, "build_model", Counter)
    monkeypatch.setattr(loop, "Validator", ScriptedValidator)
    monkeypatch.setattr(loop, "batch_spec", lambda _: tf.TensorSpec([]))
    monkeypatch.setattr(loop.TrainingBatches, "dataset", dataset)
    monkeypatch.setattr(report, "render", lambda heading, *_: json.dumps(heading.facts))

    def run(*callbacks, spoilt=(), data=tiny_data, **changes):
        batches.spoilt = spoilt
        overrides = SETTINGS | {f"train.{key}": value for key, value in changes.items()}
        return train(Request([data], tmp_path / "run", overrides=overrides, callbacks=callbacks, began=0))

    return run


def progress(run):
    """The step and the weight of the state, and of the weights that are kept."""
    state = run.state()
    return state["step"].item(), state["model/head/bias"].item(), run.best["step"], run.weights()["head/bias"].item()


def facts(run):
    return json.loads((run.path / "report.html").read_text())


def test_a_run_that_stops_early_is_finished_until_it_is_given_more_steps(fit, tmp_path, capsys):
    def callbacks():
        return EarlyStopping("val_AP", patience=2), CSVLogger(tmp_path / "log.csv")

    run = fit(*callbacks())
    assert progress(run) == (6, 6, 2, 2) and "stopped early, of 12" in facts(run)["Training"]
    assert run.history()[-1]["loss"] == -2.5
    assert progress(fit(*callbacks())) == (6, 6, 2, 2) and "stopped early, after 6 steps" in capsys.readouterr().err
    rows = list(csv.DictReader((tmp_path / "log.csv").read_text().splitlines()))
    assert [(row["epoch"], row["loss"]) for row in rows] == [("0", "-0.5"), ("1", "-2.5"), ("2", "-4.5")]
    assert (float(rows[0]["val_AP"]), float(rows[1]["val_AP50"])) == (run.best["AP"], pytest.approx(1))
    # This callback has seen only worse weights than those that are kept.
    assert progress(fit(EarlyStopping("val_AP", patience=9, restore_best_weights=True), steps=13)) == (13, 13, 2, 2)


@pytest.mark.parametrize(("steps", "last"), [(12, 6), (4, 4)])
def test_restored_weights_are_kept_although_others_have_a_higher_ap(fit, tmp_path, steps, last):
    file = tmp_path / "{epoch}.weights.h5"
    saving = ModelCheckpoint(file, "val_AP50", save_best_only=True, save_weights_only=True)
    run = fit(EarlyStopping("val_AP50", restore_best_weights=True), saving, steps=steps, validations=steps // 2)
    assert progress(run) == (last, last, 4, 4) and run.best["AP50"] == pytest.approx(1)
    assert sorted(path.name[0] for path in tmp_path.glob("*.h5")) == ["1", "2"]


def test_hooks_come_in_kerass_order_and_one_can_stop_within_an_epoch(fit):
    calls = []

    class Own(keras.callbacks.Callback):
        def on_batch_end(self, batch, logs):
            calls.append((batch, logs["loss"]))
            tf.random.uniform([])  # Op determinism would refuse this.
            self.model.stop_training = logs["loss"] == -2

    hooks = ("train_begin", "epoch_begin", "test_begin", "test_end", "epoch_end", "train_end")
    noting = LambdaCallback(**{f"on_{hook}": lambda *given, hook=hook: calls.append(hook) for hook in hooks})
    assert progress(fit(Own(), noting)) == (3, 3, 2, 2)
    ends = ["test_begin", "test_end", "epoch_end"]
    assert calls == ["train_begin", "epoch_begin", (0, 0), (1, -1), *ends, "epoch_begin", (0, -2), *ends, "train_end"]


def test_losses_stay_on_the_device_while_no_callback_listens(fit, tmp_path, monkeypatch):
    saving, read_at, get = (
        ModelCheckpoint(tmp_path / "a.weights.h5", save_weights_only=True),
        set(),
        StepResult.__getitem__,
    )
    monkeypatch.setattr(StepResult, "__getitem__", lambda *a: read_at.add(saving.model.optimizer.iterations) or get(*a))
    fit(saving, LambdaCallback(on_epoch_end=print), validations=1)
    assert read_at == {1, 10, 12}


def test_callbacks_set_the_rate(fit):
    assert progress(fit(LearningRateScheduler(lambda epoch: epoch + 1.0), decay="cosine"))[1] == 2 * 21


def test_the_rate_falls_on_a_plateau(fit):
    assert progress(fit(ReduceLROnPlateau("val_AP", factor=0.5, patience=2)))[1] == 6 + 4 * 0.5 + 2 * 0.25


def test_a_callback_that_fails_loses_nothing(fit, tmp_path):
    with pytest.raises(ZeroDivisionError):
        fit(LambdaCallback(on_epoch_end=lambda epoch, logs: 1 / (epoch - 1)))
    assert progress(Run.open(tmp_path / "run")) == (4, 4, 2, 2) and progress(fit()) == (12, 12, 2, 2)


def test_single_steps_are_skipped_and_counted_and_validation_waits_for_a_sound_one(fit, capsys):
    run = fit(spoilt={1, 4, 5, 12})
    assert progress(run)[:2] == (12, 8)
    assert [row["step"] for row in run.history() if "AP" in row] == [2, 6, 8, 10, 12]
    assert [row["skipped_steps"] for row in run.history() if "loss" in row] == [3, 1]
    said = capsys.readouterr().err
    assert said.count("so the step was skipped") == 3 and "Skipped 4 of 12 steps" in said
    assert "4 steps skipped" in facts(run)["Training"]


@pytest.mark.parametrize(("steps", "skipped"), [(40, 10), (8, 3)])
def test_a_run_of_skipped_steps_stops_training_and_none_is_saved(fit, tmp_path, steps, skipped):
    message = rf"{skipped} steps in a row .* step 6, on .*, the loss \(count\) was not finite. .* at step 5. .* is 1\.$"
    with pytest.raises(tfdet.Error, match=message):
        fit(spoilt=range(6, 99), steps=steps, save_minutes=0)
    assert Run.open(tmp_path / "run").state()["step"] == 5


def test_terminate_on_nan_ends_the_run_at_the_first(fit):
    run = fit(TerminateOnNaN(), spoilt={4})
    assert progress(run) == (2, 2, 2, 2) and facts(run)["Training"].startswith("4 steps")


def test_replaced_pictures_are_noticed_and_a_copy_is_not(fit, tiny_data, tmp_path, capsys):
    copy = shutil.copytree(tiny_data, tmp_path / "copy", copy_function=shutil.copyfile)
    fit(steps=2)
    fit(steps=4, data=copy)
    assert "warning" not in capsys.readouterr().err
    first, second, *_ = (record.path for record in data.read([copy]).split("train"))
    first.write_bytes(second.read_bytes())
    with pytest.raises(tfdet.Error, match="^Pictures have been replaced under the same names, and no step is left"):
        fit(steps=4, data=copy)
    fit(steps=6, data=copy)
    assert "warning: Pictures have been replaced" in capsys.readouterr().err


def test_scores_against_a_models_labels_are_marked(fit, monkeypatch, capsys):
    read = data.read
    monkeypatch.setattr(data, "read", lambda *given, **named: replace(read(*given, **named), labelled_by=("owlvit",)))
    run = fit(steps=2)
    assert "model-labelled, by owlvit" in capsys.readouterr().err.splitlines()[-1]
    assert "model-labelled, by owlvit" in facts(run)["Labels"] and run.best["model_labelled_by"] == ["owlvit"]


def test_a_run_ends_when_validation_stalls_and_stays_ended(fit, capsys):
    assert progress(fit(patience=2)) == (6, 6, 2, 2)
    assert "Validation has stopped improving, so training ends at step 6 of 12" in capsys.readouterr().err
    assert progress(fit(patience=2)) == (6, 6, 2, 2)
    assert progress(fit(steps=14)) == (14, 14, 2, 2)


def test_a_model_that_has_not_begun_to_learn_is_given_its_whole_run(fit, monkeypatch):
    monkeypatch.setitem(SCRIPT, 2, (0, 1))
    monkeypatch.setitem(SCRIPT, 4, (0, 1))
    assert progress(fit(patience=2))[0] == 12


def test_minutes_come_to_steps_that_are_stored_and_the_trial_leaves_no_trace(fit, monkeypatch):
    ticks = itertools.count()
    monkeypatch.setattr(budget, "time", SimpleNamespace(monotonic=lambda: next(ticks)))
    monkeypatch.delitem(SETTINGS, "train.steps")
    run = fit(minutes=0.6, patience=None)
    steps = run.settings.train.steps
    # Each step takes a tick, and the trial has taken 11 of the 36.
    assert 15 < steps < 25 and progress(run)[:2] == (steps, steps)
    assert progress(fit(minutes=0.6, patience=None))[:2] == (steps, steps)
    assert progress(fit(minutes=1.2, patience=None))[:2] == (2 * steps, 2 * steps)
    with pytest.raises(tfdet.Error, match="Give only one of them"):
        fit(minutes=1, steps=5)


@pytest.mark.parametrize(("validation", "steps", "validations"), [(1, 188, 6), (8, 168, 2), (60, 80, 1), (200, 1, 1)])
def test_costly_validations_are_made_fewer_to_fit_the_time(validation, steps, validations):
    assert budget.fit_into(100, 0.5, validation, 6) == {"train.steps": steps, "train.validations": validations}


def test_validation_and_callbacks_see_the_average_and_the_run_keeps_it(fit):
    seen = []
    looking = LambdaCallback(on_epoch_end=lambda *_: seen.append(looking.model.head.bias.numpy().item()))
    assert progress(fit(looking, average=0.5, steps=6, validations=2)) == (6, 6, 3, 2) and seen == [2, 3.5]
