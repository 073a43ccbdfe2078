"""A stored model that detects only some of its classes."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

from tfdet.config import Settings
from tfdet.core.classes import class_ids
from tfdet.runs.stored import StoredModel

if TYPE_CHECKING:
    from tfdet.models.detector import DetectionModel


def narrowed(model: StoredModel, names: Sequence[str] | None, shown_as: object) -> StoredModel:
    return model if names is None else _Subset(model, class_ids(names, model.classes, shown_as))


class _Subset(StoredModel):
    def __init__(self, whole: StoredModel, ids: Sequence[int]) -> None:
        self.path, self.settings, self._whole, self._ids = whole.path, whole.settings, whole, ids

    @property
    def classes(self) -> tuple[str, ...]:
        return tuple(self._whole.classes[index] for index in self._ids)

    @property
    def category_ids(self) -> tuple[int, ...]:
        """Those that an export of the whole model has."""
        whole = self._whole.category_ids
        return tuple(whole[index] if whole else index + 1 for index in self._ids)

    @property
    def threshold(self) -> float:
        return self._whole.threshold

    def validation_images(self) -> list[str] | None:
        return self._whole.validation_images()

    def build(self, settings: Settings) -> "DetectionModel":
        return self._whole.build(settings).with_classes(self._ids)
