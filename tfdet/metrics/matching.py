"""The VOC devkit's rule for which detection found which object. All but the COCO and VID scores use it.

D is the number of detections in an image, and G the number of its labels.
"""

from collections.abc import Sequence
from enum import IntEnum
from itertools import compress
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from tfdet.core.records import Box, Record
from tfdet.core.thresholds import Thresholds
from tfdet.metrics.overlap import inside, iou

MIN_IOU = 0.5


class Outcome(IntEnum):
    FALSE = 0
    TRUE = 1
    IGNORED = 2


class ImageMatch(NamedTuple):
    """One labelled image, and what became of each detection in it."""

    record: Record
    detections: tuple[Box, ...]  # best first
    scores: NDArray[np.float64]  # [D]
    outcomes: NDArray[np.int8]  # [D]
    targets: NDArray[np.intp]  # [D]: the label that a true detection found, and otherwise -1

    @property
    def labels(self) -> tuple[Box, ...]:
        return self.record.boxes or ()

    def above(self, thresholds: Thresholds) -> "ImageMatch":
        """The match of only those that reach them. No outcome depends on a weaker detection, or on another class."""
        kept = self.scores.astype(np.float32) >= thresholds.of_boxes(box.label for box in self.detections)
        detections = tuple(compress(self.detections, kept))
        return ImageMatch(self.record, detections, self.scores[kept], self.outcomes[kept], self.targets[kept])

    def false_detections(self) -> list[Box]:
        return [self.detections[index] for index in np.flatnonzero(self.outcomes == Outcome.FALSE)]

    def missed_labels(self) -> list[Box]:
        found = set(self.targets.tolist())
        return [label for index, label in enumerate(self.labels) if is_required(label) and index not in found]


def is_required(label: Box) -> bool:
    return not (label.difficult or label.crowd)


def match(labels: Sequence[Record], results: Sequence[Record]) -> list[ImageMatch]:
    """One match for each labelled image. An image without a result has no detections; other results are left out."""
    detections = {result.image: result.boxes for result in results}
    return [match_image(record, detections.get(record.image) or ()) for record in labels if record.boxes is not None]


def match_image(record: Record, detections: Sequence[Box], *, other_classes: bool = False) -> ImageMatch:
    """Best first, each detection goes to the label of its class that it overlaps most, if by at least `MIN_IOU`.

    It is ignored if that label is difficult, and false if the label is taken: there is no second choice.
    The devkit has no crowds. As in COCO, a detection is ignored rather than false if half of it lies in one.
    With `other_classes`, a detection goes to a label of any class but its own.
    """
    ranked = tuple(sorted(detections, key=lambda box: -(box.score or 0.0)))
    scores = np.array([box.score or 0.0 for box in ranked], np.float64)
    outcomes = np.full(len(ranked), Outcome.FALSE, np.int8)
    targets = np.full(len(ranked), -1, np.intp)
    if ranked and record.boxes:
        same_class = np.equal.outer([box.label for box in ranked], [label.label for label in record.boxes])
        overlaps = label_overlaps(ranked, record.boxes) * (~same_class if other_classes else same_class)
        crowd = np.array([label.crowd for label in record.boxes])
        difficult = np.array([label.difficult for label in record.boxes])
        ious = np.where(crowd, 0.0, overlaps)
        nearest = ious.argmax(axis=1)
        close = ious.max(axis=1) >= MIN_IOU
        outcomes[(close & difficult[nearest]) | (overlaps[:, crowd] >= MIN_IOU).any(axis=1)] = Outcome.IGNORED
        claims = np.flatnonzero(close & ~difficult[nearest])
        found, first_claims = np.unique(nearest[claims], return_index=True)
        outcomes[claims[first_claims]] = Outcome.TRUE
        targets[claims[first_claims]] = found
    return ImageMatch(record, ranked, scores, outcomes, targets)


def label_overlaps(detections: Sequence[Box], labels: Sequence[Box]) -> NDArray[np.float64]:
    """[D, G]: IoU, or for a crowd the share of the detection inside it."""
    ours = np.array([box.box for box in detections], np.float64)[:, None]
    theirs = np.array([box.box for box in labels], np.float64)
    crowd = [label.crowd for label in labels]
    return np.where(crowd, inside(ours, theirs), iou(ours, theirs)) if any(crowd) else iou(ours, theirs)
