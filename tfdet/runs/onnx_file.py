"""A detector in one `.onnx` file, run by ONNX Runtime. No TensorFlow here. export/README.md is the file's contract."""

import json
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from tfdet.core.capacity import Capacity
from tfdet.core.errors import Error
from tfdet.core.extras import optional
from tfdet.core.images import open_upright
from tfdet.core.thresholds import Thresholds

FORMAT = 1
INPUT, OUTPUTS = "pixels", ("boxes", "scores", "class_ids", "num_detections")
KEYS = ("format", "classes", "threshold", "thresholds", "score_floor", "preprocessing", "precision", *Capacity._fields)
"""Those of the metadata, whose values are JSON."""


def is_onnx_file(path: Path) -> bool:
    return path.suffix.lower() == ".onnx" and path.is_file()


def to_input(file: bytes, preprocessing: Mapping[str, Any]) -> tuple[np.ndarray, tuple[int, int]]:
    """The graph's input, and the upright picture's width and height."""
    from tfdet.core.images.resizing import input_size, resize

    picture, rounding = open_upright(file, preprocessing["autocontrast"]), preprocessing["rounding"]
    size = input_size(picture.size[::-1], preprocessing["min_size"], preprocessing["max_size"], rounding)
    return resize(np.asarray(picture), size, preprocessing["antialias"], rounding)[None], picture.size


class OnnxModel:
    """An `ImageBackend`."""

    def __init__(self, path: Path) -> None:
        runtime = optional("onnxruntime", "onnx")
        options = runtime.SessionOptions()
        options.log_severity_level = 3
        try:
            self._session = runtime.InferenceSession(path, options, runtime.get_available_providers())
        except Exception as error:  # Its exceptions have no common class.
            raise Error(f"{path} is damaged, or is no ONNX model: {error}") from None
        try:
            facts = {
                key: json.loads(text)
                for key, text in self._session.get_modelmeta().custom_metadata_map.items()
                if key in KEYS
            }
            if facts["format"] > FORMAT:
                raise Error(f"{path} has format {facts['format']}, and this tfdet reads up to {FORMAT}. Upgrade tfdet.")
            self.classes: tuple[str, ...] = tuple(facts["classes"])
            (self.threshold, self.thresholds), self._preprocessing = Thresholds.read(facts), facts["preprocessing"]
        except (LookupError, TypeError, ValueError):
            raise Error(f"{path} was not made by `tfdet export --format onnx`, or has lost its metadata.") from None
        self.capacity = Capacity.read(facts)

    def predict(self, files: Sequence[bytes]) -> dict[str, np.ndarray]:
        return dict(zip(OUTPUTS, map(np.concatenate, zip(*map(self._detect, files), strict=True)), strict=True))

    def _detect(self, file: bytes) -> list[np.ndarray]:
        pixels, size = to_input(file, self._preprocessing)
        boxes, *others = self._session.run(OUTPUTS, {INPUT: pixels})
        own, resized = (np.array(each * 2, np.float32) for each in (size, pixels.shape[:1:-1]))
        return [np.minimum(boxes * (own / resized), own), *others]
