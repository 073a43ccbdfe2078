"""What `predict` counts in linked clips: their tracks, and those at each `--line` and `--zone`."""

from collections import Counter
from collections.abc import Iterator, Sequence
from typing import Any

from tfdet.core import words
from tfdet.core.console import warn
from tfdet.core.records import Record
from tfdet.core.words import count, some
from tfdet.tracking.counting import Line, Tally, Zone, in_words

Points = Sequence[tuple[float, float]]
_MOST_CLASSES = 20


class Counts:
    def __init__(self, lines: Sequence[Points], zones: Sequence[Points]) -> None:
        self._kinds = {"line": [Tally(Line(each)) for each in lines], "zone": [Tally(Zone(each)) for each in zones]}
        self.tallies = {f"{kind} {n}": each for kind, own in self._kinds.items() for n, each in enumerate(own, 1)}
        self._tracks: Counter[str] = Counter()
        self._video: str | None = None
        self._last_id = 0

    def add(self, record: Record, time: float) -> None:
        if record.video != self._video:
            self._video, self._last_id = record.video, 0
            self._check_places(record)
        new = {box.track: box.label for box in record.boxes or () if box.track and box.track > self._last_id}
        self._tracks.update(new.values())
        self._last_id = max(new, default=self._last_id)
        for tally in self.tallies.values():
            tally.add(record, time)

    def as_json(self) -> dict[str, Any]:
        shapes = {f"{kind}s": [tally.as_json() for tally in own] for kind, own in self._kinds.items()}
        return {"counts": {**shapes, "tracks": dict(self._tracks.most_common())}}

    def summary(self) -> Iterator[str]:
        yield count(self._tracks.total(), "track") + (f": {by_class(self._tracks)}." if self._tracks else ".")
        for name, tally in self.tallies.items():
            classes = [f"{label}: {in_words(totals)}" for label, totals in tally.as_json()["classes"].items()]
            each = f" ({some(classes, _MOST_CLASSES, '; ')})" * (len(self._tracks) > 1 and bool(classes))
            yield f"{name.capitalize()}: {in_words(tally.totals())}{each}."

    def _check_places(self, record: Record) -> None:
        for name, tally in self.tallies.items():
            points = tally.shape.points
            if points.max() <= 1 or (points.max(axis=0) < 0).any() or (points.min(axis=0) > record.size).any():
                size = "{}x{}".format(*record.size)
                warn(f"{name.capitalize()} misses the picture of {record.video}, which is {size}. Give it in pixels.")


def by_class(objects: Counter[str]) -> str:
    return words.tally(objects) or "nothing found"
