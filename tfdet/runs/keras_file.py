"""A `.keras` file that a detector's `save` wrote."""

import json
import zipfile
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from tfdet import runtime
from tfdet.config import Settings, as_layer
from tfdet.config.stored import ModelConfig
from tfdet.core.errors import Error
from tfdet.runs.stored import StoredModel

if TYPE_CHECKING:
    from tfdet.models.detector import DetectionModel


def is_keras_file(path: Path) -> bool:
    return path.suffix == ".keras" and path.is_file()


class KerasFile(StoredModel):
    def __init__(self, path: Path) -> None:
        try:
            with zipfile.ZipFile(path) as archive:
                stored = json.loads(archive.read("config.json"))
            self._registered_name, config = stored["registered_name"], stored["config"]
        except (zipfile.BadZipFile, KeyError, TypeError, ValueError) as error:
            raise Error(f"{path} is damaged, or is not a model that Keras saved.") from error
        self.path, self._config = path, ModelConfig.read(config, path)
        try:
            self.settings = self._config.resolved()
        except Error as error:
            raise Error(f"{path}: {error}") from None

    @property
    def classes(self) -> tuple[str, ...]:
        return self._config.classes

    @property
    def category_ids(self) -> tuple[int, ...] | None:
        return self._config.category_ids

    @property
    def threshold(self) -> float:
        return self._config.threshold

    def weights(self) -> dict[str, np.ndarray]:
        model = self.build(self.settings)
        from tfdet.models.weights import get_weights

        return get_weights(model)

    def build(self, settings: Settings) -> "DetectionModel":
        runtime.start()
        from tfdet.models.registry import model_class

        config = self._config.model_dump() | {"settings": as_layer(settings)}
        model = model_class(self._registered_name, self.path).from_config(config)
        try:
            model.load_weights(str(self.path))
        except (zipfile.BadZipFile, KeyError, OSError, ValueError) as error:
            raise Error(f"{self.path} is damaged: its weights are unreadable, or do not fit its settings.") from error
        return model
