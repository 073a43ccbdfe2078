"""Linking and rescoring a whole clip, a window of frames at a time."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from itertools import count
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from tfdet.core.detections import Detections
from tfdet.core.thresholds import Thresholds
from tfdet.metrics.overlap import Floats
from tfdet.tracking.follow import Followed, Follower
from tfdet.tracking.looks import Looks
from tfdet.tracking.numbering import Numbering
from tfdet.tracking.objects import Objects, discount_duplicates, find_objects, widened, with_odds
from tfdet.tracking.rejoin import Rows, rejoined
from tfdet.tracking.rescore import Sightings, path, shared_scores

BLOCK = 100  # frames finished at a time
CONTEXT = 50  # and looked at to either side of them
# What is left of the score of a faint box that is part of no track.
STRAY = 0.5
# A duplicate sinks to this share of the threshold's odds, and no further, since some are hidden objects and add to AP.
_DUPLICATE_ODDS = 3 / 7


class _Frame(NamedTuple):
    detections: Detections
    objects: Objects
    followed: Followed
    keys: NDArray[np.int64]  # [K]: each object's track, or -1, as the last window that held this frame had it


class _Tracked(NamedTuple):
    """A track in one frame."""

    key: int
    box: Floats  # [4]
    scores: Floats  # [C]
    is_seen: bool


def link(frames: Iterable[Detections], thresholds: Thresholds) -> Iterator[Detections]:
    """One clip's detections, weak ones included, become rescored ones with `tracks`, frame for frame.

    Each object gives a box of its track's class, and keeps its boxes of other classes. The first has an id if it
    reaches that class's threshold.
    """
    follower = Follower()
    finisher = _Finisher(thresholds, follower.looks)
    window: list[_Frame] = []
    done = 0
    for given in frames:
        floors = with_odds(thresholds.of_boxes(given.labels).astype(np.float64), _DUPLICATE_ODDS)
        detections = discount_duplicates(given, floors)
        objects = find_objects(detections, thresholds)
        window.append(_Frame(detections, objects, follower.follow(objects), np.full(len(objects.boxes), -1)))
        if len(window) == done + BLOCK + CONTEXT:
            yield from finisher.finish(window, range(done, done + BLOCK))
            window, done = window[-2 * CONTEXT :], min(done + BLOCK, CONTEXT)
    if window:
        yield from finisher.finish(window, range(done, len(window)))


class _Finisher:
    def __init__(self, thresholds: Thresholds, looks: Looks) -> None:
        self._thresholds, self._looks, self._numbering, self._fresh_keys = thresholds, looks, Numbering(), count()
        self._names: dict[int, str] = {}
        self._best: dict[int, float] = {}

    def finish(self, window: Sequence[_Frame], due: range) -> Iterator[Detections]:
        for frame in window:
            self._names.update(zip(frame.detections.class_ids.tolist(), frame.detections.labels, strict=True))
        by_frame: dict[int, list[_Tracked]] = defaultdict(list)
        before, self._best = self._best, {}
        for key, track in self._tracks(window, due.start):
            scores = shared_scores(track, len(window))
            # A score that fell from one block to the next could leave a hole in the track.
            self._best[key] = max(scores.max(), before.get(key, 0))
            scores[scores.argmax()] = self._best[key]
            seen = set(track.frames.tolist())
            for number, box in zip(*path(track), strict=True):
                by_frame[number].append(_Tracked(key, box, scores, number in seen))
        self._numbering.keep_only(self._best)
        return (self._detections(window[number], by_frame[number]) for number in due)

    def _tracks(self, window: Sequence[_Frame], done: int) -> list[tuple[int, Sightings]]:
        """Each with its key, which is that of the last window's track that it shares most with near frame `done`."""
        seen, followed = _sightings(window)
        tracks, before = list(rejoined(seen, followed, self._looks)), np.concatenate([it.keys for it in window])
        shares: Counter[tuple[int, int]] = Counter()
        for place, rows in enumerate(tracks):
            for row in rows[before[rows] >= 0]:
                shares[place, int(before[row])] += 1 / (1 + abs(seen.frames[row] - done))
        keys: dict[int, int] = {}
        for (place, key), _ in shares.most_common():
            if place not in keys and key not in keys.values():
                keys[place] = key
        now = np.full(len(before), -1)
        for place, rows in enumerate(tracks):
            now[rows] = keys.setdefault(place, next(self._fresh_keys))
        starts = np.searchsorted(seen.frames, range(1, len(window)))
        for frame, own in zip(window, np.split(now, starts), strict=True):
            frame.keys[:] = own
        return [(keys[place], seen.at(rows)) for place, rows in enumerate(tracks)]

    def _detections(self, frame: _Frame, tracks: Sequence[_Tracked]) -> Detections:
        given, owners = frame.detections, frame.keys[frame.objects.owners].tolist()
        seen = {track.key: track for track in tracks if track.is_seen}
        rows = [(track.box, track.scores.max(), track.scores.argmax(), track.key) for track in tracks]
        for box, score, class_id, key in zip(given.boxes, given.scores, given.class_ids, owners, strict=True):
            if (track := seen.get(key)) is None:
                rows.append((box, STRAY * score, class_id, -1))
            elif class_id != track.scores.argmax():
                rows.append((track.box, track.scores[class_id], class_id, -1))
        rows.sort(key=lambda row: -row[1])
        scores, keys = np.array([row[1] for row in rows], np.float32), np.array([row[3] for row in rows], np.int64)
        labels = tuple(self._names[int(row[2])] for row in rows)
        return Detections(
            boxes=np.array([row[0] for row in rows], np.float32).reshape(-1, 4),
            scores=scores,
            class_ids=np.array([row[2] for row in rows], np.int32),
            labels=labels,
            size=given.size,
            tracks=self._numbering.ids(keys, (keys >= 0) & (scores >= self._thresholds.of_boxes(labels))),
        )


def _sightings(window: Sequence[_Frame]) -> tuple[Sightings, list[Rows]]:
    """All objects, and each track's rows from its first fair one to its last. Beyond those may be mere clutter."""
    objects = [frame.objects for frame in window]
    classes, depth = (max(getattr(each, part).shape[1] for each in objects) for part in ("scores", "features"))
    seen = Sightings(
        np.repeat(np.arange(len(window)), [len(each.boxes) for each in objects]),
        np.concatenate([each.boxes for each in objects]),
        np.concatenate([widened(each.scores, classes) for each in objects]),
        np.concatenate([each.sureness for each in objects]),
        np.concatenate([widened(each.features, depth) for each in objects]),
        np.concatenate([each.clearness for each in objects]),
    )
    keys, unseen, *_ = map(np.concatenate, zip(*(frame.followed for frame in window), strict=True))
    order, tracks = np.argsort(keys, kind="stable"), []
    for rows in np.split(order, 1 + np.flatnonzero(np.diff(keys[order]))):
        if len(fair := np.flatnonzero(unseen[rows] == 0)):
            tracks.append(rows[fair[0] : fair[-1] + 1])
    return seen, tracks
