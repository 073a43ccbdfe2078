"""HOTA, IDF1 and MOTA, from TrackEval. Each class of each clip is a sequence, and all are pooled."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from scipy.optimize import linear_sum_assignment  # type: ignore[import-untyped]

from tfdet.core.records import Box, Record
from tfdet.metrics.matching import MIN_IOU, is_required, label_overlaps

TRACK_KEYS = ("HOTA", "IDF1", "MOTA")
_Frame = tuple[list[Box], list[Box]]


def with_ids(labels: Sequence[Record]) -> list[Record]:
    """The frames of those videos in which every object has an id."""
    objects = [(record.video, box) for record in labels for box in record.boxes or () if is_required(box)]
    videos = {video for video, _ in objects} - {video for video, box in objects if box.track is None} - {None}
    return [record for record in labels if record.video in videos and record.boxes is not None]


def track_scores(labels: Sequence[Record], tracked: Mapping[str, Sequence[Box]]) -> dict[str, Any]:
    """`labels` are from `with_ids`, and `tracked` has each one's boxes with ids, by its name."""
    from trackeval.metrics import CLEAR, HOTA, Identity  # type: ignore[import-untyped]

    sequences: dict[object, list[_Frame]] = defaultdict(list)
    for record in sorted(labels, key=lambda record: record.frame or 0):
        sides = record.boxes or (), tracked.get(record.image, ())
        for name in sorted({box.label for side in sides for box in side}):
            true, found = ([box for box in side if box.label == name] for side in sides)
            sequences[record.video, record.clip, name].append((list(filter(is_required, true)), _judged(true, found)))
    inputs, scores = list(map(_sequence, sequences.values())), dict[str, Any]()
    for metric in (HOTA(), CLEAR({"PRINT_CONFIG": False}), Identity({"PRINT_CONFIG": False})):
        scores |= metric.combine_sequences(dict(enumerate(map(metric.eval_sequence, inputs))))
    return {key: float(np.mean(scores[key])) for key in TRACK_KEYS} | {"switches": int(scores["IDSW"])}


def _overlaps(true: Sequence[Box], found: Sequence[Box]) -> np.ndarray:
    return label_overlaps(found, true).T if true and found else np.zeros((len(true), len(found)))


def _judged(true: list[Box], found: list[Box]) -> list[Box]:
    """As in MOTChallenge, a box that is paired with a label to be ignored counts neither way."""
    overlaps = _overlaps(true, found)
    overlaps[overlaps < MIN_IOU] = 0
    is_crowd = np.array([box.crowd for box in true], bool)
    pairs = zip(*linear_sum_assignment(overlaps * ~is_crowd[:, None], maximize=True), strict=True)
    partners = {column: true[row] for row, column in pairs if overlaps[row, column] and not is_crowd[row]}
    in_crowd = overlaps[is_crowd].any(axis=0)
    return [box for n, box in enumerate(found) if (is_required(partners[n]) if n in partners else not in_crowd[n])]


def _sequence(frames: Sequence[_Frame]) -> dict[str, Any]:
    data: dict[str, Any] = {"num_timesteps": len(frames), "similarity_scores": [_overlaps(*each) for each in frames]}
    for side, name in enumerate(("gt", "tracker")):
        numbers: dict[int | None, int] = {}
        ids = [np.array([numbers.setdefault(box.track, len(numbers)) for box in each[side]], int) for each in frames]
        data |= {f"{name}_ids": ids, f"num_{name}_ids": len(numbers), f"num_{name}_dets": sum(map(len, ids))}
    return data
