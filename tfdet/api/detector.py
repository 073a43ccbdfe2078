"""`Detector`: one interface to a run, an export and a served model."""

import os
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from copy import copy
from dataclasses import replace
from functools import partial
from itertools import chain
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple, TypeVar

import numpy as np

from tfdet.api.blame import naming, numbering
from tfdet.api.stream import Stream
from tfdet.core.arguments import Paths, as_path, as_paths, as_settings, naming_files
from tfdet.core.backend import BUSIEST_TILE, Backend, Outputs, VideoBackend
from tfdet.core.capacity import Capacity
from tfdet.core.console import warn
from tfdet.core.detections import Detections, from_outputs, reaching
from tfdet.core.errors import Error
from tfdet.core.image_inputs import Images, as_frames, as_images, check_is_still, is_video_file
from tfdet.core.image_source import ImageSource
from tfdet.core.images import ImageInput, Remark, encode, name_of
from tfdet.core.thresholds import Thresholds

if TYPE_CHECKING:
    from tfdet.models.detector import DetectionModel
    from tfdet.runs import StoredModel

Size = tuple[int, int]
T = TypeVar("T")

_MOST_BYTES = 32 * 2**20
"""Of files that wait to be detected together."""


class Source(NamedTuple):
    """What a detector with a Keras model was loaded from."""

    stored: "StoredModel"
    overrides: dict[str, Any]
    classes_were_named: bool


class _Prepared(NamedTuple):
    file: bytes
    size: Size
    name: str | None
    source: ImageSource | None


