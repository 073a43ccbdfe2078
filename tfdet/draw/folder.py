"""The folder that drawings go into: what each is called, and which files it may replace."""

import os
import re
import unicodedata
from collections.abc import Iterable, Iterator
from itertools import count
from pathlib import Path

from tfdet.core.drawings import MARK, PREDICT_MARK, mark_of

# File systems allow 255 bytes, and a number, a suffix and the temporary name's marks must fit too.
_LONGEST_STEM = 200


class Folder:
    """It is flat: `val/a.png` becomes `val_a.jpg`.

    A drawing may replace an earlier one with the same command's `mark`, unless that is among the `inputs`, and never
    any other file: it gets a number instead, as do names that would collide.
    """

    def __init__(self, path: Path, inputs: Iterable[Path], mark: str = PREDICT_MARK) -> None:
        self.path, self.mark = path, mark
        home = path.resolve()
        self._taken = {_folded(real.name) for real in map(Path.resolve, inputs) if real.parent == home}

    def claim(self, name: str, suffix: str) -> Path:
        """Where to draw the input of this name. Its own suffix is dropped."""
        target = next(path for path in _names(self.path, name, suffix) if self._is_free(path))
        self._taken.add(_folded(target.name))
        return target

    def _is_free(self, path: Path) -> bool:
        if _folded(path.name) in self._taken:
            return False
        return not os.path.lexists(path) or mark_of(path) in (self.mark, MARK)


def _names(folder: Path, name: str, suffix: str) -> Iterator[Path]:
    """Plain files directly in `folder`, whatever `name` holds."""
    stem = re.sub(r'[\x00-\x1f\ud800-\udfff/\\:*?"<>|]+', "_", os.path.splitext(name)[0])
    stem = re.sub(r"^(\.+_*)+", "", stem.encode()[-_LONGEST_STEM:].decode(errors="ignore")) or "image"
    yield folder / f"{stem}{suffix}"
    for number in count(2):
        yield folder / f"{stem}-{number}{suffix}"


def _folded(name: str) -> str:
    """Some file systems take names that differ in case or in Unicode form for the same."""
    return unicodedata.normalize("NFC", name).casefold()
