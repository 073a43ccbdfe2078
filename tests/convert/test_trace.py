"""Through the importer, the model computes what torchvision computed. The limits are those the trace suggests."""

import numpy as np
import pytest
import tensorflow as tf

from tests.standin import share_matched, state_dict
from tfdet.config import as_layer, resolve
from tfdet.config.inputs import InputSettings
from tfdet.convert.layouts import delta_columns
from tfdet.convert.torchvision import from_torchvision
from tfdet.models.build import build_model
from tfdet.models.sizing import to_input
from tfdet.models.structures import Batch, Images, Objects
from tfdet.models.weights import named_variables, set_weights
from tfdet.ops.boxes import rescale
from tfdet.ops.matching import Matcher
from tfdet.ops.roi_align import pyramid_levels
from tfdet.ops.rows import without_batch
from tfdet.runs import Run

EVERY_CANDIDATE = {"loss.rpn.samples": 120_000, "loss.roi.samples": 517, "loss.roi.positive_fraction": 1}


@pytest.fixture(scope="module")
def trace(shared):
    return dict(np.load(shared / "reference/image/trace.npz"))


@pytest.fixture(scope="module")
def run(trace, coco_run):
    return Run.open(coco_run)


@pytest.fixture(scope="module")
def model(run):
    settings = resolve(as_layer(run.settings), EVERY_CANDIDATE, {"loss.proposals": 512, "precision": "float32"})
    model = build_model(settings, run.classes)
    set_weights(model, run.weights(), run.path)
    return model


def batch_of(trace, names):
    sizing = InputSettings(min_size=320, max_size=470)
    resized = [to_input(trace[f"{name}/image"], sizing) for name in names]
    sizes = np.array([image.shape[:2] for image in resized], np.int32)
    # Not zeros: whatever fills the padding must not matter.
    pixels = np.full((len(names), *sizes.max(axis=0), 3), 99, np.float32)
    for row, image in zip(pixels, resized, strict=True):
        row[: image.shape[0], : image.shape[1]] = image
    return Images(tf.constant(pixels), tf.constant(sizes))


def their_columns(run):
    """For each of our predictor's columns, torchvision's."""
    return np.array([0, *run.category_ids, *sorted(set(range(1, 91)) - set(run.category_ids))])


def close(actual, expected, limit):
    np.testing.assert_allclose(actual, expected, atol=limit, rtol=0)


