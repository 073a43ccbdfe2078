"""The Python API for detecting: `load`, and the `Detector` that it gives."""

from tfdet.api.detector import Detector
from tfdet.api.loading import load, model_settings, open_detector
from tfdet.api.stream import Stream

__all__ = ["Detector", "Stream", "load", "model_settings", "open_detector"]
