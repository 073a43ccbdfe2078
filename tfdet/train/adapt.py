"""Choosing input size, anchors, counts and schedule to suit the training data.

Nothing here is timed, so the same data, seed and precision give the same settings on every machine.
"""

import math
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np

from tfdet.config import Layer, Settings, resolve
from tfdet.config.inputs import LEAST_TILE
from tfdet.core.geometry import best_anchor_iou, first_cell_anchors
from tfdet.core.records import Record
from tfdet.data.checks.consistency import mirrored_classes
from tfdet.train import sizes
from tfdet.train.sizes import TINY_SIZE, input_sides, object_sides, round_up, small_size

# For objects under this many input pixels across, even a level with stride 4 is too coarse.
_LEAST_SIZE = 7
_ANCHORS_PER_LEVEL = 2
_MOST_OBJECTS = 1000
_PROPOSALS = (300, 2000)
# Images shown to the network, for a data set of one image at the reference size. It grows as the square root.
_SHOWINGS = 82
_REFERENCE_PIXELS = 320 * 427
# Up to this many times as many, within the input pixels that two cores train on in a quarter of an hour in float32.
_MOST_EXTRA, _AFFORDABLE_PIXELS = 4, 2.9e8
_MOST_EXTRA_IN_VIDEO, _ON_A_FROZEN_BASE = 2, 0.15
# With this many objects per class or more, the backbone learns at this share of the rate.
_AMPLE_OBJECTS, _BACKBONE_RATE = 500, 0.3
_ADAMW_BACKBONE_RATE = 0.2
# If the median class has fewer, it does not learn at all.
_FEW_OBJECTS = 30
_STEPS = (200, 90_000)
_HEAD_SHOWINGS, _MOST_MIRRORED = 90, 150
_PATIENCE = 3
_VALIDATIONS = (2, 8)
# They may take this share of the steps' time, and detecting in an image takes that share of training on one.
_VALIDATING, _DETECTING = 0.25, 0.35
# Neighbouring frames are so alike that this many of them teach about as much as one photo.
_FRAMES_PER_IMAGE = 4
# Attention costs in proportion to the proposals, and a video has many frames to get through.
_VIDEO_PROPOSALS = (100, 2000)


def adapt(
    given: Layer, records: Sequence[Record], fast: bool = False, validated: Sequence[Record] = ()
) -> dict[str, Any]:
    """Settings that suit `records`, for keys not in `given`. Each choice takes account of those before it.

    `fast` says that training is in 16 bits, where a step takes half as long. `validated` are the validation images,
    whose sizes alone are used. `input.tile=auto` leaves the choice of crops open, and so may be among the keys.
    """
    given, chosen = dict(given), dict[str, Any]()
    may_crop = given.keys().isdisjoint(("input.tile", "input.min_size", "input.max_size"))
    if given.get("input.tile") == "auto":
        del given["input.tile"]
        chosen["input.tile"], may_crop = 0, True
    crops = partial(sizes.crops, given=given) if may_crop and not resolve(given).model.is_video else _nothing
    # Anchor sizes that are given were meant for the recipe's own levels.
    levels = _usual_levels if "model.anchors.sizes" in given else _levels
    # A rate that is given is meant for a backbone that learns.
    freezing = _nothing if "train.backbone_rate" in given else _freezing
    schedule = partial(_schedule, fast=fast)
    sizing = sizes.short_side, sizes.long_side, crops
    for_rcnn = (*sizing, levels, _anchors, _counts, freezing, schedule, _backbone_rate)
    validations = partial(_validations, validated=validated)
    for choose in (*(for_rcnn if resolve(given).model.is_rcnn else [_head_schedule]), validations, _patience):
        chosen |= {key: value for key, value in choose(resolve(chosen, given), records).items() if key not in given}
    if "train.steps" in given:
        chosen.pop("train.patience", None)
    elif resolve(given).train.minutes is not None:
        del chosen["train.steps"]
    return chosen


