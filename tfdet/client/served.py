"""A served model as a backend. An image model follows the served version, and a clip stays on one."""

import time
from collections.abc import Mapping, Sequence
from contextlib import suppress

from tfdet.client.caller import VERSION_LIFE, Caller, Description, Inputs
from tfdet.client.errors import NotServed, Unreachable, VersionGone
from tfdet.core.backend import Outputs, SignatureCaller
from tfdet.core.capacity import Capacity
from tfdet.core.chunking import ChunkedVideo, Version

# Seconds for which a description is trusted.
DESCRIPTION_LIFE = VERSION_LIFE


class _Served(SignatureCaller):
    """Safe to share between threads. `classes` and `threshold` make no request: detecting keeps them up to date."""

    remote = True

    def __init__(self, caller: Caller, description: Description) -> None:
        self._caller, self._description = caller, description

    @property
    def classes(self) -> tuple[str, ...]:
        return self._description.classes

    @property
    def threshold(self) -> float:
        return self._description.thresholds.default

    @property
    def thresholds(self) -> Mapping[str, float]:
        return self._description.thresholds.by_class

    @property
    def capacity(self) -> Capacity:
        return self._description.capacity

    @property
    def max_pixels(self) -> int:
        return self._description.max_pixels

    @property
    def version(self) -> int | None:
        return self._caller.answered()

    def close(self) -> None:
        self._caller.close()

    def _describe(self, version: int | None = None) -> Description:
        description = self._caller.describe(version)
        if (description.limits is None) != (self._description.limits is None):
            kind = "an image" if description.limits is None else "a video"
            raise Unreachable(f"{self._caller.address} has been replaced by {kind} model. Load it again.")
        self._description = description
        return description


class ServedModel(_Served):
    """An `ImageBackend`."""

    def predict(self, files: Sequence[bytes]) -> Outputs:
        if time.monotonic() - self._description.read_at > DESCRIPTION_LIFE:
            self._describe()
        outputs = self._caller.call(
            self._signature("serving_default", self._description.has_features), {"images": files}
        )
        try:
            named = {
                pair
                for ids, labels in zip(outputs["class_ids"], outputs["labels"], strict=True)
                for pair in zip(ids, labels, strict=True)
                if pair[0] >= 0
            }
        except (KeyError, TypeError, ValueError):
            raise self._caller.foreign("its reply has no class_ids and labels") from None
        if not named <= set(enumerate(self.classes)):
            self._describe()
        return outputs


class ServedVideo(_Served, ChunkedVideo):
    """A `VideoBackend`."""

    def _pin(self) -> Version:
        number, description = self._current()
        begun = False

        def call(signature: str, inputs: Inputs) -> Outputs:
            nonlocal number, description, begun
            try:
                outputs = self._caller.call(self._signature(signature, description.has_features), inputs, number)
            except NotServed:
                if begun:
                    raise VersionGone(
                        f"{self._caller.address} no longer serves version {number}, on which this clip began, and no "
                        "other version can carry on from it. Begin the clip or the stream again."
                    ) from None
                # Nothing has come from that version yet, so its successor will do as well.
                number, description = self._current()
                outputs = self._caller.call(self._signature(signature, description.has_features), inputs, number)
            if "num_detections" not in outputs or (signature == "stream" and "state_bytes" not in outputs):
                raise self._caller.foreign("its reply lacks num_detections or state_bytes")
            begun = True
            return outputs

        assert description.limits is not None
        return Version(call, description.limits)

    def _current(self) -> tuple[int, Description]:
        # The version may be replaced between the two requests.
        with suppress(NotServed):
            return (number := self._caller.version()), self._describe(number)
        return (number := self._caller.version()), self._describe(number)


Served = ServedModel | ServedVideo


def served(caller: Caller) -> Served:
    description = caller.describe()
    return (ServedModel if description.limits is None else ServedVideo)(caller, description)
