"""The contract in export/README.md."""

import io
import json
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import tensorflow as tf
import yaml
from PIL import Image
from tensorflow.core.protobuf.saved_model_pb2 import SavedModel

import tfdet
from tfdet.core.refusals import reason
from tfdet.runs import Run
from tfdet.runs.exports import open_export


def jpeg(width, height, orientation=1):
    exif, file = Image.Exif(), io.BytesIO()
    exif[0x112] = orientation
    Image.new("RGB", (width, height)).save(file, "JPEG", exif=exif)
    return file.getvalue()


def detect(servable, *files, **options):
    return servable.run("serving_default", {"images": np.array(files, object)}, **options)


def test_the_signatures_declare_their_names_types_and_shapes(toy):
    def declared(infos):
        return {name: (tf.as_dtype(i.dtype).name, [d.size for d in i.tensor_shape.dim]) for name, i in infos.items()}

    scores = ("float32", [-1, 2])
    assert {name: (declared(one.inputs), declared(one.outputs)) for name, one in toy.signatures.items()} == {
        "serving_default": (
            {"images": ("string", [-1])},
            {
                "boxes": ("float32", [-1, 2, 4]),
                "scores": scores,
                "labels": ("string", [-1, 2]),
                "class_ids": ("int32", [-1, 2]),
                "num_detections": ("int32", [-1]),
            },
        ),
        "object_detection_api": (
            {"input_tensor": ("uint8", [-1, -1, -1, 3])},
            {
                "detection_boxes": ("float32", [-1, 2, 4]),
                "detection_scores": scores,
                "detection_classes": scores,
                "num_detections": ("float32", [-1]),
            },
        ),
        "describe": ({"request": ("string", [-1])}, {"description": ("string", [-1])}),
    }


def test_boxes_are_in_each_images_own_upright_pixels(toy):
    reply = detect(toy, jpeg(200, 100), jpeg(200, 100, orientation=6))
    np.testing.assert_allclose(reply["boxes"], [[[20, 25, 100, 75], [0] * 4], [[10, 50, 50, 150], [0] * 4]], atol=1e-4)
    np.testing.assert_allclose(reply["scores"], [[0.6, 0]] * 2)
    assert reply["labels"].tolist() == [['chien "é"'.encode(), b""]] * 2
    assert reply["class_ids"].tolist() == [[1, -1]] * 2
    assert reply["num_detections"].tolist() == [1, 1]


def test_the_object_detection_api_has_fractions_y_first_and_category_ids(toy):
    reply = toy.run("object_detection_api", {"input_tensor": np.zeros((2, 100, 200, 3), np.uint8)})
    np.testing.assert_allclose(reply["detection_boxes"], [[[0.25, 0.1, 0.75, 0.5], [0] * 4]] * 2, atol=1e-6)
    np.testing.assert_allclose(reply["detection_scores"], [[0.6, 0]] * 2)
    assert reply["detection_classes"].tolist() == [[18, 0]] * 2
    assert reply["num_detections"].tolist() == [1, 1]


def test_describe_and_the_assets_say_the_same(toy, toy_export):
    expected = {"format": 1, "kind": "image", "classes": ["cat", 'chien "é"'], "threshold": 0.25}
    expected |= {"thresholds": dict.fromkeys(expected["classes"], 0.25)}
    expected |= {"score_floor": 0.05, "max_detections": 2, "features": False, "max_pixels": 64_000_000}
    expected |= {"max_proposals": 1000, "precision": "float32", "convolution": "direct"}
    expected |= {"tile": 0, "max_tile_detections": None, "usual_pixels": 80 * 80}
    reply = toy.run("describe", {"request": np.array([b"", b"anything"], object)})
    assert [json.loads(text) for text in reply["description"]] == [expected] * 2
    assert json.loads((toy_export / "assets/description.json").read_bytes()) == expected
    assert yaml.safe_load((toy_export / "assets/settings.yaml").read_bytes())["precision"] == "float32"
    assert 'id: 18\n  name: "chien \\"é\\""' in (toy_export / "assets/label_map.pbtxt").read_text("utf-8")


def test_no_images_give_no_rows(toy):
    assert detect(toy)["boxes"].shape == (0, 2, 4)


