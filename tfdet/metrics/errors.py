"""What each kind of error costs: how far AP50 would rise if that kind alone were mended.

This follows TIDE (Bolya et al., 2020), but duplicates, and boxes that are both loose and misnamed, count as false.
"""

from collections.abc import Sequence
from dataclasses import replace
from statistics import fmean
from typing import Literal, NamedTuple, get_args

import numpy as np

from tfdet.core.records import Box
from tfdet.metrics.matching import MIN_IOU, ImageMatch, Outcome, is_required, label_overlaps, match_image
from tfdet.metrics.voc import class_aps

Kind = Literal["confused", "loose", "false", "missed"]

# A detection that overlaps an object less than this was not meant for it.
_LEAST_IOU = 0.1


class _Fault(NamedTuple):
    kind: Kind
    target: int | None
    """The label that the detection was meant for."""


def error_costs(matches: Sequence[ImageMatch], classes: Sequence[str]) -> dict[Kind, float]:
    """The costs overlap, so they need not add up to what AP50 lacks."""
    faults = [_faults(image) for image in matches]
    before = class_aps(matches, classes)
    costs = {}
    for kind in get_args(Kind):
        after = class_aps([_mended(*pair, kind) for pair in zip(matches, faults, strict=True)], classes)
        # A class whose objects were all missed has none left.
        costs[kind] = fmean([after.get(name, 1.0) - ap for name, ap in before.items()] or [0.0])
    return costs


def _faults(image: ImageMatch) -> dict[int, _Fault]:
    """For each false detection, best first, what is wrong with it."""
    faults = dict.fromkeys(np.flatnonzero(image.outcomes == Outcome.FALSE).tolist(), _Fault("false", None))
    if not faults or not image.labels:
        return faults
    overlaps = label_overlaps(image.detections, image.labels) * [is_required(label) for label in image.labels]
    names = np.array([label.label for label in image.labels])
    for place in faults:
        own = overlaps[place] * (names == image.detections[place].label)
        others = overlaps[place] - own
        if own.max() < MIN_IOU <= others.max():
            faults[place] = _Fault("confused", int(others.argmax()))
        elif _LEAST_IOU <= own.max() < MIN_IOU:
            faults[place] = _Fault("loose", int(own.argmax()))
    return faults


def _mended(image: ImageMatch, faults: dict[int, _Fault], kind: Kind) -> ImageMatch:
    """The best such detection of an object that was not found now finds it, and the others go."""
    found = set(image.targets.tolist())
    if kind == "missed":
        seen = found | {fault.target for fault in faults.values()}
        labels = tuple(label for place, label in enumerate(image.labels) if place in seen or not is_required(label))
        return match_image(replace(image.record, boxes=labels), image.detections)
    detections: list[Box] = []
    for place, box in enumerate(image.detections):
        fault = faults.get(place)
        if fault is None or fault.kind != kind:
            detections.append(box)
        elif fault.target is not None and fault.target not in found:
            found.add(fault.target)
            detections.append(replace(image.labels[fault.target], score=box.score))
    return match_image(image.record, detections)
