"""Which object continues which track. M is the number of live tracks, and K of objects."""

from typing import NamedTuple, TypeVar

import numpy as np
from numpy.typing import NDArray
from scipy.optimize import linear_sum_assignment  # type: ignore[import-untyped]

from tfdet.metrics.overlap import Floats
from tfdet.tracking.looks import Looks
from tfdet.tracking.motion import Motion, boxes_of, camera_shift, places_of
from tfdet.tracking.objects import Objects, class_doubt, widened

# In sureness. A track is confirmed by an object that reaches the threshold, and kept alive by a fair one.
_CONFIRMING, _FAIR = 0.5, 0.15
# A track may go without one for _PATIENCE frames for each that it has had, up to _LONGEST_ABSENCE.
_PATIENCE, _LONGEST_ABSENCE = 3, 30
# Sure objects earn a track credit, and doubtful ones spend it. One that has run out, or gone over _GRACE frames without
# a fair object, may well have slid onto clutter. Then only a confirming object counts.
_GRACE, _TRUSTED, _MOST_CREDIT = 3, 0.5, 6.0
_GATE = 10.0  # in log-odds: how unlikely a match may be
_DOUBT = 0.5  # times the logarithm of an object's sureness, is added to its log-odds
_UNCONFIRMED = 0.2  # the share of a confirmed track's claim that any other has
_STRENGTH_GAIN, _LOOK_GAIN = 0.2, 0.1
_MEMORY = 0.95  # of the class scores, from one sighting to the next


class _Tracks(NamedTuple):
    keys: NDArray[np.int64]  # [M]
    strengths: Floats  # [M]: its recent sureness
    is_confirmed: NDArray[np.bool_]  # [M]
    scores: Floats  # [M, C]: the fading sum of its class scores
    features: Floats  # [M, D]: their running mean
    sightings: NDArray[np.int64]  # [M]: those that were fair
    unseen: NDArray[np.int64]  # [M]: frames since the last of them
    credits: Floats  # [M]
    is_trusted: NDArray[np.bool_]  # [M]: from when its credit passes _TRUSTED until that runs out


Rows = TypeVar("Rows", bound=tuple)


class Followed(NamedTuple):
    """For each object, the track that it belongs to."""

    keys: NDArray[np.int64]  # [K]
    unseen: NDArray[np.int64]  # [K]: frames since that was last seen fairly, so 0 if this object is fair
    is_trusted: NDArray[np.bool_]  # [K]: whether that vouches for the object, however weak it is
    boxes: Floats  # [K, 4]: where that now puts the object


class Follower:
    """Every object, however weak, continues a track or begins one."""

    def __init__(self) -> None:
        self._begun, self.looks = 0, Looks()
        self._tracks = self._begin(np.zeros(0), np.zeros((0, 1)), np.zeros((0, 0)))
        self._motion = Motion.at(np.zeros((0, 4)))

    @property
    def alive(self) -> list[int]:
        return self._tracks.keys.tolist()

    def follow(self, objects: Objects) -> Followed:
        """Take the next frame."""
        old, sureness, places = self._tracks, objects.sureness, places_of(objects.boxes)
        tracks = old._replace(
            scores=widened(old.scores, objects.scores.shape[1]),
            features=widened(old.features, objects.features.shape[1]),
            unseen=old.unseen + 1,
        )
        scores = widened(objects.scores, tracks.scores.shape[1])
        features = widened(objects.features, tracks.features.shape[1])
        motion = self._motion.advanced()
        witnesses = tracks.is_confirmed & (tracks.unseen == 1)
        motion = motion.shifted(camera_shift(motion.places[witnesses], places[sureness >= _FAIR]))

        likeness = self.looks.likeness(tracks.features, features)
        odds = _GATE - motion.surprise(places) + self.looks.evidence(likeness) + _DOUBT * np.log(sureness)
        odds -= class_doubt(tracks.scores, scores)
        # Strong tracks prefer strong objects, or a stray box could steal either.
        claims = tracks.strengths * np.where(tracks.is_confirmed, 1, _UNCONFIRMED)
        affinity = np.maximum(odds, 0) * np.sqrt(np.outer(claims, sureness))
        rows, columns = linear_sum_assignment(affinity, maximize=True)
        rows, columns = (each[affinity[rows, columns] > 0] for each in (rows, columns))

        is_sure = witnesses[rows] & (sureness[columns] >= _CONFIRMING)
        self.looks.learn(features[columns[is_sure]], likeness[np.ix_(rows[is_sure], columns[is_sure])])
        trust = np.sqrt(np.minimum(sureness[columns] / tracks.strengths[rows], 1))
        motion.correct(rows, places[columns], trust)
        _update(
            tracks, rows, sureness[columns], scores[columns], features[columns], trust * objects.clearness[columns] ** 2
        )

        fresh = np.setdiff1d(np.arange(len(sureness)), columns)
        own = np.concatenate([rows, len(tracks.keys) + np.arange(len(fresh))])[np.argsort([*columns, *fresh])]
        tracks = _joined(tracks, self._begin(sureness[fresh], scores[fresh], features[fresh]))
        motion = _joined(motion, Motion.at(places[fresh]))
        alive = tracks.unseen <= np.minimum(_PATIENCE * tracks.sightings, _LONGEST_ABSENCE)
        alive[own] |= tracks.sightings[own] == 0  # One that was never fair lasts while it is seen in every frame.
        self._tracks, self._motion = _only(tracks, alive), _only(motion, alive)
        is_trusted = (tracks.unseen[own] <= _GRACE) & tracks.is_trusted[own]
        return Followed(tracks.keys[own], tracks.unseen[own], is_trusted, boxes_of(motion.places[own]))

    def _begin(self, sureness: Floats, scores: Floats, features: Floats) -> _Tracks:
        keys = self._begun + np.arange(len(sureness), dtype=np.int64)
        self._begun += len(keys)
        sightings = (sureness >= _FAIR).astype(np.int64)
        credits, is_sure = np.maximum(sureness - _CONFIRMING, 0), sureness >= _CONFIRMING
        return _Tracks(keys, sureness, is_sure, scores, features, sightings, 1 - sightings, credits, credits > _TRUSTED)


def _joined(first: Rows, second: Rows) -> Rows:
    return type(first)(*map(np.concatenate, zip(first, second, strict=True)))


def _only(rows: Rows, mask: NDArray[np.bool_]) -> Rows:
    return type(rows)(*(part[mask] for part in rows))


def _update(
    tracks: _Tracks, rows: NDArray[np.intp], sureness: Floats, scores: Floats, features: Floats, trust: Floats
) -> None:
    young = 1 / (1 + tracks.sightings[rows])
    tracks.strengths[rows] += np.maximum(_STRENGTH_GAIN, young) * (sureness - tracks.strengths[rows])
    tracks.is_confirmed[rows] |= sureness >= _CONFIRMING
    tracks.scores[rows] = _MEMORY * tracks.scores[rows] + scores
    tracks.features[rows] += (np.maximum(_LOOK_GAIN, young) * trust**2)[:, None] * (features - tracks.features[rows])
    tracks.credits[rows] = np.clip(tracks.credits[rows] + sureness - _CONFIRMING, 0, _MOST_CREDIT)
    tracks.is_trusted[:] = tracks.credits > np.where(tracks.is_trusted, 0, _TRUSTED)
    is_lost = tracks.is_confirmed & ((tracks.unseen > _GRACE + 1) | (tracks.credits == 0))
    fair = rows[sureness >= np.where(is_lost[rows], _CONFIRMING, _FAIR)]
    tracks.sightings[fair] += 1
    tracks.unseen[fair] = 0
