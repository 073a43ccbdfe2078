"""Likely mistakes in labels: where a model disagrees with them, ranked by how unusual that is for the class.

Each suspect has the odds of what is seen if the label is wrong, against if it is right. Those of a class that the
model often misses, or that is often left unlabelled, are therefore low. The odds are then weighted towards rare
classes, in which one mistake costs more, and whose few suspects those of a common class would otherwise bury.
"""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Literal, NamedTuple

import numpy as np

from tfdet.core.records import Box, Record
from tfdet.metrics import calibration
from tfdet.metrics.matching import MIN_IOU, ImageMatch, Outcome, is_required, label_overlaps, match
from tfdet.metrics.overlap import Floats, inside, iou

Kind = Literal["missing", "wrong-class", "loose", "spurious"]

# A detection that overlaps a label less than this is of something else, and one that overlaps it more fits well.
_SAME_OBJECT, _GOOD_FIT = 0.25, 0.7
# A detection with this much of itself in a labelled object of its class is a part of that.
_PART = 0.7
# People overlook an object or mistake its class more often than they misplace a box or draw one around nothing.
_RARER = 0.03
_LEAST_ODDS = 0.25
# Classes with fewer labels than this weigh about the same.
_FEW = 10


class Suspect(NamedTuple):
    """`label` is what is there, if anything, and `suggestion` the detection that should be, if any."""

    record: Record
    kind: Kind
    label: Box | None
    suggestion: Box | None
    odds: float

    @property
    def box(self) -> Box:
        """Where to look."""
        box = self.label or self.suggestion
        assert box is not None
        return box

    def __str__(self) -> str:
        ours, theirs = (repr(box and box.label) for box in (self.label, self.suggestion))
        return {
            "missing": f"This looks like {theirs}, but has no label.",
            "wrong-class": f"This is labelled {ours}, but looks like {theirs}.",
            "loose": f"The box of this {ours} seems not to fit it.",
            "spurious": f"No {ours} is seen in this box.",
        }[self.kind]


@dataclass(slots=True)
class _Detection:
    image: int
    box: Box
    features: Floats
    label: Box | None
    """That of the same object, of whatever class."""
    overlap: float
    odds: float = 0.0
    """Of its having a label of its class."""

    @property
    def agrees(self) -> bool:
        return self.label is not None and self.label.label == self.box.label


def suspects_in(labels: Sequence[Record], results: Sequence[Record]) -> list[Suspect]:
    """An image without a result was not looked at, which says nothing against its labels."""
    seen = {result.image for result in results}
    return suspects(match([record for record in labels if record.image in seen], results))


def suspects(matches: Sequence[ImageMatch]) -> list[Suspect]:
    """Likeliest first, with at most one for each label and each unlabelled object. `matches` have weak boxes too."""
    by_class = defaultdict(list)
    for place, image in enumerate(matches):
        for detection in _paired(place, image):
            by_class[detection.box.label].append(detection)
    for own in by_class.values():
        features, images, agree = map(np.array, zip(*((it.features, it.image, it.agrees) for it in own), strict=True))
        for detection, odds in zip(own, calibration.labelled_odds(features, images, agree).tolist(), strict=True):
            detection.odds = odds
    found = [suspect for own in by_class.values() for suspect in (*_unlabelled(own, matches), *_loose(own, matches))]
    found += _spurious(matches, set(by_class))
    sizes = Counter(label.label for image in matches for label in image.labels)

    def weight(suspect: Suspect) -> float:
        return suspect.odds / (sizes[(suspect.suggestion or suspect.box).label] + _FEW) ** 0.5

    return _one_each(sorted((it for it in found if it.odds >= _LEAST_ODDS), key=weight, reverse=True))