def usual_anchors(given: Layer) -> Layer:
    """The standard sizes, for a pyramid that lacks some of the standard levels too."""
    neck = resolve(given).model.neck
    return {"model.anchors.sizes": [8 * stride for stride in neck.strides]} if neck.type == "fpn" else {}


def doubts(settings: Settings, records: Sequence[Record]) -> list[str]:
    """Warnings about objects that these settings will struggle to find."""
    if not settings.model.is_rcnn:
        return [problem.reason for problem in mirrored_classes(records, settings)]
    labels, sides = input_sides(settings, records)
    anchors, found = settings.model.anchors, []
    if (small := small_size(labels, sides)) < _LEAST_SIZE:
        times, sizing = TINY_SIZE / small, settings.input
        remedy = f"Raise input.min_size and input.max_size about {times:.1f} times, or train on crops with input.tile"
        if sizing.crop_side:
            remedy = (
                f"Try input.tile={max(round(sizing.crop_side / times), LEAST_TILE)} input.min_size={sizing.min_size}"
            )
        found.append(
            f"Small objects are only {small:.1f} pixels across once the images are resized, and will be hard to find. "
            f"{remedy}{' and the recipe faster_rcnn' * settings.model.is_video}."
        )
    cells = first_cell_anchors(anchors.sizes, anchors.ratios, settings.model.neck.strides, anchors.style)
    if (missed := np.mean(best_anchor_iou(sides, np.concatenate(cells)) < settings.loss.rpn.negative_iou)) > 0.1:
        found.append(
            f"{missed:.0%} of the objects resemble no anchor. Change model.anchors.sizes or model.anchors.ratios."
        )
    return found + [problem.reason for problem in mirrored_classes(records, settings)]


def _usual_levels(_: Settings, __: Sequence[Record]) -> Layer:
    return {"model.neck.min_level": 3}


def _levels(settings: Settings, records: Sequence[Record]) -> Layer:
    small = small_size(*input_sides(settings, records))
    return {"model.neck.min_level": 2} if small < TINY_SIZE else _usual_levels(settings, records)


def _anchors(settings: Settings, records: Sequence[Record]) -> Layer:
    """Sizes and ratios in even steps across what the objects have."""
    labels, sides = input_sides(settings, records)
    strides = settings.model.neck.strides
    smallest = float(np.clip(small_size(labels, sides), 1.5 * strides[0], 4 * strides[0]))
    largest = max(float(np.quantile(np.sqrt(sides.prod(axis=1)), 0.95)), 4 * strides[-1])
    lengths = np.geomspace(smallest, largest, round_up(max(len(strides) * _ANCHORS_PER_LEVEL, 5), len(strides)))
    flat, middle, tall = np.quantile(sides[:, 1] / sides[:, 0], [0.05, 0.5, 0.95])
    flat, tall = min(flat, middle / 1.5), max(tall, middle * 1.5)
    ratios = np.geomspace(flat, tall, 3 if tall / flat < 8 else 5)
    return {
        "model.anchors.sizes": [round(size) for size in lengths],
        "model.anchors.ratios": [float(f"{ratio:.2g}") for ratio in ratios],
    }


def _counts(settings: Settings, records: Sequence[Record]) -> Layer:
    """Detection has room for the most crowded image or tile, within reason. Training is sized for a usual one."""
    counts = sizes.objects_per_frame(settings, records)
    most, usual = min(max(counts), _MOST_OBJECTS), float(np.quantile(counts, 0.9))
    limits = _VIDEO_PROPOSALS if settings.model.is_video else _PROPOSALS
    proposals, train_proposals = (int(np.clip(round_up(4 * count, 50), *limits)) for count in (most, usual))
    return {
        "detect.max_detections": max(100, round_up(2 * most, 50)),
        "detect.proposals": proposals,
        "detect.candidates": 2 * proposals,
        "loss.proposals": train_proposals,
        "loss.candidates": 2 * train_proposals,
        "loss.roi.samples": int(np.clip(round_up(4 * usual, 32), 64, 512)),
    }


