"""Exports in the C++ loader of the pinned server's TensorFlow, which is older than ours, and without tfdet."""

import json
import os
import re
import subprocess
from pathlib import Path

import keras
import numpy as np
import pytest
import tensorflow as tf
from PIL import Image, ImageOps
from tensorflow.core.protobuf.saved_model_pb2 import SavedModel

from tfdet.config import resolve
from tfdet.export.warm_up import sample_images, write_requests
from tfdet.runs import Run

TESTS = Path(__file__).parents[1]
PYTHON = os.environ.get("TFDET_SERVER_PYTHON")

pytestmark = pytest.mark.skipif(
    not PYTHON, reason="set TFDET_SERVER_PYTHON to an interpreter with tests/server-requirements.txt installed"
)


def load(version, reply, *images):
    command = [PYTHON, "-I", TESTS / "load_like_the_server.py", version, reply, *images]
    return subprocess.run(command, capture_output=True, text=True, timeout=900, check=False)


def test_the_servers_loader_gives_the_runs_detections(
    tiny_run, tiny_export, tiny_files, tiny_replies, tmp_path, assert_same
):
    # The same picture through each decoder that keeps its pixels, since those are the older TensorFlow's too.
    picture = Image.open(tiny_files[0])
    copies = [tmp_path / name for name in ("a.png", "a.bmp", "a.webp", "animated.webp")]
    for path in copies[:-1]:
        picture.save(path, lossless=True)
    picture.save(copies[-1], lossless=True, save_all=True, append_images=[picture.rotate(30)])
    # A turned JPEG and a GIF, each followed by a PNG of what Pillow sees in it.
    pairs = [tmp_path / name for name in ("turned.jpg", "turned.png", "few.gif", "few.png")]
    exif = Image.Exif()
    exif[0x112] = 6
    picture.transpose(Image.Transpose.ROTATE_90).save(pairs[0], exif=exif)
    picture.save(pairs[2])
    for source, seen in (pairs[:2], pairs[2:]):
        ImageOps.exif_transpose(Image.open(source)).convert("RGB").save(seen)
    done = load(tiny_export, tmp_path / "reply.json", *pairs, *tiny_files, *copies)
    assert done.returncode == 0, done.stderr
    result = json.loads((tmp_path / "reply.json").read_bytes())
    (pinned,) = re.findall(r"^tensorflow-cpu==(\S+)", (TESTS / "server-requirements.txt").read_text(), re.MULTILINE)
    assert result["tensorflow"] == pinned and not result["has_tfdet"]
    turned, upright, gif, png, *replies = result["images"]
    assert_same(turned, upright)
    assert_same(gif, png)
    for reply, expected in zip(replies, [*tiny_replies, *[tiny_replies[0]] * len(copies)], strict=True):
        assert_same(reply, expected)

    # Both warm-up requests hold one picture, so their replies can be checked against each other.
    warm_up, run = result["warm_up"], Run.open(tiny_run)
    assert sorted(warm_up) == ["describe", "object_detection_api", "serving_default"]
    assert json.loads(warm_up["describe"]["description"][0])["classes"] == list(run.classes)
    api = {name: np.array(values) for name, values in warm_up["object_detection_api"].items()}
    in_our_terms = {
        "boxes": api["detection_boxes"][..., [1, 0, 3, 2]] * [128, 96, 128, 96],
        "scores": api["detection_scores"],
        "class_ids": api["detection_classes"] - 1,
        "num_detections": api["num_detections"],
    }
    assert_same(in_our_terms, warm_up["serving_default"])


def test_it_fails_on_ops_and_attributes_that_are_newer(toy_export, tmp_path):
    saved = SavedModel.FromString((toy_export / "saved_model.pb").read_bytes())
    nodes = {
        node.op: node for function in saved.meta_graphs[0].graph_def.library.function for node in function.node_def
    }
    nodes["DecodeJpeg"].attr["future_option"].b = True
    nodes["DecodePng"].op = "DecodeJxl"
    (tmp_path / "saved_model.pb").write_bytes(saved.SerializeToString())
    done = load(tmp_path, tmp_path / "reply.json")
    assert done.returncode == 1
    assert "attribute DecodeJpeg.future_option, op DecodeJxl" in done.stderr


def test_it_fails_on_a_model_that_only_python_can_load(tmp_path):
    """A Keras 3 model held by a `tf.Module` is saved with variables that a server cannot find."""

    class Holder(keras.Model):
        def __init__(self):
            super().__init__()
            self.parts = [keras.layers.Dense(1)]

        def call(self, values):
            return self.parts[0](values)

    module = tf.Module()
    module.model = Holder()
    module.model(np.zeros((1, 1), np.float32))

    @tf.function(input_signature=[tf.TensorSpec([None], tf.string, "images")], autograph=False)
    def serve(images):
        return {"scores": module.model(tf.cast(tf.strings.length(images), tf.float32)[:, None])}

    tf.saved_model.save(module, str(tmp_path / "1"), signatures={"serving_default": serve})
    write_requests(tmp_path / "1", sample_images(resolve({"input.min_size": 32}).input)[0])
    reloaded = tf.saved_model.load(str(tmp_path / "1"))
    assert reloaded.signatures["serving_default"](images=tf.constant([b"x"]))["scores"].shape == (1, 1)
    done = load(tmp_path / "1", tmp_path / "reply.json")
    assert done.returncode == 1
    assert "Could not find variable" in done.stderr
