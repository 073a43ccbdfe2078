"""The devices that TensorFlow can use, and the precision that suits them."""

import os
import shutil
from collections import Counter
from functools import cache
from importlib import import_module
from pathlib import Path
from typing import TYPE_CHECKING

from tfdet.core.console import warn

if TYPE_CHECKING:
    import tensorflow as tf

_PCI_DEVICES = Path("/sys/bus/pci/devices")
_NVIDIA, _DISPLAY_CONTROLLER = "0x10de", "0x03"


def describe_devices(most: int) -> str:
    """The first `most` GPUs, as in `2 GPUs (NVIDIA A100)`, or `CPU`."""
    import tensorflow as tf

    gpus = tf.config.get_visible_devices("GPU")[:most]
    names = Counter(tf.config.experimental.get_device_details(gpu).get("device_name", gpu.name) for gpu in gpus)
    return ", ".join(f"{'GPU' if n == 1 else f'{n} GPUs'} ({name})" for name, n in names.items()) or "CPU"


def on_device(dataset: "tf.data.Dataset", strategy: "tf.distribute.Strategy") -> "tf.data.Dataset":
    """Copy the next batch to a lone GPU while it works on this one. Several devices get their shares in the step."""
    import tensorflow as tf

    if strategy.num_replicas_in_sync > 1 or not (gpus := tf.config.list_logical_devices("GPU")):
        return dataset
    return dataset.apply(tf.data.experimental.prefetch_to_device(gpus[0].name, 1))


def warn_of_unusable_gpu() -> None:
    """`start` hides TensorFlow's own warning, which machines without a GPU get too."""
    import tensorflow as tf

    hidden = os.environ.get("CUDA_VISIBLE_DEVICES") in ("", "-1")
    if not hidden and not tf.config.list_physical_devices("GPU") and _has_nvidia_card():
        warn(
            "This machine has an NVIDIA GPU that TensorFlow cannot use, so the CPU is used. On Linux or WSL, check the "
            'driver with nvidia-smi, and add CUDA with: pip install "tensorflow[and-cuda]". '
            "TF_CPP_MIN_LOG_LEVEL=0 shows TensorFlow's reason."
        )


def _has_nvidia_card() -> bool:
    """WSL and Windows show only the driver's tool, and a card without a driver shows only on the bus."""
    return shutil.which("nvidia-smi") is not None or any(
        vendor.read_text().strip() == _NVIDIA and vendor.with_name("class").read_text().startswith(_DISPLAY_CONTROLLER)
        for vendor in _PCI_DEVICES.glob("*/vendor")
    )


@cache
def choose_precision(precision: str) -> str:
    """Settle `auto`: bfloat16 where the device computes in it natively, and otherwise float32.

    The answer is cached so that training, which builds two models, warns once.
    """
    if precision == "auto":
        return "bfloat16" if _bfloat16_is_native() else "float32"
    if precision == "bfloat16" and not _bfloat16_is_native():
        warn("This machine emulates bfloat16, which can be many times slower than precision=float32.")
    return precision


def _bfloat16_is_native() -> bool:
    import tensorflow as tf

    if gpus := tf.config.get_visible_devices("GPU"):
        details = [tf.config.experimental.get_device_details(gpu) for gpu in gpus]
        return all(detail.get("compute_capability", (0, 0)) >= (8, 0) for detail in details)
    # Only oneDNN uses the instructions. On a CPU that has them, TensorFlow turns it on unless told not to.
    return cpu_has("AVX512BF16") and os.environ.get("TF_ENABLE_ONEDNN_OPTS", "1").lower() not in ("0", "false")


def cpu_has(instructions: str) -> bool:
    # Private: NumPy's public list of CPU features has only those that NumPy itself uses.
    return bool(import_module("numpy._core._multiarray_umath").__cpu_features__.get(instructions))
