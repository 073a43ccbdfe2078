"""A model that was loaded, and may have been trained further since."""

from typing import TYPE_CHECKING

from tfdet.config import Settings, as_layer
from tfdet.models.weights import get_weights, set_weights
from tfdet.runs.stored import StoredModel

if TYPE_CHECKING:
    from tfdet.models.detector import DetectionModel


class InMemory(StoredModel):
    """It has the settings of `origin`, and the weights and threshold that `model` has by now."""

    def __init__(self, model: "DetectionModel", origin: StoredModel) -> None:
        self.path, self.settings, self._model = origin.path, origin.settings, model

    @property
    def classes(self) -> tuple[str, ...]:
        return tuple(self._model.classes)

    @property
    def category_ids(self) -> tuple[int, ...] | None:
        return self._model.category_ids

    @property
    def threshold(self) -> float:
        return self._model.threshold

    def build(self, settings: Settings) -> "DetectionModel":
        # The model's own `model.*`, which differ from the origin's if it keeps only some of the classes.
        layer = as_layer(settings.model_copy(update={"model": self._model.settings.model}))
        copy = type(self._model).from_config(self._model.get_config() | {"settings": layer})
        set_weights(copy, get_weights(self._model), "the model")
        return copy