@pytest.mark.parametrize(
    ("signature", "name", "value", "expected"),
    [
        ("serving_default", "images", np.array(jpeg(8, 8), object), "list of image files, but its shape is ()"),
        ("serving_default", "images", np.array([[jpeg(8, 8)]], object), "but its shape is (1, 1)"),
        ("serving_default", "images", np.array([jpeg(8, 8), b"text"], object), "1 of the call (from 0): The file"),
        ("serving_default", "images", np.array([jpeg(80, 80)[:-60]], object), "damaged or cut short"),
        ("object_detection_api", "input_tensor", np.zeros((8, 8, 3)), "but its shape is (8, 8, 3)"),
        ("object_detection_api", "input_tensor", np.zeros((1, 8, 8, 4)), "but its shape is (1, 8, 8, 4)"),
        ("object_detection_api", "input_tensor", np.zeros(()), "but its shape is ()"),
        ("object_detection_api", "input_tensor", np.zeros((1, 0, 8, 3)), "8 x 0 pixels"),
        ("object_detection_api", "input_tensor", np.zeros((0, 8001, 8000, 3)), "8000 x 8001 pixels"),
        ("describe", "request", np.array(b"", object), "but its shape is ()"),
        ("describe", "other", np.array([b""], object), "'request' is missing"),
        ("other", "request", np.array([b""], object), "no signature 'other'"),
    ],
)
def test_bad_input_is_refused_with_a_reason(toy, signature, name, value, expected):
    with pytest.raises(tf.errors.InvalidArgumentError) as caught:
        toy.run(signature, {name: value})
    assert expected in reason(caught.value)


def test_a_call_may_choose_outputs_and_have_a_deadline(toy):
    assert list(detect(toy, jpeg(8, 8), outputs=["scores"], timeout=600)) == ["scores"]
    with pytest.raises(tf.errors.DeadlineExceededError):
        detect(toy, *[jpeg(1000, 1000)] * 1000, timeout=0)


def test_calls_from_several_threads_do_not_mix(toy):
    widths = range(100, 260, 10)
    with ThreadPoolExecutor(8) as pool:
        rights = list(pool.map(lambda width: detect(toy, jpeg(width, 100))["boxes"][0, 0, 2], widths))
    np.testing.assert_allclose(rights, np.array(widths) / 2, atol=1e-3)


def test_pythons_own_loader_reads_it_too(toy_export):
    reply = tf.saved_model.load(str(toy_export)).signatures["serving_default"](images=tf.constant([jpeg(200, 100)]))
    np.testing.assert_allclose(reply["boxes"][0, 0], [20, 25, 100, 75], atol=1e-4)


def test_a_real_export_finds_what_its_run_finds_whatever_shares_the_request(
    tiny_export, tiny_files, tiny_replies, assert_same
):
    assert len({Image.open(path).size for path in tiny_files}) == 3
    export, files = open_export(tiny_export.parent), [path.read_bytes() for path in tiny_files]
    together = export.predict(files)
    for row, file in enumerate(files):
        alone = export.predict([file])
        assert_same(alone, tiny_replies[row])
        for name, values in alone.items():
            np.testing.assert_array_equal(together[name][row], values[0])
    with pytest.raises(tfdet.Error, match=r"^The image file is empty\.$"):
        export.predict([b""])


def test_the_weights_are_constants_and_stored_once(tiny_run, tiny_export):
    weights = sum(values.nbytes for values in Run.open(tiny_run).weights().values())
    content = (tiny_export / "saved_model.pb").read_bytes()
    assert weights < len(content) < 1.1 * weights
    assert not any("Variable" in node.op for node in SavedModel.FromString(content).meta_graphs[0].graph_def.node)


def test_a_run_and_its_export_stretch_16_bits_alike(tiny_run, tiny_export, tiny_files):
    pixels = np.array(Image.open(tiny_files[0]))
    pixels[0, :2] = [[0], [255]]
    for model in (tiny_run, tiny_export):
        detector = tfdet.load(model)
        plain, deep = (detector.detect(each, threshold=0)[0] for each in (pixels, pixels.astype(np.uint16) * 8 + 1000))
        assert list(deep) == list(plain) != []


def test_features_come_only_from_their_own_signature_and_are_the_runs(tiny_export, tiny_run, tiny_files):
    files, export = [tiny_files[0].read_bytes()], open_export(tiny_export)
    plain, full = export.predict(files), export.with_features().predict(files)
    expected = Run.open(tiny_run).inference({"precision": "float32"}).with_features().predict(files)["features"]
    assert full.keys() - plain.keys() == {"features"} and full["features"].shape == (1, 20, 128)
    np.testing.assert_array_equal(full["boxes"], plain["boxes"])
    np.testing.assert_allclose(full["features"][0, 0], expected[0, 0], rtol=1e-3, atol=1e-3)
    assert expected[0, 0].any()


def test_an_export_without_features_is_linked_by_its_boxes(toy_export):
    found = tfdet.load(toy_export).detect_video([jpeg(200, 100)] * 2, link=True)
    assert [it.tracks.tolist() for it in found] == [[1], [1]]
