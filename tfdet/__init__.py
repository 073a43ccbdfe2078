"""Object detection in TensorFlow and Keras.

    import tfdet
    detector = tfdet.load("runs/cells")
    (found,) = detector.detect(["slide.jpg"])

The names in ``__all__`` and `tfdet.extend` are the public API. Every other submodule is internal.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from tfdet.core.errors import Error

if TYPE_CHECKING:
    from tfdet.api import Detector, Stream, load
    from tfdet.core.detections import Detections
    from tfdet.train.api import fit
    from tfdet.train.keras_api import build_model, dataset

__version__ = "0.2.0"
__all__ = ["Detections", "Detector", "Error", "Stream", "build_model", "dataset", "fit", "load"]

# Imported on first use, so that `--help` pays for none of them.
_HOMES = {
    "Detections": "tfdet.core.detections",
    "Detector": "tfdet.api",
    "Stream": "tfdet.api",
    "build_model": "tfdet.train.keras_api",
    "dataset": "tfdet.train.keras_api",
    "fit": "tfdet.train.api",
    "load": "tfdet.api",
}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'tfdet' has no attribute {name!r}")
    return getattr(import_module(_HOMES[name]), name)


def __dir__() -> list[str]:
    return [*__all__, "__version__"]
