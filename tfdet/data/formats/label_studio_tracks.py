"""The tracks of a Label Studio video task.

Label Studio counts steps from 1 at a rate of its own, and calls them frames. At step n its player shows the last
frame that began by (n - 1) / rate seconds, so a frame may be shown at several steps, or at none.
"""

import math
from bisect import bisect_right
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from tfdet.core.records import Box
from tfdet.core.words import count
from tfdet.data.entries import Corners, Entry, Problems, Units, Video
from tfdet.data.files.clips import blank_frames, check_length, place
from tfdet.data.files.parsing import number
from tfdet.data.formats.label_studio_regions import corners, label, rectangle
from tfdet.data.formats.shapes import Keyframe, interpolate

_DEFAULT_RATE = 24
# The player seeks at least this many seconds past a step's time.
_NUDGE = 0.001


class _Track(NamedTuple):
    """The keyframes are in order, and count steps. A region without a `label` is an object of an unknown class."""

    id: int
    label: str | None
    keys: list[Keyframe]


class _Player(NamedTuple):
    """`times` has the second at which each frame begins, and `rate` is in steps a second."""

    times: Sequence[float]
    rate: float

    @property
    def last_step(self) -> int:
        last_frame_lasts = self.times[-1] - self.times[-2] if len(self.times) > 1 else 1 / self.rate
        return math.ceil((self.times[-1] + last_frame_lasts - _NUDGE) * self.rate)

    def frame_at(self, step: float) -> int:
        return max(0, bisect_right(self.times, (step - 1) / self.rate + _NUDGE) - 1)

    def timed(self, keys: Sequence[Keyframe]) -> list[Keyframe]:
        """The keyframes at the times of the frames that they were drawn on."""
        timed = []
        for before, key in zip([None, *keys], keys, strict=False):
            if key.frame > self.last_step + 1:
                timed.append(key._replace(frame=(key.frame - 1) / self.rate))
                continue
            first = last = self.frame_at(key.frame)
            # A stretch lasts to the end of its last step, which may hold frames that no step shows.
            if before and before.continues and not key.continues:
                last = len(self.times) - 1 if key.frame >= self.last_step else self.frame_at(key.frame + 1) - 1
            timed.append(key._replace(frame=self.times[first], continues=key.continues or last > first))
            if last > first:
                timed.append(key._replace(frame=self.times[last]))
        return timed


def read(path: Path, task: str, regions: list[dict], video: Video, problems: Problems) -> list[Entry]:
    regions = [region for region in regions if _drawn(region)]
    tracks = _tracks(path, task, regions, problems)
    if regions and not tracks:
        return []
    furthest = max((track.keys[-1].frame for track in tracks), default=1)
    if video.info:
        player = _Player(video.info.times, _rate(regions))
    else:
        stated = (number(region.get("framesCount") or 0, "framesCount") for region in regions)
        length = len(video.clip.frames) if video.clip else int(max([1, furthest, *stated]))
        check_length(length)
        player = _Player(range(length), 1)
    if furthest > player.last_step + 1:
        reason = f"In {task}, keyframe {furthest:g} lies past the end of {video.home.name}. Is it the same video?"
        problems.add(path, "no-such-frame", reason)
    found: dict[int, list[tuple[_Track, Corners]]] = defaultdict(list)
    for index, frame, shape in interpolate([player.timed(track.keys) for track in tracks], player.times):
        found[frame].append((tracks[index], corners(shape, video.size or (1, 1))))
    entries = blank_frames(range(len(player.times)), path, video.size, Units.FRACTIONS)
    starts, repeats = {player.frame_at(track.keys[0].frame) for track in tracks}, 0
    for frame, boxes in found.items():
        for track, box in boxes:
            if frame in starts and any(_is_drawn_again(track, box, *other) for other in boxes):
                repeats += 1
            else:
                entries[frame].add(Box(track.label, box, track=track.id) if track.label else None)
    if repeats:
        reason = f"In {task}, skipped {count(repeats, 'box', 'es')} drawn again on the same picture"
        problems.add(path, "repeated-box", f"{reason}: Label Studio's frameRate is higher than the video's.")
    return place(video, entries, 0, problems)


def _drawn(region: dict) -> list[dict]:
    """A region's keyframes. An export may fill in the steps between them, with rounded times."""
    keys = region.get("sequence")
    return [key for key in keys if isinstance(key, dict) and not key.get("auto")] if isinstance(keys, list) else []


def _tracks(path: Path, task: str, regions: Sequence[dict], problems: Problems) -> list[_Track]:
    tracks = []
    for index, region in enumerate(regions):
        keys, name = [], None
        try:
            keys = sorted(map(_keyframe, _drawn(region)), key=lambda key: key.frame)
            name = label(region)
        except ValueError as error:
            problems.add(path, "bad-object", f"Skipped region {index + 1} in {task}: {error}.")
        if keys:
            tracks.append(_Track(index, name, keys))
    return tracks


def _keyframe(key: dict) -> Keyframe:
    return Keyframe(number(key.get("frame"), "frame"), rectangle(key), True, bool(key.get("enabled", True)))


def _rate(regions: Sequence[dict]) -> float:
    """Steps a second. Label Studio writes a keyframe's time as step / rate, and some models as (step - 1) / rate."""

    def stated(item: dict, key: str) -> float:
        try:
            return number(item.get(key), key)
        except ValueError:
            return 0

    keys = [(stated(key, "frame"), stated(key, "time")) for region in regions for key in _drawn(region)]
    step, time = max((key for key in keys if min(key) > 1e-6), default=(0, 0))
    lengths = ((stated(region, "framesCount"), stated(region, "duration")) for region in regions)
    steps, duration = next((length for length in lengths if min(length) > 1e-6), (0, 0))
    rates = [step / time, (step - 1) / time] if time else [_DEFAULT_RATE, steps / (duration or 1)]
    return next((rate for rate in rates if rate > 0 and abs(rate * duration - steps) < 1), rates[0])


def _is_drawn_again(track: _Track, box: Corners, other: _Track, other_box: Corners) -> bool:
    """Whether `other` begins after `track` has ended, on the same object. The annotator never saw both at once."""
    if other.label != track.label or track.keys[-1].continues or other.keys[0].frame <= track.keys[-1].frame:
        return False
    width, height = (max(0, min(box[i + 2], other_box[i + 2]) - max(box[i], other_box[i])) for i in (0, 1))
    areas = sum((x1 - x0) * (y1 - y0) for x0, y0, x1, y1 in (box, other_box))
    return 3 * width * height > areas  # An IoU over one half.
