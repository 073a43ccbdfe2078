"""`tfdet train`, as a user runs it."""

import json
import re
import shutil
import signal

import numpy as np
import pytest
from PIL import Image
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

import tfdet
from tests.train.workers import after_step, write_voc
from tfdet import data
from tfdet.config import as_layer, resolve, to_yaml
from tfdet.evaluate.__main__ import main as evaluate
from tfdet.predict.__main__ import main as predict
from tfdet.runs import Run
from tfdet.train.__main__ import main
from tfdet.train.plan import Request, make_plan
from tfdet.train.trainer import Trainer


@pytest.fixture
def train(tiny_data, tiny_settings):
    def run(out, *words, data=tiny_data):
        unwanted = "model.backbone.weights" if "--init" in words else None
        settings = [f"{key}={value}" for key, value in tiny_settings.items() if key != unwanted]
        return main(["--data", str(data), "--out", str(out), *settings, *map(str, words)])

    return run


def test_a_run_folder_is_complete_and_can_be_moved(tiny_run, tiny_data, tmp_path):
    moved = shutil.copytree(tiny_run, tmp_path / "else where")
    run = Run.open(moved)
    scores = [row for row in run.history() if "AP" in row]
    assert [row["step"] for row in scores] == [2, 4] and run.best == max(scores[::-1], key=lambda row: row["AP"])
    assert {"train/loss", "val/AP"} <= set(EventAccumulator(str(moved / "tensorboard")).Reload().Tags()["tensors"])
    report = (moved / "report.html").read_text(encoding="utf-8")
    assert all(words in report for words in (*run.classes, "What limits it", "Too few labels of", "Try next"))
    assert not [
        path
        for path in moved.iterdir()
        if str(tiny_run.parent).encode() in ((path.is_file() and path.read_bytes()) or b"")
    ]

    options = ["precision=float32", "--json", str(tmp_path / "out.json")]
    assert evaluate([str(moved), "--data", str(tiny_data), *options]) == 0
    assert json.loads((tmp_path / "out.json").read_text())["AP50"] == pytest.approx(run.best["AP50"])
    (tmp_path / "out.json").unlink()
    image = next(tiny_data.rglob("*.jpg"))
    assert predict([str(moved), str(image), "--threshold", "0", *options]) == 0
    (record,) = json.loads((tmp_path / "out.json").read_text())["records"]
    assert len(record["boxes"]) == 20 and tuple(record["size"]) == Image.open(image).size


def test_sigterm_saves_and_the_run_resumes_to_the_same_state(train, tiny_run, tmp_path, monkeypatch, capsys):
    handler = signal.getsignal(signal.SIGTERM)
    with monkeypatch.context() as patch:
        patch.setattr(Trainer, "update", after_step(3, signal.raise_signal, [signal.SIGTERM]))
        assert train(tmp_path) == 130
    assert "Saved step 3" in capsys.readouterr().err and signal.getsignal(signal.SIGTERM) is handler
    restore, restored = Trainer.restore, []
    monkeypatch.setattr(Trainer, "restore", lambda *arguments: restored.append(restore(*arguments)))
    assert train(tmp_path) == 0
    assert "from step 3" in capsys.readouterr().err and len(restored) == 1
    resumed, whole = Run.open(tmp_path), Run.open(tiny_run)
    np.testing.assert_equal(resumed.state(), whole.state())
    np.testing.assert_equal(resumed.weights(), whole.weights())
    assert resumed.history() == whole.history()


