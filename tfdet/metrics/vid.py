"""ImageNet VID's AP50, overall and by the speed of the objects, as the MEGA authors' evaluator computes it.

In one frame and class there are D detections and G objects. R is the number of ranges of motion IoU.
"""

from array import array
from collections import defaultdict
from collections.abc import Iterable, Sequence

import numpy as np
from numpy.typing import NDArray

from tfdet.core.records import Box, Record
from tfdet.metrics.matching import MIN_IOU, is_required, label_overlaps
from tfdet.metrics.motion import with_motion
from tfdet.metrics.overlap import Floats, iou

SPEEDS = {"fast": (0.0, 0.7), "medium": (0.7, 0.9), "slow": (0.9, 1.0)}  # closed at both ends
KEYS = ("all", *SPEEDS)

# That evaluator adds the pixel of an inclusive far corner twice, and our boxes hold it once already.
_EXTRA_PIXEL = np.array([0, 0, 1, 1])
# A verdict is this, or else how much of a false positive the detection counts as.
_TRUE = -1.0


class VidScorer:
    """Takes one frame's detections at a time and keeps a few numbers of each, since VID has tens of millions."""

    def __init__(self, frames: Sequence[Record]) -> None:
        """`frames` are all the labelled frames. Those that are never added have no detections."""
        self._labels = {frame.image: frame.boxes or () for frame in with_motion(frames)}
        self._objects = [box for boxes in self._labels.values() for box in boxes if is_required(box)]
        # By class: the scores of detections in frames without that class, and rows of a score and R verdicts.
        self._strays: defaultdict[str, array[float]] = defaultdict(lambda: array("d"))
        self._judged: defaultdict[str, array[float]] = defaultdict(lambda: array("d"))

    def add(self, image: str, detections: Iterable[Box]) -> None:
        labels = self._labels[image]
        rivals: dict[str, list[Box]] = {label.label: [] for label in labels}
        for box in detections:
            if box.label in rivals:
                rivals[box.label].append(box)
            else:
                self._strays[box.label].append(box.score or 0.0)
        for name, boxes in rivals.items():
            if boxes:
                self._judge(name, boxes, [label for label in labels if label.label == name])

    def _judge(self, name: str, detections: list[Box], labels: list[Box]) -> None:
        detections.sort(key=lambda box: -(box.score or 0.0))
        scores = np.array([box.score or 0.0 for box in detections])
        # VID has no difficult objects or crowds. A false detection on one is excused, as in the VOC scores.
        excused = np.zeros(len(detections), bool)
        if optional := [label for label in labels if not is_required(label)]:
            excused |= (label_overlaps(detections, optional) >= MIN_IOU).any(axis=1)
        if objects := [label for label in labels if is_required(label)]:
            ours, theirs = (np.array([box.box for box in boxes], np.float64) for boxes in (detections, objects))
            verdicts = _verdicts(iou(ours[:, None] + _EXTRA_PIXEL, theirs + _EXTRA_PIXEL), _in_range(objects))
            verdicts[excused[:, None] & (verdicts != _TRUE)] = 0
            self._judged[name].frombytes(np.column_stack([scores, verdicts]).tobytes())
        else:
            self._strays[name].extend(scores[~excused])

    def scores(self, classes: Sequence[str]) -> dict[str, dict[str, float | None]]:
        """AP under `KEYS`, by class. None where the class has no object in that range."""
        in_range = _in_range(self._objects)
        rows_of_class = defaultdict(list)
        for row, box in enumerate(self._objects):
            rows_of_class[box.label].append(row)
        stray_weights = self._stray_weights(in_range)
        per_class = {}
        for name in classes:
            strays = np.sort(self._strays[name])
            judged = np.array(self._judged[name]).reshape(-1, 1 + len(KEYS))
            judged = judged[np.argsort(-judged[:, 0])]
            objects = in_range[rows_of_class[name]].sum(axis=0).tolist()
            per_class[name] = {
                key: _average_precision(judged[:, 0], judged[:, 1 + at], strays, stray_weights[at], objects[at])
                for at, key in enumerate(KEYS)
            }
        return per_class

    def _stray_weights(self, in_range: NDArray[np.bool_]) -> list[float]:
        """For each range, the share of all motion IoUs that lie in it. An empty frame counts as one of 0."""
        empty = sum(not any(map(is_required, boxes)) for boxes in self._labels.values())
        known = empty + sum(box.motion_iou is not None for box in self._objects)
        counts = in_range.sum(axis=0)[1:] + [empty * (low == 0) for low, _ in SPEEDS.values()]
        return [1.0, *(count / known if count else 1.0 for count in counts.tolist())]


def _in_range(objects: Sequence[Box]) -> NDArray[np.bool_]:
    """[G, R]. An object whose speed is unknown belongs to `all` alone."""
    motion = np.array([box.motion_iou for box in objects], np.float64)[:, None]
    low, high = np.array(list(SPEEDS.values())).T
    return np.column_stack([np.ones(len(objects), bool), (motion >= low) & (motion <= high)])


def _verdicts(ious: Floats, in_range: NDArray[np.bool_]) -> Floats:
    """ious [D, G] with the best detection first, in_range [G, R] -> [D, R].

    Each detection claims the free object that it overlaps most, and counts as nothing if that is out of range.
    One that claims none is false if it is nearest to an object in range, and where that is a tie, partly so.
    """
    nearest_in, nearest_out = (np.where(mask, ious[..., None], -1).max(axis=1) for mask in (in_range, ~in_range))
    verdicts = np.where(nearest_in == nearest_out, (~in_range).mean(axis=0), nearest_in > nearest_out)
    close = defaultdict(list)
    for row, column in np.argwhere(ious >= MIN_IOU).tolist():
        close[row].append((float(ious[row, column]), column))
    for at, counted in enumerate(in_range.T.tolist()):
        claimed = set()
        for row, candidates in close.items():
            # Of equal overlaps, the first in range wins, or else the last.
            free = [(value, counted[it], -it if counted[it] else it) for value, it in candidates if it not in claimed]
            if free:
                _, is_counted, column = max(free)
                claimed.add(abs(column))
                verdicts[row, at] = _TRUE if is_counted else 0
    return verdicts


def _average_precision(scores: Floats, verdicts: Floats, strays: Floats, weight: float, objects: int) -> float | None:
    """The area under the precision envelope. `scores` fall and `strays` rise.

    Detections of equal score are taken in together, so the order of the frames cannot matter.
    """
    if not objects:
        return None
    is_true = verdicts == _TRUE
    levels = scores[is_true]
    last = np.searchsorted(-scores, -levels, side="right") - 1
    true = np.cumsum(is_true)[last]
    false = np.cumsum(np.maximum(verdicts, 0))[last] + weight * (len(strays) - np.searchsorted(strays, levels))
    return float(np.maximum.accumulate((true / (true + false))[::-1]).sum() / objects)
