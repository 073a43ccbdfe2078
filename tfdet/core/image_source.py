"""Where a result's image can be found again, so that the result can be drawn without holding its pixels."""

import os
import threading
from dataclasses import dataclass
from pathlib import Path
from uuid import uuid4

from PIL import Image

from tfdet.core.images import open_upright
from tfdet.core.records import Record
from tfdet.core.video import open_record

CACHE_BYTES = 64 * 2**20

# Images that have no file, oldest first. The newest stays whatever its size.
_cache: dict[str, bytes] = {}
_lock = threading.Lock()


@dataclass(frozen=True, slots=True)
class ImageSource:
    """An image file, a `frame` of a video file, or the `key` of one of the latest images that were given in memory."""

    path: Path | None = None
    frame: int | None = None
    key: str = ""

    @classmethod
    def of_file(cls, path: object, frame: int | None = None) -> "ImageSource | None":
        return cls(Path(os.path.abspath(os.fsdecode(path))), frame) if isinstance(path, str | os.PathLike) else None

    @classmethod
    def cached(cls, file: bytes) -> "ImageSource":
        with _lock:
            _cache[key := uuid4().hex] = file
            while len(_cache) > 1 and (len(_cache) > 1000 or sum(map(len, _cache.values())) > CACHE_BYTES):
                del _cache[next(iter(_cache))]
        return cls(key=key)

    def open(self) -> Image.Image | None:
        """None once the image has left the cache."""
        if self.path is not None:
            return open_record(Record(self.path.name, (0, 0), None, self.path, frame=self.frame))
        file = _cache.get(self.key)
        return None if file is None else open_upright(file)
