"""The Python API for detecting: `load`, and the `Detector` that it gives."""

from tfdet.api.detector import Detector, Stream
from tfdet.api.loading import load, model_settings, open_detector

__all__ = ["Detector", "Stream", "load", "model_settings", "open_detector"]
