"""The few settings that OWL-ViT obeys. Its network and its input size come with its weights."""

from collections.abc import Iterable

from tfdet.core.errors import Error

QUERIES = "heads/queries"
"""The stored name of the weight that has a row for each class."""
THRESHOLD = 0.2
"""OWL-ViT's scores are low. docs/pretrained.md says how this and the floor were chosen."""
_IN_SELECTION = ("detect.score_floor", "detect.nms_iou", "detect.soft_nms", "detect.max_detections")
_ALWAYS = ("precision", "input.autocontrast", "input.max_pixels", *_IN_SELECTION)
_IN_DETECTION = (*_ALWAYS, "input.tile", "detect.max_merged")
_IN_TRAINING = (*_ALWAYS, "seed", "adapt", "data.*", "train.*", "augment.flip", "loss.difficult", "model.type")


def check_obeyed(keys: Iterable[str], *, training: bool = False) -> None:
    obeyed = _IN_TRAINING if training else _IN_DETECTION
    for key in keys:
        if key not in obeyed and f"{key.partition('.')[0]}.*" not in obeyed:
            why = ", which resizes every image to one square size" * key.startswith("input.")
            why = " in training, which is on whole pictures" if key in _IN_DETECTION else why
            raise Error(f"{key} means nothing to OWL-ViT{why}. It takes {', '.join(obeyed)}.")
