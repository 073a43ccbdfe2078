"""`tfdet.fit`. What its callbacks do is in test_loop.py."""

import signal
from concurrent.futures import ThreadPoolExecutor

import keras
import numpy as np
import pytest
import tensorflow as tf

import tfdet
import tfdet.keras
from tests.promises.small import SMALL
from tfdet.models.weights import get_weights
from tfdet.runs import Run


def test_it_trains_from_a_thread_and_leaves_the_process_as_it_was(tiny_data, tmp_path):
    def state():
        return signal.getsignal(signal.SIGINT), signal.getsignal(signal.SIGTERM), keras.config.dtype_policy().name

    before, history = state(), keras.callbacks.History()
    settings = SMALL | {"train": {"steps": np.int64(2), "validations": 2, "optimizer": "adamw"}}
    callbacks = [history, keras.callbacks.ModelCheckpoint(tmp_path / "{epoch}.keras")]
    with ThreadPoolExecutor() as pool:
        detector = pool.submit(
            tfdet.fit, str(tiny_data), str(tmp_path), settings=settings, callbacks=callbacks
        ).result()
    run = Run.open(tmp_path)
    assert (detector.classes, detector.threshold) == (run.classes, run.threshold)
    assert history.history["val_AP"] == [row["AP"] for row in run.history() if "AP" in row] and history.epoch == [0, 1]
    assert state() == before
    saved = keras.saving.load_model(tmp_path / f"{run.best['step']}.keras")
    np.testing.assert_equal((saved.threshold, get_weights(saved)), (run.threshold, run.weights()))
    tf.random.uniform([])  # Op determinism would refuse this.


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"data": None}, "data must be a path"),
        ({"data": []}, "data is empty"),
        ({"data": "nowhere"}, "nowhere"),
        ({"out": 3}, "out must be a path"),
        ({"out": "x" * 300}, "too long"),
        ({"recipe": {"train.steps": 2}}, "recipe must be a path"),
        ({"settings": ["train.steps=2"]}, "settings must be a mapping"),
        ({"settings": {"train.steps": -1}}, "train.steps=-1"),
        ({"settings": {"model.type": ["mega"]}}, "model.type"),
        ({"settings": {"steps": 2}}, "Did you mean 'train.steps'"),
        ({"callbacks": [keras.callbacks.EarlyStopping]}, "must be instances"),
        ({"callbacks": [keras.callbacks.EarlyStopping()]}, 'monitors val_loss.*monitor="val_AP"'),
        ({"callbacks": [keras.callbacks.BackupAndRestore("backup")]}, "resumes by itself"),
    ],
)
def test_bad_arguments_are_refused_and_nothing_is_written(tiny_data, tmp_path, monkeypatch, arguments, message):
    monkeypatch.chdir(tmp_path)
    with pytest.raises(tfdet.Error, match=message):
        tfdet.fit(**{"data": tiny_data, "out": "run"} | arguments)
    assert not list(tmp_path.iterdir())
