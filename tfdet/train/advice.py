"""What limits a trained model, and what to try next."""

import math
from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

from tfdet.config import Settings
from tfdet.core.records import Record
from tfdet.core.thresholds import Thresholds
from tfdet.core.words import some
from tfdet.data import Splits
from tfdet.metrics.confusion import confusion
from tfdet.metrics.errors import Kind, error_costs
from tfdet.metrics.matching import ImageMatch, is_required, match
from tfdet.metrics.threshold import best_point
from tfdet.metrics.voc import class_aps, pooled_curve
from tfdet.runs.folder import Row
from tfdet.train.sizes import round_up

# Smaller changes of a score are within what another seed would give.
_NOTABLE = 0.02
# A class has too few labels if it has fewer than this in training, and an AP50 under that.
_FEW_OBJECTS, _GOOD_AP50 = 50, 0.8
# Boxes are loose if AP75 is less than this share of AP50.
_LOOSE_FIT = 0.8
_MOST_IMAGES = 500
_AGAIN = "and train again with --init and this run."
_ERRORS: dict[Kind, str] = {
    "confused": "Confused classes",
    "loose": "Loose boxes",
    "false": "False detections",
    "missed": "Missed objects",
}


class Limit(NamedTuple):
    cause: str
    remedy: str


def limits(
    settings: Settings, history: Sequence[Row], best: Row, splits: Splits, results: Sequence[Record]
) -> list[Limit]:
    """Those that hold, with the one to deal with first in front. `results` are the best weights' in validation."""
    matches = match(splits.val[:: math.ceil(len(splits.val) / _MOST_IMAGES)], results)
    few_labels = _few_labels(settings, splits.train, matches)
    found = [_short_run(settings, history, best), few_labels, *_errors(settings, best, matches)]
    return [limit for limit in found if limit is not None]


def _short_run(settings: Settings, history: Sequence[Row], best: Row) -> Limit | None:
    steps = settings.train.steps
    earlier = [row for row in history if row.get("AP") is not None and row["step"] < steps]
    if best["step"] < steps or not earlier:
        return None
    before = max(earlier, key=lambda row: row["AP"])
    if (best["AP"] or 0) - before["AP"] < min(_NOTABLE, 0.1 * before["AP"]) or not best["AP"]:
        return None
    minutes = settings.train.minutes
    longer = f"train.steps={3 * steps}" if minutes is None else f"train.minutes={3 * minutes:g}"
    return Limit(
        f"Too short a run: AP was still rising, from {before['AP']:.3f} at step {before['step']} to {best['AP']:.3f}.",
        f"Run the same command with {longer}, which goes on from here.",
    )


def _few_labels(settings: Settings, train: Sequence[Record], matches: Sequence[ImageMatch]) -> Limit | None:
    counts = Counter(box.label for record in train for box in record.boxes or () if is_required(box))
    aps = class_aps(matches, _classes(matches))
    weak = [name for name, ap in aps.items() if counts[name] < _FEW_OBJECTS and ap < _GOOD_AP50]
    if not weak:
        return None
    named = some((f"{name!r} ({counts[name]})" for name in sorted(weak, key=counts.__getitem__)), 3)
    return Limit(f"Too few labels of {named}.", _or_accurate(settings, f"Label more of those, {_AGAIN}"))


def _errors(settings: Settings, best: Row, matches: Sequence[ImageMatch]) -> list[Limit]:
    """The two costliest kinds. Where nearly all is found, the fit of the boxes may still leave something to gain."""
    costs = error_costs(matches, _classes(matches))
    kinds = [kind for kind in sorted(costs, key=lambda kind: -costs[kind])[:2] if costs[kind] >= _NOTABLE]
    causes = {kind: f"{_ERRORS[kind]} cost {costs[kind]:.2f} of AP50." for kind in kinds}
    if "confused" in causes:
        causes["confused"] += _commonest_confusion(matches)
    if not causes and (best["AP75"] or 0) < _LOOSE_FIT * (best["AP50"] or 0):
        causes["loose"] = f"Loose boxes: AP50 is {best['AP50']:.2f}, but AP75 only {best['AP75']:.2f}."
    return [Limit(cause, _remedy(kind, settings)) for kind, cause in causes.items()]


def _commonest_confusion(matches: Sequence[ImageMatch]) -> str:
    # Among the weak detections, an object usually has one of the right class too.
    threshold = Thresholds(best_point(pooled_curve(matches)).threshold)
    for (labelled, detected), _ in confusion([image.above(threshold) for image in matches]).most_common():
        if None not in (labelled, detected) and labelled != detected:
            return f" Most often, {some([repr(labelled)])} is taken for {some([repr(detected)])}."
    return ""


def _remedy(kind: Kind, settings: Settings) -> str:
    if kind == "false":
        return "Look for unlabelled objects among the report's worst images, and add images that hold no object."
    if not settings.model.is_rcnn:
        return f"Label more images like the report's worst, {_AGAIN}"
    short, long = (round_up(1.25 * side, 32) for side in (settings.input.min_size, settings.input.max_size))
    other = f"input.tile={settings.input.crop_side}" if settings.input.crop_side else f"input.max_size={long}"
    larger = f"Run the same command with another --out, and input.min_size={short} {other}."
    return _or_accurate(settings, larger)


def _or_accurate(settings: Settings, remedy: str) -> str:
    is_default = settings.adapt and settings.model.is_rcnn and not settings.model.is_video and not settings.train.rival
    # OWL-ViT learns from whole pictures, in which objects that need crops are lost.
    if not is_default or settings.input.crop_side:
        return remedy
    return f"Run `tfdet train accurate` with the same --data and another --out. Or {remedy[0].lower()}{remedy[1:]}"


def _classes(matches: Sequence[ImageMatch]) -> list[str]:
    return sorted({label.label for image in matches for label in image.labels if is_required(label)})