class Detector:
    """Finds objects in images and videos. Get one from `tfdet.load`."""

    def __init__(
        self, backend: Backend, *, warns: bool = True, only: Sequence[str] | None = None, source: Source | None = None
    ) -> None:
        """`only` are those of the backend's classes that are wanted."""
        self._backend, self._source = backend, source
        self._only = None if only is None else {name: index for index, name in enumerate(only)}
        self._warns = warns
        self._warned: set[str] = set()
        self._fixed: Thresholds | None = None

    @property
    def classes(self) -> tuple[str, ...]:
        """The class names, which `Detections.class_ids` index."""
        return self._backend.classes if self._only is None else tuple(self._only)

    @property
    def threshold(self) -> float:
        """The suggested score threshold: that with the best F1 on the validation images, or an export's own."""
        return thresholds_of(self).default

    @property
    def thresholds(self) -> dict[str, float]:
        """The suggested threshold of each class. Each is `threshold`, unless an export was given others."""
        return thresholds_of(self).of_classes(self.classes)

    @property
    def is_video(self) -> bool:
        """Whether the model looks at other frames than the one in which it is detecting."""
        return isinstance(self._backend, VideoBackend)

    @property
    def version(self) -> int | None:
        """Of a served model, the version that answered this thread's last call. Other models have none."""
        return getattr(self._backend, "version", None)

    @property
    def model(self) -> "DetectionModel":
        """The `keras.Model` that it detects with. Training that model changes what the detector finds and exports."""
        if (model := getattr(self._backend, "model", None)) is None:
            raise Error("An export or a served model has no Keras model. Load the run that it was exported from.")
        return model

    def detect(self, images: Images, threshold: float | None = None) -> list[Detections]:
        """One `Detections` for each image, in order. A single image gives a list of one.

        An image is a path, a file's bytes, an open file, a Pillow image, or a uint8 RGB array or tensor
        [height, width, 3]. Several are any iterable of them, or an array or tensor with one more axis.
        Only detections that score at least `threshold` are returned; by default those are `self.thresholds`.
        A video model takes each image as a clip of one frame.
        """
        _check_threshold(threshold)
        found = []
        for index, result in enumerate(detect_each(self, as_images(images), threshold, remember=True)):
            with numbering("Image", index, images):
                found.append(or_raise(result))
        return found

    def detect_video(
        self, frames: Images, threshold: float | None = None, *, online: bool = False, link: bool = False
    ) -> list[Detections]:
        """One `Detections` for each frame of a video file, a folder of frames or any iterable of images.

        With `online`, no result depends on a later frame. With `link`, the boxes have `tracks`.
        """
        return list(self.iter_video(frames, threshold, online=online, link=link))

    def iter_video(
        self, frames: Images, threshold: float | None = None, *, online: bool = False, link: bool = False
    ) -> Iterator[Detections]:
        """`detect_video` a frame at a time, in memory that does not grow with the video.

        If a frame cannot be read, the clip ends there: the earlier frames' results come first, and then the `Error`.
        """
        _check_threshold(threshold)
        name = frames if isinstance(frames, str | os.PathLike) else None
        sources: deque[ImageSource | None] = deque()

        def noted(frames: Iterable[ImageInput]) -> Iterator[ImageInput]:
            in_file = is_video_file(name)
            for number, frame in enumerate(frames):
                sources.append(ImageSource.of_file(name, number) if in_file else ImageSource.of_file(frame))
                yield frame

        pictures = noted(as_frames(frames))
        found: Iterator[Detections]
        if online:
            stream = Stream(self, threshold, link, name)
            found = (stream.detect([frame])[0] for frame in pictures)
        elif link:
            from tfdet.tracking import offline

            linking = partial(offline.link, thresholds=self._linking_at(threshold))
            found = _finishing(linking, self._with_features()._detect_clip(pictures, name))
        else:
            found = self._detect_clip(pictures, name)
        return (replace(self._keep(each, threshold), _source=sources.popleft()) for each in found)

    def stream(self, threshold: float | None = None, *, link: bool = False) -> Stream:
        """Begin a clip whose frames are handed over as they come. Each camera needs a stream of its own."""
        _check_threshold(threshold)
        return Stream(self, threshold, link)

    def evaluate(
        self,
        data: Paths,
        split: str | None = None,
        *,
        settings: Mapping[str, Any] | None = None,
        online: bool = False,
        link: bool = False,
        min_precision: float | None = None,
        min_recall: float | None = None,
    ) -> dict[str, Any]:
        """Score it on labelled data, as `tfdet evaluate` does, and return the mapping that `--json` writes.

        Without a `split`, that is the validation one. `settings` may hold `data.*` and `seed`.
        `min_precision` or `min_recall` adds an `operating_point`, whose `thresholds` can be given to `export`.
        """
        from tfdet.evaluate.job import evaluate_detector
        from tfdet.metrics.operating import as_goal

        _check_threshold(min_precision, "min_precision")
        _check_threshold(min_recall, "min_recall")
        if not isinstance(split, str | None):
            raise Error(f'split must be a name such as "test", and is {split!r:.80}.')
        stored, _, named = self._source or (None, None, self._only is not None)
        with naming_files():
            paths, overrides = as_paths("data", data), as_settings(settings)
            return evaluate_detector(
                self,
                paths,
                split,
                overrides,
                run=stored,
                online=online,
                link=link,
                classes=self.classes if named else None,
                goal=as_goal(min_precision, min_recall),
            )

    def export(
        self,
        to: str | os.PathLike[str],
        *,
        settings: Mapping[str, Any] | None = None,
        threshold: float | Mapping[str, float] | None = None,
    ) -> Path:
        """Publish `model` as the next version under `to`, as `tfdet export` does, and return that version's folder.

        `settings` add to those that it was loaded with. `threshold` is what the export suggests, and may be by class.
        """
        model = self.model
        from tfdet.config import flatten
        from tfdet.export import publish
        from tfdet.runs.in_memory import InMemory

        assert self._source is not None
        stored, overrides, _ = self._source
        for value in threshold.values() if isinstance(threshold, Mapping) else [threshold]:
            _check_threshold(value)
        with naming_files():
            layer = flatten(overrides, as_settings(settings))
            return publish(InMemory(model, stored), as_path("to", to), layer, threshold)

    def _with_features(self) -> "Detector":
        twin = copy(self)
        twin._backend = getattr(self._backend, "with_features", lambda: self._backend)()
        return twin

    def _detect_one(self, image: ImageInput) -> Detections:
        return or_raise(*self._detect_some([self._prepare(image, remember=False)]))

    def _prepare(self, image: ImageInput, remember: bool) -> _Prepared | Error:
        """With `remember`, an image that has no path goes into the cache from which results are drawn."""
        try:
            file, size = self._encode(image)
        except Error as error:
            return error
        source = ImageSource.of_file(image) or (ImageSource.cached(file) if remember else None)
        return _Prepared(file, size, name_of(image), source)

    def _detect_some(self, images: Sequence[_Prepared | Error]) -> list[Detections | Error]:
        """In one call if possible. One bad image fails a whole call, so each is then tried alone."""
        good = [image for image in images if isinstance(image, _Prepared)]
        try:
            rows = iter(self._call(good) if good else ())
        except Error as error:
            if type(error) is not Error:
                raise
            return [error] if len(images) == 1 else [it for image in images for it in self._detect_some([image])]
        return [next(rows) if isinstance(image, _Prepared) else image for image in images]

    def _call(self, images: Sequence[_Prepared]) -> list[Detections]:
        files = [image.file for image in images]
        with naming(images[0].name):
            if isinstance(self._backend, VideoBackend):
                (outputs,) = self._backend.predict_clip(files)
            else:
                outputs = self._backend.predict(files)
        return [replace(self._row(outputs, row, it.size), _source=it.source) for row, it in enumerate(images)]

    def _detect_clip(self, frames: Iterable[ImageInput], name: object) -> Iterator[Detections]:
        backend = self._backend
        if not isinstance(backend, VideoBackend):
            return _finishing(lambda frames: map(or_raise, detect_each(self, frames, 0)), frames)
        size: Size | None = None

        def files() -> Iterator[bytes]:
            nonlocal size
            for frame in frames:
                file, size = self._encode(frame, size)
                yield file

        def detect(files: Iterator[bytes]) -> Iterator[Detections]:
            if (first := next(files, None)) is None or size is None:
                return
            with naming(name):
                for outputs in backend.predict_clip(chain([first], files)):
                    yield from (self._row(outputs, row, size) for row in range(len(outputs["num_detections"])))

        return _finishing(detect, files())

    def _encode(self, image: ImageInput, clip_size: Size | None = None) -> tuple[bytes, Size]:
        def say(remark: Remark) -> None:
            self._warn_once(remark.kind, f"{name_of(image) or 'An image'}: {remark.reason} This is said once.")

        try:
            file, size = encode(
                image, compact=getattr(self._backend, "remote", False), on_remark=say if self._warns else None
            )
        except Error:
            check_is_still(image)
            raise
        if clip_size not in (None, size):
            name = name_of(image) or "A frame"
            now, before = ("{}x{}".format(*each) for each in (size, clip_size or size))
            raise Error(f"{name} is {now}, and the clip's earlier frames are {before}. A clip has one size.")
        return file, size

    def _row(self, outputs: Outputs, row: int, size: Size) -> Detections:
        try:
            found = from_outputs(outputs, row, self._backend.classes, size)
            busiest = int(outputs[BUSIEST_TILE][row]) if BUSIEST_TILE in outputs else None
        except (LookupError, TypeError, ValueError) as error:
            raise Error(f"The model's reply is not that of a tfdet export: {error!r}.") from error
        capacity, objects = getattr(self._backend, "capacity", Capacity()), len(self._keep(found, None))
        for kind, message in capacity.warnings(size, objects, len(outputs["scores"][row]), busiest):
            self._warn_once(kind, message)
        if self._only is None:
            return found
        ids = np.array([self._only.get(label, -1) for label in found.labels], np.int32)
        return replace(found, class_ids=ids)[ids >= 0]

    def _warn_once(self, kind: str, message: str) -> None:
        if self._warns and kind not in self._warned:
            self._warned.add(kind)
            warn(message)

    def _linking_at(self, threshold: float | None) -> Thresholds:
        """At 0 every box is kept, but not every box should be a track."""
        return thresholds_of(self, threshold or None)

    def _keep(self, found: Detections, threshold: float | None) -> Detections:
        return reaching(found, thresholds_of(self, threshold))


