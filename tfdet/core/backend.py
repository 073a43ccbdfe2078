"""What a run, an export and a served model have in common. `tfdet.Detector` wraps either kind of backend.

Files are JPEG, PNG, BMP, GIF or WebP, and outputs are those of `serving_default`. A refusal raises `Error`.
A backend may also have a `capacity`, its Keras `model`, `thresholds` by class, `remote` if files should be sent
compactly, `at_once` if `predict` is quicker on that many files, and `with_features`, which gives a backend whose
outputs include `FEATURES` if the model has any.
"""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from copy import copy
from typing import Any, Protocol, Self, runtime_checkable

Outputs = Mapping[str, Any]

FILES_AT_ONCE = 28
BUSIEST_TILE = "busiest_tile"
"""An output of a model with tiles: the most detections in any one of them that reach the suggested threshold."""
FEATURES = "features"
"""An output that linking asks for: what each detected object looks like."""
FEATURE_SIGNATURES = {"serving_default": "features", "stream": "stream_features"}
"""The twins of an export's signatures that also give `FEATURES`. Its description says whether it has them."""


class SignatureCaller:
    """A backend that calls an export's signatures."""

    _wants_features = False

    def with_features(self) -> Self:
        twin = copy(self)
        twin._wants_features = True
        return twin

    def _signature(self, name: str, has_features: bool) -> str:
        return FEATURE_SIGNATURES[name] if self._wants_features and has_features else name


class _Model(Protocol):
    @property
    def classes(self) -> tuple[str, ...]: ...

    @property
    def threshold(self) -> float:
        """The suggested score threshold."""


class ImageBackend(_Model, Protocol):
    def predict(self, files: Sequence[bytes]) -> Outputs:
        """A row for each image."""


@runtime_checkable
class VideoBackend(_Model, Protocol):
    def predict_clip(self, files: Iterable[bytes]) -> Iterator[Outputs]:
        """Offline: a row for each frame of a clip of any length, some rows at a time, reading only so far ahead."""

    def open_stream(self) -> Callable[[Sequence[bytes]], Outputs]:
        """Online: a function that takes a new clip's next frames. A call that fails leaves the stream as it was."""


Backend = ImageBackend | VideoBackend
