"""Each op against torchvision's recorded output."""

import numpy as np
import pytest
import tensorflow as tf

from tfdet.core.geometry import first_cell_anchors
from tfdet.ops import boxes
from tfdet.ops.anchors import anchor_grid
from tfdet.ops.matching import Matcher
from tfdet.ops.nms import nms
from tfdet.ops.roi_align import pyramid_levels, pyramid_roi_align, roi_align

STRIDES = (4, 8, 16, 32)


@pytest.fixture(scope="module")
def ops(shared):
    return dict(np.load(shared / "reference/image/ops.npz"))


@pytest.mark.parametrize("aligned", [0, 1])
@pytest.mark.parametrize("samples", [0, 1, 2])
def test_roi_align_and_its_gradient(ops, aligned, samples, repeatable):
    @tf.function
    def pool(features):
        with tf.GradientTape() as tape:
            tape.watch(features)
            regions = ops["roi_align/boxes"], ops["roi_align/batch_index"].astype(np.int32)
            pooled = roi_align(features, *regions, stride=4, size=7, samples=samples, aligned=bool(aligned))
        return pooled, tape.gradient(pooled, features, tf.constant(ops["roi_align/upstream"]))

    pooled, gradient = pool(tf.constant(ops["roi_align/features"]))
    np.testing.assert_allclose(pooled, ops[f"roi_align/aligned{aligned}_ratio{samples}/output"], atol=1e-4, rtol=0)
    np.testing.assert_allclose(gradient, ops[f"roi_align/aligned{aligned}_ratio{samples}/grad"], atol=1e-4, rtol=0)


def test_pooling_over_a_pyramid(ops):
    regions, maps = ops["multiscale/boxes"], [ops[f"multiscale/P{level}"] for level in range(2, 6)]
    np.testing.assert_array_equal(pyramid_levels(regions, STRIDES, 224) + 2, ops["multiscale/levels"])
    image_ids = np.zeros(len(regions), np.int32)
    pooled = pyramid_roi_align(
        maps, regions, image_ids, strides=STRIDES, canonical_size=224, size=7, samples=2, aligned=False
    )
    np.testing.assert_allclose(pooled, ops["multiscale/output"], atol=1e-4, rtol=0)


@pytest.mark.parametrize("iou", [0.3, 0.5, 0.7])
def test_nms(ops, iou):
    classes = ops["nms/classes"].astype(np.int32)
    for groups, key in ((classes * 0, "keep"), (classes, "batched_keep")):
        np.testing.assert_array_equal(
            nms(ops["nms/boxes"], ops["nms/scores"], groups, iou, 1500), ops[f"nms/{key}_{iou}"]
        )


def test_nms_at_its_edges(ops):
    kept = nms(ops["nms/edge_boxes"], ops["nms/edge_scores"], np.full(7, 37, np.int32), 0.5, 7)
    np.testing.assert_array_equal(kept, ops["nms/edge_keep_0.5"])


@pytest.mark.parametrize(("stage", "weights"), [("rpn", (1.0, 1.0, 1.0, 1.0)), ("roi", (10.0, 10.0, 5.0, 5.0))])
def test_box_coding(ops, stage, weights):
    sources, targets, deltas = (tf.constant(ops[f"coder/{name}"]) for name in ("reference", "targets", "deltas"))
    np.testing.assert_allclose(
        boxes.encode(targets, sources, weights), ops[f"coder/{stage}_encoded"], atol=1e-4, rtol=0
    )
    # Capped growth makes boxes thousands of pixels wide, where float32's own step is above 1e-4.
    np.testing.assert_allclose(
        boxes.decode(deltas, sources, weights), ops[f"coder/{stage}_decoded"], atol=1e-4, rtol=2e-7
    )


def test_iou(ops):
    np.testing.assert_allclose(
        boxes.pairwise_iou(ops["coder/reference"], ops["coder/targets"]), ops["iou/matrix"], atol=1e-6
    )


def test_anchors(ops):
    cells = first_cell_anchors((32, 64, 128, 256, 512), (0.5, 1, 2), (*STRIDES, 64), "torchvision")
    np.testing.assert_array_equal(cells, ops["anchors/base"])
    grids = zip(cells, ops["anchors/grids"], strict=True)
    anchors = [anchor_grid(cell, grid, ops["anchors/padded_hw"] // grid) for cell, grid in grids]
    np.testing.assert_array_equal(np.concatenate(anchors), ops["anchors/all"])


def test_matching(ops):
    objects, anchors = ops["matcher/gt_boxes"], ops["anchors/all"]
    np.testing.assert_array_equal(Matcher(0.7, 0.3, True)(objects, anchors), ops["matcher/rpn"])
    np.testing.assert_array_equal(Matcher(0.5, 0.5)(objects, anchors), ops["matcher/roi"])
