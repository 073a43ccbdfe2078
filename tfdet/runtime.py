"""Starting TensorFlow, and asking what the hardware can do."""

import gc
import os
import platform
import sys
import tempfile
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from importlib import import_module
from types import ModuleType
from typing import TYPE_CHECKING, Any

from tfdet.core.console import warn
from tfdet.core.errors import Error

if TYPE_CHECKING:
    import tensorflow as tf


def start() -> None:
    """Import TensorFlow without its start-up noise. A `TF_CPP_MIN_LOG_LEVEL` below 3 brings the noise back."""
    if "tensorflow" in sys.modules:
        return
    os.environ["KERAS_BACKEND"] = "tensorflow"
    prefer_onednn()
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
    """A tenth of the import's time would go to looking for garbage among objects that are all there to stay."""
    collects = gc.isenabled()
    gc.disable()
    try:
        return import_module("tensorflow")
    finally:
        if collects:
            gc.enable()


def prefer_onednn() -> None:
    """TensorFlow turns oneDNN on only for the newest x86 processors, but older ones train faster with it too."""
    if platform.machine().lower() in ("x86_64", "amd64"):
        os.environ.setdefault("TF_ENABLE_ONEDNN_OPTS", "1")


@contextmanager
def repeatable() -> Iterator[None]:
    """On a CPU, make TensorFlow's sums repeat exactly. Otherwise threads race in `crop_and_resize`'s gradient,
    and now and then one overwrites what another has added.

    A GPU has no repeatable kernel for that gradient, and would refuse to run it.
    """
    import tensorflow as tf
    from tensorflow.python.framework import config

    switch = not tf.config.get_visible_devices("GPU") and not config.is_op_determinism_enabled()
    if switch:
        config.enable_op_determinism()
    try:
        yield
    finally:
        if switch:
            config.disable_op_determinism()


def reading_ahead(dataset: "tf.data.Dataset") -> Iterator[Any]:
    """An iterator that prefetches even within `repeatable`, for a data set whose results depend on no timing.

    There tf.data would drop all parallel work, because it takes the choice of an image's decoder for a side effect.
    """
    from tensorflow.python.framework import config

    was_repeatable = config.is_op_determinism_enabled()
    config.disable_op_determinism()
    try:
        return iter(dataset)
    finally:
        if was_repeatable:
            config.enable_op_determinism()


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
    from tensorflow.python.util import _pywrap_util_port as port

    if gpus := tf.config.get_visible_devices("GPU"):
        details = [tf.config.experimental.get_device_details(gpu) for gpu in gpus]
        return all(detail.get("compute_capability", (0, 0)) >= (8, 0) for detail in details)
    # Only oneDNN uses the instructions; without it bfloat16 is slower than float32.
    return bool(port.IsMklEnabled()) and _cpu_has_bfloat16()


def _cpu_has_bfloat16() -> bool:
    return bool(import_module("numpy._core._multiarray_umath").__cpu_features__.get("AVX512BF16"))


def addons(needed_for: str) -> ModuleType:
    """The optional `tensorflow_addons` package."""
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")  # it announces its own end of life on import
            return import_module("tensorflow_addons")
    except ImportError as error:
        raise Error(f'{needed_for} needs the addons extra, on Python 3.11: pip install ".[addons]"') from error
