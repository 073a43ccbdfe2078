"""All the scores together, in the shape that `tfdet evaluate --json` writes."""

import json
from collections import Counter
from collections.abc import Collection, Iterable, Mapping, Sequence
from statistics import fmean
from typing import Any, NamedTuple, TextIO

from tfdet.core.records import Record
from tfdet.metrics import coco, vid
from tfdet.metrics.matching import ImageMatch, is_required, match
from tfdet.metrics.sample import Sample
from tfdet.metrics.voc import all_point_ap, class_curves, eleven_point_ap

KEYS = (*coco.KEYS, "voc07", "voc12")
# Those that a table for people has room for.
TABLE_KEYS = ("AP", "AP50", "AP75", "APs", "APm", "APl", "AR100", "voc07", "voc12")


class Scored(NamedTuple):
    """What `score` gives, and what it was counted from."""

    scores: dict[str, Any]
    matches: list[ImageMatch]
    ranked: dict[str, coco.Ranked]

    @property
    def classes(self) -> list[str]:
        """The model's, and then any others that the labels have."""
        return list(self.scores["per_class"])


def score(labels: Sequence[Record], results: Iterable[Record], classes: Sequence[str]) -> dict[str, Any]:
    """Fractions under `KEYS`, overall and by class name under `per_class`. None where there is nothing to find.

    `classes` are the model's. A labelled class that is not among them is scored too, as never found.
    Unlabelled images are left out, and a labelled image without a result counts as one with no detections.
    Frames add `vid` at both levels. `results` are read once, so they need not all be in memory.
    """
    return scored(labels, results, classes).scores


def scored(labels: Sequence[Record], results: Iterable[Record], classes: Sequence[str]) -> Scored:
    labels = [record for record in labels if record.boxes is not None]
    boxes = [box for record in labels for box in record.boxes or ()]
    names = list(dict.fromkeys([*classes, *sorted({box.label for box in boxes})]))
    objects = Counter(box.label for box in boxes if is_required(box))
    frames = {record.image: record for record in labels if record.video is not None}
    sample, by_vid = Sample(labels), vid.VidScorer(list(frames.values()))
    for result in results:
        sample.add(result)
        if result.image in frames:
            by_vid.add(result.image, result.boxes or ())

    matches = match(sample.labels, sample.results)
    by_coco = coco.coco_scores(matches, names)
    per_class: dict[str, dict[str, Any]] = {
        name: by_coco.per_class[name]
        | {"voc07": eleven_point_ap(curve), "voc12": all_point_ap(curve), "objects": objects[name]}
        for name, curve in class_curves(matches, names).items()
    }
    scores: dict[str, Any] = _means(per_class.values(), KEYS)
    if frames:
        vid_per_class = by_vid.scores(names)
        scores |= {"vid": _means(vid_per_class.values(), vid.KEYS), "frame_step": sample.step}
        per_class = {name: row | {"vid": vid_per_class[name]} for name, row in per_class.items()}
    counts = {"images": len(labels), "objects": objects.total(), "coco_limit": by_coco.limit}
    return Scored(scores | counts | {"per_class": per_class}, matches, by_coco.ranked)


def is_written_scores(file: TextIO) -> bool:
    """Whether this is what `score` returned, as `write_json` lays it out. A large label file is never parsed."""
    start = f'{{\n "{KEYS[0]}": '
    try:
        return file.read(len(start)) == start and {*KEYS, "per_class"} <= json.loads(start + file.read()).keys()
    except ValueError:
        return False


def table_row(scores: Mapping[str, Any]) -> dict[str, float | None]:
    """The columns of a table for people, from the overall scores or those of a class."""
    by_speed = {"vid" if key == "all" else key: value for key, value in scores.get("vid", {}).items()}
    return by_speed | {key: scores[key] for key in TABLE_KEYS}


def _means(rows: Collection[Mapping[str, Any]], keys: Iterable[str]) -> dict[str, float | None]:
    defined = {key: [row[key] for row in rows if row[key] is not None] for key in keys}
    return {key: fmean(values) if values else None for key, values in defined.items()}


def format_score(value: float | None) -> str:
    return "-" if value is None else f"{value:.3f}"
