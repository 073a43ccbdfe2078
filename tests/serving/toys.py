"""Tiny SavedModels whose answers can be worked out by hand, and a server process to put them in."""

import io
import json
import os
import shutil
import subprocess
import sys
import time
from contextlib import contextmanager
from pathlib import Path
from types import SimpleNamespace

import httpx
import tensorflow as tf
from PIL import Image
from tensorflow_serving.apis.prediction_log_pb2 import PredictionLog
from websockets.sync.client import connect

ROOT = Path(__file__).resolve().parents[2]
REFUSAL = "The file is not an image."
SERVE = [sys.executable, "-m", "tfdet.serve"]


def signature(**specs):
    return tf.function(input_signature=[tf.TensorSpec(shape, dtype, name) for name, (shape, dtype) in specs.items()])


def wait(seconds):
    start = tf.timestamp()
    return tf.while_loop(lambda now: now < start + seconds, lambda _: [tf.timestamp()], [start])[0] - start


def save_arithmetic(folder):
    """y = x / 2 + 2, and a signature for each corner of the protocol."""
    module = tf.Module()
    module.offset = tf.Variable(2.0)
    floats = ([None], tf.float32)
    signatures = {
        "serving_default": signature(x=floats)(lambda x: {"y": x / 2 + module.offset}),
        "pair": signature(a=floats, b=floats)(lambda a, b: {"sum": a + b, "product": a * b}),
        "same": signature(x=floats)(lambda x: {"y": x}),
        "uneven": signature(x=floats)(lambda x: {"once": x, "twice": tf.concat([x, x], 0)}),
        "total": signature(x=floats)(lambda x: {"y": tf.reduce_sum(x)}),
        "count": signature(n=([None], tf.int32))(lambda n: {"next": n + 1}),
        "text": signature(s=([None], tf.string))(lambda s: {"text": s, "raw_bytes": s}),
        "half_in": signature(x=([None], tf.float16))(lambda x: {"y": tf.cast(x, tf.float32)}),
        "half_out": signature(x=floats)(lambda x: {"y": tf.cast(x, tf.float16)}),
    }
    tf.saved_model.save(module, str(folder), signatures)


def save_detector(folder, classes, threshold=0.5, **facts):
    """Finds the last class over the whole picture at 0.75, and the first in a corner at 0.25. Takes PNG only."""
    module = tf.Module()
    module.calls = tf.Variable(0)

    @signature(images=([None], tf.string))
    def detect(images):
        is_png = tf.reduce_all(tf.strings.substr(images, 0, 4) == b"\x89PNG")
        with tf.control_dependencies([tf.Assert(is_png, [REFUSAL])]):  # Or reading the header could fail first.
            images = tf.identity(images)
        module.calls.assign_add(1)
        # The header's width and height, as big-endian numbers.
        sizes = tf.cast(tf.io.decode_raw(tf.strings.substr(images, 16, 8), tf.int32, little_endian=False), tf.float32)
        whole, count = tf.pad(sizes, [[0, 0], [2, 0]]), tf.size(images)
        return {
            "boxes": tf.stack([whole, whole / 2, whole * 0], 1),
            "scores": tf.tile([[0.75, 0.25, 0.0]], [count, 1]),
            "labels": tf.tile([[classes[-1], classes[0], ""]], [count, 1]),
            "class_ids": tf.tile([[len(classes) - 1, 0, -1]], [count, 1]),
            "num_detections": tf.fill([count], 2),
        }

    text = json.dumps({"format": 1, "kind": "image", "classes": classes, "threshold": threshold, **facts})
    signatures = {
        "serving_default": detect,
        "describe": signature(request=([None], tf.string))(lambda r: {"description": tf.fill(tf.shape(r), text)}),
        "calls": signature(x=([], tf.int32))(lambda x: {"calls": module.calls + x}),
        "slow": signature(seconds=([], tf.float64))(
            lambda seconds: {"calls": module.calls.assign_add(1000), "waited": wait(seconds)}
        ),
    }
    tf.saved_model.save(module, str(folder), signatures)
    write_warm_up(folder, png(4, 4))


def write_warm_up(folder, image):
    log = PredictionLog()
    log.predict_log.request.inputs["images"].CopyFrom(tf.make_tensor_proto([image]))
    (folder / "assets.extra").mkdir(exist_ok=True)
    with tf.io.TFRecordWriter(str(folder / "assets.extra" / "tf_serving_warmup_requests")) as writer:
        writer.write(log.SerializeToString())


def publish(source, base, number):
    shutil.copytree(source, base / "incoming").rename(base / str(number))


def png(width, height):
    buffer = io.BytesIO()
    Image.new("L", (width, height)).save(buffer, "PNG")
    return buffer.getvalue()


def eventually(check, seconds=120):
    deadline = time.monotonic() + seconds
    while not (result := check()):
        assert time.monotonic() < deadline, "gave up waiting"
        time.sleep(0.05)
    return result


def serving(base, real=False, more=(), token=""):
    """`tfdet serve` on free ports. Naming a host is what chooses the built-in server."""
    return _running([base, *more, *([] if real else ["--host", "127.0.0.1"])], base.parent / "log.txt", base, token)


def gateway(folder, *addresses):
    return _running(addresses, folder / "gateway.txt", None, "")


@contextmanager
def streaming(address, query="", headers=None):
    """A function from a message to its reply."""

    def ask(message):
        socket.send(message)
        return json.loads(socket.recv(120))

    with connect(f"ws{address.removeprefix('http')}:stream{query}", additional_headers=headers, proxy=None) as socket:
        yield ask


@contextmanager
def _running(arguments, log, base, token):
    words = [*SERVE, *arguments, "--port", "0", "--rest-api-port", "0"]
    environment = {**os.environ, "PYTHONPATH": str(ROOT), "TFDET_SERVE_TOKEN": token}
    environment.pop("TF_CPP_MIN_LOG_LEVEL", None)  # set, it would bring TensorFlow's start-up noise back
    with (
        log.open("w") as errors,
        subprocess.Popen(words, stdout=subprocess.PIPE, stderr=errors, text=True, env=environment) as process,
        httpx.Client(trust_env=False, timeout=120, headers=token and {"Authorization": f"Bearer {token}"}) as http,
    ):

        def answers():
            assert process.poll() is None, log.read_text()
            try:
                return http.get(rest).is_success
            except httpx.ConnectError:
                return False

        try:
            rest, grpc = process.stdout.readline().strip(), base and process.stdout.readline().strip()
            assert rest, log.read_text()
            eventually(answers)
            target = grpc and grpc.split("/")[2]
            yield SimpleNamespace(rest=rest, grpc=grpc, target=target, http=http, base=base, process=process, log=log)
        finally:
            process.kill()