def test_awkward_images_train_in_one_trace_from_another_run(train, tiny_run, tmp_path, monkeypatch, capsys):
    data = tmp_path / "data"
    write_voc(data, "empty", (100, 80), [])
    write_voc(data, "empty too", (100, 80), [])
    write_voc(data, "tall", (80, 500), [(10, 10, 70, 480)])
    write_voc(data, "flat", (500, 20), [(1, 1, 500, 20), (7, 7, 7, 7)])
    write_voc(data, "crowd", (400, 300), [(x, y, x + 15, y + 15) for x in range(1, 400, 20) for y in range(1, 300, 20)])
    update, seen = Trainer.update, []

    def watch(trainer, batch):
        values = update(trainer, batch)
        seen.append(
            (int(np.sum(batch.objects.class_ids >= 0)), values["loss"], trainer.traced.experimental_get_tracing_count())
        )
        return values

    monkeypatch.setattr(Trainer, "update", watch)
    options = [
        "--train-split",
        "all",
        "--val-split",
        "all",
        "train.batch_size=1",
        "train.steps=5",
        "train.validations=1",
        "augment.zoom=0",
        "augment.mosaic=0",
    ]
    assert train(tmp_path / "run", "--init", tiny_run, *options, data=data) == 0
    counts, losses, traces = zip(*seen, strict=True)
    assert sorted(counts) == [0, 0, 1, 2, 300] and np.isfinite(losses).all() and set(traces) == {1}
    assert "knows 0 of the 1 classes" in capsys.readouterr().err
    before, after = (Run.open(path).weights()["rpn/hidden/kernel"].ravel() for path in (tiny_run, tmp_path / "run"))
    assert 0.99 < np.corrcoef(before, after)[0, 1] < 1


def test_specks_in_large_pictures_are_trained_on_as_crops_with_no_setting(tiny_settings, tmp_path, capsys):
    for number in range(5):
        write_voc(tmp_path / "data", str(number), (2400, 1800), [(901, 901, 913, 913)])
    settings = {key: value for key, value in tiny_settings.items() if not key.startswith("input.")}
    sizing = make_plan(Request([tmp_path / "data"], tmp_path / "run", overrides=settings)).settings.input
    assert (sizing.tile, sizing.min_size, sizing.trained_scale) == (384, 384, 1)
    assert "Training on crops of 384 pixels" in capsys.readouterr().err


def test_resuming_with_auto_tiles_keeps_what_they_came_to(tiny_run, tiny_data, tiny_settings, tmp_path):
    run = shutil.copytree(tiny_run, tmp_path / "run")
    (run / "settings.yaml").write_text(to_yaml(resolve(as_layer(Run.open(run).settings), {"input.tile": 64})))
    plan = make_plan(Request([tiny_data], run, overrides=tiny_settings | {"input.tile": "auto"}))
    assert plan.resumed is not None and plan.settings.input.tile == 64


def test_a_generated_split_is_recorded_and_a_diverging_run_is_stopped(train, tmp_path, capsys):
    for number in range(5):
        write_voc(tmp_path / "data", str(number), (64, 64), [(9, 9, 40, 40)])
    assert train(tmp_path / "run", "train.learning_rate=1e30", "train.validations=1", data=tmp_path / "data") == 1
    said = capsys.readouterr().err
    assert re.search(r"step 2, on (\d.png, )+the loss \((rpn|roi)_.* was not finite. Nothing has been", said), said
    assert "clip_norm" not in said
    split = json.loads((tmp_path / "run/split.json").read_text())
    assert len(split["val"]) == 1 and sorted(split["train"] + split["val"]) == [f"{number}.png" for number in range(5)]
    with pytest.raises(tfdet.Error, match="written at the first validation"):
        tfdet.load(tmp_path / "run")


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (["model.roi.width=9"], "cannot resume with model.roi.width: 64 -> 9"),
        (["--val-split", "test"], "cannot resume with data.val_split: None -> test"),
        (["seed=5", "model.neck.channels=8"], "seed: 0 -> 5; model.neck.channels: 32 -> 8"),
        (["train.optimizer=sgd"], "cannot resume with train.optimizer: adamw -> sgd"),
        (["input.min_size=64"], "No step is left to take with the changed settings"),
        (["--overwrite", "model.backbone.weights=null"], "does not fit model.backbone.weights=null, which needs 0"),
        (["--export", "models/3"], "names a version"),
        (["train.stesp=9"], "Did you mean 'train.steps'"),
        (["--overwrite", "model.anchors.sizes=8,16"], "cannot share equally"),
        (["--overwrite", "--init", "nowhere"], "nowhere is not a run folder"),
        (["--overwrite", "--init", "."], "would lose its weights"),
    ],
)
def test_a_mistake_leaves_the_run_as_it_was(train, tiny_run, capsys, monkeypatch, words, message):
    monkeypatch.chdir(tiny_run)
    before = {path: path.stat().st_mtime_ns for path in tiny_run.rglob("*")}
    assert train(tiny_run, *words) == 1
    assert message in capsys.readouterr().err
    assert {path: path.stat().st_mtime_ns for path in tiny_run.rglob("*")} == before


