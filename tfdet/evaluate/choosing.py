"""`--min-precision` and `--min-recall`: a threshold for each class, and how far it can be trusted."""

from typing import Any

from tfdet.core.console import warn
from tfdet.core.words import count, some
from tfdet.evaluate.sources import Found
from tfdet.metrics.operating import CONFIDENCE, Choice, Goal, at_thresholds, choose
from tfdet.metrics.scores import Scored
from tfdet.metrics.voc import Curve, class_curves

_CLASSES_NAMED = 8


def operating_point(own: Scored, found: Found, goal: Goal) -> dict[str, Any]:
    curves, usual = class_curves(own.matches, found.classes), found.thresholds.of_classes(found.classes)
    choices = {name: choose(curve, goal, usual[name], found.floor.of(name)) for name, curve in curves.items()}
    chosen = {name: choice.threshold for name, choice in choices.items()}
    rates = at_thresholds(own.matches, own.classes, found.thresholds._replace(by_class=chosen))
    for name, choice in choices.items():
        rates["per_class"][name] |= {"lower_bound": choice.lower_bound, "supported": choice.is_supported}
    if doubts := [_doubt(name, choice, curves[name]) for name, choice in choices.items() if not choice.is_supported]:
        listed = some(doubts, _CLASSES_NAMED, "\n  ")
        warn(f"This data does not support a {goal.measure} of {goal.least:g} for every class:\n  {listed}")
    if "vid" in own.scores:
        warn("Neighbouring frames are much alike, so these thresholds are less sure than their bounds say.")
    return {f"min_{goal.measure}": goal.least, "thresholds": chosen} | rates


def _doubt(name: str, choice: Choice, curve: Curve) -> str:
    measure = choice.goal.measure
    if not curve.objects:
        return f"{name!r} has no objects here to choose by, and gets a threshold of {choice.threshold:g}."
    if choice.is_reached:
        cases = count(choice.cases, "detection" if measure == "precision" else "object")
        return (
            f"{name!r} has too few cases. From {cases}, its {measure} may be as low as {choice.lower_bound:.2f} "
            f"({CONFIDENCE:.0%} confidence). Label more."
        )
    if measure == "precision":
        can_drop = choice.threshold > curve.scores.max(initial=0)
        return f"{name!r} never reaches it" + (", so its threshold keeps none of its detections." if can_drop else ".")
    return f"{name!r} reaches only {choice.found / choice.cases:.3f} with all its detections."
