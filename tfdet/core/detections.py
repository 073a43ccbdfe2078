"""What a detector finds in one image or frame."""

import io
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import KW_ONLY, InitVar, dataclass, replace
from pathlib import Path
from typing import Any, overload

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from tfdet.core.backend import FEATURES
from tfdet.core.errors import Error
from tfdet.core.extras import optional
from tfdet.core.image_source import ImageSource
from tfdet.core.images import ImageInput, encode, open_upright
from tfdet.core.records import Box, Record
from tfdet.core.thresholds import Thresholds

_NOTEBOOK_SIDE = 800


@dataclass(frozen=True, eq=False, repr=False)
class Detections:
    """The objects in one image, best first.

    boxes      float32 [N, 4]: (x0, y0, x1, y1) in the upright image's pixels
    scores     float32 [N], from 0 to 1
    class_ids  int32 [N]: positions in the detector's `classes`
    labels     the N class names
    size       the upright image's width and height
    tracks     int32 [N] where boxes were linked, with -1 for a box in no track; otherwise None
    """

    boxes: NDArray[np.float32]
    scores: NDArray[np.float32]
    class_ids: NDArray[np.int32]
    labels: tuple[str, ...]
    size: tuple[int, int]
    tracks: NDArray[np.int32] | None = None
    _: KW_ONLY
    # Not fields, so that `dataclasses.asdict` gives the results alone.
    _source: InitVar[ImageSource | None] = None
    _features: InitVar[NDArray[np.float32] | None] = None

    def __post_init__(self, _source: ImageSource | None, _features: NDArray[np.float32] | None) -> None:
        vars(self).update(_source=_source, _features=_features)

    def __len__(self) -> int:
        return len(self.labels)

    def __iter__(self) -> Iterator[Box]:
        """Each object in turn, with `label`, `box`, `score` and `track`."""
        tracks = [-1] * len(self) if self.tracks is None else self.tracks.tolist()
        rows = zip(self.labels, self.boxes.tolist(), self.scores.tolist(), tracks, strict=True)
        for label, (x0, y0, x1, y1), score, track in rows:
            yield Box(label, (x0, y0, x1, y1), score, track=None if track < 0 else track)

    @overload
    def __getitem__(self, index: int | np.integer) -> Box: ...

    @overload
    def __getitem__(self, index: slice | Sequence[int] | NDArray[Any]) -> "Detections": ...

    def __getitem__(self, index: Any) -> "Box | Detections":
        """A number gives one object, as iterating does. A slice, a list of numbers or a mask gives `Detections`."""
        rows = np.arange(len(self))[index]
        if rows.ndim == 0:
            return next(iter(self[rows[None]]))
        if rows.ndim > 1:
            raise IndexError("A mask needs one value for each object, as in np.isin(found.labels, ['cat']).")
        return replace(
            self,
            boxes=self.boxes[rows],
            scores=self.scores[rows],
            class_ids=self.class_ids[rows],
            labels=tuple(self.labels[row] for row in rows.tolist()),
            tracks=None if self.tracks is None else self.tracks[rows],
            _features=None if (features := features_of(self)) is None else features[rows],
        )

    def __repr__(self) -> str:
        counts = ", ".join(f"{count} {label}" for label, count in Counter(self.labels).most_common())
        return "<Detections in {}x{}: {}>".format(*self.size, counts or "nothing")

    def above(self, threshold: float | Mapping[str, float]) -> "Detections":
        """Those that score at least `threshold`, which may be by class. A class that it leaves out is kept whole."""
        return reaching(self, Thresholds(0, threshold) if isinstance(threshold, Mapping) else Thresholds(threshold))

    def draw(self, image: ImageInput | None = None) -> Image.Image:
        """A new Pillow image with the boxes on it. `image`, of any scale, defaults to the one that was detected in."""
        from tfdet.draw.boxes import draw_record

        if image is not None:
            picture = open_upright(encode(image, compact=False)[0])
        elif (source := vars(self)["_source"]) is None or (found := source.open()) is None:
            raise Error("These detections do not keep their image. Pass it, as in `found.draw(image)`.")
        else:
            picture = found
        # A class's colour follows from its place in the list. With a list of one, captions would leave names out.
        names = dict(zip(self.class_ids.tolist(), self.labels, strict=True))
        classes = [names.get(index, "") for index in range(int(max(names, default=0)) + 2)]
        return draw_record(picture, as_record(self, ""), classes, by_track=self.tracks is not None)

    def to_dict(self) -> dict[str, Any]:
        """The attributes as plain lists, ready for `json.dumps`."""
        return {
            "boxes": self.boxes.tolist(),
            "scores": self.scores.tolist(),
            "class_ids": self.class_ids.tolist(),
            "labels": list(self.labels),
            "size": list(self.size),
            "tracks": None if self.tracks is None else self.tracks.tolist(),
        }

    def to_pandas(self) -> Any:
        """A `pandas.DataFrame` with a row for each object: label, class_id, score, x0, y0, x1, y1 and any track."""
        columns = {"label": np.array(self.labels, object), "class_id": self.class_ids, "score": self.scores}
        columns |= dict(zip(("x0", "y0", "x1", "y1"), self.boxes.T, strict=True))
        return optional("pandas").DataFrame(columns if self.tracks is None else columns | {"track": self.tracks})

    def to_supervision(self) -> Any:
        """A `supervision.Detections`, with the labels as its `class_name` data."""
        return optional("supervision").Detections(
            xyxy=self.boxes.copy(),
            confidence=self.scores.copy(),
            class_id=self.class_ids.astype(int),
            tracker_id=None if self.tracks is None else self.tracks.astype(int),
            data={"class_name": np.array(self.labels, str)},
        )

    def _repr_png_(self) -> bytes | None:
        """What a notebook shows. Given None, it shows the text."""
        try:
            picture = self.draw()
        except Error:
            return None
        picture.thumbnail((_NOTEBOOK_SIDE, _NOTEBOOK_SIDE))
        picture.save(file := io.BytesIO(), "PNG")
        return file.getvalue()


def reaching(detections: Detections, thresholds: Thresholds) -> Detections:
    return detections[detections.scores >= thresholds.of_boxes(detections.labels)]


def features_of(detections: Detections) -> NDArray[np.float32] | None:
    """[N, D]: what each object looks like. Only detections on their way to be linked have them."""
    return vars(detections)["_features"]


def as_record(detections: Detections, image: str, path: Path | None = None) -> Record:
    return Record(image, detections.size, tuple(detections), path)


def from_outputs(outputs: Mapping[str, Any], row: int, classes: tuple[str, ...], size: tuple[int, int]) -> Detections:
    """One row of the padded `serving_default` outputs, given as arrays or nested lists.

    Names come from the `labels` output where there is one, since a server may have changed its `classes` meanwhile.
    """
    count = int(outputs["num_detections"][row])
    class_ids = np.asarray(outputs["class_ids"][row][:count], np.int32)
    labels = outputs["labels"][row][:count] if "labels" in outputs else [classes[index] for index in class_ids]
    return Detections(
        boxes=np.asarray(outputs["boxes"][row][:count], np.float32).reshape(count, 4),
        scores=np.asarray(outputs["scores"][row][:count], np.float32),
        class_ids=class_ids,
        labels=tuple(label.decode() if isinstance(label, bytes) else str(label) for label in labels),
        size=size,
        _features=np.asarray(outputs[FEATURES][row], np.float32)[:count] if FEATURES in outputs else None,
    )