def _paired(place: int, image: ImageMatch) -> Iterator[_Detection]:
    """Without second boxes on an object, parts of one, and those on what need not be found."""
    if not image.detections:
        return
    boxes, labels = np.array([box.box for box in image.detections]), image.labels
    features = calibration.describe(boxes, image.scores, image.record.size)
    overlaps = label_overlaps(image.detections, labels) if labels else np.zeros((len(boxes), 0))
    within = inside(boxes[:, None], np.reshape([label.box for label in labels], (-1, 4)))
    names = np.array([label.label for label in labels], object)
    is_free = np.array([is_required(label) for label in labels], bool)
    is_free[image.targets[image.targets >= 0]] = False
    for row, box in enumerate(image.detections):
        target, is_own = int(image.targets[row]), names == box.label
        if target < 0:
            if (near := overlaps[row] * (is_own & is_free)).max(initial=0) >= _SAME_OBJECT:
                target = int(near.argmax())
                is_free[target] = False
            elif image.outcomes[row] == Outcome.IGNORED or (is_own & (within[row] >= _PART)).any():
                continue
            elif overlaps[row].max(initial=0) >= MIN_IOU:
                target = int(overlaps[row].argmax())
                if is_own[target] or not is_required(labels[target]):
                    continue
        label, overlap = (None, 0.0) if target < 0 else (labels[target], float(overlaps[row, target]))
        yield _Detection(place, box, features[row], label, overlap)


def _unlabelled(detections: Sequence[_Detection], matches: Sequence[ImageMatch]) -> Iterator[Suspect]:
    """One class's detections that lie on nothing, or on another class. The rarer of those two is the more telling."""
    strays: list[tuple[Kind, _Detection, float]] = [
        ("missing" if it.label is None else "wrong-class", it, it.odds / (1 + it.odds))
        for it in detections
        if not it.agrees
    ]
    totals: defaultdict[Kind, float] = defaultdict(float)
    for kind, _, chance in strays:
        totals[kind] += chance
    for kind, it, chance in strays:
        share = (totals[kind] - chance + 0.5) / (sum(totals.values()) - chance + 1)
        odds, image = it.odds / share, matches[it.image]
        if it.label is not None:
            # Less so, the more the model also sees what the label says.
            ours, theirs = it.box.score or 0.0, _support(it.label, image)
            odds *= max(ours - theirs, 0) / max(ours, 1e-6)
        yield Suspect(image.record, kind, it.label, it.box, odds)


def _loose(detections: Sequence[_Detection], matches: Sequence[ImageMatch]) -> Iterator[Suspect]:
    pairs = [it for it in detections if it.agrees]
    chances = np.array([it.odds / (1 + it.odds) for it in pairs])
    for it, chance, share in zip(pairs, chances, _share_as_low([it.overlap for it in pairs], chances), strict=True):
        if (misfit := (_GOOD_FIT - it.overlap) / (_GOOD_FIT - MIN_IOU)) > 0:
            yield Suspect(matches[it.image].record, "loose", it.label, it.box, _RARER * misfit * chance / share)


def _spurious(matches: Sequence[ImageMatch], known: set[str]) -> Iterator[Suspect]:
    """Of a class that the model never sees, it has no opinion."""
    by_class = defaultdict(list)
    for image in matches:
        for label in image.labels:
            if is_required(label) and label.label in known:
                by_class[label.label].append((image, label, _support(label, image, _SAME_OBJECT)))
    for own in by_class.values():
        supports = [support for *_, support in own]
        usual = np.median(supports)
        for (image, label, support), share in zip(own, _share_as_low(supports, np.ones(len(own))), strict=True):
            if support < usual / 2:
                yield Suspect(image.record, "spurious", label, None, _RARER * (1 - support / usual) / share)


def _support(label: Box, image: ImageMatch, least_iou: float = MIN_IOU) -> float:
    """The best score of its class in its place."""
    own = [box for box in image.detections if box.label == label.label]
    overlaps = iou(np.array(label.box), np.reshape([box.box for box in own], (-1, 4)))
    return max(
        (box.score or 0.0 for box, overlap in zip(own, overlaps, strict=True) if overlap >= least_iou), default=0
    )


def _share_as_low(values: Sequence[float], weights: Floats) -> Floats:
    """For each value, the share by weight of those that are no higher. It is never 0."""
    order = np.argsort(values)
    below = np.cumsum(weights[order])[np.searchsorted(np.take(values, order), values, side="right") - 1]
    return (below - weights + 1) / (weights.sum() + 1)


def _one_each(ranked: Sequence[Suspect]) -> list[Suspect]:
    kept = []
    shown: defaultdict[str, list[Box]] = defaultdict(list)
    for suspect in ranked:
        box, earlier = suspect.box, shown[suspect.record.image]
        unlabelled = np.reshape([it.box for it in earlier if it.score is not None], (-1, 4))
        if box not in earlier and not (suspect.label is None and (iou(np.array(box.box), unlabelled) >= MIN_IOU).any()):
            kept.append(suspect._replace(odds=float(suspect.odds)))
            earlier.append(box)
    return kept
