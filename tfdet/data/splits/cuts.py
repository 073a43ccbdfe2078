"""Cutting videos between splits, so that no support frame comes from the other side."""

import sys
from bisect import bisect
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import replace

from tfdet.core.records import Record

# Labelled frames. Fewer would leave a video model little to look at, and more would add little that is new.
_STRETCH = (10, 25)
# Of each video, if they can be that long.
_STRETCHES = 4


def by_video(records: Iterable[Record]) -> dict[str, list[Record]]:
    """Without the still images."""
    videos = defaultdict(list)
    for record in records:
        if record.video is not None:
            videos[record.video].append(record)
    return dict(videos)


def cut(records: Sequence[Record], part: slice) -> tuple[Record, ...]:
    """The records in that part of each video. Negative ends count from its last frame."""
    kept: dict[str, Record] = {}
    for frames in by_video(records).values():
        clip = frames[0].clip
        kept |= _within(
            frames, range(clip.frames.stop if clip else max(record.frame or 0 for record in frames) + 1)[part]
        )
    return tuple(kept[record.image] for record in records if record.image in kept)


def apart(records: Sequence[Record], others: Sequence[Record]) -> tuple[Record, ...]:
    """`records`, with clips that stop short of the frames of `others`. Frames that interleave cannot be parted."""
    theirs = by_video(others)
    narrowed: dict[str, Record] = {}
    for video, frames in by_video(records).items():
        if video in theirs and frames[0].clip:
            narrowed |= _between(frames, theirs[video])
    return tuple(narrowed.get(record.image, record) for record in records)


def stretches(records: Sequence[Record], most: int | None) -> tuple[Record, ...]:
    """The stills, and about `most` frames: short stretches, evenly spread over every video, each a clip of its own."""
    videos = by_video(records).values()
    total = sum(map(len, videos))
    if most is None or total <= most:
        return tuple(records)
    length, kept = min(max(most // (_STRETCHES * len(videos)), _STRETCH[0]), _STRETCH[1]), dict[str, Record]()
    for frames in videos:
        numbers = sorted(record.frame or 0 for record in frames)
        count = max(int(most / total * len(numbers) / length + 0.5), 1)
        for place in range(count):
            own = numbers[place * len(numbers) // count : (place + 1) * len(numbers) // count]
            own = own[max(len(own) - length, 0) // 2 :][:length]
            kept |= _within(frames, range(own[0], own[-1] + 1))
    return tuple(kept.get(it.image, it) for it in records if it.video is None or it.image in kept)


def _between(frames: Sequence[Record], others: Sequence[Record]) -> dict[str, Record]:
    ours, keys = ({record.frame or 0 for record in side} for side in (frames, others))
    # Clips that were cut already keep their unlabelled frames too.
    seen = {number for clip in {record.clip for record in others} if clip for number in clip.frames}
    taken = sorted(keys if ours & seen else seen)
    gaps = defaultdict(list)
    for record in frames:
        gaps[bisect(taken, record.frame or 0)].append(record)
    if ours & keys or (ours & seen and len(gaps) > 2):
        return {}
    edges = [-1, *taken, sys.maxsize]
    return {
        name: record
        for gap, own in gaps.items()
        for name, record in _within(own, range(edges[gap] + 1, edges[gap + 1])).items()
    }


def _within(frames: Sequence[Record], span: range) -> dict[str, Record]:
    """By name. Records that shared a clip still do."""
    clips = {
        clip: replace(clip, frames=range(max(clip.frames.start, span.start), min(clip.frames.stop, span.stop)))
        for clip in {record.clip for record in frames}
        if clip
    }
    return {r.image: replace(r, clip=r.clip and clips[r.clip]) for r in frames if r.frame in span}
