"""The ids that users see."""

from collections.abc import Iterable

import numpy as np
from numpy.typing import NDArray


class Numbering:
    """Numbers tracks from 1, each when it is first shown, so that the many faint ones use up no ids."""

    def __init__(self) -> None:
        self._ids: dict[int, int] = {}
        self._last = 0

    def ids(self, keys: NDArray[np.int64], is_shown: NDArray[np.bool_]) -> NDArray[np.int32]:
        """For one frame's tracks, with -1 for those that have none yet."""
        for key in keys[is_shown].tolist():
            if key not in self._ids:
                self._ids[key] = self._last = self._last + 1
        return np.array([self._ids.get(key, -1) for key in keys.tolist()], np.int32)

    def keep_only(self, keys: Iterable[int]) -> None:
        self._ids = {key: self._ids[key] for key in keys if key in self._ids}
