"""Second thoughts, with the future in view: tracks are cut wherever their object was covered, and joined up afresh.

Frame by frame, a track must choose while two objects still overlap. Here whole clear stretches are compared.
"""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.optimize import linear_sum_assignment  # type: ignore[import-untyped]

from tfdet.metrics.overlap import Floats
from tfdet.tracking.looks import Looks
from tfdet.tracking.motion import places_of, surprise_across
from tfdet.tracking.objects import class_doubt
from tfdet.tracking.rescore import Sightings

Rows = NDArray[np.intp]

# A stretch has so many sure sightings or more, of whose boxes that share is uncovered.
_SHORTEST, _CLEAR = 3, 0.8
_LONGEST_GAP = 45  # frames
_NEAR = 10  # sightings at a stretch's end, which give its velocity there
# In log-odds: how unlikely a join may be, what it counts that it was made frame by frame, and the weight of looks.
_GATE, _AS_BEFORE, _LOOKS = 5.0, 3.0, 1.5


class _Stretch(NamedTuple):
    """Of one track. `before` and `after` are its covered rows, and only a track's first stretch has any before."""

    before: Rows
    clear: Rows
    after: Rows
    is_last: bool


def rejoined(seen: Sightings, tracks: Sequence[Rows], looks: Looks) -> Iterator[Rows]:
    """Each track is its rows of `seen`, in order of frame."""
    stretches: list[_Stretch] = []
    for rows in tracks:
        stretches += (own := _stretches(seen, rows))
        if not own:
            yield rows
    if not stretches:
        return
    odds = _odds(seen, stretches, looks)
    successors = {i: j for i, j in zip(*linear_sum_assignment(odds, maximize=True), strict=True) if odds[i, j] > 0}
    for first in sorted(set(range(len(stretches))) - set(successors.values())):
        parts, place = [stretches[first].before], first
        while (following := successors.get(place)) is not None:
            parts.append(stretches[place].clear)
            # If it goes on elsewhere now, what it followed under cover may have been the other object.
            if following == place + 1 and not stretches[place].is_last:
                parts.append(stretches[place].after)
            place = following
        yield np.concatenate([*parts, stretches[place].clear, stretches[place].after])


def _stretches(seen: Sightings, rows: Rows) -> list[_Stretch]:
    frames = seen.frames[rows]
    clear = np.flatnonzero((seen.clearness[rows] > _CLEAR) & (seen.sureness[rows] >= 0.5))
    runs = [run for run in np.split(clear, 1 + np.flatnonzero(np.diff(frames[clear]) > 2)) if len(run) >= _SHORTEST]
    if not runs:
        return []
    starts, ends = np.array([run[0] for run in runs]), np.array([run[-1] + 1 for run in runs])
    is_cut = frames[starts[1:]] - frames[ends[:-1] - 1] <= _LONGEST_GAP
    starts, ends = starts[np.append(True, is_cut)], ends[np.append(is_cut, True)]
    return [
        _Stretch(rows[: start * (start == starts[0])], rows[start:end], rows[end:following], end == ends[-1])
        for start, end, following in zip(starts, ends, [*starts[1:], len(rows)], strict=True)
    ]


def _odds(seen: Sightings, stretches: Sequence[_Stretch], looks: Looks) -> Floats:
    """[S, S]: that the second goes on from the first, and 0 if it is unlikely."""
    places = places_of(seen.boxes)

    def ends(side: int) -> tuple[NDArray[np.int64], Floats, Floats]:
        rows = np.array([[it.clear[::side][0], it.clear[::side][:_NEAR][-1]] for it in stretches]).T
        (now, then), (here, there) = seen.frames[rows], places[rows]
        return now, here, (here - there)[:, :2] / (now - then)[:, None]

    (last, *leaving), (first, *arriving) = ends(-1), ends(1)
    gaps = first - last[:, None]
    features, scores = (
        np.array([part[it.clear].mean(axis=0) for it in stretches]) for part in (seen.features, seen.scores)
    )
    odds = _GATE - surprise_across(np.maximum(gaps, 1), *leaving, *arriving)
    odds += _LOOKS * looks.evidence(looks.likeness(features, features)) - class_doubt(scores, scores)
    odds += _AS_BEFORE * np.diag([not it.is_last for it in stretches[:-1]], 1)
    return np.maximum(odds, 0) * ((gaps > 0) & (gaps <= _LONGEST_GAP))