def _worth(records: Sequence[Record], parts: Callable[[Record], float] = lambda _: 1) -> float:
    """How many separate pictures these amount to. Frames that are labelled far apart count in full.

    The crops of one picture are much alike, so it counts as the square root of its `parts`.
    """
    before = {(record.video, record.frame) for record in records}
    return sum(
        math.sqrt(parts(record))
        / (_FRAMES_PER_IMAGE if record.frame is not None and (record.video, record.frame - 1) in before else 1)
        for record in records
    )


def _nothing(_: Settings, __: Sequence[Record]) -> Layer:
    return {}


def _freezing(settings: Settings, records: Sequence[Record]) -> Layer:
    """With so few examples, the probe does best on ImageNet's own features, and a step takes half as long."""
    counts = np.unique(object_sides(records)[0], return_counts=True)[1]
    return {"train.frozen_stages": 5} if settings.model.has_probe and np.median(counts) < _FEW_OBJECTS else {}


def _schedule(settings: Settings, records: Sequence[Record], fast: bool) -> Layer:
    pixels, parts = sizes.mean_pixels(settings, records), partial(sizes.crops_in, settings)
    images, with_objects = _worth(records, parts), _worth([record for record in records if record.boxes], parts)
    # Larger inputs cost more and get fewer showings, though not in proportion.
    showings = _SHOWINGS * math.sqrt(with_objects * min(_REFERENCE_PIXELS / pixels, 1.5))
    showings *= min(images / with_objects, 10)  # Empty images take their turns too.
    affordable = _AFFORDABLE_PIXELS * (1 + fast) * (1 + (settings.train.frozen_stages == 5)) / pixels
    affordable *= (1 - _VALIDATING * bool(settings.input.crop_side)) / (1 + sum(settings.supports) / 2)
    extra = _MOST_EXTRA_IN_VIDEO if settings.model.is_video else _MOST_EXTRA
    showings = float(np.clip(affordable, showings, extra * showings))
    showings *= 4 if settings.model.backbone.weights is None and settings.model.backbone.norm == "group" else 1
    showings = max(showings, 3 * images) * (_ON_A_FROZEN_BASE if settings.train.frozen_base else 1)
    steps = settings.train.effort * showings / settings.train.batch_size
    return {"train.steps": round_up(float(np.clip(steps, *_STEPS)), 50)}


def _validations(settings: Settings, records: Sequence[Record], validated: Sequence[Record]) -> Layer:
    """Fewer, if they would take long. A time budget lowers the number itself."""
    train = settings.train
    cost = _DETECTING * sizes.frames_to_detect(settings, validated)
    fitting = _VALIDATING * train.steps * train.batch_size / max(cost, 1) if train.minutes is None else math.inf
    return {"train.validations": int(np.clip(fitting, *_VALIDATIONS))}


def _head_schedule(settings: Settings, records: Sequence[Record]) -> Layer:
    """For heads that are trained already. Mirroring doubles the frozen tower's work, which pays only on few images."""
    images, train = _worth(records), settings.train
    steps = train.effort * max(_HEAD_SHOWINGS * math.sqrt(images), 2 * images) / train.batch_size
    return {
        "train.steps": round_up(min(steps, _STEPS[1]), 50),
        "augment.flip": len(records) <= _MOST_MIRRORED,
        "detect.max_detections": _counts(settings, records)["detect.max_detections"],
    }


def _patience(_: Settings, __: Sequence[Record]) -> Layer:
    return {"train.patience": _PATIENCE}


def _backbone_rate(settings: Settings, records: Sequence[Record]) -> Layer:
    """With few examples of each class, a backbone that moves freely forgets ImageNet and gains nothing for it."""
    labels, _sides = object_sides(records)
    ample = min(1, len(labels) * _worth(records) / len(records) / len(set(labels)) / _AMPLE_OBJECTS)
    rate = _BACKBONE_RATE * ample if settings.train.optimizer == "sgd" else _ADAMW_BACKBONE_RATE * math.sqrt(ample)
    return {"train.backbone_rate": float(f"{rate:.2g}")}
