"""A detector may give one object a box for each class that it might be, and duplicates. This makes it one again."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from tfdet.core.detections import Detections, features_of
from tfdet.core.thresholds import Thresholds
from tfdet.metrics.overlap import Floats, inside, iou

SAME_PLACE = 0.6  # IoU
# A box that scores this much is an object of its own, even under a better one: a rider is not the bicycle.
SURE = 0.8
_OTHER_CLASS = 2.0
# A duplicate keeps some of its odds, so that it can still hold the track of an object that really is behind another.
_MOST_COVER = 0.9


class Objects(NamedTuple):
    """The K objects that one frame's N detections show, best first."""

    boxes: Floats  # [K, 4]: the mean of its detections' boxes, weighted by score
    scores: Floats  # [K, C]: by class id, up to the highest in this frame
    leaders: NDArray[np.intp]  # [K]: its best detection
    owners: NDArray[np.intp]  # [N]: each detection's object
    sureness: Floats  # [K]: its score for being any class at all, with the odds scaled so that the threshold is 0.5
    features: Floats  # [K, D], where D is 0 if the detector gives none
    clearness: Floats  # [K]: the share of its box that no one object at the threshold covers


def with_odds(scores: Floats, times: Floats | float) -> Floats:
    """The scores whose odds are so many times theirs."""
    return scores * times / (scores * times + (1 - scores))


def discount_duplicates(detections: Detections, floors: Floats | float = 0.0) -> Detections:
    """A box that is not sure loses odds by how far it lies in a better one of its class, down to its floor.

    Soft NMS leaves such boxes beside an object in frame after frame, so they would make a track as steady as its own.
    """
    boxes, scores = detections.boxes.astype(np.float64), detections.scores.astype(np.float64)
    is_better = np.tril(detections.class_ids[:, None] == detections.class_ids, -1) & (scores < SURE)[:, None]
    covers = (inside(boxes[:, None], boxes) * is_better * scores).max(axis=1, initial=0)
    kept = (1 - _MOST_COVER * covers) ** 2
    scores = np.maximum(with_odds(scores, kept), np.minimum(scores, floors))
    return replace(detections, scores=scores.astype(np.float32))[np.argsort(-scores, kind="stable")]


def find_objects(detections: Detections, thresholds: Thresholds) -> Objects:
    """Best first, a detection joins the best object in the same place that has no box of its class yet."""
    boxes, class_ids = detections.boxes.astype(np.float64), detections.class_ids
    scores = np.maximum(detections.scores.astype(np.float64), 1e-6)  # They are divided by.
    can_join = (iou(boxes[:, None], boxes) >= SAME_PLACE) & (class_ids[:, None] != class_ids) & (scores < SURE)[:, None]
    joined, classes, taken = list(range(len(boxes))), class_ids.tolist(), set()
    for row, better in np.argwhere(np.tril(can_join)).tolist():
        if joined[row] == row and joined[better] == better and (better, classes[row]) not in taken:
            joined[row] = better
            taken.add((better, classes[row]))
    leaders, owners = np.unique(np.array(joined, np.intp), return_inverse=True)
    by_class = np.zeros((len(leaders), class_ids.max(initial=0) + 1))
    by_class[owners, class_ids] = scores
    totals = np.zeros((len(leaders), 4))
    np.add.at(totals, owners, boxes * scores[:, None])
    presence = np.minimum(by_class.sum(axis=1), 1)
    threshold = np.clip(thresholds.of_boxes(detections.labels)[leaders].astype(np.float64), 1e-4, 1 - 1e-4)
    sureness = with_odds(presence, (1 - threshold) / threshold)
    features = np.zeros((len(leaders), 0)) if (given := features_of(detections)) is None else given[leaders]
    mean_boxes = totals / by_class.sum(axis=1, keepdims=True)
    covers = inside(mean_boxes[:, None], mean_boxes) * ((sureness >= 0.5) & ~np.eye(len(leaders), dtype=bool))
    clearness = 1 - covers.max(axis=1, initial=0)
    return Objects(mean_boxes, by_class, leaders, owners, sureness, features.astype(np.float64), clearness)


def class_doubt(first: Floats, second: Floats) -> Floats:
    """Class scores [M, C] and [K, C] -> [M, K]: the log-odds against each pair's being one object."""
    ours, theirs = (np.sqrt(scores / scores.sum(axis=1, keepdims=True)) for scores in (first, second))
    return _OTHER_CLASS * (1 - ours @ theirs.T)


def widened(rows: Floats, columns: int) -> Floats:
    """Scores or features [K, C] with further zeros, if they have fewer than `columns`."""
    return rows if rows.shape[1] >= columns else np.pad(rows, [(0, 0), (0, columns - rows.shape[1])])