def test_other_classes_cannot_resume(train, tiny_run, tmp_path, capsys):
    for name in "ab":
        write_voc(tmp_path, name, (64, 64), [(9, 9, 40, 40)])
    assert train(tiny_run, data=tmp_path) == 1
    assert "; with 'dot')" in capsys.readouterr().err


def test_a_finished_run_is_not_passed_off_as_trained_on_other_data(train, tiny_run, tiny_data, tmp_path, capsys):
    data = shutil.copytree(tiny_data, tmp_path / "data")
    listed = data / "ImageSets/Main/train.txt"
    listed.write_text("\n".join(listed.read_text().split()[1:]))
    assert train(tiny_run, data=data) == 1
    assert "changed data" in capsys.readouterr().err


def test_a_run_keeps_its_generated_split_when_the_same_files_turn_out_to_have_others(tiny_data, tiny_run, tmp_path):
    run = Run.open(shutil.copytree(tiny_run, tmp_path / "run"))
    images = [record.image for record in data.read([tiny_data]).records]
    run.save_split(images[3:], images[:3])
    splits = make_plan(Request([tiny_data], run.path)).splits
    assert [[record.image for record in side] for side in (splits.train, splits.val)] == [images[3:], images[:3]]


def test_a_run_that_cannot_resume_is_not_overwritten_unasked(train, tiny_run, tmp_path, capsys):
    run = shutil.copytree(tiny_run, tmp_path / "run", ignore=shutil.ignore_patterns("state*"))
    assert train(run) == 1
    assert "--overwrite" in capsys.readouterr().err
    np.testing.assert_equal(Run.open(run).weights(), Run.open(tiny_run).weights())


@pytest.mark.parametrize(
    ("recipe", "overrides", "rate"),
    [
        (None, {"train.batch_size": "8", "train.optimizer": "sgd"}, 0.08),
        (None, {"train.batch_size": 8, "train.learning_rate": 0.03}, 0.03),
        (None, {"train.batch_size": 8, "train.device_batch_size": 1}, 2e-3),
        ("faster_rcnn_r50_fpn_coco", {"train.batch_size": 32}, 0.04),
        ("train: {batch_size: 4}", {"train.batch_size": 16}, 2e-3),
        ("train: {learning_rate: 0.01}", {"train.batch_size": 8}, 0.04),
        (None, {}, 1e-3),
        (None, {"train.optimizer": "sgd"}, 0.02),
        (None, {"train.weight_decay": 0.001}, 0.02),
        ("mega", {"train.optimizer": "adamw"}, 1e-3),
        ("train: {learning_rate: 0.003}", {}, 0.003),
        ("train: {learning_rate: 0.003}", {"train.optimizer": "adamw"}, 1e-3),
        (None, {"train.optimizer": "adamw", "train.learning_rate": 0.02}, 0.02),
        ("faster_rcnn_r50_fpn_coco", {"train.optimizer": "adamw"}, 1e-4),
        ("{base: faster_rcnn_r50_fpn_coco, train: {optimizer: adamw}}", {}, 1e-4),
        ("train: {optimizer: adamw, learning_rate: 0.003}", {}, 0.003),
        ("train: {optimizer: adamw, learning_rate: 0.003}", {"train.optimizer": "sgd"}, 0.02),
    ],
)
def test_the_rate_follows_the_batch_once(tiny_data, tmp_path, recipe, overrides, rate):
    if recipe and ":" in recipe:
        (file := tmp_path / "recipe.yaml").write_text(recipe)
        recipe = str(file)

    def plan(**more):
        backbone = {"model.backbone.name": "tests.promises.narrow:Narrow", "model.backbone.weights": None}
        return make_plan(Request([tiny_data], tmp_path, recipe, backbone | overrides | more))

    first = plan()
    Run.create(tmp_path, first.settings, first.classes).save_state({"step": np.array(1)})
    assert plan().resumed and first.settings.train.learning_rate == plan().settings.train.learning_rate == rate
    doubled = plan(**{"train.batch_size": 2 * first.settings.train.batch_size}).settings.train.learning_rate
    growth = {"sgd": 2, "adamw": 2**0.5}[first.settings.train.optimizer]
    assert doubled == pytest.approx(rate if "train.learning_rate" in overrides else growth * rate)
