import math

import numpy as np
import pytest
import tensorflow as tf

from tfdet.export.assets import convolution_of
from tfdet.models.convolutions import Conv, Norm, WinogradConv, conv
from tfdet.models.resnet import ResNet
from tfdet.models.roi_heads.box_head import Predictions
from tfdet.models.structures import PADDING, Regions
from tfdet.models.targets import Samples
from tfdet.models.weights import get_weights, initialise, named_variables


@pytest.mark.parametrize("neck", ["fpn", "dilated_c5"])
@pytest.mark.parametrize("precision", ["float32", "bfloat16", "float16"])
def test_the_box_head_s_loss_alone_reaches_the_backbone(small_model, batch, neck, precision, repeatable):
    model, _ = small_model(neck, precision=precision, train__frozen_stages=3)
    variables = named_variables(model)
    with tf.GradientTape(persistent=True) as tape:
        losses = model.compute_losses(batch)
    assert model.backbone(batch.images.pixels)[0].dtype == precision
    assert all(loss.dtype == tf.float32 and 0 < loss < 20 for loss in losses.values())
    watched = [variables[name] for name in ("backbone/c4/0/shortcut/kernel", "rpn/deltas/kernel")]
    for name in ("roi_class", "roi_box"):
        into_backbone, into_proposals = tape.gradient(losses[name], watched)
        assert 0 < np.linalg.norm(into_backbone) < math.inf
        assert into_proposals is None


@pytest.mark.parametrize(
    ("name", "published"),
    # torchvision's parameter counts, which include a classifier of 1000 classes.
    [("resnet18", 11_689_512), ("resnet34", 21_797_672), ("resnet50", 25_557_032), ("resnet101", 44_549_160)],
)
def test_resnets_have_their_published_sizes(name, published):
    pixels = {"channel_order": "rgb", "pixel_mean": [0] * 3, "pixel_std": [1] * 3}
    resnet = ResNet(name, norm=Norm("group"), stride_on="3x3", dilate_c5=False, **pixels)
    assert resnet.count_params() + 1000 * (resnet.channels[-1] + 1) == published


def test_group_norm_equals_its_definition():
    layer = conv("conv", 64, 64, 1, norm=Norm("group"), gain=2)
    layer.kernel.assign(np.eye(64)[None, None])
    maps = np.random.default_rng(0).normal(3, 5, (2, 4, 5, 32, 2)).astype(np.float32)
    expected = 2 * (maps - maps.mean((1, 2, 4), keepdims=True)) / maps.std((1, 2, 4), keepdims=True)
    np.testing.assert_allclose(layer(maps.reshape(2, 4, 5, 64)), expected.reshape(2, 4, 5, 64), atol=1e-4)


def test_a_dilated_kernel_skips_cells():
    layer = Conv("conv", 1, 1, 3, dilation=2)
    layer.kernel.assign(np.ones((3, 3, 1, 1)))
    spike = np.zeros((1, 5, 6, 1), np.float32)
    spike[0, 2, 3] = 1
    assert np.argwhere(layer(spike)[0, :, :, 0]).tolist() == [
        [row, column] for row in (0, 2, 4) for column in (1, 3, 5)
    ]


@pytest.mark.parametrize(
    ("convolution", "gpus", "expected"),
    [("auto", 0, True), ("auto", 1, False), ("direct", 0, False), ("winograd", 1, True)],
)
def test_winograd_s_method_is_a_setting(small_model, monkeypatch, convolution, gpus, expected):
    monkeypatch.setattr(tf.config, "get_visible_devices", lambda kind: [None] * gpus)
    model, _ = small_model(model__neck__channels=256, convolution=convolution, model__roi__width=2)
    assert isinstance(model.rpn.hidden, WinogradConv) == expected
    assert convolution_of(model) == ("winograd" if expected else "direct")


def test_the_stem_and_the_output_layers_lose_nothing_in_bfloat16(small_model, batch):
    whole, half = (small_model(precision=precision)[0] for precision in ("float32", "bfloat16"))
    features = tf.random.stateless_normal([1, 4, 4, 32], [0, 0])
    for part, inputs in (
        (lambda model: model.backbone.stem, batch.images.pixels),
        (lambda model: model.rpn.objectness, features),
        (lambda model: model.rpn.deltas, features),
        (lambda model: model.roi_heads.stage.predictor, features[0]),
    ):
        tf.nest.map_structure(np.testing.assert_array_equal, part(half)(inputs), part(whole)(inputs))


