"""What frozen layers have given for each image, kept on disk so that they need to see it only once."""

import os
import tempfile
import threading
from collections.abc import Callable
from contextlib import suppress

import numpy as np
import tensorflow as tf


class FeatureCache:
    """An image is known by its pixels, and its features come back exactly, so no result depends on what is cached."""

    def __init__(self) -> None:
        self._file = tempfile.TemporaryFile(buffering=0)  # noqa: SIM115 (`close` closes it)
        self._places: dict[bytes, int] = {}
        self._lock = threading.Lock()

    def __call__(self, compute: Callable[[tf.Tensor], tf.Tensor], pixels: tf.Tensor) -> tf.Tensor:
        """`compute(pixels)`, which must be float32, and one function for the life of the cache."""
        key = tf.fingerprint(pixels[None])
        known = tf.numpy_function(lambda key: key.tobytes() in self._places, [key], tf.bool)
        return tf.cond(
            tf.ensure_shape(known, []),
            lambda: tf.numpy_function(self._read, [key], tf.float32),
            lambda: tf.numpy_function(self._write, [key, compute(pixels)], tf.float32),
        )

    def close(self) -> None:
        self._file.close()

    def _read(self, key: np.ndarray) -> np.ndarray:
        with self._lock:
            self._file.seek(self._places[key.tobytes()])
            return np.load(self._file)

    def _write(self, key: np.ndarray, features: np.ndarray) -> np.ndarray:
        # With a full disk, they are computed again each time.
        with self._lock, suppress(OSError):
            place = self._file.seek(0, os.SEEK_END)
            np.save(self._file, features)
            self._places[key.tobytes()] = place
        return features
