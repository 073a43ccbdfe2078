"""The requests that a server replays before it offers a version, so that no caller waits for the graph's set-up."""

import io
import math
import tempfile
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import tensorflow as tf
from PIL import ImageChops
from tensorflow_serving.apis.prediction_log_pb2 import PredictionLog

from tfdet.config.inputs import InputSettings
from tfdet.config.settings import Settings
from tfdet.core.files import replacing
from tfdet.core.images import find_images, open_upright
from tfdet.data.demo import write_images
from tfdet.runs.servable import WARM_UP_FILE

_MOST_HEIGHT = 1500


def sample_images(sizing: InputSettings) -> list[bytes]:
    """Generated JPEG files of more than one size. The first is a 4:3 photo at the network's size, or two tiles."""
    height = min(sizing.tile_side, _MOST_HEIGHT) if sizing.tile else min(sizing.min_size, sizing.max_size * 3 // 4)
    height = min(height, math.isqrt(sizing.max_pixels * 3 // 4))
    with tempfile.TemporaryDirectory() as folder:
        write_images(Path(folder), count=3, size=(height * 4 // 3, height))
        return [path.read_bytes() for path in find_images(folder)[::2]]


def sample_clip(settings: Settings) -> list[bytes]:
    """Two frames, where a call may have two: the first sample image, and the same a little further along."""
    first, second = sample_images(settings.input)[0], io.BytesIO()
    ImageChops.offset(open_upright(first), 6, 4).save(second, "JPEG")
    return [first, second.getvalue()][: settings.video.span]


def write_requests(folder: Path, sample: bytes) -> None:
    pixels = np.asarray(open_upright(sample))[None]
    _write(folder, {"serving_default": {"images": [sample]}, "object_detection_api": {"input_tensor": pixels}})


def write_video_requests(folder: Path, clip: Sequence[bytes]) -> None:
    """A server that batches refuses two frames with one state, and so does not load the version.

    That is wanted: it would join different callers' frames into one clip.
    """
    _write(folder, {"serving_default": {"frames": clip}, "stream": {"frames": clip, "state_bytes": [b""]}})


def _write(folder: Path, requests: Mapping[str, Mapping[str, Any]]) -> None:
    """One for each signature, since TensorFlow optimises each on its first call."""
    with replacing(folder / WARM_UP_FILE) as file, tf.io.TFRecordWriter(str(file)) as writer:
        for signature, inputs in {**requests, "describe": {"request": [b""]}}.items():
            log = PredictionLog()
            log.predict_log.request.model_spec.signature_name = signature
            for name, value in inputs.items():
                log.predict_log.request.inputs[name].CopyFrom(tf.make_tensor_proto(value))
            writer.write(log.SerializeToString())
