"""Precision, recall and F1 at given thresholds, and the threshold that gives a wanted precision or recall."""

from collections.abc import Sequence
from typing import Any, Literal, NamedTuple

import numpy as np

from tfdet.core.errors import Error
from tfdet.core.thresholds import Thresholds
from tfdet.metrics.matching import ImageMatch
from tfdet.metrics.threshold import can_stop, keeping
from tfdet.metrics.voc import Curve, class_curves, pooled_curve

KEYS = ("precision", "recall", "F1")
CONFIDENCE = 0.95
# How far under a goal the truth may be, if the goal is to count as supported. Near 1 it is what the goal leaves.
_SLACK = 0.1


class Goal(NamedTuple):
    measure: Literal["precision", "recall"]
    least: float


def as_goal(precision: float | None, recall: float | None) -> Goal | None:
    if precision is not None and recall is not None:
        raise Error("A threshold can be chosen for precision or for recall, but not for both.")
    if precision is not None:
        return Goal("precision", float(precision))
    return None if recall is None else Goal("recall", float(recall))


class Choice(NamedTuple):
    """`found` of `cases` gave the goal's measure, where the cases are the detections kept, or the objects."""

    goal: Goal
    threshold: float
    found: int
    cases: int

    @property
    def is_reached(self) -> bool:
        return self.cases > 0 and self.found / self.cases >= self.goal.least

    @property
    def lower_bound(self) -> float:
        """Clopper and Pearson's, one-sided. It takes the cases to be independent."""
        from scipy.special import betaincinv  # type: ignore[import-untyped]

        return float(betaincinv(self.found, self.cases - self.found + 1, 1 - CONFIDENCE)) if self.found else 0.0

    @property
    def is_supported(self) -> bool:
        return self.is_reached and self.lower_bound >= self.goal.least - min(_SLACK, 1 - self.goal.least)


def at_thresholds(matches: Sequence[ImageMatch], classes: Sequence[str], thresholds: Thresholds) -> dict[str, Any]:
    """`KEYS` at IoU 0.5 with all classes pooled, and under `per_class` for each. None where one is not defined."""
    kept = [image.above(thresholds) for image in matches]
    per_class = {name: rates(curve) for name, curve in class_curves(kept, classes).items()}
    return rates(pooled_curve(kept)) | {"per_class": per_class}


def rates(curve: Curve) -> dict[str, float | None]:
    kept, found = len(curve.found), int(curve.found.max(initial=0))
    shares = (found, kept), (found, curve.objects), (2 * found, kept + curve.objects)
    return {key: part / whole if whole else None for key, (part, whole) in zip(KEYS, shares, strict=True)}


def choose(curve: Curve, goal: Goal, usual: float, floor: float = 0.0) -> Choice:
    """The threshold that meets the goal with the most recall, or the most precision.

    Where none does, it keeps nothing if the goal is precision, and every true detection if it is recall.
    `usual` is for when the curve says nothing, and `floor` is where its detections were cut off.
    """
    stops = np.flatnonzero(can_stop(curve) & (curve.found > 0))
    if goal.measure == "precision":
        good = stops[curve.precision[stops] >= goal.least]
        if not len(good):
            return Choice(goal, max(keeping(curve, 0), usual) if len(curve.scores) else usual, 0, 0)
        last = int(good[curve.found[good].argmax()])
        return Choice(goal, keeping(curve, last + 1, floor), int(curve.found[last]), last + 1)
    if not len(stops):
        return Choice(goal, usual, 0, curve.objects)
    # Backwards, so that of equals that with the most recall wins.
    good = stops[curve.recall[stops] >= min(goal.least, curve.recall[-1])][::-1]
    last = int(good[curve.precision[good].argmax()])
    return Choice(goal, keeping(curve, last + 1, floor), int(curve.found[last]), curve.objects)
