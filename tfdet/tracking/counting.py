"""Counting the tracks that cross a line or stay in a zone. A track is where the middle of its box's lower edge is."""

from collections import defaultdict
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from tfdet.core.records import Box, Record
from tfdet.metrics.overlap import Floats

# A box that trembles on an edge must not be counted each time, so it has to get this share of its shorter side past.
# That is three times the jitter of a detector's boxes.
_MARGIN = 0.25
# Frames after which an unseen track is forgotten. Linking has given it up long before.
_MEMORY = 500


def foot(box: Box) -> Floats:
    x0, _, x1, y1 = box.box
    return np.array([(x0 + x1) / 2, y1])


def _cross(first: Floats, second: Floats) -> Floats:
    return first[..., 0] * second[..., 1] - first[..., 1] * second[..., 0]


class Line:
    """A segment. Facing from its first point to its second, the inside is on the right."""

    measures: tuple[str, ...] = ("in", "out")

    def __init__(self, points: ArrayLike) -> None:
        self.points = np.reshape(np.asarray(points, float), (-1, 2))

    def depth(self, point: Floats) -> float:
        """How far inside it is, in pixels, and negative outside."""
        start, end = self.points
        return float(_cross(end - start, point - start) / np.linalg.norm(end - start))

    @property
    def room(self) -> float:
        """How far inside a track can be asked to get, in pixels."""
        return np.inf

    def is_passed(self, before: Floats, now: Floats) -> bool:
        """Whether a move from one side to the other went through it, and not round an end."""
        return bool(_cross(now - before, self.points - before).prod() <= 0)


class Zone(Line):
    """A polygon."""

    measures = (*Line.measures, "tracks", "seconds")

    def depth(self, point: Floats) -> float:
        starts, ends = self.points - point, np.roll(self.points, -1, axis=0) - point
        edges = ends - starts
        along = np.clip(-(starts * edges).sum(axis=1) / np.maximum((edges**2).sum(axis=1), 1e-12), 0, 1)
        distance = np.linalg.norm(starts + along[:, None] * edges, axis=1).min()
        turning = np.arctan2(_cross(starts, ends), (starts * ends).sum(axis=1)).sum()
        return float(distance if abs(turning) > np.pi else -distance)

    @property
    def room(self) -> float:
        """A quarter of a long strip's width, and an eighth of a square's."""
        following = np.roll(self.points, -1, axis=0)
        area = abs(_cross(self.points, following).sum()) / 2
        return float(area / np.linalg.norm(following - self.points, axis=1).sum() / 2)

    def is_passed(self, before: Floats, now: Floats) -> bool:
        return True


@dataclass
class _Position:
    point: Floats
    is_inside: bool
    time: float
    frame: int
    counted_inside: bool
    went_through: bool = False


class Tally:
    """The counts of one line or zone, over any number of clips."""

    def __init__(self, shape: Line, margin: float = _MARGIN) -> None:
        self.shape, self._margin = shape, margin
        self._amounts: dict[tuple[str, str, str], float] = defaultdict(int)  # by video, class and measure
        self._stays: dict[tuple[str, int], dict[str, Any]] = {}
        self._positions: dict[int, _Position] = {}
        self._video, self._frames, self._time = "", 0, 0.0

    def add(self, record: Record, time: float) -> None:
        """The next frame of a clip, or the first of another."""
        if record.video != self._video:
            self._video, self._positions, self._time = record.video or "", {}, time
        for box in record.boxes or ():
            if box.track is not None:
                self._move(box, box.track, time)
        self._positions = {key: last for key, last in self._positions.items() if self._frames - last.frame < _MEMORY}
        self._frames, self._time = self._frames + 1, time

    def totals(self, *, video: str | None = None, label: str | None = None) -> dict[str, float]:
        totals: dict[str, float] = dict.fromkeys(self.shape.measures, 0)
        for (own_video, own_label, measure), amount in self._amounts.items():
            if video in (None, own_video) and label in (None, own_label):
                totals[measure] += amount
        return {measure: round(amount, 3) for measure, amount in totals.items()}

    def as_json(self) -> dict[str, Any]:
        stays = [stay | {"seconds": round(stay["seconds"], 3)} for stay in self._stays.values()]
        return {
            **self.totals(),
            "points": self.shape.points.tolist(),
            "classes": {label: self.totals(label=label) for label in sorted({key[1] for key in self._amounts})},
            "videos": {video: self.totals(video=video) for video in sorted({key[0] for key in self._amounts})},
            **({"stays": stays} if isinstance(self.shape, Zone) else {}),
        }

    def _move(self, box: Box, track: int, time: float) -> None:
        point, (x0, y0, x1, y1) = foot(box), box.box
        depth = self.shape.depth(point)
        is_inside = depth > 0
        last = self._positions.setdefault(track, _Position(point, is_inside, self._time, self._frames, is_inside))
        if is_inside != last.is_inside:
            last.went_through = self.shape.is_passed(last.point, point)
        if is_inside != last.counted_inside and abs(depth) > min(self._margin * min(x1 - x0, y1 - y0), self.shape.room):
            last.counted_inside = is_inside
            if last.went_through:
                self._amounts[self._video, box.label, "in" if is_inside else "out"] += 1
        if is_inside and isinstance(self.shape, Zone):
            self._stay(track, box.label, time - (last.time if last.is_inside else self._time))
        last.point, last.is_inside, last.time, last.frame = point, is_inside, time, self._frames

    def _stay(self, track: int, label: str, seconds: float) -> None:
        if (key := (self._video, track)) not in self._stays:
            self._stays[key] = {"video": self._video, "track": track, "label": label, "seconds": 0.0}
            self._amounts[self._video, label, "tracks"] += 1
        self._stays[key]["seconds"] += seconds
        self._amounts[self._video, self._stays[key]["label"], "seconds"] += seconds


def in_words(totals: dict[str, float]) -> str:
    """As in `3 in, 4 out`."""
    words = "{in} in, {out} out".format_map(totals)
    return words + (", {tracks} seen for {seconds:.1f} s".format_map(totals) if "seconds" in totals else "")
