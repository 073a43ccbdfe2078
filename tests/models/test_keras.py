"""Every detector is a Keras model: it takes tensors, has a summary and a config, and saves and reloads."""

import json
import zipfile

import keras
import numpy as np
import pytest
import tensorflow as tf

import tfdet
from tests.promises.small import SMALL
from tfdet.config.parts import ROI_HEADS, TEMPORAL_METHODS
from tfdet.models.weights import get_weights, named_variables

SIZES = {"window": 3, "pool": 2, "memory": 2, "support_proposals": 8, "top_proposals": 4, "interval": 2}
SETTINGS = SMALL | {"video": SIZES, "model.flow": {"width": 2, "embedding": 4}}
KINDS = [(kind, "standard") for kind in (*TEMPORAL_METHODS, "examples.my_parts.aggregator:Echo")]
KINDS += [(kind, heads) for kind in ("faster_rcnn", "mega") for heads in ROI_HEADS if heads != "standard"]
PIXELS = np.random.default_rng(0).integers(0, 256, (2, 100, 140, 3), np.uint8)


def build(**changes):
    return tfdet.build_model(["cat", "dog"], settings=SETTINGS | changes)


@pytest.mark.parametrize(("kind", "heads"), KINDS)
def test_call_summary_config_save_and_reload(kind, heads, tmp_path):
    model = build(**{"model.type": kind, "model.roi.type": heads})
    # Other weights than the seed gives, or a model that was only built again would pass.
    random = np.random.default_rng(1)
    for weight in model.trainable_weights:
        weight.assign_add(random.normal(0, 0.01, weight.shape).astype(np.float32))
    found = model(PIXELS)
    assert {name: tuple(value.shape) for name, value in found.items()} == {
        "boxes": (2, 8, 4),
        "scores": (2, 8),
        "class_ids": (2, 8),
        "num_detections": (2,),
    }
    # The network saw 64 x 89 pixels.
    assert min(found["num_detections"]) > 0 and 89 < np.max(found["boxes"][..., 2]) <= 140

    lines = []
    model.summary(print_fn=lambda text, **_: lines.append(text))
    assert "?" not in "".join(lines) and "(1, 16, 16, 8)" in "".join(lines)

    config = json.loads(json.dumps(model.get_config()))
    assert type(model).from_config(config).settings == model.settings

    model.save(tmp_path / "model.keras")
    loaded = keras.saving.load_model(tmp_path / "model.keras")
    assert (type(loaded), loaded.classes, loaded.settings) == (type(model), ("cat", "dog"), model.settings)
    np.testing.assert_equal(get_weights(loaded), get_weights(model))

    if (kind, heads) not in (("faster_rcnn", "standard"), ("rdn", "standard")):
        return  # What follows has one path for image models and one for video models, and each takes a trace.
    # As a MODEL, through the path that commands take, it finds what the call found.
    detections = tfdet.load(tmp_path / "model.keras", settings={"precision": "float32"}).detect_video(PIXELS, 0)
    for row, one in enumerate(detections):
        assert len(one) == found["num_detections"][row]
        np.testing.assert_allclose(one.boxes, found["boxes"][row, : len(one)], atol=0.05)


def test_predict_and_a_traced_call_equal_the_eager_one():
    model = build()
    expected = model(PIXELS)["boxes"]
    np.testing.assert_allclose(model.predict(PIXELS, verbose=0)["boxes"], expected, atol=0.01)
    np.testing.assert_allclose(tf.function(model)(PIXELS.astype(np.float32))["boxes"], expected, atol=0.01)


def test_pixels_of_the_wrong_shape_are_named():
    with pytest.raises(tfdet.Error, match=r"images, height, width, 3"):
        build()(PIXELS[0])


def test_keras_s_fit_lowers_the_loss_on_plain_arrays_and_the_optimiser_is_saved(tmp_path):
    pixels = np.zeros((2, 128, 128, 3), np.uint8)
    pixels[0, 20:80, 30:110] = 255
    labels = {"boxes": np.float32([[[30, 20, 110, 80]], [[0, 0, 0, 0]]]), "class_ids": np.int64([[1], [-1]])}
    model = build()
    model.compile(optimizer=keras.optimizers.AdamW(5e-3))
    data = tf.data.Dataset.from_tensors((pixels, labels)).repeat()
    losses = model.fit(data, epochs=3, steps_per_epoch=50, verbose=0).history["loss"]
    assert losses[-1] < losses[0] / 2
    found = model(pixels)
    assert found["class_ids"][0, 0] == 1
    np.testing.assert_allclose(found["boxes"][0, 0], [30, 20, 110, 80], atol=12)
    model.save(tmp_path / "model.keras")
    assert keras.saving.load_model(tmp_path / "model.keras").optimizer.iterations == 150


def test_a_keras_file_that_is_damaged_foreign_or_newer_is_named(tmp_path):
    build().save(tmp_path / "good.keras")
    with zipfile.ZipFile(tmp_path / "good.keras") as good:
        parts = {name: good.read(name) for name in good.namelist()}

    def write(name, **changes):
        with zipfile.ZipFile(tmp_path / name, "w") as archive:
            for part, content in (parts | changes).items():
                archive.writestr(part, content)

    write("newer.keras", **{"config.json": parts["config.json"].replace(b'"format": 1', b'"format": 2')})
    write("weights.keras", **{"model.weights.h5": parts["model.weights.h5"][:5000]})
    (tmp_path / "cut.keras").write_bytes((tmp_path / "good.keras").read_bytes()[:5000])
    keras.Sequential([keras.Input([1]), keras.layers.Dense(1)]).save(tmp_path / "foreign.keras")
    for name, cause in {"newer": "Upgrade", "weights": "damaged", "cut": "damaged", "foreign": "not describe"}.items():
        with pytest.raises(tfdet.Error, match=f"{name}.keras.*{cause}"):
            tfdet.load(tmp_path / f"{name}.keras")


def test_frozen_layers_stay_frozen_through_a_config():
    model = build(**{"train.frozen_stages": 3})
    model.backbone.convs[0].trainable, model.rpn.trainable = True, False
    trained = [
        [name for name, weight in named_variables(each).items() if weight.trainable]
        for each in (model, type(model).from_config(model.get_config()))
    ]
    assert trained[0] == trained[1] and "backbone/conv2d/kernel" in trained[0] and "rpn/hidden/bias" not in trained[0]


def test_predict_takes_a_long_array_as_one_clip(monkeypatch):
    monkeypatch.setattr(keras.Model, "predict", lambda model, frames, batch_size: batch_size)
    assert build(**{"model.type": "single_frame"}).predict(np.zeros((40, 8, 8, 3))) == 40


def test_keras_s_global_policy_decides_the_precision():
    before = keras.config.dtype_policy()
    keras.config.set_dtype_policy("mixed_float16")
    try:
        assert (build(precision="auto").compute_dtype, build().compute_dtype) == ("float16", "float32")
    finally:
        keras.config.set_dtype_policy(before)


@pytest.mark.parametrize("classes", ["cat", {"cat", "dog"}, {"cat": 1, "dog": 0}, ["cat", "cat"], [], 3])
def test_classes_without_one_order_are_refused(classes):
    with pytest.raises(tfdet.Error, match="class"):
        tfdet.build_model(classes)


def test_class_ids_that_count_from_one_are_named():
    model = build()
    model.compile("sgd", run_eagerly=True)
    with pytest.raises(tf.errors.InvalidArgumentError, match="count from 0"):
        model.test_on_batch(PIXELS, {"boxes": np.float32([[[0, 0, 9, 9]]] * 2), "class_ids": np.int32([[1], [2]])})
