"""Training frames for crops, `augment.zoom` and `augment.mosaic`: which pictures make up each, and their pixels."""

from collections import Counter
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np

from tfdet.config import Settings
from tfdet.core.geometry import LARGE_IN_TILE, TILE_STEP
from tfdet.core.records import Record
from tfdet.models.structures import IGNORE_REGION
from tfdet.pipeline.layout import cells, place
from tfdet.pipeline.pictures import Pictures

_GREY = (124, 116, 104)
_OTHERS = 3
_ANYWHERE, _COARSER = 0.3, 0.5
_LEAST_ON_A_LEVEL = LARGE_IN_TILE / TILE_STEP / 2


class Source(NamedTuple):
    """A picture with its labels."""

    files: list[Path]  # the key frame, then its supports
    size: tuple[int, int]
    boxes: np.ndarray  # float32 [G, 4]
    class_ids: np.ndarray  # int32 [G]


class Composer:
    """Rare classes are shown more often: a class's claim on a cell falls as the square root of its objects."""

    def __init__(self, records: Sequence[Record], classes: Sequence[str], settings: Settings) -> None:
        self._settings, self._pictures = settings, Pictures(settings.input, settings.model.is_video)
        counts = Counter(box.label for record in records for box in record.boxes or ())
        claims = {name: (1 + counts[name]) ** -0.5 for name in classes}
        self._class_claims = np.array(list(claims.values()))
        least = min(claims.values())
        self._shares = np.cumsum([max((claims[b.label] for b in r.boxes or ()), default=least) for r in records])

    def others(self, step: int, slot: int) -> list[int]:
        """The positions of the records that join this row's own."""
        random = np.random.default_rng([self._settings.seed, step, slot, 2])
        count = _OTHERS * (random.random() < self._settings.augment.mosaic)
        return np.searchsorted(self._shares, random.random(count) * self._shares[-1]).tolist()

    def compose(self, sources: Sequence[Source], frame: np.ndarray, step: int, slot: int) -> tuple[np.ndarray, ...]:
        """uint8 frames [F, H, W, 3] of the size `frame` (width, height), with their boxes and class ids."""
        random = np.random.default_rng([self._settings.seed, step, slot, 3])
        frames, objects = np.full((len(sources[0].files), *frame[::-1], 3), _GREY, np.uint8), []
        zoom = self._settings.augment.zoom
        for source, cell in zip(sources, random.permutation(cells(frame, len(sources), random)), strict=True):
            focus, scale = self._focus(source, random), self._settings.input.factor(source.size)
            if self._settings.input.crop_side and focus is not None:
                if random.random() < _ANYWHERE:
                    focus = None  # to teach the background
                else:
                    source, scale = self._on_a_level(source, focus, scale, random)
            placed = place(np.array(source.size), scale, zoom, cell, focus, random)
            (x0, y0, x1, y1), reduction = placed.cell, max(1, int(1 / (scale * (1 + zoom))))
            for pixels, file in zip(frames, source.files, strict=True):
                pixels[y0:y1, x0:x1] = self._pictures.part(file, placed.source, np.array([x1 - x0, y1 - y0]), reduction)
            objects.append(placed.objects(source.boxes, source.class_ids))
        boxes, class_ids = map(np.concatenate, zip(*objects, strict=True))
        return frames, boxes.astype(np.float32), class_ids.astype(np.int32)

    def _on_a_level(
        self, source: Source, focus: np.ndarray, scale: float, random: np.random.Generator
    ) -> tuple[Source, float]:
        """A large object is also shown as a coarser level of tiles sees it."""
        side, length = self._settings.input.crop_side, np.max(focus[2:] - focus[:2])
        coarse = side
        while length > LARGE_IN_TILE * coarse and coarse < max(source.size) and random.random() < _COARSER:
            coarse = min(TILE_STEP * coarse, max(source.size))
        if coarse > side:
            # Such a level does not answer for small objects, and could hardly see them.
            is_small = np.max(source.boxes[:, 2:] - source.boxes[:, :2], axis=1) < _LEAST_ON_A_LEVEL * coarse
            source = source._replace(class_ids=np.where(is_small, IGNORE_REGION, source.class_ids))
        return source, scale * side / coarse

    def _focus(self, source: Source, random: np.random.Generator) -> np.ndarray | None:
        real = source.class_ids >= 0
        claims = self._class_claims[source.class_ids[real]]
        return random.choice(source.boxes[real], p=claims / claims.sum()) if real.any() else None
