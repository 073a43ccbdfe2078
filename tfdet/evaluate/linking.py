"""Linking the frames in a file of detections, as `--link` does a model's."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from tfdet.core.detections import Detections
from tfdet.core.errors import Error
from tfdet.core.records import Record
from tfdet.core.thresholds import Thresholds
from tfdet.data.splits.cuts import by_video
from tfdet.tracking.offline import link
from tfdet.tracking.online import Tracker


def link_pairs(
    labels: Sequence[Record],
    pairs: Mapping[str, Record],
    results: Sequence[Record],
    classes: Sequence[str],
    file: Path,
    thresholds: Thresholds,
    online: bool,
) -> dict[str, Record]:
    """`pairs`, which has each label's result by name, after linking.

    A video's other `results` take part too, as far as the labelled clip goes.
    """
    videos, clips = by_video(results), defaultdict(list)
    for label in labels:
        if label.video is not None and label.image in pairs:
            clips[label.video, label.clip].append(label)
    class_ids = {name: index for index, name in enumerate(classes)}
    linked = {}
    for (_, clip), members in clips.items():
        frames = {label.frame or 0: pairs[label.image] for label in members}
        first = pairs[members[0].image]
        if first.video is not None and first.frame is not None:
            shift = (members[0].frame or 0) - first.frame
            others = {it.frame + shift: it for it in videos[first.video] if it.frame is not None}
            frames = {number: it for number, it in others.items() if clip is None or number in clip.frames} | frames
        ordered = [frames[number] for number in sorted(frames)]
        given = (_detections(result, class_ids, file) for result in ordered)
        tracked = map(Tracker(thresholds).update, given) if online else link(given, thresholds)
        for result, found in zip(ordered, tracked, strict=True):
            linked[result.image] = replace(result, boxes=tuple(found))
    return {name: linked.get(result.image, result) for name, result in pairs.items()}


def _detections(result: Record, class_ids: Mapping[str, int], file: Path) -> Detections:
    boxes = sorted(result.boxes or (), key=lambda box: -(box.score or 0))
    if not all(0 <= (box.score or 0) <= 1 for box in boxes):
        raise Error(f"{file}, {result.image!r}: --link needs scores from 0 to 1.")
    return Detections(
        boxes=np.array([box.box for box in boxes], np.float32).reshape(-1, 4),
        scores=np.array([box.score for box in boxes], np.float32),
        class_ids=np.array([class_ids[box.label] for box in boxes], np.int32),
        labels=tuple(box.label for box in boxes),
        size=result.size,
    )
