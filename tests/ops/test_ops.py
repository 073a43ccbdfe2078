"""The tensor functions against numbers worked out by hand, and against slow, obvious versions."""

import math

import numpy as np
import pytest
import tensorflow as tf

from tfdet.core.geometry import first_cell_anchors
from tfdet.ops import boxes
from tfdet.ops.anchors import anchor_grid
from tfdet.ops.grouped_conv import grouped_conv
from tfdet.ops.matching import BACKGROUND, IGNORED, Matcher, Sampler, ignore_inside
from tfdet.ops.nms import nms, nms_in_blocks, soft_nms
from tfdet.ops.resize import input_size
from tfdet.ops.roi_align import region_means, roi_align

NO_BOXES = tf.zeros([0, 4])
ONE_CLASS = tf.constant([0])


def strips(*spans):
    """Boxes of height one, whose overlaps are those of their spans."""
    return tf.constant([[left, 0, right, 1] for left, right in spans], tf.float32)


def random_boxes(random, count, low, high, longest):
    corner = random.uniform(low, high, (count, 2))
    return np.hstack([corner, corner + random.uniform(0.1, longest, (count, 2))]).astype(np.float32)


def test_iou():
    iou = boxes.pairwise_iou(strips((0, 8), (3, 3)), strips((0, 4), (8, 9), (3, 3)))
    np.testing.assert_array_equal(iou, [[0.5, 0, 0], [0, 0, 0]])


def test_coding_moves_the_centre_in_sides_and_scales_in_logarithms():
    source, target, weights = tf.constant([[0.0, 0, 10, 20]]), tf.constant([[0.0, 10, 20, 30]]), (10.0, 10.0, 5.0, 5.0)
    deltas = boxes.encode(target, source, weights)
    np.testing.assert_allclose(deltas, [[5, 5, 5 * math.log(2), 0]], atol=1e-6)
    np.testing.assert_allclose(boxes.decode(deltas, source, weights), target, atol=1e-5)
    np.testing.assert_allclose(boxes.sides(boxes.decode(deltas + 1e3, source, weights)), [[625, 1250]], rtol=1e-5)


def test_anchors_go_by_row_then_column():
    (cell,) = first_cell_anchors([8], [4], [16], "centred")
    expected = [[6, 0, 10, 16], [22, 0, 26, 16], [6, 16, 10, 32], [22, 16, 26, 32]]
    np.testing.assert_array_equal(anchor_grid(cell, (2, 2), (16, 16)), expected)


def test_caffe_anchors_are_those_of_the_video_papers():
    (cell,) = first_cell_anchors([64, 128, 256, 512], [0.5, 1, 2], [16], "caffe")
    assert cell[0].tolist() == [-38, -16, 53 + 1, 31 + 1]
    assert (cell[::4, 2:] - cell[::4, :2]).tolist() == [[92, 48], [64, 64], [44, 88]]


def test_matching_thresholds_and_low_quality_matches():
    objects, candidates = strips((0, 10), (50, 51), (900, 901)), strips((0, 8), (0, 5), (0, 2), (45, 55), (70, 80))
    assert Matcher(0.7, 0.3)(objects, candidates).numpy().tolist() == [0, IGNORED, *[BACKGROUND] * 3]
    assert Matcher(0.7, 0.3, True)(objects, candidates).numpy().tolist() == [0, IGNORED, BACKGROUND, 1, BACKGROUND]
    assert Matcher(0.7, 0.3, True)(NO_BOXES, candidates).numpy().tolist() == [BACKGROUND] * 5


def test_matching_in_blocks_equals_the_whole_matrix_and_never_builds_it(monkeypatch):
    random = np.random.default_rng(0)
    # Whole numbers and repeated boxes, so that there are ties between blocks.
    gt_boxes, candidates = (
        np.ceil(random_boxes(random, count, 0, 40, 12)) + np.array([0, 0, 1, 1]) for count in (25, 400)
    )
    gt_boxes, candidates = np.tile(gt_boxes, [2, 1]).astype(np.float32), candidates.astype(np.float32)
    iou = boxes.pairwise_iou(gt_boxes, candidates).numpy()
    positive = (iou.max(0) >= 0.6) | (iou == iou.max(1, keepdims=True)).any(0)
    expected = np.where(positive, iou.argmax(0), np.where(iou.max(0) < 0.3, BACKGROUND, IGNORED))
    rows = []
    monkeypatch.setattr("tfdet.ops.matching._PAIRS_PER_BLOCK", 7 * 400)
    monkeypatch.setattr(
        "tfdet.ops.matching.pairwise_iou", lambda *two: rows.append(len(two[0])) or boxes.pairwise_iou(*two)
    )
    np.testing.assert_array_equal(Matcher(0.6, 0.3, True)(gt_boxes, candidates), expected)
    assert rows == [7] * 7 + [1]


