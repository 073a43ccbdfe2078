"""Numbering, rolling back, and what a failed export leaves."""

import gc
import json
import os
import shutil
import weakref
from pathlib import Path

import numpy as np
import pytest
import tensorflow as tf

import tfdet
from tests.faults.disk import Copy, Fill, contents, watching
from tfdet.export import default_destination, graph, publish, republish, staging
from tfdet.export.__main__ import main
from tfdet.runs.exports import is_export, open_export, versions
from tfdet.runs.servable import WARM_UP_FILE
from tfdet.serve.model import Model


@pytest.fixture
def base(tmp_path, toy_export):
    """A model with versions 2 and 10, which differ in their threshold, and some names that are not versions."""
    for name in ("2", "10", ".draft-1", "old", "²"):
        shutil.copytree(toy_export, tmp_path / "toy" / name)
    edit(tmp_path / "toy/10", threshold=0.75)
    return tmp_path / "toy"


def edit(version, **changes):
    path = version / "assets/description.json"
    path.write_text(json.dumps(json.loads(path.read_bytes()) | changes))


@pytest.mark.parametrize(
    ("folder", "name"),
    [("runs/cells", "cells"), ("My café #2/", "My-cafe-2"), ("a:b%c", "a-b-c"), ("2026", "model-2026"), (".x", "x")],
)
def test_the_default_name_is_safe_in_a_url(folder, name):
    assert default_destination(Path(folder)) == Path("export", name)


def test_a_name_that_would_be_lost_must_be_given():
    with pytest.raises(tfdet.Error, match="--to"):
        default_destination(Path("runs/细胞1"))


def test_the_first_version_is_1_and_as_readable_as_any_folder(toy_export):
    assert os.listdir(toy_export.parent) == ["1"]
    assert toy_export.stat().st_mode == toy_export.parent.stat().st_mode


def test_a_base_folder_means_its_highest_version(base):
    assert versions(base) == [2, 10]
    assert open_export(base).threshold == 0.75
    assert not is_export(base.parent) and versions(base / "missing") == []


@pytest.mark.parametrize(
    ("changes", "expected"),
    [
        ({"format": 2}, "format 2.*Upgrade"),
        ({"kind": "sound"}, "sound model"),
        ({"kind": "video"}, "damaged"),
        ({"classes": None}, "damaged"),
    ],
)
def test_an_export_that_cannot_be_understood_is_refused(base, changes, expected):
    edit(base / "10", **changes)
    with pytest.raises(tfdet.Error, match=expected):
        open_export(base)


def test_rolling_back_copies_an_old_version_to_the_next_number(base, capsys):
    assert main([str(base / "2")]) == 0
    assert capsys.readouterr().out == f"{base / '11'}\n"
    assert contents(base / "11") == contents(base / "2") != contents(base / "10")


def test_a_server_lets_go_of_the_graph_that_it_has_replaced(base, request):
    gc.disable()
    request.addfinalizer(gc.enable)
    model = Model(base)
    request.addfinalizer(model.close)
    old = weakref.ref(model._current.servable._session.graph)
    shutil.rmtree(base / "10")
    model.refresh()
    assert model.version == 2 and old() is None


@pytest.mark.parametrize("file", ["saved_model.pb", WARM_UP_FILE])
def test_a_damaged_version_is_not_published_again(base, capsys, file):
    (base / "2" / file).write_bytes((base / "2" / file).read_bytes()[:300])
    before = sorted(os.listdir(base))
    assert main([str(base / "2")]) == 1
    assert f"error: {base / '2'}" in capsys.readouterr().err
    assert sorted(os.listdir(base)) == before


@pytest.mark.parametrize(
    ("words", "expected"),
    [
        (["toy"], "name it: toy/10, toy/2"),
        (["toy/2", "precision=float16"], "precision is fixed"),
        (["missing"], "does not exist"),
        (["toy/2", "--to", "toy/10"], "names a version"),
        (["toy/2", "--to", "toy/11"], "names a version"),
        (["toy/2", "--to", "toy/2/inside"], "names a version"),
        (["toy/2", "--to", "."], "holds other models"),
        (["toy/2", "--to", "toy/2/saved_model.pb"], "is a file"),
    ],
)
def test_mistakes_end_with_a_message_and_change_nothing(base, capsys, monkeypatch, words, expected):
    monkeypatch.chdir(base.parent)
    before = sorted(base.parent.rglob("*"))
    assert main(words) == 1
    assert expected in capsys.readouterr().err
    assert sorted(base.parent.rglob("*")) == before


def test_a_number_taken_at_the_last_moment_is_left_to_the_other_export(tmp_path, monkeypatch):
    rename = Path.rename

    def overtaken(folder, target):
        monkeypatch.undo()
        with staging.next_version(tmp_path) as other:
            (other.folder / "mark").write_text("other")
        return rename(folder, target)

    with staging.next_version(tmp_path) as draft:
        (draft.folder / "mark").write_text("mine")
        assert versions(tmp_path) == []
        monkeypatch.setattr(Path, "rename", overtaken)
    assert draft.folder == tmp_path / "2"
    assert contents(tmp_path) == {"1/mark": b"other", "2/mark": b"mine"}


