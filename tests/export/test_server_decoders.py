"""No image file may end the pinned server's process. TFDET_DECODER_SEEDS=N tries N times as many files."""

import json
import os
import subprocess
from pathlib import Path

import numpy as np
import pytest
import tensorflow as tf
from tensorflow.core.protobuf.saved_model_pb2 import SavedModel

from tests.image_variants import cut_files, whole_files
from tfdet.export.decoders import keep_decoders_from_grappler
from tfdet.pipeline.decode import decode_image

PYTHON = os.environ.get("TFDET_SERVER_PYTHON")


@tf.function(input_signature=[tf.TensorSpec([1], tf.string, "images")], autograph=False)
def checksum(images):
    pixels = tf.cast(tf.reshape(decode_image(images[0], True), [-1]), tf.int64)
    return {"checksum": tf.reduce_sum(pixels * tf.range(1, tf.size(pixels, tf.int64) + 1))}


def here(file):
    try:
        return str(int(checksum([file])["checksum"]))
    except tf.errors.InvalidArgumentError:
        return "refused"


@pytest.mark.skipif(not PYTHON, reason="set TFDET_SERVER_PYTHON to an interpreter with tests/server-requirements.txt")
def test_the_servers_decoders_survive_and_agree_with_ours(tmp_path):
    random = np.random.default_rng(0)
    whole = [each for seed in range(int(os.environ.get("TFDET_DECODER_SEEDS", "1"))) for each in whole_files(seed)]
    cut = [(f"{name}, cut at {len(part)}", part) for name, file in whole for part in cut_files(file, random, 1)]
    names, files = zip(*whole, *cut, strict=True)
    tf.saved_model.save(tf.Module(), str(tmp_path), signatures={"serving_default": checksum})
    saved = SavedModel.FromString((tmp_path / "saved_model.pb").read_bytes())
    keep_decoders_from_grappler(saved.meta_graphs[0].graph_def)  # as in an export
    (tmp_path / "saved_model.pb").write_bytes(saved.SerializeToString())
    (tmp_path / "files.json").write_text(json.dumps([file.hex() for file in files]))
    command = [PYTHON, "-I", Path(__file__).parents[1] / "decode_like_the_server.py", tmp_path]
    # glibc then checks each block that is freed for writes past its end.
    checks = {"LD_PRELOAD": "libc_malloc_debug.so.0", "MALLOC_CHECK_": "3"}
    done = subprocess.run(command, capture_output=True, text=True, timeout=900, env=os.environ | checks, check=False)
    lines = done.stdout.split()
    assert done.returncode == 0, (names[len(lines) : len(lines) + 1], done.stderr[-1000:])
    assert len(lines) == len(files)
    assert [name for (name, file), line in zip(whole, lines, strict=False) if line != here(file)] == []
