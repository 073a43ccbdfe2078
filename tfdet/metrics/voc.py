"""Precision-recall curves, and the two Pascal VOC averages of one."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from tfdet.metrics.matching import ImageMatch, Outcome, is_required


class Curve(NamedTuple):
    """The N detections that were not ignored, best first."""

    scores: NDArray[np.float64]  # [N]
    found: NDArray[np.int64]  # [N]: how many objects this detection and the better ones found
    objects: int  # how many there were to find

    @property
    def precision(self) -> NDArray[np.float64]:
        return self.found / np.arange(1, len(self.found) + 1)

    @property
    def recall(self) -> NDArray[np.float64]:
        return self.found / max(self.objects, 1)

    @property
    def envelope(self) -> NDArray[np.float64]:
        """The best precision at this recall or a higher one."""
        return np.maximum.accumulate(self.precision[::-1])[::-1]


def class_curves(matches: Sequence[ImageMatch], classes: Sequence[str]) -> dict[str, Curve]:
    objects = Counter(label.label for image in matches for label in image.labels if is_required(label))
    rows = defaultdict(list)
    for image in matches:
        for box, score, outcome in zip(image.detections, image.scores.tolist(), image.outcomes.tolist(), strict=True):
            rows[box.label].append((score, outcome))
    return {name: curve_of(rows[name], objects[name]) for name in classes}


def pooled_curve(matches: Sequence[ImageMatch]) -> Curve:
    """One curve for all classes together, so each object weighs the same."""
    rows = [row for image in matches for row in zip(image.scores.tolist(), image.outcomes.tolist(), strict=True)]
    return curve_of(rows, sum(is_required(label) for image in matches for label in image.labels))


def curve_of(rows: Sequence[tuple[float, int]], objects: int) -> Curve:
    scores, outcomes = np.array(rows, np.float64).reshape(-1, 2).T
    order = np.argsort(-scores, kind="stable")
    order = order[outcomes[order] != Outcome.IGNORED]
    return Curve(scores[order], np.cumsum(outcomes[order] == Outcome.TRUE), objects)


def eleven_point_ap(curve: Curve) -> float | None:
    """VOC 2007: the mean of the envelope at recall 0, 0.1, ..., 1."""
    if not curve.objects:
        return None
    # In whole numbers, because a recall of 3 / 10 falls short of 3 * 0.1 in floating point.
    first_to_reach = np.searchsorted(10 * curve.found, np.arange(11) * curve.objects)
    return float(np.append(curve.envelope, 0.0)[first_to_reach].mean())


def all_point_ap(curve: Curve) -> float | None:
    """VOC 2010 and later: the area under the envelope."""
    if not curve.objects:
        return None
    return float(np.diff(curve.found, prepend=0) @ curve.envelope / curve.objects)


def class_aps(matches: Sequence[ImageMatch], classes: Sequence[str]) -> dict[str, float]:
    """The all-point AP of each class that has objects to find."""
    aps = {name: all_point_ap(curve) for name, curve in class_curves(matches, classes).items()}
    return {name: ap for name, ap in aps.items() if ap is not None}
