"""Arrays that are costly to make, kept in a temporary file."""

import math
import os
import tempfile
import threading
import weakref
from collections.abc import Hashable
from contextlib import suppress

import numpy as np


class ArrayStore:
    """What does not fit in `most_bytes`, or on the disk, is not kept."""

    def __init__(self, most_bytes: float = math.inf) -> None:
        self._file = tempfile.TemporaryFile()  # noqa: SIM115 (`close` closes it)
        self._places: dict[Hashable, tuple[int, tuple[int, ...], np.dtype]] = {}
        self._most_bytes, self._lock = most_bytes, threading.Lock()
        self.close = weakref.finalize(self, self._file.raw.close)

    def __contains__(self, key: Hashable) -> bool:
        return key in self._places

    def __getitem__(self, key: Hashable) -> np.ndarray:
        """Only the part that is used is read."""
        offset, shape, dtype = self._places[key]
        with self._lock:
            return np.memmap(self._file, dtype, "r", offset, shape)

    def offer(self, key: Hashable, array: np.ndarray) -> None:
        with self._lock, suppress(OSError):
            offset = self._file.seek(0, os.SEEK_END)
            if key not in self and offset + array.nbytes <= self._most_bytes:
                array.tofile(self._file)
                self._places[key] = offset, array.shape, array.dtype
