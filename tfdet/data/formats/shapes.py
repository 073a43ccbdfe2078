"""From what labelling tools draw to upright boxes: turned rectangles, and tracks given by their keyframes."""

import math
from bisect import bisect_left, bisect_right
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from tfdet.core.errors import Error
from tfdet.data.entries import Corners

MAX_TRACKED_BOXES = 10_000_000
# The pivot of CVAT's turned boxes, in each format that it exports.
CENTRE = 0.5
# A box may reach past the edge, but a value above this is in pixels.
MOST_FRACTION = 2


def around(xs: Sequence[float], ys: Sequence[float]) -> Corners:
    if not xs:
        raise ValueError("it has no points")
    return min(xs), min(ys), max(xs), max(ys)


def from_centre(x: float, y: float, width: float, height: float) -> Corners:
    return x - width / 2, y - height / 2, x + width / 2, y + height / 2


def fractions(values: Sequence[float]) -> Sequence[float]:
    if (most := max(values, default=0)) > MOST_FRACTION:
        raise ValueError(f"{most:g} looks like pixels, not a fraction of the image from 0 to 1")
    return values


def are_fractions(boxes: Sequence[Sequence[float]]) -> bool:
    """Whether a file that should have pixels has fractions of the image. The whole file decides, not each box."""
    small = [values for values in boxes if max(values) <= MOST_FRACTION]
    return 2 * len(small) > len(boxes) and any(value % 1 for values in small for value in values)


class Rectangle(NamedTuple):
    """`degrees` turns it clockwise."""

    x0: float
    y0: float
    x1: float
    y1: float
    degrees: float = 0.0

    @classmethod
    def around(cls, points: Sequence[tuple[float, float]]) -> "Rectangle":
        return cls(*around([x for x, _ in points], [y for _, y in points]))

    def enclosed(self, pivot: float) -> Corners:
        """The upright box around it, if it turns about its first corner (`pivot` 0) or about its centre (0.5)."""
        x0, y0, x1, y1, degrees = self
        if not degrees % 360:
            return x0, y0, x1, y1
        cos, sin = math.cos(math.radians(degrees)), math.sin(math.radians(degrees))
        px, py = x0 + pivot * (x1 - x0), y0 + pivot * (y1 - y0)
        offsets = [(x - px, y - py) for x in (x0, x1) for y in (y0, y1)]
        xs, ys = [px + dx * cos - dy * sin for dx, dy in offsets], [py + dx * sin + dy * cos for dx, dy in offsets]
        return around(xs, ys)


class Keyframe(NamedTuple):
    """The object is `shown` on this frame, or not, and `continues` to the next keyframe or the end, or does not."""

    frame: float
    rectangle: Rectangle
    shown: bool
    continues: bool


def interpolate(tracks: Sequence[Sequence[Keyframe]], frames: Sequence[float]) -> Iterator[tuple[int, int, Rectangle]]:
    """For each box: the index of its track, its index in `frames`, and where it is. Boxes move in straight lines.

    `frames` are rising numbers or times, in the keyframes' unit. Of two keyframes on one frame, the later is used.
    """
    stretches = []
    for index, track in enumerate(tracks):
        keys = sorted(track, key=lambda key: key.frame)
        for key, after in zip(keys, [*keys[1:], None], strict=False):
            end = bisect_left(frames, after.frame) if after else len(frames)
            start = bisect_left(frames, key.frame)
            stop = end if key.continues else min(end, bisect_right(frames, key.frame))
            if key.shown:
                stretches.append((index, key, after if key.continues else None, range(start, stop)))
    if sum(len(stretch[-1]) for stretch in stretches) > MAX_TRACKED_BOXES:
        raise Error(f"Its tracks make more than the limit of {MAX_TRACKED_BOXES:,} boxes. Divide the video.")
    return ((index, at, _between(key, after, frames[at])) for index, key, after, numbers in stretches for at in numbers)


def _between(key: Keyframe, after: Keyframe | None, frame: float) -> Rectangle:
    if after is None or frame == key.frame:
        return key.rectangle
    share = (frame - key.frame) / (after.frame - key.frame)
    steps = [end - start for start, end in zip(key.rectangle, after.rectangle, strict=True)]
    steps[4] = (steps[4] + 180) % 360 - 180  # The short way round.
    return Rectangle(*(start + share * step for start, step in zip(key.rectangle, steps, strict=True)))
