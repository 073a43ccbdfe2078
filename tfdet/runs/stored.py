"""What run folders and `.keras` files have in common: settings, classes and weights, from which a model is built."""

from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from tfdet import runtime
from tfdet.config import Layer, Settings, as_layer, flatten, resolve
from tfdet.config.owlvit import check_obeyed
from tfdet.config.training import SINGLE_FRAME
from tfdet.core.errors import Error

if TYPE_CHECKING:
    from tfdet.models.detector import DetectionModel
    from tfdet.pipeline.inference import Inference
    from tfdet.pipeline.video import VideoInference

_FREE = "precision, convolution, input.*, detect.* and video.*"


class StoredModel:
    """TensorFlow is imported only when the model is built."""

    path: Path
    settings: Settings

    @property
    def classes(self) -> tuple[str, ...]:
        raise NotImplementedError

    @property
    def category_ids(self) -> tuple[int, ...] | None:
        """Each class's id in the model that this one was imported from."""
        raise NotImplementedError

    @property
    def threshold(self) -> float:
        """The suggested score threshold."""
        raise NotImplementedError

    def weights(self) -> dict[str, np.ndarray]:
        """By their stored names."""
        raise NotImplementedError

    def validation_images(self) -> list[str] | None:
        """The images that were held out from training, where those are recorded."""
        return None

    def build(self, settings: Settings) -> "DetectionModel":
        """The model with its weights, under settings that may differ from the stored ones where `inference` allows."""
        weights = self.weights()
        runtime.start()
        from tfdet.models.build import build_model
        from tfdet.models.weights import set_weights

        model = build_model(settings, self.classes)
        set_weights(model, weights, self._weights_file)
        return model

    @property
    def _weights_file(self) -> Path:
        return self.path

    def inference(self, overrides: Layer | None = None) -> "Inference | VideoInference":
        """The model, ready to detect. The hardware decides the precision unless `overrides` does."""
        layer = flatten(overrides or {})
        if not self.settings.model.is_rcnn:
            check_obeyed(layer)
        for key in layer:
            if key.partition(".")[0] in ("model", "train", "loss", "augment", "adapt"):
                raise Error(f"{key} cannot be changed after training. Those that can: {_FREE}.")
            # What is meant for a video model may also be given to the single frame that has won against it.
            if not self.settings.has_effect(key) and self.settings.train.rival != SINGLE_FRAME:
                raise Error(f"{key} means nothing to {self.path}, which is a {self.settings.model.type} model.")
        settings = resolve(as_layer(self.settings), {"precision": "auto"}, layer)
        if settings.supports.pool and not self.settings.supports.pool:
            raise Error(f"{self.path} was trained without a global pool, so video.pool cannot switch one on.")
        model = self.build(settings)
        model.threshold, model.category_ids = self.threshold, self.category_ids
        runtime.start()
        from tfdet.pipeline.video import make_inference

        return make_inference(model)
