"""COCO's average precision and recall, equal to pycocotools', in time that follows the number of boxes.

A class has N detections. A is the number of area ranges (all, small, medium, large), and T that of IoU thresholds.
"""

from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from tfdet.core.records import Box
from tfdet.metrics.cocoeval import PARAMS, coco_outcomes, in_area_ranges
from tfdet.metrics.matching import ImageMatch, Outcome

STANDARD_LIMIT = 100

KEYS = ("AP", "AP50", "AP75", "APs", "APm", "APl", "AR1", "AR10", "AR100", "ARs", "ARm", "ARl")
_AT_75 = 5  # The IoU thresholds are 0.5, 0.55, ..., 0.95.


class Ranked(NamedTuple):
    """A class's detections, best first, judged against objects of any area. Images go by their place in `matches`."""

    outcomes: NDArray[np.int8]  # [N, T]
    images: NDArray[np.intp]  # [N]
    object_images: NDArray[np.intp]  # one for each object to be found


class CocoScores(NamedTuple):
    per_class: dict[str, dict[str, float | None]]
    limit: int  # at most this many detections of a class in an image were scored
    ranked: dict[str, Ranked]


def coco_scores(matches: Sequence[ImageMatch], classes: Sequence[str]) -> CocoScores:
    """Only the boxes of `matches` are used: COCO has a matching rule of its own.

    COCO scores the best 100 detections of a class in an image. Where an image holds more objects of a class than
    that, a perfect detector would lose points, so the limit is lifted to take in every detection.
    """
    limit = STANDARD_LIMIT
    if _most_of_a_class(image.labels for image in matches) > STANDARD_LIMIT:
        limit = max(limit, _most_of_a_class(image.detections for image in matches))
    objects, object_images = defaultdict(list), defaultdict(list)
    for place, image in enumerate(matches):
        for label in (label for label in image.labels if not label.crowd):
            objects[label.label].append(label)
            object_images[label.label].append(place)

    per_class: dict[str, dict[str, float | None]] = {name: dict.fromkeys(KEYS) for name in classes}
    if not objects:
        return CocoScores(per_class, limit, {})
    rows_of_class: dict[str, list[int]] = {name: [] for name in objects}
    scores: list[float] = []
    ranks, outcomes = [], []
    for image in matches:
        kept = _best_of_each_class(image.detections, objects, limit)
        outcomes.append(coco_outcomes([box for box, _ in kept], image.labels))
        for box, rank in kept:
            rows_of_class[box.label].append(len(scores))
            scores.append(box.score or 0.0)
            ranks.append(rank)
    all_outcomes, all_ranks = np.concatenate(outcomes), np.array(ranks)
    images, ranked = np.repeat(np.arange(len(matches)), list(map(len, outcomes))), {}
    for name, rows in rows_of_class.items():
        rows.sort(key=lambda row: -scores[row])  # Stable, so that ties fall as they do in pycocotools.
        counted = in_area_ranges(objects[name])
        per_class[name] = _class_scores(all_outcomes[rows], all_ranks[rows], counted.sum(axis=0))
        ranked[name] = Ranked(all_outcomes[rows, 0], images[rows], np.array(object_images[name])[counted[:, 0]])
    return CocoScores(per_class, limit, ranked)


def _most_of_a_class(images: Iterable[Sequence[Box]]) -> int:
    return max((count for boxes in images for count in Counter(box.label for box in boxes).values()), default=0)


def _best_of_each_class(detections: Sequence[Box], classes: Collection[str], limit: int) -> list[tuple[Box, int]]:
    """Each with its rank, from 0, among the image's detections of its class."""
    seen: Counter[str] = Counter()
    kept = []
    for box in detections:
        if box.label in classes and (rank := seen[box.label]) < limit:
            seen[box.label] = rank + 1
            kept.append((box, rank))
    return kept


def average_precision(true: NDArray, false: NDArray, objects: NDArray | int) -> NDArray[np.float64]:
    """From the numbers of true and false detections down to each row, [rows, ...] -> [...]."""
    envelope = np.maximum.accumulate((true / np.maximum(true + false, 1))[::-1])[::-1]
    # AP is the mean of the envelope at 101 recall levels, so a row counts once for each level that it first reaches.
    reached = np.searchsorted(PARAMS.recThrs, true / objects, side="right")
    return (np.diff(reached, axis=0, prepend=0) * envelope).sum(axis=0) / len(PARAMS.recThrs)


def _class_scores(outcomes: NDArray[np.int8], ranks: NDArray[np.intp], objects: NDArray) -> dict[str, float | None]:
    """outcomes [N, A, T] with the best detection first, ranks [N], and the number of objects in each range [A]."""
    # Precision peaks only at a true detection, so the other rows are dropped once the false ones are counted.
    is_true = outcomes == Outcome.TRUE
    rows = is_true.any(axis=(1, 2))
    false = np.cumsum(outcomes == Outcome.FALSE, axis=0, dtype=np.int32)[rows]
    true = np.cumsum(is_true[rows], axis=0)
    wanted = np.where(objects, objects, np.nan)[:, None]
    ap = average_precision(true, false, wanted)
    ap[objects == 0] = np.nan
    recall = is_true.sum(axis=0) / wanted
    limited = [(is_true[ranks < most, 0].sum(axis=0) / wanted[0]).mean() for most in (1, 10, STANDARD_LIMIT)]
    values = [ap[0].mean(), ap[0, 0], ap[0, _AT_75], *ap[1:].mean(axis=1), *limited, *recall[1:].mean(axis=1)]
    return {key: None if np.isnan(value) else float(value) for key, value in zip(KEYS, values, strict=True)}
