"""Linking and rescoring a whole clip, a window of frames at a time."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

import numpy as np

from tfdet.core.detections import Detections
from tfdet.metrics.overlap import Floats
from tfdet.tracking.follow import Followed, Follower
from tfdet.tracking.numbering import Numbering
from tfdet.tracking.objects import Objects, find_objects, widened
from tfdet.tracking.rescore import Sightings, path, shared_scores

BLOCK = 100  # frames finished at a time
CONTEXT = 50  # and looked at to either side of them
# What is left of the score of a faint box that is part of no track.
STRAY = 0.5


class _Frame(NamedTuple):
    detections: Detections
    objects: Objects
    followed: Followed


class _Tracked(NamedTuple):
    """A track in one frame."""

    key: int
    box: Floats  # [4]
    scores: Floats  # [C]
    is_seen: bool


def link(frames: Iterable[Detections], threshold: float) -> Iterator[Detections]:
    """One clip's detections, weak ones included, become rescored ones with `tracks`, frame for frame.

    Each object gives a box of its track's class, and keeps its boxes of other classes. The first has an id if it
    scores `threshold`.
    """
    follower, finisher = Follower(), _Finisher(threshold)
    window: list[_Frame] = []
    done = 0
    for detections in frames:
        objects = find_objects(detections, threshold)
        window.append(_Frame(detections, objects, follower.follow(objects)))
        if len(window) == done + BLOCK + CONTEXT:
            yield from finisher.finish(window, range(done, done + BLOCK))
            window, done = window[-2 * CONTEXT :], min(done + BLOCK, CONTEXT)
    if window:
        yield from finisher.finish(window, range(done, len(window)))


class _Finisher:
    def __init__(self, threshold: float) -> None:
        self._threshold, self._numbering = threshold, Numbering()
        self._names: dict[int, str] = {}
        self._best: dict[int, float] = {}

    def finish(self, window: Sequence[_Frame], due: range) -> Iterator[Detections]:
        for frame in window:
            self._names.update(zip(frame.detections.class_ids.tolist(), frame.detections.labels, strict=True))
        by_frame: dict[int, list[_Tracked]] = defaultdict(list)
        before, self._best = self._best, {}
        for key, track in _tracks(window):
            scores = shared_scores(track, len(window))
            # A score that fell from one block to the next could leave a hole in the track.
            self._best[key] = max(scores.max(), before.get(key, 0))
            scores[scores.argmax()] = self._best[key]
            seen = set(track.frames.tolist())
            for number, box in zip(*path(track), strict=True):
                by_frame[number].append(_Tracked(key, box, scores, number in seen))
        self._numbering.keep_only(self._best)
        return (self._detections(window[number], by_frame[number]) for number in due)

    def _detections(self, frame: _Frame, tracks: Sequence[_Tracked]) -> Detections:
        given, owners = frame.detections, frame.followed.keys[frame.objects.owners].tolist()
        seen = {track.key: track for track in tracks if track.is_seen}
        rows = [(track.box, track.scores.max(), track.scores.argmax(), track.key) for track in tracks]
        for box, score, class_id, key in zip(given.boxes, given.scores, given.class_ids, owners, strict=True):
            if (track := seen.get(key)) is None:
                rows.append((box, STRAY * score, class_id, -1))
            elif class_id != track.scores.argmax():
                rows.append((track.box, track.scores[class_id], class_id, -1))
        rows.sort(key=lambda row: -row[1])
        scores, keys = np.array([row[1] for row in rows], np.float32), np.array([row[3] for row in rows], np.int64)
        return Detections(
            boxes=np.array([row[0] for row in rows], np.float32).reshape(-1, 4),
            scores=scores,
            class_ids=np.array([row[2] for row in rows], np.int32),
            labels=tuple(self._names[int(row[2])] for row in rows),
            size=given.size,
            tracks=self._numbering.ids(keys, (keys >= 0) & (scores >= self._threshold)),
        )


def _tracks(window: Sequence[_Frame]) -> Iterator[tuple[int, Sightings]]:
    """Each track's key, and its sightings from the first fair one to the last. Beyond those may be mere clutter."""
    columns = max(frame.objects.scores.shape[1] for frame in window)
    keys = np.concatenate([frame.followed.keys for frame in window])
    everything = Sightings(
        np.repeat(np.arange(len(window)), [len(frame.followed.keys) for frame in window]),
        np.concatenate([frame.objects.boxes for frame in window]),
        np.concatenate([widened(frame.objects.scores, columns) for frame in window]),
        np.concatenate([frame.objects.sureness for frame in window]),
    )
    is_fair = np.concatenate([frame.followed.unseen == 0 for frame in window])
    order = np.argsort(keys, kind="stable")
    for rows in np.split(order, 1 + np.flatnonzero(np.diff(keys[order]))):
        if len(fair := np.flatnonzero(is_fair[rows])):
            yield int(keys[rows[0]]), everything.at(rows[fair[0] : fair[-1] + 1])
