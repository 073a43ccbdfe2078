"""What a run, an export and a served model have in common. `tfdet.Detector` wraps either kind of backend.

Files are JPEG, PNG, BMP, GIF or WebP, and outputs are those of `serving_default`. A refusal raises `Error`.
A backend may also have a `capacity`, its Keras `model`, and `remote` if files should be sent compactly.
"""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import Any, Protocol, runtime_checkable

Outputs = Mapping[str, Any]

BUSIEST_TILE = "busiest_tile"
"""An output of a model with tiles: the most detections in any one of them that reach the suggested threshold."""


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
