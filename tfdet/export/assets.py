"""What an export says about itself. The graph needs none of these files."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import tensorflow as tf
from google.protobuf.text_encoding import CEscape

from tfdet.config import Settings, to_yaml
from tfdet.core.backend import FEATURES
from tfdet.core.chunking import Limits
from tfdet.core.files import write_json, write_text
from tfdet.core.thresholds import Thresholds
from tfdet.models.convolutions import WinogradConv
from tfdet.models.detector import DetectionModel
from tfdet.models.weights import walk
from tfdet.pipeline.inference import Inference
from tfdet.pipeline.video import VideoInference
from tfdet.runs.exports import DESCRIPTION_FILE, FORMAT


def describe(inference: Inference | VideoInference, trained: Settings, thresholds: Thresholds) -> dict[str, Any]:
    sizing, detect = inference.settings.input, inference.settings.detect
    description = {
        "format": FORMAT,
        "kind": "image",
        "classes": list(inference.classes),
        **thresholds.as_json(inference.classes),
        "score_floor": detect.score_floor,
        "max_detections": detect.max_merged if sizing.tile else detect.max_detections,
        "tile": sizing.tile_side,
        **inference.capacity._asdict(),
        "precision": inference.settings.precision,
        "convolution": convolution_of(inference.model),
        "max_pixels": sizing.max_pixels,
        FEATURES: inference.with_features().has_features,
    }
    if isinstance(inference, VideoInference):
        window = inference.model.window
        trained_window = trained.video.window if trained.has_effect("video.window") else window
        description |= {"kind": "video", **_limits(inference)._asdict()}
        description |= {"window": window, "trained_window": trained_window}
    return description


def convolution_of(model: DetectionModel) -> str:
    """What the setting `convolution` came to. A narrow model has no use for Winograd's method."""
    return "winograd" if any(isinstance(layer, WinogradConv) for _, layer in walk(model)) else "direct"


def _limits(inference: VideoInference) -> Limits:
    video, reach = inference.settings.video, inference.model.window // 2
    if inference.settings.has_effect("video.interval"):
        return Limits(video.span, 0, 0, video.interval)
    remembers = bool(tf.nest.flatten(inference.model.initial_state()))
    return Limits(video.span, reach + (video.memory if remembers else 0), reach, 1)


def write_assets(
    folder: Path, inference: Inference | VideoInference, category_ids: Sequence[int], description: Mapping[str, Any]
) -> None:
    write_json(folder / DESCRIPTION_FILE, description)
    write_text(folder / "assets" / "settings.yaml", to_yaml(inference.settings))
    if isinstance(inference, VideoInference):
        return
    items = (
        f'item {{\n  id: {number}\n  name: "{CEscape(name, as_utf8=True)}"\n}}\n'
        for number, name in zip(category_ids, inference.classes, strict=True)
    )
    write_text(folder / "assets" / "label_map.pbtxt", "".join(items))
