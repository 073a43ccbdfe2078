"""Track ids for a stream."""

from dataclasses import replace

import numpy as np

from tfdet.core.detections import Detections
from tfdet.core.thresholds import Thresholds
from tfdet.tracking.follow import Follower
from tfdet.tracking.numbering import Numbering
from tfdet.tracking.objects import discount_duplicates, find_objects


class Tracker:
    """Follows one clip's objects. A track gets its id when it first reaches its class's threshold."""

    def __init__(self, thresholds: Thresholds) -> None:
        self.thresholds, self._follower, self._numbering = thresholds, Follower(), Numbering()

    def update(self, detections: Detections) -> Detections:
        """The next frame's detections. Of an object's boxes the best has its id, and then at least the threshold."""
        detections = discount_duplicates(detections)
        objects, least = find_objects(detections, self.thresholds), self.thresholds.of_boxes(detections.labels)
        followed, scores = self._follower.follow(objects), detections.scores.copy()
        tracks, is_sure = np.full(len(detections), -1, np.int32), (scores >= least)[objects.leaders]
        ids = self._numbering.ids(followed.keys, is_sure)
        tracks[objects.leaders] = np.where(is_sure | followed.is_trusted, ids, -1)
        self._numbering.keep_only(self._follower.alive)
        for row in np.flatnonzero(tracks > 0):
            scores[row] = max(scores[row], _rounded_up(self.thresholds.of(detections.labels[row])))
        # A weak box is often a poor one, so it is shown where its track puts it.
        boxes, is_held = detections.boxes.copy(), (tracks[objects.leaders] > 0) & ~is_sure
        boxes[objects.leaders[is_held]] = np.clip(followed.boxes[is_held], 0, detections.size * 2)
        found = replace(detections, boxes=boxes, scores=scores, tracks=tracks, _features=None)
        return found[np.argsort(-scores, kind="stable")]


def _rounded_up(value: float) -> np.float32:
    nearest = np.float32(value)
    return nearest if float(nearest) >= value else np.nextafter(nearest, np.float32(1))
