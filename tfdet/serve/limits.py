"""How much the built-in server takes on. What is over a limit is refused before any work is done on it."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import NamedTuple

from grpc import StatusCode

from tfdet.serve.status import Failure, TooLarge

_BODY_MB = 256
# A whole clip is one request, and the client puts up to 1 GiB of frames in it, to which base64 adds a third.
_CLIP_MB = 1450


class Limits(NamedTuple):
    """Each has the flag of its name."""

    max_body_mb: int | None = None
    max_batch: int = 256
    max_requests: int = 64
    max_streams: int = 32

    def body_bytes(self, is_clip: bool) -> int:
        return (self.max_body_mb or (_CLIP_MB if is_clip else _BODY_MB)) * 10**6

    def check_body(self, length: int, is_clip: bool) -> None:
        if length > (most := self.body_bytes(is_clip)):
            raise TooLarge(f"The request is over this server's limit of {most // 10**6} MB (--max-body-mb).")

    def check_batch(self, images: int) -> None:
        if images > self.max_batch:
            raise TooLarge(f"The request has {images} images, and this server takes {self.max_batch} (--max-batch).")


class Places:
    """Room for so many of something at once. Only the event loop uses it."""

    def __init__(self, noun: str, most: int) -> None:
        self._noun, self._most, self.taken = noun, most, 0

    @contextmanager
    def take(self) -> Iterator[None]:
        if self.taken >= self._most:
            message = f"The server is at its limit of {self._most} open {self._noun} (--max-{self._noun})."
            raise Failure(message, StatusCode.RESOURCE_EXHAUSTED)
        self.taken += 1
        try:
            yield
        finally:
            self.taken -= 1
