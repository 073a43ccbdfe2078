"""What a track says about each of its frames. As in REPP, class scores are pooled along it and boxes are smoothed."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from tfdet.metrics.overlap import Floats

_SHORTEST = 5  # a shorter track counts as unseen in the rest of this many frames
_CLARITY = 2  # a frame's vote is weighted by this power of its best score
_STEADYING = 0.5  # the weight of the midpoint of a box's two neighbours


class Sightings(NamedTuple):
    """S objects in the frames of a window, or those of one track in order of frame."""

    frames: NDArray[np.int64]  # [S]
    boxes: Floats  # [S, 4]
    scores: Floats  # [S, C]
    sureness: Floats  # [S]
    features: Floats  # [S, D]
    clearness: Floats  # [S]

    def at(self, rows: NDArray[np.intp]) -> "Sightings":
        return Sightings._make(part[rows] for part in self)


def shared_scores(track: Sightings, length: int) -> Floats:
    """[C]: its presence times each class's share. It is from a window of `length` frames.

    Its median is one of the detector's own scores, so the detector's threshold suits it.
    """
    span = max(track.frames[-1] + 1 - track.frames[0], min(_SHORTEST, length))
    presence = np.pad(np.minimum(track.scores.sum(axis=1), 1), (0, span - len(track.frames)))
    votes = track.scores.max(axis=1) ** _CLARITY @ track.scores
    return max(np.median(presence), presence.mean()) * votes / votes.sum()


def path(track: Sightings) -> tuple[NDArray[np.int64], Floats]:
    """Its frames and boxes, steadied, and on a straight line where it went unseen."""
    frames = np.arange(track.frames[0], track.frames[-1] + 1)
    boxes, weights = (
        np.transpose([np.interp(frames, track.frames, side) for side in track.boxes.T]),
        np.zeros(len(frames)),
    )
    weights[track.frames - frames[0]] = track.sureness
    # Each box moves towards the midpoint of its neighbours, which leaves even motion as it is.
    theirs = _STEADYING * np.minimum(weights[:-2], weights[2:])
    pull = theirs / np.maximum(theirs + (1 - _STEADYING) * weights[1:-1], np.finfo(float).tiny)
    boxes[1:-1] += pull[:, None] * ((boxes[:-2] + boxes[2:]) / 2 - boxes[1:-1])
    return frames, boxes
