"""How much of a difference in AP is the luck of the sample: a paired bootstrap over images, or stretches of video."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from tfdet.core.records import Record
from tfdet.data.splits.cuts import by_video
from tfdet.metrics.coco import Ranked, average_precision
from tfdet.metrics.matching import Outcome
from tfdet.metrics.scores import Scored

KEYS = ("AP", "AP50")
DRAWS, CONFIDENCE = 1000, 0.95
# Neighbouring frames are nearly one image, so videos are drawn whole. Fewer than this are cut to make that many parts.
ENOUGH_UNITS = 10


class Interval(NamedTuple):
    value: float
    low: float
    high: float

    @property
    def verdict(self) -> str:
        return "better" if self.low > 0 else "worse" if self.high < 0 else "within the noise"

    def __str__(self) -> str:
        return f"{self.value:+.3f} ({self.low:+.3f} to {self.high:+.3f}), {self.verdict}"


def units_of(labels: Sequence[Record]) -> dict[str, int]:
    """For each image, the number of the unit that it is drawn with."""
    units, videos = [[record] for record in labels if record.video is None], by_video(labels)
    for frames in videos.values():
        ordered = sorted(frames, key=lambda record: record.frame or 0)
        parts = min(math.ceil(ENOUGH_UNITS / len(videos)), len(ordered))
        units += [ordered[part * len(ordered) // parts : (part + 1) * len(ordered) // parts] for part in range(parts)]
    return {record.image: number for number, unit in enumerate(units) for record in unit}


def compare(first: Scored, second: Scored, units: dict[str, int], seed: int) -> dict[str, Interval]:
    """The first's score less the second's, for each of `KEYS`. The labels must hold an object."""
    count, random = 1 + max(units.values()), np.random.default_rng(seed)
    ours, theirs = Resampler(first, units), Resampler(second, units)
    draws = (np.bincount(random.integers(count, size=count), minlength=count) for _ in range(DRAWS))
    differences = np.array([ours.scores(times) - theirs.scores(times) for times in draws])
    lows, highs = np.nanquantile(differences, [(1 - CONFIDENCE) / 2, (1 + CONFIDENCE) / 2], axis=0).tolist()
    return {
        key: Interval(first.scores[key] - second.scores[key], low, high)
        for key, low, high in zip(KEYS, lows, highs, strict=True)
    }


class Resampler:
    """A model's scores on data in which each unit occurs any number of times. Nothing is matched again."""

    def __init__(self, scored: Scored, units: dict[str, int]) -> None:
        self._unit_of_image = np.array([units[image.record.image] for image in scored.matches], np.intp)
        self._classes = [_Class(ranked) for ranked in scored.ranked.values()]

    def scores(self, times: NDArray[np.int64]) -> NDArray[np.float64]:
        """`KEYS`, or NaN if no object was drawn."""
        weights = times[self._unit_of_image]
        aps = [ap for each in self._classes if (ap := each.aps(weights)) is not None]
        return np.array([np.mean(aps), np.mean(aps, axis=0)[0]]) if aps else np.full(len(KEYS), np.nan)


class _Class:
    """Most detections are false at every IoU, and those are only counted."""

    def __init__(self, ranked: Ranked) -> None:
        self._ranked, self._is_plain = ranked, (ranked.outcomes == Outcome.FALSE).all(axis=1)
        self._true, self._false = (ranked.outcomes[~self._is_plain] == each for each in (Outcome.TRUE, Outcome.FALSE))

    def aps(self, weights: NDArray[np.int64]) -> NDArray[np.float64] | None:
        """[T], given each image's weight."""
        if not (objects := int(weights[self._ranked.object_images].sum())):
            return None
        own = weights[self._ranked.images]
        plain, others = np.cumsum(own * self._is_plain)[~self._is_plain, None], own[~self._is_plain, None]
        true, false = (np.cumsum(others * each, axis=0) for each in (self._true, self._false))
        return average_precision(true, false + plain, objects)
