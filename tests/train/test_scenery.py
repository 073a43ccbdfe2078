"""What the small video recipes become for frames that are mostly scenery."""

import pytest

from tests.train.workers import write_voc
from tfdet.train.plan import Request, make_plan


@pytest.fixture
def planned(tiny_settings, tmp_path):
    def plan(recipe, asked, size=(640, 512), side=24):
        for number in range(5):
            write_voc(tmp_path / "data", str(number), size, [(9, 9, 9 + side, 9 + side)])
        overrides = {key: tiny_settings[key] for key in ("model.backbone.weights", "train.steps")} | asked
        settings = make_plan(Request([tmp_path / "data"], tmp_path / "run", recipe, overrides)).settings
        train = settings.train
        return train.frozen_stages, settings.augment.mosaic, train.optimizer, train.learning_rate

    return plan


@pytest.mark.parametrize(
    ("recipe", "asked", "expected"),
    [
        ("single_frame", {}, (5, 0, "sgd", 0.02)),
        ("mega", {}, (5, 0, "adamw", 0.001)),
        ("single_frame", {"train.optimizer": "adamw", "augment.mosaic": 0.8}, (5, 0.8, "adamw", 0.001)),
        ("single_frame", {"train.backbone_rate": 0.1}, (2, 0, "sgd", 0.02)),
        ("single_frame", {"model.backbone.weights": None}, (0, 0, "sgd", 0.02)),
        ("single_frame", {"adapt": False}, (2, 0.8, "adamw", 0.001)),
        ("faster_rcnn", {"train.backbone_rate": 0.1}, (2, 0.5, "adamw", 0.001)),
    ],
)
def test_small_objects_in_video_get_a_plain_recipe_but_for_what_was_asked(planned, recipe, asked, expected):
    assert planned(recipe, asked) == expected


@pytest.mark.parametrize(("size", "side"), [((640, 512), 200), ((160, 128), 24)])
def test_large_objects_or_small_frames_do_not(planned, size, side):
    assert planned("single_frame", {}, size, side) == (2, 0.8, "adamw", 0.001)