def test_an_interrupted_export_leaves_nothing(tmp_path):
    with pytest.raises(KeyboardInterrupt), staging.next_version(tmp_path / "export" / "toy") as draft:
        (draft.folder / "half").touch()
        raise KeyboardInterrupt
    assert os.listdir(tmp_path) == []


def test_a_kill_at_any_moment_leaves_a_whole_version_or_none_and_the_next_export_tidies_up(tmp_path, toy_run):
    with watching(tmp_path / "toy", Copy(tmp_path / "toy", tmp_path / "moments")):
        version = publish(toy_run(), tmp_path / "toy", {})
    moments = sorted((tmp_path / "moments").iterdir())
    assert sum(any(moment.glob(".draft-*/saved_model.pb")) for moment in moments) > 5 and versions(moments[-1])
    for moment in moments:
        assert versions(moment) == [] or contents(moment / "1") == contents(version)
        with staging.next_version(moment) as draft:
            (draft.folder / "mark").touch()
        assert sorted(os.listdir(moment)) in (["1"], ["1", "2"])


@pytest.mark.parametrize("file", ["saved_model.pb", "description.json", "assets.extra"])
@pytest.mark.parametrize("rolling_back", [False, True])
def test_a_full_disk_is_named_and_changes_nothing(base, toy_run, file, rolling_back, capsys):
    before, names = contents(base), sorted(os.listdir(base))
    with pytest.raises(tfdet.Error) as caught, watching(base, Fill(file)):
        republish(base / "2") if rolling_back else publish(toy_run(), base, {})
    assert str(caught.value).startswith(f"{base} cannot be written: File too large.")
    assert contents(base) == before and sorted(os.listdir(base)) == names


@pytest.mark.parametrize("floor", [0.05, 0.9], ids=["both find something", "both find nothing"])
def test_an_export_with_other_weights_is_not_published(tmp_path, monkeypatch, toy_run, floor):
    other, freeze = toy_run(score=0.61).inference({}).model, graph.FrozenModel
    monkeypatch.setattr(graph, "FrozenModel", lambda _, floor: freeze(other, floor))
    with pytest.raises(tfdet.Error, match="differs from the run"):
        publish(toy_run(), tmp_path / "toy", {"detect.score_floor": floor})
    assert os.listdir(tmp_path) == []


def test_a_floor_above_every_score_is_checked_and_kept(tmp_path, toy_run, capsys):
    version = publish(toy_run(), tmp_path / "toy", {"detect": {"score_floor": 0.9}})
    assert "agrees with the run on 2 detections" in capsys.readouterr().err
    assert len(tfdet.load(version).detect(np.zeros((9, 9, 3), np.uint8), threshold=0)[0]) == 0


def test_a_run_that_diverged_is_not_published(tmp_path, toy_run):
    with pytest.raises(tfdet.Error, match="finds nothing even with no score floor"):
        publish(toy_run(score=np.nan), tmp_path / "toy", {})
    assert os.listdir(tmp_path) == []


def test_ops_that_a_server_lacks_are_refused():
    def traced(function):
        return tf.function(function, autograph=False).get_concrete_function(tf.TensorSpec([])).graph.as_graph_def()

    callback = tf.function(lambda x: tf.py_function(abs, [x], tf.float32), autograph=False)
    with pytest.raises(tfdet.Error, match="EagerPyFunc"):
        graph.check_ops(traced(lambda x: callback(x)))
    compiled = tf.function(lambda x: x + 1, jit_compile=True, autograph=False)
    with pytest.raises(tfdet.Error, match="jit_compile"):
        graph.check_ops(traced(lambda x: compiled(x)))
    custom = traced(tf.abs)
    custom.node[1].op = "Addons>Resampler"
    with pytest.raises(tfdet.Error, match="Addons>Resampler"):
        graph.check_ops(custom)


@pytest.mark.slow
@pytest.mark.parametrize("precision", ["bfloat16", "float16"])
@pytest.mark.exhaustive
def test_the_command_exports_a_real_run_in_half_precision(tiny_run, tmp_path, monkeypatch, precision):
    monkeypatch.chdir(tmp_path)
    assert main([str(tiny_run), f"precision={precision}", "detect.max_detections=7"]) == 0
    assert f"precision: {precision}" in (tmp_path / "export/run/1/assets/settings.yaml").read_text()
    (found,) = tfdet.load("export/run").detect(np.full((96, 128, 3), 99, np.uint8), threshold=0)
    assert 0 < len(found) <= 7


def test_thresholds_are_shipped_and_applied(tmp_path, toy_run, toy_export):
    picture, (cat, dog) = np.zeros((48, 64, 3), np.uint8), toy_run.classes
    (tmp_path / "scores.json").write_text(json.dumps({"operating_point": {"thresholds": {dog: 0.7}}}))
    usual = tfdet.load(toy_export)
    strict = tfdet.load(publish(toy_run(), tmp_path / "toy", threshold=tmp_path / "scores.json"))
    assert (usual.thresholds, strict.threshold, strict.thresholds) == (
        {cat: 0.25, dog: 0.25},
        0.25,
        {cat: 0.25, dog: 0.7},
    )
    assert [len(it.detect(picture, given)[0]) for it, given in ((usual, None), (strict, None), (strict, 0.5))] == [
        1,
        0,
        1,
    ]
    assert main([str(toy_export), "--threshold", "0"]) == 1
