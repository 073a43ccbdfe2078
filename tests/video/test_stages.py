"""A video model learns after its single frame has, and is kept only if it is better."""

import shutil
from dataclasses import replace

import numpy as np
import pytest
import tensorflow as tf

import tfdet
from tests.promises.small import SMALL
from tfdet.config import load_recipe, resolve
from tfdet.models.build import build_model
from tfdet.models.video.clips import ClipRunner
from tfdet.models.weights import get_weights, initialise, set_weights
from tfdet.runs import Run
from tfdet.train import flow_start, job
from tfdet.train.plan import Request, make_plan
from tfdet.train.rival import for_winner, keep_better
from tfdet.train.transfer import transfer


@pytest.mark.parametrize("recipe", ["mega", "rdn"])
def test_aggregation_starts_out_changing_nothing(recipe):
    small = SMALL | {"model.anchors.sizes": [16, 32], "model.relation.start": "identity", "video.window": 3}
    single, video = (build_model(resolve(*load_recipe(name), small), "ab") for name in ("single_frame", recipe))
    initialise(single, 0)
    initialise(video, 1)
    set_weights(video, transfer(get_weights(single), "ab", get_weights(video), "ab", "single"), "single")
    clip = tf.random.stateless_uniform([3, 64, 64, 3], [0, 0], 0, 255)
    ours, expected = (ClipRunner(it).detect_clip(clip, tf.identity, tf.constant([64, 64])) for it in (video, single))
    assert min(expected.counts) > 0
    np.testing.assert_allclose(ours.scores, expected.scores, atol=1e-5)
    np.testing.assert_allclose(ours.boxes, expected.boxes, atol=1e-3)


@pytest.mark.parametrize(
    ("recipe", "changes", "has_two"),
    [
        (None, {}, True),
        ("fgfa", {"train.minutes": 3}, True),
        ("dff", {}, False),
        (None, {"model.type": "examples.my_parts.aggregator:Echo"}, False),
        ("mega", {"train.steps": 9}, False),
        ("rdn", {"train.steps": 9, "train.rival": "single_frame"}, True),
    ],
)
def test_which_runs_have_two_stages(tiny_clips, tmp_path, recipe, changes, has_two):
    train = make_plan(Request([tiny_clips], tmp_path, recipe, SMALL | changes)).settings.train
    assert (train.rival == "single_frame") == train.frozen_base == has_two


@pytest.mark.parametrize(("changes", "rate"), [({}, 0.0003), ({"train.learning_rate": 0.02}, 0.02)])
def test_attention_learns_slowly_unless_a_rate_is_given(tiny_clips, tmp_path, changes, rate):
    plan = make_plan(Request([tiny_clips], tmp_path, "mega", SMALL | changes))
    assert plan.settings.train.learning_rate == pytest.approx(rate)


def test_an_image_model_has_no_single_frame_to_start_from():
    with pytest.raises(tfdet.Error, match="is for video models"):
        resolve({"train.rival": "single_frame"})


def test_only_the_top_learns_and_a_single_frame_that_wins_is_the_run(
    tiny_clips, tiny_video_settings, tmp_path, monkeypatch, capsys
):
    weights = []

    def single_frame_wins(own, rival):
        weights.extend(each.run.weights() for each in (own, rival))
        shutil.copytree(own.run.path, tmp_path / "loser")
        return keep_better(own._replace(best={"AP": -1}), rival)

    monkeypatch.setattr(job, "keep_better", single_frame_wins)
    request = Request([tiny_clips], tmp_path / "run", None, tiny_video_settings | {"train.rival": "single_frame"})
    run = job.train(request)
    video, single = weights
    learnt = {name.partition("/")[0] for name in single if not np.array_equal(single[name], video.get(name))}
    assert learnt == {"head", "predictor"} and video["aggregator/local0/value/kernel"].any()
    assert (run.settings.model.type, Run.open(tmp_path / "loser").settings.model.type) == ("single_frame", "mega")
    assert "Other frames did not help, so the run detects in each frame alone." in capsys.readouterr().err
    assert tfdet.load(run.path, settings={"video.window": 5}).is_video
    monkeypatch.setattr(job, "_fit", lambda _, plan, __: pytest.fail(f"resumes {plan.resumed.settings.model.type}"))
    with pytest.raises(pytest.fail.Exception, match="resumes single_frame"):
        job.train(replace(request, recipe="mega"))
    again = for_winner(Request([tiny_clips], run.path, overrides={"train.minutes": 10}))
    assert again.overrides["train.minutes"] == pytest.approx(7)


def test_a_second_stage_can_learn_synthetic_motion(tiny_clips, tmp_path, monkeypatch):
    monkeypatch.setattr(flow_start, "_PATCHES", 2)
    plan = make_plan(Request([tiny_clips], tmp_path, "fgfa", SMALL))
    patches = flow_start._cut_patches(plan.splits.train, plan.classes, plan.settings)
    assert plan.learns_motion and plan.settings.train.frozen_base and len(patches.pixels) == 2
