"""Generating a validation split.

The choice is a hash of the seed and each name, so that neither order nor a library's version matters.
"""

import hashlib
from collections import Counter
from collections.abc import Mapping, Sequence

from tfdet.core.records import Record
from tfdet.data.splits.cuts import by_video
from tfdet.data.splits.sequences import as_frames

# With fewer, one clip would be too much of the data, and too like itself to stand for the rest.
_ENOUGH_CLIPS = 5


def held_out(records: Sequence[Record], seed: int, fraction: float) -> set[str]:
    """The names of about `fraction` of the records: single images, and whole clips or else the end of each."""
    records = as_frames(records)
    videos = by_video(records)
    stills = {record.image: [record] for record in records if record.video is None}
    if sum(any(record.boxes for record in frames) for frames in videos.values()) >= _ENOUGH_CLIPS:
        return _draw(stills, seed, fraction) | _draw(videos, seed, fraction)
    held = _draw(stills, seed, fraction).union(*(_end(frames, fraction) for frames in videos.values()))
    return held or _draw(videos, seed, fraction)


def _end(frames: Sequence[Record], fraction: float) -> set[str]:
    """The cut is placed among the frames with objects, so that both sides get some."""
    full = sorted(record.frame or 0 for record in frames if record.boxes)
    if len(full) < 2:
        return set()
    start = full[-min(max(1, round(len(full) * fraction)), len(full) - 1)]
    return {record.image for record in frames if (record.frame or 0) >= start}


def _draw(groups: Mapping[str, Sequence[Record]], seed: int, fraction: float) -> set[str]:
    """Groups with and without objects are drawn separately, and a class's last group stays if another can go."""

    def rank(name: str) -> bytes:
        return hashlib.sha256(f"{seed}/{name}".encode(errors="backslashreplace")).digest()

    labels = {name: {box.label for r in groups[name] for box in r.boxes or ()} for name in sorted(groups, key=rank)}
    full = [name for name, own in labels.items() if own]
    empty = [name for name, own in labels.items() if not own]
    left = Counter(label for own in labels.values() for label in own)
    held: list[str] = []
    for name in full:
        if len(held) < max(1, round(len(full) * fraction)) and all(left[label] > 1 for label in labels[name]):
            held.append(name)
            left.subtract(labels[name])
    held = (held or (full or empty)[:1]) + empty[: round(len(empty) * fraction)]
    return {record.image for name in held for record in groups[name]}
