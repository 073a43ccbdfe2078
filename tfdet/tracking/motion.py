"""Where tracks are expected: a Kalman filter with constant velocity, and the camera's own movement.

A place is a box's centre and the logarithms of its sides. Errors are in units of those sides, so that nothing depends
on the picture's size. M is the number of tracks, and K of objects.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from tfdet.metrics.overlap import Floats

# Standard deviations: of a sure box's centre, of a frame's change in place and in velocity, and of a first velocity.
_JITTER, _WANDER, _SWERVE, _FIRST_SPEED = 0.08, 0.05, 0.02, 0.3
_SIZE_ERROR, _SIZE_GAIN = 0.2, 0.4
# Student's degrees of freedom, since boxes now and then jump much further than a normal curve allows.
_TAILS = 4.0
# The camera is judged by this many tracks, each with its nearest objects, and they agree within this share of a box.
_WITNESSES, _NEAREST, _AGREEMENT = 12, 3, 0.25
# In votes, for standing still. Or any two tracks that happened to agree would move all the others.
_HEAD_START = 2.5


def places_of(boxes: Floats) -> Floats:
    return np.hstack([(boxes[:, :2] + boxes[:, 2:]) / 2, np.log(np.maximum(boxes[:, 2:] - boxes[:, :2], 1))])


def boxes_of(places: Floats) -> Floats:
    centres, halves = places[:, :2], np.exp(places[:, 2:]) / 2
    return np.hstack([centres - halves, centres + halves])


class Motion(NamedTuple):
    places: Floats  # [M, 4]
    velocities: Floats  # [M, 2], in pixels a frame
    spreads: Floats  # [M, 3]: the variance of the centre, its covariance with the velocity, and the velocity's variance

    @classmethod
    def at(cls, places: Floats) -> "Motion":
        return cls(places, np.zeros((len(places), 2)), np.tile([_JITTER**2, 0, _FIRST_SPEED**2], (len(places), 1)))

    def advanced(self) -> "Motion":
        spreads = self.spreads @ np.array([[1, 0, 0], [2, 1, 0], [1, 1, 1]]) + [_WANDER**2, 0, _SWERVE**2]
        return self.shifted(self.velocities)._replace(spreads=spreads)

    def shifted(self, shift: Floats) -> "Motion":
        return self._replace(places=np.hstack([self.places[:, :2] + shift, self.places[:, 2:]]))

    def surprise(self, places: Floats) -> Floats:
        """[M, K]: the negative log-likelihood of each place, from 0 for a certain track and a perfect fit."""
        errors = places - self.places[:, None]
        variances = self.spreads[:, :1] + _JITTER**2
        return _surprise(errors, self.places[:, None], variances)

    def correct(self, rows: NDArray[np.intp], places: Floats, trust: Floats) -> None:
        """Move these tracks towards what was seen, and less so where `trust` is under 1."""
        errors, spreads = places - self.places[rows], self.spreads[rows]
        gains = spreads[:, :2] / (spreads[:, 0] + _JITTER**2 / trust)[:, None]
        self.places[rows] += np.hstack([gains[:, :1] * errors[:, :2], _SIZE_GAIN * trust[:, None] * errors[:, 2:]])
        self.velocities[rows] += gains[:, 1:] * errors[:, :2]
        self.spreads[rows] -= gains[:, [0, 0, 1]] * spreads[:, [0, 1, 1]]


def surprise_across(
    gaps: NDArray[np.int64], left: Floats, leaving: Floats, reached: Floats, arriving: Floats
) -> Floats:
    """[M, K]: of getting from places [M, 4] to places [K, 4] in so many frames, given the velocities at both ends."""
    errors = reached - left[:, None]
    errors[..., :2] -= gaps[..., None] * (leaving[:, None] + arriving) / 2
    return _surprise(errors, left[:, None], 2 * _JITTER**2 + gaps * _WANDER**2 + gaps**3 * _SWERVE**2 / 12)


def _surprise(errors: Floats, places: Floats, variances: Floats) -> Floats:
    distances = ((errors[..., :2] / np.exp(places[..., 2:])) ** 2).sum(axis=2) / variances
    distances += (errors[..., 2:] ** 2).sum(axis=2) / _SIZE_ERROR**2
    return np.log(variances / _JITTER**2) + (_TAILS / 2 + 2) * np.log1p(distances / _TAILS)


def camera_shift(expected: Floats, seen: Floats) -> Floats:
    """[2]: the shift that takes the most of the `expected` places to ones that were `seen`, if several agree on it."""
    expected = expected[:_WITNESSES]
    if min(len(expected), len(seen)) < 2:
        return np.zeros(2)
    errors, sides = seen - expected[:, None], np.exp(expected[:, None, 2:])
    moves = np.where((np.abs(errors[..., 2:]) < 2 * _SIZE_ERROR).all(axis=2, keepdims=True), errors[..., :2], 1e9)
    nearest = np.argsort(np.abs(moves).sum(axis=2), axis=1)[:, :_NEAREST, None]
    moves = np.take_along_axis(moves, nearest, axis=1)
    shifts = np.vstack([np.zeros(2), moves[moves[..., 0] < 1e9]])
    agrees = (np.abs(moves - shifts[:, None, None]) < _AGREEMENT * sides).all(axis=3)
    votes = agrees.any(axis=2).sum(axis=1)
    best = np.argmax(votes + _HEAD_START * (np.arange(len(votes)) == 0))
    return np.median(moves[agrees[best]], axis=0) if best else np.zeros(2)
