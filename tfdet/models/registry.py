"""Importing this tells Keras of every detector's class, so that it can load them by name."""

from importlib import import_module

import keras

from tfdet.config.parts import DETECTORS, PLUG_IN_METHOD
from tfdet.core.errors import Error
from tfdet.models.detector import DetectionModel

for _method in (*DETECTORS.values(), PLUG_IN_METHOD):
    import_module(_method.build.partition(":")[0])


def model_class(registered_name: str, source: object) -> type[DetectionModel]:
    kind = keras.saving.get_registered_object(registered_name)
    if not (isinstance(kind, type) and issubclass(kind, DetectionModel)):
        raise Error(f"{source} holds a {registered_name}, which this tfdet does not have. Upgrade tfdet.")
    return kind
