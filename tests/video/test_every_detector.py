"""The checks that every detector passes, a user's own included. All stand on the example backbone, which is quick."""

import re
import shutil
from pathlib import Path

import numpy as np
import pytest
from lxml import etree
from PIL import Image

import tfdet
from tfdet import data, metrics
from tfdet.config import flatten
from tfdet.data.demo import write_clips
from tfdet.evaluate.detect import detect_records
from tfdet.export import check, publish, warm_up
from tfdet.runs import Run
from tfdet.train import loop
from tfdet.train.job import train
from tfdet.train.plan import Request
from tfdet.train.trainer import Trainer
from tfdet.train.validation import Validator

pytestmark = pytest.mark.slow

STEPS, LAST_SAVE = 160, 156
SETTINGS = {
    "precision": "float32",
    "model.backbone.name": "my_parts.backbone:Tiny",
    "model.neck": {"channels": 32, "norm": "none", "min_level": 4},
    "model.roi": {"width": 64, "size": 4},
    "model.flow": {"width": 2, "embedding": 8},
    "augment": {"scale": 0, "colour": 0, "flip": False},
    "data": {"train_split": "train", "val_split": "train"},
    "train": {"steps": STEPS, "learning_rate": 0.01, "validations": 1, "flow_steps": 3},
    "loss": {"proposals": 20, "roi.samples": 32},
    "detect": {"proposals": 20, "max_detections": 20},
    "video": {"window": 3, "pool": 2, "memory": 2, "support_proposals": 8, "top_proposals": 4, "interval": 2},
}


@pytest.fixture(scope="module")
def clips(tmp_path_factory):
    """One clip to learn by heart, and one whose frames are blank and hold nothing."""
    folder = tmp_path_factory.mktemp("clips")
    write_clips(folder, count=3, length=4)
    for frame in (folder / "Data/VID/train/shapes_0002").iterdir():
        Image.new("RGB", (128, 96)).save(frame, "JPEG")
        labels = folder / "Annotations/VID/train/shapes_0002" / f"{frame.stem}.xml"
        tree = etree.parse(labels)
        etree.strip_elements(tree, "object")
        tree.write(labels)
    return folder


@pytest.fixture(scope="class")
def request_(request, clips, tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.syspath_prepend(Path(__file__).parents[2] / "examples")
        overrides = flatten(SETTINGS, {"model.type": request.cls.kind}, request.cls.changes)
        yield Request([clips], tmp_path_factory.mktemp("run") / "whole", overrides=overrides)


@pytest.fixture(scope="class")
def traced():
    """The run's trainer and validator. Tracing takes longer than training, so the resumed run borrows them."""
    return {}


@pytest.fixture(scope="class")
def run(request_, traced):
    """Beside it lies `cut`: the same run as a crash would have left it, a few steps before the end."""
    update = Trainer.update

    def update_and_copy(trainer, batch):
        traced["trainer"] = trainer
        if trainer.step == LAST_SAVE:
            Run.open(shutil.copytree(request_.out, request_.out.with_name("cut"))).save_state(trainer.state())
        return update(trainer, batch)

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(Trainer, "update", update_and_copy)
        patch.setattr(loop, "Validator", lambda plan: traced.setdefault("validator", Validator(plan)))
        return train(request_)


@pytest.fixture(scope="class")
def detector(run):
    return tfdet.load(run.path, settings={"precision": "float32"})


class Checks:
    kind, changes = None, {}

    def test_it_learns_a_tiny_data_set(self, run):
        assert run.settings.model.type == self.kind and run.best["AP50"] > 0.8

    def test_it_survives_empty_frames(self, run, detector, clips):
        assert np.isfinite([row["loss"] for row in run.history() if "loss" in row]).all()
        assert [len(found) for found in detector.detect_video(clips / "Data/VID/train/shapes_0002", 0.5)] == [0] * 4

    def test_it_resumes_to_the_same_weights(self, run, request_, traced, monkeypatch):
        # They forget everything, so what the saved state leaves out shows.
        trainer, validator = traced["trainer"], traced["validator"]
        for variable in (*trainer.model.variables, *validator.model.variables, *trainer._variables().values()):
            variable.assign(np.zeros(variable.shape, variable.numpy().dtype))
        trainer.step = 0
        monkeypatch.setattr(loop, "Trainer", lambda *_: trainer)
        monkeypatch.setattr(loop, "Validator", lambda _: validator)
        resumed = train(Request(request_.data, run.path.with_name("cut"), overrides=request_.overrides))
        np.testing.assert_equal(resumed.weights(), run.weights())

    def test_reloaded_it_scores_the_same(self, run, detector, clips):
        labels = data.read([clips]).split("train")
        assert metrics.score(labels, detect_records(detector, labels), run.classes)["AP"] == pytest.approx(
            run.best["AP"]
        )

    def test_its_export_finds_the_same(self, run, clips, tmp_path, monkeypatch, capsys):
        """`publish` compares the two, offline and online. Here it is given the learnt clip, and may miss no box."""
        files = [path.read_bytes() for path in sorted((clips / "Data/VID/train/shapes_0000").iterdir())]
        monkeypatch.setattr(warm_up, "sample_clip", lambda _: files)
        monkeypatch.setattr(warm_up, "sample_images", lambda _: files)
        monkeypatch.setattr(check, "FLOAT32", check.Tolerance(pixels=0.5, score=0.01, share=1))
        publish(run, tmp_path / "model", {"detect.score_floor": 0.19})
        (compared,) = re.findall(r"agrees with the run on (\d+) detections", capsys.readouterr().err)
        assert int(compared) >= len(files)


class TestFasterRCNN(Checks):
    kind = "faster_rcnn"


class TestSingleFrame(Checks):
    kind = "single_frame"


class TestRDN(Checks):
    kind = "rdn"


class TestMEGA(Checks):
    kind, changes = "mega", {"train.supports.gradients": True, "model.relation.final_global": True}


class TestCascade(Checks):
    kind, changes = "faster_rcnn", {"model.roi.type": "cascade"}


class TestCascadeUnderMEGA(Checks):
    kind, changes = "mega", {"model.roi.type": "cascade", "model.relation.stillness": False}


class TestDFF(Checks):
    kind = "dff"


class TestFGFA(Checks):
    kind = "fgfa"


class TestAnAggregatorOfOnesOwn(Checks):
    kind = "my_parts.aggregator:Echo"
