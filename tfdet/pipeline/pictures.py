"""Parts of training pictures, at any scale. Each file is decoded once, however many parts are cut from it."""

import shutil
import tempfile
from pathlib import Path

import numpy as np
from PIL import Image

from tfdet.config.inputs import InputSettings
from tfdet.core.array_store import ArrayStore
from tfdet.core.console import warn
from tfdet.core.images import open_upright

_MOST_BYTES = 2 * 10**9
# What the filter reads beyond a part's edges, in the pixels that it makes.
_MARGIN = 2


class Pictures:
    def __init__(self, sizing: InputSettings, are_frames: bool) -> None:
        # A crop is a small part of its picture, so decoding again would take longer than the step.
        most_bytes = shutil.disk_usage(tempfile.gettempdir()).free // 2 if sizing.crop_side else _MOST_BYTES
        most_bytes = 0 if are_frames else most_bytes  # Few of a video's frames are shown twice.
        self._stretch, self._store = sizing.autocontrast, ArrayStore(most_bytes)
        self._warns = bool(sizing.crop_side)

    def part(self, path: Path, box: np.ndarray, size: np.ndarray, reduction: int) -> np.ndarray:
        """`box` of the picture, as uint8 pixels of `size` (width, height). It is kept at one `reduction`th."""
        if (path, reduction) in self._store:
            whole = self._store[path, reduction]
        else:
            whole = np.asarray(open_upright(path, self._stretch).reduce(reduction))
            self._store.offer((path, reduction), whole)
            if self._warns and (path, reduction) not in self._store:
                self._warns = False
                warn("The decoded pictures do not fit among the temporary files, so training will be slow. Set TMPDIR.")
        box = np.clip(box / reduction, 0, whole.shape[1::-1] * 2)
        margin = _MARGIN * np.maximum((box[2:] - box[:2]) / size, 1)
        (x0, y0), (x1, y1) = np.maximum(box[:2] - margin, 0).astype(int), np.ceil(box[2:] + margin).astype(int)
        around = Image.fromarray(np.array(whole[y0:y1, x0:x1]))
        return np.asarray(around.resize(tuple(size), Image.Resampling.BILINEAR, tuple(box - [x0, y0, x0, y0])))
