"""A model behind the server's routes, whether it runs here or elsewhere. Either way, tfdet's client calls it."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from typing import Any, NamedTuple

from grpc import StatusCode

from tfdet.api.detector import Detector, detect_each, or_raise
from tfdet.client.address import Address
from tfdet.client.caller import Caller, Connection
from tfdet.client.errors import NotServed, Unreachable, VersionGone
from tfdet.client.served import Served, served
from tfdet.core.detections import as_record
from tfdet.core.errors import Error
from tfdet.core.images import probe
from tfdet.core.refusals import FOREIGN_STATE
from tfdet.core.results import record_json
from tfdet.serve.status import Failure, TooLarge

_TIMEOUT, _RETRIES = 120.0, 3


class Target(NamedTuple):
    """The parts of a REST path that follow the model's name."""

    version: int | None
    label: str | None
    action: str


class Endpoint(ABC):
    """Its methods block, may be called from any thread, and raise `Failure`."""

    is_local = False

    def __init__(self, address: Address, connection: Connection) -> None:
        self.name, self._address, self._connection = address.name, address, connection
        self._backend: Served | None = None

    @property
    @abstractmethod
    def takes_clips(self) -> bool:
        """Whether a `:predict` request may be a whole clip. It does not block."""

    @abstractmethod
    def rest(self, target: Target, body: bytes | None) -> bytes:
        """The JSON with which TensorFlow Serving answers status, metadata and `:predict`."""

    def detect(self, version: int | None, threshold: float | None, file: bytes) -> dict[str, Any]:
        with self._failing():
            backend = self._connect(version)
            found = or_raise(*detect_each(Detector(backend, warns=False), [_checked(file, backend)], threshold))
            return record_json(as_record(found, "image")) | {"version": backend.version}

    def stream(self, version: int | None, threshold: float | None) -> Callable[[bytes, int], dict[str, Any]]:
        """A function from a frame and its number to its record."""
        with self._failing():
            backend = self._connect(version)
            stream = Detector(backend, warns=False).stream(threshold, link=True)

        def advance(file: bytes, number: int) -> dict[str, Any]:
            with self._failing():
                try:
                    (found,) = stream.detect([_checked(file, backend)])
                except Error as error:
                    if not (isinstance(error, VersionGone) or FOREIGN_STATE in str(error)):
                        raise
                    stream.forget_frames()
                    (found,) = stream.detect([file])
                record = replace(as_record(found, f"stream/{number:06d}"), video="stream", frame=number)
                return record_json(record) | {"version": backend.version}

        return advance

    @contextmanager
    def _failing(self) -> Iterator[None]:
        try:
            yield
        except Unreachable as error:
            self._backend = None  # The model may have become one of the other kind.
            code = StatusCode.NOT_FOUND if isinstance(error, NotServed) else StatusCode.UNAVAILABLE
            raise Failure(str(error), code) from None
        except Error as error:
            raise Failure(str(error)) from None

    def _connect(self, version: int | None) -> Served:
        if version is not None:
            return served(Caller(self._address.pinned(version), self._connection, _TIMEOUT, _RETRIES))
        backend = self._backend or served(Caller(self._address, self._connection, _TIMEOUT, _RETRIES))
        self._backend = backend
        return backend


def _checked(file: bytes, backend: Served) -> bytes:
    """The model would refuse it too, but if it is of another format, only after this process had decoded it."""
    width, height = probe(file).size
    if width * height > backend.max_pixels:
        raise TooLarge(f"The image is {width}x{height}, and this model takes at most {backend.max_pixels:,} pixels.")
    return file
