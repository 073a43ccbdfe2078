"""`Stream`: a clip whose frames are handed over as they come."""

from dataclasses import replace
from typing import TYPE_CHECKING

from tfdet.api.blame import naming, numbering
from tfdet.core.backend import VideoBackend
from tfdet.core.detections import Detections
from tfdet.core.image_inputs import Images, as_images
from tfdet.core.image_source import ImageSource

if TYPE_CHECKING:
    from tfdet.api.detector import Detector, Size


class Stream:
    """One clip, detected online. Get one from `Detector.stream`."""

    def __init__(self, detector: "Detector", threshold: float | None, link: bool, name: object = None) -> None:
        detector = detector._with_features() if link else detector
        self._detector, self._threshold, self._name = detector, threshold, name
        self.forget_frames()
        self._tracker = None
        if link:
            from tfdet.tracking.online import Tracker

            self._tracker = Tracker(detector._linking_at(threshold))

    def forget_frames(self) -> None:
        """A video model begins afresh, on the version that is served now. The tracks go on."""
        backend = self._detector._backend
        self._predict = backend.open_stream() if isinstance(backend, VideoBackend) else None
        self._size: Size | None = None

    def detect(self, frames: Images) -> list[Detections]:
        """One `Detections` for each of the clip's next frames. A call that fails leaves the stream as it was."""
        found = self._detect(frames)
        if self._tracker is not None:
            self._tracker.thresholds = self._detector._linking_at(self._threshold)  # They follow the version.
            found = [self._tracker.update(each) for each in found]
        return [self._detector._keep(each, self._threshold) for each in found]

    def _detect(self, frames: Images) -> list[Detections]:
        alone, files, sources, size = [], [], [], self._size
        for index, frame in enumerate(as_images(frames)):
            with numbering("Frame", index, frames):
                if self._predict is None:
                    alone.append(self._detector._detect_one(frame))
                else:
                    file, size = self._detector._encode(frame, size)
                    files.append(file)
                    sources.append(ImageSource.of_file(frame))
        if self._predict is None or not files or size is None:
            return alone
        with naming(self._name):
            outputs = self._predict(files)
        self._size = size
        return [replace(self._detector._row(outputs, row, size), _source=each) for row, each in enumerate(sources)]
