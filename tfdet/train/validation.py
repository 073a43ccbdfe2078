"""Detecting in the validation images, with each worker taking a share."""

import math
from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace

from tfdet.api import Detector
from tfdet.config.training import TrainSettings
from tfdet.core.records import Box, Record
from tfdet.evaluate.detect import detect_records, iter_records
from tfdet.models.build import build_model
from tfdet.models.weights import Weights, set_weights
from tfdet.pipeline.video import make_inference
from tfdet.train.cluster import Cluster, Stopped
from tfdet.train.plan import Plan

SCORES = ("AP", "AP50", "AP75", "voc07", "voc12")
Scores = dict[str, float | None]


def validation_steps(settings: TrainSettings) -> list[int]:
    return sorted({math.ceil(settings.steps * (n + 1) / settings.validations) for n in range(settings.validations)})


def describe(scores: Mapping[str, float | None]) -> str:
    return "  ".join(
        f"{name} {'n/a' if scores[name] is None else format(scores[name], '.3f')}" for name in ("AP", "AP50")
    )


class Validator:
    """It has a model of its own, on one device, so that trying other weights leaves the trainer's alone."""

    def __init__(self, plan: Plan) -> None:
        self.model, self._records = build_model(plan.settings, plan.classes), plan.validated
        self._detector = Detector(make_inference(self.model), warns=False)
        # A pool is meant to come from all over a video, and not from one short stretch.
        self._joins = bool(plan.settings.supports.pool)

    def detect_alone(self, weights: Weights, source: object) -> list[Record]:
        set_weights(self.model, weights, source)
        return detect_records(self._detector, self._records, join=self._joins)

    def detect(self, weights: Weights, cluster: Cluster, has_signal: Callable[[], bool]) -> list[Record]:
        """A result for each validation record, in their order."""
        set_weights(self.model, weights, "the trainer")
        found = {}
        share = share_of(self._records, cluster.index, cluster.size)
        for result in iter_records(self._detector, share, join=self._joins):
            if has_signal():
                break
            found[result.image] = result.size, [(box.label, box.box, box.score) for box in result.boxes or ()]
        found = {image: result for part in cluster.gather(found) for image, result in part.items()}
        if len(found) < len(self._records):
            raise Stopped
        return [_result(record, *found[record.image]) for record in self._records]


def share_of(records: Sequence[Record], worker: int, workers: int) -> list[Record]:
    """Each still and each whole video goes to the worker with the fewest records so far."""
    groups: dict[object, list[Record]] = defaultdict(list)
    for record in records:
        groups[record.video or record.image].append(record)
    shares: list[list[Record]] = [[] for _ in range(workers)]
    for group in groups.values():
        min(shares, key=len).extend(group)
    return shares[worker]


def _result(record: Record, size: Sequence[int], boxes: Sequence[tuple]) -> Record:
    found = tuple(Box(label, tuple(box), score) for label, box, score in boxes)
    return replace(record, size=(size[0], size[1]), boxes=found)
