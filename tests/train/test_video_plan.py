"""Which detector, settings and starting weights `train` settles on for clips. Nothing here is trained."""

from pathlib import Path

import numpy as np
import pytest
import tensorflow as tf

from tfdet import Error
from tfdet.config import resolve
from tfdet.models.build import build_model
from tfdet.models.structures import Images
from tfdet.models.weights import get_weights, initialise
from tfdet.runs import Run
from tfdet.train.plan import Request, make_plan


@pytest.fixture
def plan(tiny_clips, tiny_settings, tmp_path):
    def make(recipe=None, changes=None, data=tiny_clips, init=None):
        overrides = {} if init else {"model.backbone.weights": tiny_settings["model.backbone.weights"]}
        return make_plan(Request([data], tmp_path / "run", recipe, overrides | (changes or {}), init))

    return make


def test_the_data_or_the_type_picks_the_small_recipe(plan, tiny_data, tmp_path):
    (tmp_path / "mine.yaml").write_text("video.pool: 3")
    assert plan(data=tiny_data).settings.model.type == "faster_rcnn"
    assert plan("faster_rcnn").settings.model.type == "faster_rcnn"
    assert plan().settings.model.type == "mega"
    assert plan(changes={"model.type": "fgfa"}).settings == plan("fgfa").settings
    assert plan(str(tmp_path / "mine.yaml")).settings == plan("mega", {"video.pool": 3}).settings


def test_settings_are_judged_against_the_recipe_that_is_used(plan):
    assert plan(changes={"model.type": "mega", "model.roi.width": 100}).settings.model.relation.heads == 4
    assert plan("faster_rcnn", {"model.type": "dff"}).settings == plan("dff").settings
    assert plan(changes={"video.window": 1}).settings.supports.local == 0


def test_a_published_recipe_takes_the_conventions_of_the_weights_that_it_is_given(plan, tmp_path):
    (tmp_path / "mine.yaml").write_text("base: mega_r50_vid\nmodel.backbone.name: resnet18")
    backbone = plan(
        str(tmp_path / "mine.yaml"), {"data.train_split": None, "data.val_split": None}
    ).settings.model.backbone
    assert backbone.channel_order == "rgb" and min(backbone.pixel_std) > 50


def test_a_setting_that_the_detector_does_not_read_is_refused(tiny_run):
    with pytest.raises(Error, match="video.window means nothing"):
        Run.open(tiny_run).inference({"video.window": 3})


def test_the_seed_decides_where_a_plug_in_starts_and_a_model_takes_each_image_as_a_clip(monkeypatch):
    monkeypatch.syspath_prepend(Path(__file__).parents[2] / "examples")
    small = {"model.neck.channels": 8, "model.roi.width": 8, "detect.proposals": 5, "precision": "float32"}
    own = {"model.backbone.name": "my_parts.backbone:Tiny", "model.type": "my_parts.aggregator:Echo"}
    models = [build_model(resolve(small, own, {"seed": seed}), "ab") for seed in (0, 0, 1)]
    first, again, other = (get_weights(model)["aggregator/dense/kernel"] for model in models)
    assert np.array_equal(first, again) and not np.array_equal(first, other)

    initialise(models[0], 0)
    pixels, sizes = tf.random.stateless_uniform([2, 32, 32, 3], [0, 0], 0, 255), tf.constant([[32, 32]] * 2)
    both, second = (models[0].detect(Images(pixels[start:], sizes[start:])) for start in (0, 1))
    assert second.counts[0] > 0 and np.array_equal(both.scores[1], second.scores[0])


def test_only_an_untrained_flownet_learns_synthetic_motion(plan):
    assert plan("dff").learns_motion
    assert not plan("dff", {"train.flow_steps": 0}).learns_motion and not plan("mega").learns_motion


@pytest.mark.parametrize("recipe", [None, "rdn"])
def test_init_turns_an_image_detector_into_a_video_one_with_all_its_weights(plan, tiny_run, recipe):
    chosen, old = plan(recipe, init=tiny_run), Run.open(tiny_run).weights()
    assert chosen.settings.model.type == (recipe or "mega") and chosen.settings.model.relation.start == "tracking"
    model = build_model(chosen.settings, chosen.classes)
    initialise(model, 0)
    weights = chosen.start(get_weights(model))
    for name, values in old.items():
        np.testing.assert_array_equal(weights[name.replace("head/", "aggregator/dense1/")], values)
    np.testing.assert_array_equal(weights["aggregator/dense2/kernel"], old["head/kernel"] if recipe else np.eye(64))


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"video.window": 4}, "must be odd"),
        ({"model.type": "megga"}, "should be one of .*mega"),
        ({"model.type": "mega", "model.relation.heads": 7}, "cannot share"),
        ({"model.backbone.name": "no_such_package:Net"}, "cannot be imported.*PYTHONPATH"),
        ({"model.backbone.name": "pathlib:Path"}, "not a subclass of tfdet.extend.Backbone"),
        ({"model.backbone.name": "tfdet.extend:Backbone"}, "fails when it is made and first called"),
    ],
)
def test_mistakes_are_named(changes, message):
    with pytest.raises(Error, match=message):
        build_model(resolve(changes), "ab")
