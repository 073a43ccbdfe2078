"""Importing TensorFlow and its add-ons quietly, with the switches that must be set first."""

import gc
import os
import platform
import sys
import tempfile
import warnings
from importlib import import_module
from types import ModuleType

from tfdet.core.errors import Error
from tfdet.runtime import devices


def start() -> None:
    """Import TensorFlow without its start-up noise. A `TF_CPP_MIN_LOG_LEVEL` below 3 brings the noise back."""
    # Without memory growth, the first process to use a GPU takes all of its memory. TensorFlow reads this when it
    # first uses one, and unlike `set_memory_growth` it cannot conflict with what the caller has configured.
    os.environ.setdefault("TF_FORCE_GPU_ALLOW_GROWTH", "true")
    if "tensorflow" in sys.modules:
        return
    os.environ["KERAS_BACKEND"] = "tensorflow"
    choose_onednn()
    if os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "3") != "3":
        _import_tensorflow()
        return
    # Some lines are written from C++ before its logging reads that variable, so the descriptor itself is diverted.
    sys.stderr.flush()
    original = os.dup(2)
    with tempfile.TemporaryFile() as noise:
        os.dup2(noise.fileno(), 2)
        try:
            tensorflow = _import_tensorflow()
            tensorflow.get_logger().setLevel("ERROR")
            tensorflow.config.list_physical_devices()
        finally:
            sys.stderr.flush()
            os.dup2(original, 2)
            os.close(original)


def _import_tensorflow() -> ModuleType:
    """With the garbage collector off, the import takes a tenth less time."""
    collects = gc.isenabled()
    gc.disable()
    try:
        return import_module("tensorflow")
    finally:
        if collects:
            gc.enable()


def choose_onednn() -> None:
    """On with AVX-512, though TensorFlow's own choice takes only the newest of those processors, and otherwise off.

    Without AVX-512, the oneDNN in TensorFlow 2.22 has only its reference convolution, a thousand times slower.
    """
    if platform.machine().lower() in ("x86_64", "amd64"):
        os.environ.setdefault("TF_ENABLE_ONEDNN_OPTS", str(int(devices.cpu_has("AVX512_SKX"))))
    if os.environ.get("TF_ENABLE_ONEDNN_OPTS") == "0":
        # oneDNN brings an allocator that reuses large blocks. `malloc` gives each back, and faults its pages in again.
        os.environ.setdefault("TF_CPU_ALLOCATOR_USE_BFC", "true")


def addons(needed_for: str) -> ModuleType:
    """The optional `tensorflow_addons` package."""
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")  # it announces its own end of life on import
            return import_module("tensorflow_addons")
    except ImportError as error:
        raise Error(f'{needed_for} needs the addons extra, on Python 3.11: pip install ".[addons]"') from error