def thresholds_of(detector: Detector, given: float | None = None) -> Thresholds:
    """Those that a call with this `threshold` argument applies."""
    if given is not None:
        return Thresholds(float(given))
    return detector._fixed or Thresholds(detector._backend.threshold, getattr(detector._backend, "thresholds", {}))


def with_thresholds(detector: Detector, thresholds: Thresholds) -> Detector:
    """A twin that suggests these."""
    twin = copy(detector)
    twin._fixed = thresholds
    return twin


def detect_each(
    detector: Detector, images: Iterable[ImageInput], threshold: float | None, *, remember: bool = False
) -> Iterator[Detections | Error]:
    """For each image its objects, or why it was refused. It reads a little ahead, so that images can share a pass."""
    prepared = (detector._prepare(image, remember) for image in images)
    for first in prepared:
        some = [first]
        while len(some) < getattr(detector._backend, "at_once", 1) and _bytes_in(some) < _MOST_BYTES:
            if (following := next(prepared, None)) is None:
                break
            some.append(following)
        yield from (
            it if isinstance(it, Error) else detector._keep(it, threshold) for it in detector._detect_some(some)
        )


def or_raise(result: Detections | Error) -> Detections:
    if isinstance(result, Error):
        raise result
    return result


def _bytes_in(images: Iterable[_Prepared | Error]) -> int:
    return sum(len(image.file) for image in images if isinstance(image, _Prepared))


def _finishing(stage: Callable[[Iterator[T]], Iterable[Detections]], items: Iterable[T]) -> Iterator[Detections]:
    """Run a stage that reads ahead. An `Error` in its input waits until the stage has given up what it holds."""
    errors: list[Error] = []

    def until_error() -> Iterator[T]:
        try:
            yield from items
        except Error as error:
            errors.append(error)

    yield from stage(until_error())
    if errors:
        raise errors[0]


def _check_threshold(threshold: Any, name: str = "The threshold") -> None:
    try:
        valid = threshold is None or (bool(0 <= threshold <= 1) and not getattr(threshold, "shape", ()))
    except (TypeError, ValueError, RuntimeError):
        valid = False
    if not valid:
        raise Error(f"{name} must be from 0 to 1, not {threshold!r:.60}.")
