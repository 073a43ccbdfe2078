"""Choosing how large the training pictures are for the network, and whether it sees them whole or as crops."""

import math
from collections import Counter
from collections.abc import Sequence

import numpy as np

from tfdet.config import Layer, Settings
from tfdet.config.inputs import LEAST_TILE
from tfdet.core.geometry import LARGE_IN_TILE, TILE_OVERLAP
from tfdet.core.records import Record

# Small objects should be this many input pixels across: three cells of the finest map.
_WANTED_SIZE = 24
# For objects under this many, a level with stride 4 is added.
TINY_SIZE = 14
_SHORT_SIDES = (256, 800)
_MOST_PIXELS = 800 * 1333
# Every tile costs time, so in crops they get just over three cells of a map with stride 4, and are hardly enlarged.
_SIZE_IN_CROPS, _MOST_ENLARGED = 13, 1.5
# Crops are used if they make the objects this much larger than a whole picture can.
_WORTH_CROPPING = 1.4
_CROP_SIDES = (384, 800)
# An object of this share of an anchor's side overlaps it by just over half.
_FITS_AN_ANCHOR = 0.75


def object_sides(records: Sequence[Record], factors: Sequence[float] | None = None) -> tuple[np.ndarray, np.ndarray]:
    """Each object's label, and its (width, height) multiplied by its image's factor."""
    pairs = zip(records, [1.0] * len(records) if factors is None else factors, strict=True)
    boxes = [(box, factor) for record, factor in pairs for box in record.boxes or ()]
    boxes = [(box, factor) for box, factor in boxes if not (box.difficult or box.crowd)] or boxes
    corners = np.array([box.box for box, _ in boxes]) * np.array([[factor] for _, factor in boxes])
    return np.array([box.label for box, _ in boxes]), corners[:, 2:] - corners[:, :2]


def input_sides(settings: Settings, records: Sequence[Record]) -> tuple[np.ndarray, np.ndarray]:
    """The same as the network sees them."""
    return object_sides(records, [settings.input.factor(record.size) for record in records])


def small_size(labels: np.ndarray, sides: np.ndarray) -> float:
    """The size of this data's small objects: of a tenth of them all, or of a quarter of the smallest class."""
    # A long, thin object is as hard to see as a small one.
    sizes = np.minimum(np.sqrt(sides.prod(axis=1)), 2 * sides.min(axis=1))
    names, counts = np.unique(labels, return_counts=True)
    by_class = [np.quantile(sizes[labels == name], 0.25) for name in names[counts >= 5]]
    return float(min([np.quantile(sizes, 0.1), *by_class]))


def round_up(value: float, multiple: int) -> int:
    return math.ceil(round(value / multiple, 6)) * multiple


def short_side(settings: Settings, records: Sequence[Record]) -> Layer:
    crop = settings.input.crop_side
    sides = [crop or min(record.size) for record in records]
    native, elongation = float(np.median(sides)), 1 if crop else _elongation(records, 0.5)
    wanted = _WANTED_SIZE / small_size(*object_sides(records, [1 / side for side in sides]))
    # Enlarging adds no detail, so it is done only for the sake of small objects, and only so far.
    least = min(_SHORT_SIDES[0], native)
    # Each of a video's many frames pays for that, so it has to be needed.
    enlarged = max(native, wanted * TINY_SIZE / _WANTED_SIZE) if settings.model.is_video else math.inf
    most = min(_SHORT_SIDES[1], max(min(2 * native, enlarged), _SHORT_SIDES[0]), math.sqrt(_MOST_PIXELS / elongation))
    return {"input.min_size": max(64, round_up(min(max(wanted, least), most), 32))}


def long_side(settings: Settings, records: Sequence[Record]) -> Layer:
    short = settings.input.min_size
    usual = min(short * _elongation(records, 0.9), _MOST_PIXELS / short)
    return {"input.max_size": round_up(max(5 / 3 * short, usual), 32)}


def crops(settings: Settings, records: Sequence[Record], given: Layer) -> Layer:
    """`settings` are the best for whole pictures. Crops are large enough for nearly all objects to fit with ease."""
    labels, sides = object_sides(records)
    small = small_size(labels, sides)
    least_anchor = min(settings.model.anchors.sizes) if "model.anchors.sizes" in given else 0
    factor = min(max(_SIZE_IN_CROPS, _FITS_AN_ANCHOR * least_anchor) / small, _MOST_ENLARGED)
    if factor * small < _WORTH_CROPPING * small_size(*input_sides(settings, records)):
        return {}
    large = factor * np.quantile(sides.max(axis=1), 0.95)
    side = int(np.clip(round_up(large / LARGE_IN_TILE, 32), *_CROP_SIDES))
    side = settings.input.min_size if "input.min_size" in given else side
    return {"input.tile": max(round(side / factor), LEAST_TILE), "input.min_size": side, "input.max_size": side}


def mean_pixels(settings: Settings, records: Sequence[Record]) -> float:
    """The input pixels that showing a picture to the network takes in training."""
    sizing = settings.input
    sides = [np.minimum(record.size, sizing.crop_side or math.inf) * sizing.factor(record.size) for record in records]
    return float(np.prod(sides, axis=1).mean())


def crops_in(settings: Settings, record: Record) -> float:
    """How many frames its area would fill: 1 without crops."""
    return math.prod(max(side / (settings.input.crop_side or side), 1) for side in record.size)


def frames_to_detect(settings: Settings, records: Sequence[Record]) -> float:
    """About how many times the network runs to detect in them all."""
    tile, pitch = settings.input.tile_side or math.inf, 1 - TILE_OVERLAP
    counts = np.ceil(np.maximum(np.reshape([record.size for record in records], (-1, 2)) / tile - 1, 0) / pitch)
    return float((1 + counts).prod(axis=1).sum())


def objects_per_frame(settings: Settings, records: Sequence[Record]) -> list[int]:
    """For each picture, or each crop of a grid, that has any."""
    crop = settings.input.crop_side or math.inf
    places = (
        (number, max(box.box[0], 0) // crop, max(box.box[1], 0) // crop)
        for number, record in enumerate(records)
        for box in record.boxes or ()
    )
    return list(Counter(places).values())


def trained_scale(settings: Settings, records: Sequence[Record]) -> Layer:
    scale = np.median([settings.input.factor(record.size) for record in records])
    return {"input.trained_scale": float(f"{scale:.7g}")}


def _elongation(records: Sequence[Record], quantile: float) -> float:
    return float(np.quantile([max(record.size) / min(record.size) for record in records], quantile))
