"""What a track says about each of its frames. As in REPP, class scores are pooled along it and boxes are smoothed."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from tfdet.metrics.overlap import Floats

_SHORTEST = 5  # a shorter track counts as unseen in the rest of this many frames
_CLARITY = 2  # a frame's vote is weighted by this power of its best score
_ENOUGH = 0.4  # a track has the score that it reaches in this share of its frames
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
    """[C], from a window of `length` frames. The other classes follow the winner's by their votes.

    The winner's is one of the detector's own scores for it, so the detector's threshold suits it, however high.
    """
    span = max(track.frames[-1] + 1 - track.frames[0], min(_SHORTEST, length))
    votes = track.scores.max(axis=1) ** _CLARITY @ track.scores
    own = np.pad(track.scores[:, votes.argmax()], (0, span - len(track.frames)))
    best = max(np.quantile(own, 1 - _ENOUGH), own.mean())
    scores = np.minimum(best * votes / votes.max(), 1 - best)
    scores[votes.argmax()] = best
    return scores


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
