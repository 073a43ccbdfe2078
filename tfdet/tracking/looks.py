"""Telling objects apart by their features. How much a likeness says is learnt from the clip itself, as it goes."""

import numpy as np

from tfdet.metrics.overlap import Floats

# Pairs that must have been seen before the features count in full, and how many the statistics remember.
_ENOUGH, _REMEMBERED = 20, 2000
# An object changes more over an absence than from frame to frame, so the odds are even this far towards strangers'.
_EVEN = 0.6
# Frames are far from independent, so the evidence is weighted down, and limited.
_WEIGHT, _MOST = 0.75, 4.0
_LEAST_VARIANCE = 0.05**2


class _Moments:
    """The mean and variance of about the latest values."""

    def __init__(self) -> None:
        self.count, self.mean, self._square = 0, 0.0, 0.0

    def add(self, values: Floats) -> None:
        if values.size:
            self.count = min(self.count + values.size, max(_REMEMBERED, values.size))
            self.mean += (values.mean() - self.mean) * values.size / self.count
            self._square += ((values**2).mean() - self._square) * values.size / self.count

    @property
    def variance(self) -> float:
        return self._square - self.mean**2


class Looks:
    def __init__(self) -> None:
        self._same, self._strangers = _Moments(), _Moments()
        self._usual: Floats | float = 0.0
        self._count = 0

    def likeness(self, tracks: Floats, objects: Floats) -> Floats:
        """[M, D] and [K, D] -> [M, K]: the cosine of how each differs from the clip's usual object."""
        ours, theirs = (rows - self._usual for rows in (tracks, objects))
        lengths = np.outer(np.linalg.norm(ours, axis=1), np.linalg.norm(theirs, axis=1))
        return ours @ theirs.T / np.maximum(lengths, 1e-12)

    def evidence(self, likeness: Floats) -> Floats:
        """The log-odds that each pair is one object. It is 0 until two objects have been seen together."""
        same, strangers = self._same, self._strangers
        gap = max(same.mean - strangers.mean, 0)
        slope = gap / max((same.variance + strangers.variance) / 2, _LEAST_VARIANCE)
        odds = np.clip(_WEIGHT * slope * (likeness - same.mean + _EVEN * gap), -_MOST, _MOST)
        return odds * min(min(same.count, strangers.count) / _ENOUGH, 1)

    def learn(self, objects: Floats, likeness: Floats) -> None:
        """From N sure objects [N, D], and their likeness [N, N] to their own tracks and to each other's."""
        if len(objects):
            self._count = min(self._count + len(objects), max(_REMEMBERED, len(objects)))
            self._usual += (objects.mean(axis=0) - self._usual) * len(objects) / self._count
        is_own = np.eye(len(objects), dtype=bool)
        self._same.add(likeness[is_own])
        self._strangers.add(likeness[~is_own])
