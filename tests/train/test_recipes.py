"""The shipped recipes: the default learns from scratch, and the published ones say what they are and run."""

import math
import pickle
import shutil

import pytest
from safetensors.numpy import save_file

from tests.standin import msra_blobs, random_resnet
from tfdet.config import load_recipe, resolve, shipped_recipes
from tfdet.config.parts import DETECTORS
from tfdet.data.demo import write_images
from tfdet.train.job import train
from tfdet.train.plan import Request

PUBLISHED = sorted(set(shipped_recipes()) - {*DETECTORS, "cascade_rcnn", "accurate"})


@pytest.mark.slow
@pytest.mark.exhaustive
def test_it_learns_from_scratch(tmp_path, tiny_data):
    overrides = {"model.backbone.weights": None, "model.neck.channels": 32, "input.min_size": 96, "train.steps": 150}
    overrides |= {"train.validations": 1, "data.train_split": "val", "data.val_split": "val"}
    run = train(Request([tiny_data], tmp_path, overrides=overrides))
    assert run.settings.model.backbone.norm == "group" and run.best["AP50"] > 0.8


@pytest.mark.parametrize("name", PUBLISHED)
def test_a_published_recipe_states_its_origins_and_is_never_adapted(name):
    text, settings = shipped_recipes()[name].read_text(), resolve(*load_recipe(name))
    for statement in (
        "NOT TRAINED HERE",
        f"Starting weights: {settings.model.backbone.weights}",
        "Published score",
        "Departures",
    ):
        assert statement in text
    assert not settings.adapt


@pytest.fixture(scope="module")
def devkit(tmp_path_factory):
    root = tmp_path_factory.mktemp("VOCdevkit")
    for seed, year in enumerate(("VOC2007", "VOC2012")):
        write_images(root / year, count=10, seed=seed, size=(128, 96))
        lists = root / year / "ImageSets/Main"
        shutil.copy(lists / "train.txt", lists / "trainval.txt")
    return root


@pytest.mark.slow
@pytest.mark.exhaustive
@pytest.mark.parametrize("name", [name for name in PUBLISHED if name.startswith("faster_rcnn")])
def test_a_published_recipe_takes_a_few_steps(name, devkit, tmp_path):
    overrides = {
        "train.steps": 4,
        "train.batch_size": 1,
        "train.validations": 1,
        "input.min_size": 96,
        "input.max_size": 128,
    }
    if "r101" in name:
        save_file(random_resnet((3, 4, 23, 3), bottleneck=True), tmp_path / "resnet101.safetensors")  # A big download.
        overrides["model.backbone.weights"] = str(tmp_path / "resnet101.safetensors")
    run = train(Request([devkit], tmp_path / "run", name, overrides | {"train.learning_rate": 0.001}))
    losses, scores = run.history()
    assert math.isfinite(losses["loss"]) and losses["roi_class"] < 2 * math.log(4) and scores["step"] == 4


@pytest.mark.slow
@pytest.mark.exhaustive
def test_the_published_mega_takes_a_few_steps_on_stills_and_clips_from_an_msra_file(tiny_clips, tmp_path, monkeypatch):
    root = shutil.copytree(tiny_clips, tmp_path / "ILSVRC2015")
    for part in ("Data", "Annotations"):
        shutil.move(root / part / "VID/train/shapes_0000", root / part / "DET/train/stills")
    lists = root / "ImageSets"
    frames = [line for line in (lists / "VID_train.txt").read_text().splitlines(True) if "shapes_0000" not in line]
    (lists / "VID_train.txt").unlink()
    (lists / "VID_train_15frames.txt").write_text("".join(frames[3::6]))
    (lists / "DET_train_30classes.txt").write_text("train/stills/000000 1\ntrain/stills/000001 1\n")
    (lists / "VID_val.txt").rename(lists / "VID_val_videos.txt")
    tensors = random_resnet((3, 4, 6, 3), bottleneck=True)
    tensors["conv1.weight"] /= 100  # These networks see pixels of 0 to 255.
    monkeypatch.chdir(tmp_path)
    (tmp_path / "R-50.pkl").write_bytes(pickle.dumps(msra_blobs(tensors), 2))
    small = {"train.steps": 2, "train.batch_size": 2, "input.min_size": 96, "video.window": 3, "video.memory": 3}
    run = train(Request([root], tmp_path / "run", "mega_r50_vid", small | {"model.roi.width": 64}))
    losses, scores = run.history()
    assert 0 < losses["roi_class"] < 2 * math.log(4) and math.isfinite(losses["loss"]) and scores["step"] == 2
