"""Finding still images that are a video's frames, so that near copies do not land on both sides of a split."""

import re
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from itertools import pairwise

import numpy as np

from tfdet.core.records import Problem, Record
from tfdet.data.splits.cuts import by_video
from tfdet.data.splits.names import folder_split, role

# What comes before the last number, and the number. Roboflow adds the old suffix and a hash.
_NUMBERED = re.compile(r"(.*?)([0-9]{1,18})(?:_[a-z]+\.rf\.\w+)?\.\w+", re.IGNORECASE)
_VIDEO_WORD = re.compile(r"frame|(?<![a-z])(video|vid|clip|seq|mp4|avi|mov|mkv|webm)(?![a-z])", re.IGNORECASE)
# Judging by the boxes takes this many images, and compares neighbours with images this far apart.
_ENOUGH, _FAR = 16, 8
_SAMPLES, _MOST_BOXES = 40, 100


def as_frames(records: Iterable[Record]) -> list[Record]:
    """`records`, in which numbered stills have become frames if their names, or the way their boxes move, say so."""
    result = []
    series: dict[tuple, list[tuple[int, Record]]] = defaultdict(list)
    for record in records:
        if record.video is None and record.path and (match := _NUMBERED.fullmatch(record.path.name)):
            folders = tuple(part for part in record.path.parts[:-1] if not folder_split(part))
            series[folders, match[1], record.size].append((int(match[2]), record))
        else:
            result.append(record)
    for (folders, prefix, _), members in series.items():
        members.sort(key=lambda member: member[0])
        stills = [record for _, record in members]
        if len(stills) > 1 and (_VIDEO_WORD.search(f"{folders[-1]}/{prefix}") or _drifts(stills)):
            result += [replace(record, video=stills[0].image, frame=number) for number, record in members]
        else:
            result += stills
    return result


def interleaved(splits: Mapping[str, Sequence[Record]]) -> list[Problem]:
    """Videos whose frames were dealt out between training and another split."""
    names = {r.image: name for name, records in splits.items() if role(name) in ("val", "test") for r in records}
    training = {r.image: r for name, records in splits.items() if role(name) == "train" for r in records}
    if not (names and training):
        return []
    records = training | {r.image: r for name in set(names.values()) for r in splits[name]}
    problems = []
    for frames in by_video(as_frames(records.values())).values():
        frames.sort(key=lambda record: record.frame or 0)
        changes = [(a, b) for a, b in pairwise(frames) if (a.image in training) != (b.image in training)]
        # Equal numbers are those of two videos. A few changes of side are cuts.
        if len(changes) > 4 and all(a.frame != b.frame for a, b in changes):
            kept, held = sorted(changes[0], key=lambda record: record.image not in training)
            reason = (
                f"It is in {names[held.image]}, and its neighbouring frame {kept.image} is trained on. The video "
                f"changes sides {len(changes):,} times, so scores will be too high. Split by video or by time."
            )
            problems.append(Problem(held.image, "interleaved-frames", reason))
    return problems


def _drifts(stills: Sequence[Record]) -> bool:
    """Whether boxes lie much closer to those of the next image than to those of a later one."""
    full = [record for record in stills if record.boxes]
    if len(full) < _ENOUGH:
        return False
    starts = range(0, len(full) - _FAR, max(1, len(full) // _SAMPLES))
    near, far = (np.median([_distance(full[at], full[at + step]) for at in starts]) for step in (1, _FAR))
    return bool(near < 0.4 * far)


def _distance(first: Record, second: Record) -> float:
    """From a typical box of one to the nearest box of the other."""
    ours, theirs = (np.array([box.box for box in record.boxes or ()]) for record in (first, second))
    return float(np.median(np.abs(ours[:_MOST_BOXES, None] - theirs).sum(axis=2).min(axis=1)))
