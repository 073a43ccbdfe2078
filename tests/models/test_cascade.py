"""Cascade R-CNN, with stages whose outputs are set by hand."""

import math

import numpy as np
import pytest
import tensorflow as tf

from tfdet.models.structures import Batch, Images, Objects, Regions

MAPS = [tf.zeros([1, 64 // stride, 64 // stride, 32]) for stride in (4, 8, 16, 32)]
SIZES = tf.constant([[64, 64]])
PROPOSAL = Regions(tf.constant([[[0.0, 0, 10, 10]]]), tf.constant([[True]]))


@pytest.fixture
def heads(small_model):
    """On blank maps, each stage moves a box one pixel to the right, and has scores of its own."""
    model, _ = small_model(model__roi__type="cascade", loss__jittered_boxes=0, model__roi__probe=False)
    stages = [*model.roi_heads.earlier, model.roi_heads.stage]
    for stage, dx, score in zip(stages, (1.0, 2, 3), (0.2, 0.5, 0.8), strict=True):
        stage.predictor.deltas.bias.assign([dx, 0, 0, 0])
        stage.predictor.classes.bias.assign(np.log([0.9 - score, score, 0.1]))
    return model.roi_heads


def test_each_stage_refines_the_last_and_scores_are_their_mean(heads):
    found = heads(MAPS, PROPOSAL, SIZES, score_floor=0.3)
    assert found.counts[0] == 1
    np.testing.assert_allclose(found.boxes[0, 0], [3, 0, 13, 10], atol=1e-5)
    assert float(found.scores[0, 0]) == pytest.approx(0.5)
    np.testing.assert_allclose(heads.refine(MAPS, PROPOSAL, SIZES).boxes, [[[2, 0, 12, 10]]], atol=1e-5)


def test_later_stages_match_the_refined_boxes_with_higher_thresholds(heads):
    # The proposal overlaps the object by 7/13, then 8/12, then 9/11: positive throughout.
    # The object's own box drifts to 9/11, and then to 8/12, which is background at 0.7.
    objects = Objects(tf.constant([[[3.0, 0, 13, 10]]]), tf.constant([[0]]))
    losses = heads.compute_losses(MAPS, PROPOSAL, Batch(Images(None, SIZES), objects, tf.constant([[0, 0]])))
    expected = {
        "stage1_roi_class": -math.log(0.2),
        "stage2_roi_class": -math.log(0.5),
        "roi_class": -(math.log(0.8) + math.log(0.1)) / 2,
        "stage1_roi_box": (2 + 1) / 2,
        "stage2_roi_box": (2 + 4) / 2,
        "roi_box": 0,
    }
    assert {name: float(loss) for name, loss in losses.items()} == pytest.approx(expected, abs=1e-5)