@pytest.mark.parametrize(
    ("groups", "outputs", "strides"), [(6, 6, (1, 1)), (6, 12, (2, 2)), (2, 4, (1, 1)), (6, 6, (1, 2))]
)
def test_a_grouped_convolution_equals_a_full_one_with_zeros_between_groups(groups, outputs, strides):
    random = np.random.default_rng(0)
    maps, kernel = (
        random.normal(size=shape).astype(np.float32) for shape in ((1, 7, 8, 6), (3, 3, 6 // groups, outputs))
    )
    same_group = np.arange(6)[:, None] // (6 // groups) == np.arange(outputs) // (outputs // groups)
    expected = tf.nn.conv2d(maps, np.tile(kernel, [1, 1, groups, 1]) * same_group, strides, "SAME")
    found = grouped_conv(tf.constant(maps), kernel, strides=strides, padding="SAME", dilations=(1, 1))
    np.testing.assert_allclose(found, expected, atol=1e-5)


def test_background_inside_a_crowd_is_ignored_and_an_object_there_is_not():
    matches = ignore_inside(tf.constant([BACKGROUND, BACKGROUND, 3]), strips((2, 4), (9, 19), (2, 4)), strips((0, 10)))
    assert matches.numpy().tolist() == [IGNORED, BACKGROUND, 3]


@pytest.mark.parametrize(("positives", "negatives", "expected"), [(50, 50, (4, 12)), (2, 50, (2, 14)), (9, 3, (4, 3))])
def test_sampling_takes_positives_up_to_their_share(positives, negatives, expected):
    matches = np.array([0] * positives + [IGNORED] * 20 + [BACKGROUND] * negatives, np.int32)
    chosen = Sampler(16, 0.25)(matches, ONE_CLASS, [1, 2]).numpy()
    assert len(set(chosen)) == sum(expected)
    assert ((matches[chosen] == 0).sum(), (matches[chosen] == BACKGROUND).sum()) == expected


def test_sampling_is_uniform_and_depends_on_the_seed_alone():
    matches = np.full(10, BACKGROUND, np.int32)
    draws = [Sampler(5, 0.5)(matches, ONE_CLASS, [0, seed]).numpy() for seed in range(200)]
    assert np.abs(np.bincount(np.concatenate(draws)) - 100).max() < 25
    np.testing.assert_array_equal(Sampler(5, 0.5)(matches, ONE_CLASS, [0, 7]), draws[7])


def test_a_rare_class_is_sampled_as_often_as_a_common_one():
    matches = np.array([0] * 500 + [1] * 400 + [2] * 100, np.int32)
    drawn = np.concatenate(
        [
            matches[Sampler(20, 1, balance_classes=True)(matches, tf.constant([7, 7, 3]), [0, seed])]
            for seed in range(30)
        ]
    )
    assert 0.42 < np.mean(drawn == 2) < 0.55


@pytest.mark.parametrize("seed", range(3))
def test_nms_equals_the_greedy_rule(seed, monkeypatch):
    random = np.random.default_rng(seed)
    regions, scores = random_boxes(random, 200, -20, 20, 40), random.random(200, np.float32)
    groups = random.choice([0, 1, 16, 90], 200).astype(np.int32)
    iou, kept = boxes.pairwise_iou(regions, regions).numpy(), []
    for index in np.argsort(-scores):
        if not any(groups[other] == groups[index] and iou[other, index] > 0.4 for other in kept):
            kept.append(index)
    monkeypatch.setattr("tfdet.ops.nms._BLOCK", 16)
    for suppress in (nms, nms_in_blocks):
        for keep in (5, 30, 200):
            assert suppress(regions, scores, groups, 0.4, keep).numpy().tolist() == kept[:keep]


def test_the_last_nms_is_never_given_more_than_a_block_and_the_survivors(monkeypatch):
    given, suppress = [], tf.image.non_max_suppression
    monkeypatch.setattr(tf.image, "non_max_suppression", lambda *parts: given.append(len(parts[0])) or suppress(*parts))
    copies = tf.tile(strips((0, 1)), [30_000, 1])
    assert nms_in_blocks(copies, tf.ones([30_000]), tf.zeros([30_000], tf.int32), 0.5, 100).numpy().tolist() == [0]
    assert max(given) < 10_000 and sum(given) >= 30_000


@pytest.mark.parametrize("suppress", [nms, nms_in_blocks])
def test_nms_of_nothing(suppress):
    assert suppress(NO_BOXES, tf.zeros([0]), tf.zeros([0], tf.int32), 0.5, 10).shape == (0,)


def bin_weights(low, high, cells, size, samples, aligned):
    """[size, cells]: how much each cell counts in each bin along one axis."""
    start, extent = (low - 0.5, high - low) if aligned else (low, max(high - low, 1))
    count = samples or math.ceil(extent / size)
    weights = np.zeros((size, cells))
    for point in range(size * count):
        at = start + (point + 0.5) / count * extent / size
        if -1 <= at <= cells:
            weights[point // count] += np.maximum(0, 1 - np.abs(np.arange(cells) - np.clip(at, 0, cells - 1))) / count
    return weights


@pytest.mark.parametrize("aligned", [False, True])
@pytest.mark.parametrize("samples", [0, 1, 2])
@pytest.mark.parametrize("shape", [(9, 13), (1, 4)])
def test_roi_align_equals_its_definition(aligned, samples, shape):
    random = np.random.default_rng(0)
    features = random.normal(size=(2, *shape, 2)).astype(np.float32)
    regions, image_ids = random_boxes(random, 30, -16, 40, 50), random.integers(0, 2, 30, np.int32)
    pooled = roi_align(features, regions, image_ids, stride=4, size=3, samples=samples, aligned=aligned)
    for (x0, y0, x1, y1), image, actual in zip(regions / 4, image_ids, pooled, strict=True):
        down, across = (
            bin_weights(y0, y1, shape[0], 3, samples, aligned),
            bin_weights(x0, x1, shape[1], 3, samples, aligned),
        )
        np.testing.assert_allclose(actual, np.einsum("ph,hwd,qw->pqd", down, features[image], across), atol=1e-4)


@pytest.mark.parametrize(("size", "expected"), [((40, 60), (80, 120)), ((20, 500), (6, 150)), ((900, 1), (150, 1))])
def test_resizing_keeps_both_limits(size, expected):
    assert tuple(input_size(size, 80, 150, "torchvision")) == expected


def test_soft_nms_lowers_scores_by_overlap_within_a_group():
    spans = strips((0, 4), (2, 4), (2, 4), (0, 3.9), (9, 10))
    kept, scores = soft_nms(spans, [0.9, 0.8, 0.5, 0.7, 0.3], tf.constant([0, 0, 1, 0, 0]), 0.5, 0.1, 9)
    assert kept.numpy().tolist() == [0, 2, 1, 4]
    np.testing.assert_allclose(scores, [0.9, 0.5, 0.8 * math.exp(-0.25 / 0.5), 0.3], rtol=1e-5)


def test_a_region_s_mean_weights_cells_by_their_area_in_it():
    maps = np.random.default_rng(0).normal(size=(2, 3, 4, 5)).astype(np.float32)
    regions = [[[0, 0, 9, 7], [5, 3, 6, 10]], [[1, 1, 16, 2], [3, 3, 3, 3]]]
    # Cells of four pixels, each centred on its first.
    pixels = maps.repeat([2, 4, 6], axis=1).repeat([2, 4, 4, 6], axis=2)
    means = region_means(tf.constant(maps), tf.constant(regions, tf.float32), 4).numpy()
    for image, number in ((0, 0), (0, 1), (1, 0)):
        x0, y0, x1, y1 = regions[image][number]
        np.testing.assert_allclose(means[image, number], pixels[image, y0:y1, x0:x1].mean(axis=(0, 1)), atol=1e-6)
    assert not means[1, 1].any()
