"""The examples of docs/python.md, run as they are written. Only the default recipe is swapped, for a tiny one."""

import csv
import json
import re
from pathlib import Path

import keras
import numpy as np
import pytest
import yaml

import tfdet
from tests.promises.small import SMALL
from tfdet.config import recipes
from tfdet.data.demo import write_images
from tfdet.evaluate.__main__ import main as evaluate
from tfdet.models.weights import get_weights

pytestmark = pytest.mark.slow
GUIDE = Path(__file__).parents[2] / "docs/python.md"


@pytest.fixture(scope="module")
def names(tmp_path_factory):
    """The variables that the examples leave."""
    folder = tmp_path_factory.mktemp("guide")
    write_images(folder / "shapes", count=16, size=(128, 96))
    default = recipes.read_yaml(recipes.shipped_recipes()["faster_rcnn"])
    # So few weights, from scratch, need a higher rate and plain pictures to find anything in a hundred steps.
    default |= {"train.learning_rate": 0.01, "augment.zoom": 0, "augment.mosaic": 0}
    (folder / "faster_rcnn.yaml").write_text(yaml.safe_dump(default | SMALL))
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(recipes, "_SHIPPED", folder)
        patch.chdir(folder)
        names = {}
        for example in re.findall(r"```python\n(.*?)```", GUIDE.read_text(encoding="utf-8"), re.S):
            exec(example, names)
        yield names


def test_fit_drove_the_callbacks_and_evaluate_gives_what_the_command_writes(names):
    rows = list(csv.DictReader(Path("log.csv").read_text().splitlines()))
    assert [int(row["epoch"]) for row in rows] == list(range(len(rows)))
    best = np.argmax([float(row["val_AP"]) for row in rows])
    assert len(rows) == min(best + 3, 8)  # Two epochs after the best, or at the last validation.
    assert not evaluate(["runs/shapes", "--data", "shapes", "--split", "train", "--json", "scores.json"])
    scores = names["detector"].evaluate("shapes", split="train")
    assert scores == json.loads(Path("scores.json").read_text()) and scores["AP50"] > 0


def test_keras_s_fit_changed_the_weights_and_the_file_has_them(names):
    model, fresh = names["model"], tfdet.build_model(names["model"].classes)
    assert model.optimizer.iterations == 100 and np.isfinite(model.history.history["val_loss"]).all()
    assert not np.array_equal(get_weights(model)["head/kernel"], get_weights(fresh)["head/kernel"])
    np.testing.assert_equal(get_weights(names["again"]), get_weights(model))


def test_an_export_has_the_weights_that_the_model_has_by_now(names, monkeypatch):
    assert Path("export/shapes/1/saved_model.pb").is_file()
    monkeypatch.setattr("tfdet.export.publish", lambda stored, to, settings, _: stored.inference(settings).model)
    detector = tfdet.load("shapes.keras", classes=["disc"], settings={"detect.max_detections": 3})
    detector.model.roi_heads.stage.head.bias.assign(keras.ops.ones(16))
    exported = detector.export("unused", settings={"detect": {"nms_iou": 0.4}})
    np.testing.assert_equal(get_weights(exported), get_weights(detector.model))
    assert (exported.classes, exported.settings.detect.max_detections) == (("disc",), 3)
    assert exported.settings.detect.nms_iou == 0.4


def test_a_data_set_is_checked_against_the_model(names):
    batches = list(tfdet.dataset("shapes", names["model"], "test", batch_size=1))
    assert len(batches) == len(Path("shapes/ImageSets/Main/test.txt").read_text().split())
    with pytest.raises(tfdet.Error, match="classes that the model lacks: .*triangle"):
        tfdet.dataset("shapes", tfdet.build_model(["cross", "disc"]))
    with pytest.raises(tfdet.Error, match="list of names"):
        tfdet.build_model("cross")


def test_chosen_classes_are_scored_as_the_command_scores_them(names):
    assert not evaluate(["shapes.keras", "--data", "shapes", "--classes", "disc", "--json", "disc.json"])
    assert tfdet.load("shapes.keras", classes=["disc"]).evaluate("shapes") == json.loads(Path("disc.json").read_text())
