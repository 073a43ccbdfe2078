"""The few settings that OWL-ViT obeys. Its network and its input size come with its weights."""

from collections.abc import Iterable

from tfdet.config.layers import resolve
from tfdet.config.settings import Settings
from tfdet.core.errors import Error

THRESHOLD = 0.2
"""OWL-ViT's scores are low. docs/pretrained.md says how this and the floor were chosen."""
_SCORE_FLOOR = 0.01
_OBEYED = ("precision", "input.autocontrast", "detect.score_floor", "detect.nms_iou", "detect.max_detections")


def default_settings(side: int = 768) -> Settings:
    sizing = {"min_size": side, "max_size": side, "autocontrast": True}
    return resolve({"input": sizing, "detect.score_floor": _SCORE_FLOOR})


def check_obeyed(keys: Iterable[str]) -> None:
    for key in keys:
        if key not in _OBEYED:
            why = ", which resizes every image to one square size" * key.startswith("input.")
            raise Error(f"{key} means nothing to OWL-ViT{why}. It takes {', '.join(_OBEYED)}.")
