"""Where pictures lie in a training frame: one, zoomed and shifted, or a mosaic of four (Bochkovskiy et al., 2020).

Each shows one of its objects, so a frame has more to learn from than a whole picture has. Points here are (x, y).
"""

from itertools import pairwise, product
from typing import NamedTuple

import numpy as np

from tfdet.models.structures import IGNORE_REGION

_MOST_STRETCH = 1.15
_OFF_CENTRE = 0.1
# A picture shrinks, as far as this, until its chosen object is at most so much larger than its cell.
_LEAST_FIT, _OVERHANG = 0.5, 1.1
# With less of it in view, an object is neither object nor background, and then plain background.
_VISIBLE, _TRACE = 0.5, 0.1


class Placement(NamedTuple):
    """A point of the picture lands on `point * scale + shift`, and only what lands within `cell` is seen."""

    scale: np.ndarray  # [2]
    shift: np.ndarray  # [2], whole numbers
    cell: np.ndarray  # [4], whole numbers, and all of it covered by the picture

    @property
    def source(self) -> np.ndarray:
        """The part [4] of the picture that is seen."""
        return (self.cell - np.tile(self.shift, 2)) / np.tile(self.scale, 2)

    def objects(self, boxes: np.ndarray, class_ids: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The picture's objects as the frame shows them."""
        whole = boxes * np.tile(self.scale, 2) + np.tile(self.shift, 2)
        cut = np.clip(whole, np.tile(self.cell[:2], 2), np.tile(self.cell[2:], 2))
        seen, area = ((part[:, 2:] - part[:, :2]).prod(axis=1) for part in (cut, whole))
        # A crowd stays one however little of it is in view.
        kept = seen > np.where(class_ids == IGNORE_REGION, 0, _TRACE * area)
        return cut[kept], np.where(seen >= _VISIBLE * area, class_ids, IGNORE_REGION)[kept]


def cells(frame: np.ndarray, count: int, random: np.random.Generator) -> list[np.ndarray]:
    """The whole frame, or its four parts around a point near the middle."""
    middle = np.round(frame * (0.5 + random.uniform(-_OFF_CENTRE, _OFF_CENTRE, 2))).astype(int)
    edges = [[0, *[cut] * (count > 1), length] for cut, length in zip(middle, frame, strict=True)]
    return [np.array([x0, y0, x1, y1]) for (x0, x1), (y0, y1) in product(*map(pairwise, edges))]


def place(
    size: np.ndarray,
    factor: float,
    zoom: float,
    cell: np.ndarray,
    focus: np.ndarray | None,
    random: np.random.Generator,
) -> Placement:
    """A picture of `size`, resized by about `factor`, anywhere that best fills `cell` and shows the box `focus`."""
    room, scale = cell[2:] - cell[:2], np.full(2, factor)
    if zoom:
        scale *= (1 + zoom) ** random.uniform(-1, 1) * _MOST_STRETCH ** (random.uniform(-1, 1) * np.array([0.5, -0.5]))
    if focus is not None:
        scale = scale * np.clip(_OVERHANG / np.max((focus[2:] - focus[:2]) * scale / room), _LEAST_FIT, 1)
    resized = np.maximum(np.round(size * scale), 1)
    scale, shifts = resized / size, np.sort([np.zeros(2), room - resized], axis=0)
    if focus is not None:
        shifts = np.clip(np.sort([-focus[:2] * scale, room - focus[2:] * scale], axis=0), *shifts)
    shift = cell[:2] + np.round(random.uniform(*shifts))
    covered = np.concatenate([np.maximum(cell[:2], shift), np.minimum(cell[2:], shift + resized)])
    return Placement(scale, shift, covered.astype(int))
