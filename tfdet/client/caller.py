"""Requests to one served model, over either protocol: deadlines, retries, advice, and the model's description."""

import json
import math
import random
import threading
import time
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from functools import partial
from typing import Any, NamedTuple, Protocol, TypeVar

from tfdet.client.address import Address
from tfdet.client.errors import CallFailed, NotServed, Unreachable
from tfdet.core.backend import FEATURES, Outputs
from tfdet.core.capacity import Capacity
from tfdet.core.chunking import Limits
from tfdet.core.errors import Error
from tfdet.core.pixel_limits import USUAL_PIXELS
from tfdet.core.refusals import reason
from tfdet.core.thresholds import Thresholds

T = TypeVar("T")
Inputs = Mapping[str, Sequence[bytes]]

FORMAT = 1
TOKEN_VARIABLE = "TFDET_TOKEN"
FIRST_PAUSE, LONGEST_PAUSE = 0.25, 4.0
# A clip may be one call, so its time has to grow with its length.
FRAMES_PER_TIMEOUT = 10
# Seconds. Servers look for a new version this often.
VERSION_LIFE = 1.0

_WORTH_RETRYING = {"UNAVAILABLE", "RESOURCE_EXHAUSTED"}
_REFUSED = {"INVALID_ARGUMENT", "FAILED_PRECONDITION", "OUT_OF_RANGE"}
_ADVICE = {
    "UNAVAILABLE": "Is the server running? `tfdet serve export/NAME` puts REST on port 8501 and gRPC on 8500.",
    "NOT_FOUND": "Check the model's name, which is that of its export folder, and the version if you gave one.",
    "DEADLINE_EXCEEDED": (
        "Allow a longer timeout, here or with the server's --rest_api_timeout_in_ms, or send fewer images at a time."
    ),
    "RESOURCE_EXHAUSTED": "The server is too busy or out of memory. Try later, or send fewer images at a time.",
    "UNAUTHENTICATED": f"Check the credentials that the server wants. A bearer token goes in {TOKEN_VARIABLE}.",
}


class Reply(dict[str, Any]):
    """A call's outputs. They are arrays or nested lists, and strings are `str` unless their name ends in `_bytes`."""

    def __init__(self, outputs: Outputs, version: int | None) -> None:
        super().__init__(outputs)
        self.version = version
        """Which answered. TensorFlow Serving says so only over gRPC."""


class Connection(Protocol):
    """Each request is one attempt, and raises `CallFailed`."""

    def call(self, signature: str, inputs: Inputs, version: int | None, timeout: float) -> Reply: ...

    def latest_version(self, timeout: float) -> int: ...

    def close(self) -> None: ...


class Description(NamedTuple):
    classes: tuple[str, ...]
    thresholds: Thresholds
    limits: Limits | None  # None for an image model
    read_at: float
    capacity: Capacity
    has_features: bool
    max_pixels: int


class Caller:
    """Safe to share between threads. Without a `version`, a request goes to the address's own, or else the latest."""

    def __init__(self, address: Address, connection: Connection, timeout: float, retries: int) -> None:
        self.address, self._connection, self._timeout, self._retries = address, connection, timeout, retries
        self._thread = threading.local()
        self._latest: tuple[float, int | None] = -math.inf, None

    def call(self, signature: str, inputs: Inputs, version: int | None = None) -> Outputs:
        timeout = self._timeout * max(math.ceil(len(inputs.get("frames", ())) / FRAMES_PER_TIMEOUT), 1)
        version = self.address.version if version is None else version
        reply = self._request(partial(self._connection.call, signature, inputs, version), timeout)
        self._thread.version = version if reply.version is None else reply.version
        return reply

    def answered(self) -> int | None:
        """The version that answered this thread's last call or, if the server did not say, the latest."""
        if (version := getattr(self._thread, "version", None)) is not None:
            return version
        if time.monotonic() - self._latest[0] > VERSION_LIFE:
            self._latest = time.monotonic(), self._latest[1]
            with suppress(Error):  # A proxy may let only :predict through, and is not asked again for each image.
                self._latest = time.monotonic(), self.version()
        return self._latest[1]

    def version(self) -> int:
        if self.address.version is not None:
            return self.address.version
        return self._request(self._connection.latest_version, self._timeout)

    def describe(self, version: int | None = None) -> Description:
        try:
            outputs = self.call("describe", {"request": [b""]}, version)
        except Unreachable:
            raise
        except Error as error:
            raise self.foreign(str(error)) from None
        try:
            (texts,) = outputs.values()
            facts = json.loads(texts[0])
            if facts["format"] > FORMAT or facts["kind"] not in ("image", "video"):
                raise Unreachable(f"{self.address} was exported by a newer tfdet. Upgrade tfdet to call it.")
            limits = Limits.read(facts) if facts["kind"] == "video" else None
            classes, thresholds = tuple(facts["classes"]), Thresholds.read(facts)
            capacity, has_features = Capacity.read(facts), bool(facts.get(FEATURES))
            max_pixels = int(facts.get("max_pixels", USUAL_PIXELS))
            return Description(classes, thresholds, limits, time.monotonic(), capacity, has_features, max_pixels)
        except (LookupError, TypeError, ValueError):
            raise self.foreign("its description cannot be read") from None

    def foreign(self, why: str) -> Unreachable:
        return Unreachable(f"{self.address} is not a model made by `tfdet export`: {why}")

    def close(self) -> None:
        self._connection.close()

    def _request(self, attempt: Callable[[float], T], timeout: float) -> T:
        deadline = time.monotonic() + timeout
        retries, pause = self._retries, FIRST_PAUSE
        while True:
            try:
                return attempt(max(deadline - time.monotonic(), 0.001))
            except CallFailed as failure:
                if failure.code not in _WORTH_RETRYING or not retries or time.monotonic() + pause >= deadline:
                    raise self._explain(failure, timeout) from None
            # Uneven pauses keep the clients of one server from all coming back at once.
            time.sleep(pause * random.uniform(0.5, 1))
            retries, pause = retries - 1, min(2 * pause, LONGEST_PAUSE)

    def _explain(self, failure: CallFailed, timeout: float) -> Error:
        if failure.code in _REFUSED:
            return Error(reason(failure.detail))
        detail = " ".join(failure.detail.split())[:300].rstrip(".") or f"no answer within {timeout:g} s"
        advice = _ADVICE.get(failure.code, "The server's log may say more.")
        return (NotServed if failure.code == "NOT_FOUND" else Unreachable)(f"{self.address}: {detail}. {advice}")