@pytest.mark.parametrize("name", "ab")
def test_every_stage_of_inference(trace, run, model, name):
    recorded = {key[2:]: values for key, values in trace.items() if key.startswith(f"{name}/")}
    images = batch_of(trace, name)
    pixels = model.network_input(images)
    assert images.sizes[0].numpy().tolist() == recorded["resized_hw"].tolist()
    close(pixels[0, ::3, ::3], recorded["input"], 1e-5)
    stages = model.backbone(pixels)
    for level, (maps, step) in enumerate(zip(stages, (5, 3, 1, 1), strict=True), start=2):
        close(maps[0, ::step, ::step, :: maps.shape[-1] // 32], recorded[f"C{level}"], 5e-4)
    pyramid = model.neck(stages)
    for level, (maps, step) in enumerate(zip(pyramid.rpn, (3, 3, 1, 1, 1), strict=True), start=2):
        close(maps[0, ::step, ::step, ::8], recorded[f"P{level}"], 5e-4)

    levels = model.rpn(pyramid.rpn, tf.shape(pixels)[1:3])
    close(np.concatenate([level.logits[0] for level in levels]), recorded["rpn_logits"], 1e-3)
    close(np.concatenate([level.deltas[0] for level in levels])[::7], recorded["rpn_deltas"], 1e-3)
    close(np.concatenate([level.anchors for level in levels])[::7], recorded["anchors"], 0)
    proposals = model.rpn.propose(levels, images.sizes, model.detect_top_k)
    assert proposals.valid.numpy().all()
    assert share_matched([recorded["proposals"]], [proposals.boxes[0]]) >= 0.99

    boxes = tf.constant(recorded["proposals"][None])
    close(pyramid_levels(boxes[0], (4, 8, 16, 32), 224) + 2, recorded["roi_levels"], 0)
    close(model.roi_heads.stage.features.pool(pyramid.roi, boxes)[::10, :, :, ::32], recorded["roi_features"], 5e-4)
    predictions = without_batch(model.roi_heads.stage(pyramid.roi, boxes))
    columns = their_columns(run)
    close(predictions.logits, recorded["class_logits"][:, columns], 1e-3)
    close(predictions.deltas[::5].numpy().reshape(200, -1), recorded["box_deltas"][:, delta_columns(columns)], 1e-3)


@pytest.mark.parametrize(("prefix", "names"), [("", "a"), ("batch/", "ab")])
def test_detections(trace, run, model, prefix, names):
    images = batch_of(trace, names)
    found = model.detect(images)
    for row, name in enumerate(names):
        recorded = [trace[f"{prefix}{name}/det_{part}"] for part in ("boxes", "scores", "labels")]
        # Random weights also find the gaps in COCO's ids, which are no classes of ours.
        real = np.isin(recorded[2], run.category_ids)
        boxes = rescale(found.boxes[row], images.sizes[row], trace[f"{name}/image"].shape[:2])
        ours = boxes, found.scores[row], np.array(run.category_ids)[found.class_ids[row]]
        assert real.sum() > 50
        assert share_matched([part[real] for part in recorded], ours) >= 0.99


def test_training_step(trace, run, model, repeatable):
    images = batch_of(trace, "ab")
    boxes = [
        rescale(trace[f"train/{name}/gt_boxes"], trace[f"{name}/image"].shape[:2], size)
        for name, size in zip("ab", images.sizes, strict=True)
    ]
    class_ids = [[run.category_ids.index(label) for label in trace[f"train/{name}/gt_labels"]] for name in "ab"]
    batch = Batch(images, Objects(tf.stack(boxes), tf.constant(class_ids)), tf.constant([[1, 2], [3, 4]]))
    variables = {name: variable for name, variable in named_variables(model).items() if variable.trainable}
    with tf.GradientTape() as tape:
        losses = model.compute_losses(batch)
        total = sum(losses.values())
    gradients = {name: np.array(values) for name, values in tape.gradient(total, variables).items()}

    theirs = {"rpn_class": "objectness", "rpn_box": "rpn_box_reg", "roi_class": "classifier", "roi_box": "box_reg"}
    for name, loss in losses.items():
        np.testing.assert_allclose(loss, trace[f"train/loss_{theirs[name]}"], rtol=1e-4)

    anchors = tf.concat([level.anchors for level in model.first_stage(images)[1]], axis=0)
    for name, own in zip("ab", boxes, strict=True):
        matches = Matcher(0.7, 0.3, True)(own, anchors).numpy()
        close(np.minimum(matches, 0) + 1, trace[f"train/{name}/anchor_labels"], 0)

    # The importer itself puts the recorded figures under our names and in our layout.
    recorded = {name: np.full_like(values, np.nan) for name, values in state_dict().items()}
    for name, norm in zip(trace["train/grad_names"], trace["train/grad_norms"], strict=True):
        recorded[name][...] = norm
    norms = {name: values.flat[0] for name, values in from_torchvision(recorded, "norms", None).weights.items()}
    assert gradients.keys() == {name for name, norm in norms.items() if not np.isnan(norm)}
    for name, values in gradients.items():
        np.testing.assert_allclose(np.linalg.norm(values.astype(float)), norms[name], rtol=5e-3, err_msg=name)

    recorded = {name: trace.get(f"train/grad/{name}", values * np.nan) for name, values in recorded.items()}
    whole = {n: v for n, v in from_torchvision(recorded, "gradients", None).weights.items() if not np.isnan(v).any()}
    assert len(whole) == 6
    for name, values in whole.items():
        assert np.linalg.norm(gradients[name] - values) <= 3e-2 * np.linalg.norm(values), name
