"""TensorFlow in this process. Importing this package does not import it."""

from tfdet.runtime.determinism import reading_ahead, repeatable, repeatable_paused
from tfdet.runtime.devices import choose_precision, describe_devices, on_device, warn_of_unusable_gpu
from tfdet.runtime.startup import addons, choose_onednn, start

__all__ = [
    "addons",
    "choose_onednn",
    "choose_precision",
    "describe_devices",
    "on_device",
    "reading_ahead",
    "repeatable",
    "repeatable_paused",
    "start",
    "warn_of_unusable_gpu",
]
