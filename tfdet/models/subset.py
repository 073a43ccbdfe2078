"""An R-CNN for some of another's classes.

The other classes' outputs move to the end, where they count as background. They still take part in the softmax, so the
scores stay the same, and they use up none of `detect.max_detections`.
"""

from collections.abc import Sequence

import numpy as np

from tfdet.config import as_layer, resolve
from tfdet.models.build import build_model
from tfdet.models.faster_rcnn import FasterRCNN
from tfdet.models.roi_heads.box_head import BoxPredictor
from tfdet.models.video.stillness import Pace, Scenery
from tfdet.models.weights import get_weights, set_weights, walk


def subset_of(whole: FasterRCNN, class_ids: Sequence[int]) -> FasterRCNN:
    columns = 1 + len(whole.classes) + whole.settings.model.unused_classes
    order = list(dict.fromkeys([0, *(index + 1 for index in class_ids), *range(columns)]))
    weights = get_weights(whole)
    for prefix in (prefix for prefix, layer in walk(whole) if isinstance(layer, BoxPredictor | Scenery | Pace)):
        for part in ("kernel", "bias"):
            for name in weights.keys() & {f"{prefix}classes/{part}", f"{prefix}probe/{part}"}:
                weights[name] = weights[name][..., order]
            deltas = weights.get(f"{prefix}deltas/{part}")
            if deltas is not None and deltas.shape[-1] == 4 * columns:  # or else all share four
                by_class = deltas.reshape(*deltas.shape[:-1], columns, 4)
                weights[f"{prefix}deltas/{part}"] = np.take(by_class, order, axis=-2).reshape(deltas.shape)
    settings = resolve(as_layer(whole.settings), {"model.unused_classes": columns - 1 - len(class_ids)})
    model = build_model(settings, [whole.classes[index] for index in class_ids])
    set_weights(model, weights, whole.name)
    return model