def test_starting_weights_depend_on_the_seed(small_model):
    model, _ = small_model()
    first = get_weights(model)["rpn/hidden/kernel"]
    initialise(model, 1)
    assert not np.array_equal(get_weights(model)["rpn/hidden/kernel"], first)
    initialise(model, 0)
    assert np.array_equal(get_weights(model)["rpn/hidden/kernel"], first)


def test_what_fills_the_padding_does_not_matter(small_model, batch):
    model, _ = small_model()
    pixels = batch.images.pixels.numpy()
    pixels[1, 50:], pixels[1, :, 70:] = 0, 255
    before, after = model.detect(batch.images), model.detect(batch.images._replace(pixels=tf.constant(pixels)))
    assert before.counts[1] > 0 and (before.boxes[1].numpy() <= [70, 50, 70, 50]).all()
    np.testing.assert_array_equal(before.boxes, after.boxes)


def test_selection_suppresses_within_a_class_only(small_model):
    model, _ = small_model(detect__max_detections=4)
    regions = Regions(
        tf.constant([[[0.0, 0, 10, 10], [1, 0, 11, 10], [40, 40, 70, 70], [0, 20, 9, 29]]]), [[1, 1, 1, 0]]
    )
    scores = [[0.1, 0.6, 0.3], [0.1, 0.8, 0.1], [0.7, 0.1, 0.2], [0.01, 0.98, 0.01]]
    regions = regions._replace(valid=tf.cast(regions.valid, tf.bool))
    found = model.roi_heads.select(
        tf.constant([scores]), tf.zeros([1, 4, 3, 4]), regions, tf.constant([[50, 60]]), 0.15
    )
    assert found.boxes[0].numpy().tolist() == [[1, 0, 11, 10], [0, 0, 10, 10], [40, 40, 60, 50], [0, 0, 0, 0]]
    assert (found.class_ids[0].numpy().tolist(), found.counts[0]) == ([0, 1, 1, PADDING], 3)
    np.testing.assert_allclose(found.scores[0], [0.8, 0.3, 0.2, 0], atol=1e-6)


@pytest.mark.parametrize(
    ("box_loss", "expected"),
    # The region is half a width to the left of the object: dx is 5, IoU 1/3, and they fill their hull.
    [("smooth_l1", 5 - 0.5), ("giou", 1 - 1 / 3)],
)
def test_box_head_losses_by_hand(small_model, box_loss, expected):
    if box_loss == "giou":
        pytest.importorskip("tensorflow_addons", reason="needs the addons extra")
    model, _ = small_model(loss__roi__box_loss=box_loss, loss__roi__box_beta=1)
    samples = Samples(
        None, tf.constant([[[0.0, 0, 10, 10]] * 3]), tf.constant([[2, 0, -1]]), tf.constant([[[5.0, 0, 15, 10]] * 3])
    )
    predictions = Predictions(tf.math.log([[0.25, 0.25, 0.5]] * 3), tf.zeros([3, 3, 4]))
    losses = model.roi_heads.stage.compute_losses(predictions, samples)
    assert float(losses["roi_class"]) == pytest.approx((math.log(2) + math.log(4)) / 2)
    assert float(losses["roi_box"]) == pytest.approx(expected / 2)


def test_a_second_pass_starts_from_the_first_one_s_boxes_and_their_scores_are_averaged(small_model, batch):
    model, _ = small_model(detect__passes=2, detect__soft_nms=0)
    heads, sizes = model.roi_heads, batch.images.sizes
    heads.stage.predictor.deltas.bias.assign([2, 0, 0, 0])  # a fifth of the width to the right
    heads.stage.predictor.deltas.kernel.assign(tf.zeros_like(heads.stage.predictor.deltas.kernel))
    maps = model.first_stage(batch.images)[0].roi
    first, second = (tf.constant([[[left, 5.0, left + 20, 40]]] * 2) for left in (10, 14))
    found = heads(maps, Regions(first, tf.ones([2, 1], tf.bool)), sizes, score_floor=0.0)
    each = [tf.nn.softmax(heads.stage(maps, boxes).logits)[0, 0, 1:].numpy() for boxes in (first, second)]
    assert np.abs(each[0] - each[1]).min() > 1e-5
    np.testing.assert_allclose(found.boxes[0, :2], [[18, 5, 38, 40]] * 2, atol=1e-4)
    np.testing.assert_allclose(found.scores[0, :2], np.mean(each, axis=0)[found.class_ids[0, :2]], atol=1e-6)
