"""The results that the COCO and VOC scores are counted from."""

from collections.abc import Sequence

from tfdet.core.records import Record

# Twice what COCO's validation set gives. Each is held as a `Box` until the end.
MOST_DETECTIONS = 1_000_000


class Sample:
    """Every image, and every frame unless their detections are too many. Then it is one frame in every `step`."""

    def __init__(self, labels: Sequence[Record]) -> None:
        self.step = 1
        self._labels = labels
        frames = (record.image for record in labels if record.video is not None)
        self._places = {image: place for place, image in enumerate(frames)}
        self._results: list[Record] = []
        self._detections = 0

    def add(self, result: Record) -> None:
        if self._holds(result):
            self._results.append(result)
            self._detections += self._count(result)
        while self._detections > MOST_DETECTIONS and self.step < len(self._places):
            self.step *= 2
            self._results = list(filter(self._holds, self._results))
            self._detections = sum(map(self._count, self._results))

    @property
    def labels(self) -> list[Record]:
        return list(filter(self._holds, self._labels))

    @property
    def results(self) -> list[Record]:
        return self._results

    def _holds(self, record: Record) -> bool:
        return self._places.get(record.image, 0) % self.step == 0

    def _count(self, result: Record) -> int:
        return len(result.boxes or ()) if result.image in self._places else 0
