"""What frozen layers have given for each image, kept on disk so that they need to see it only once."""

from collections.abc import Callable

import numpy as np
import tensorflow as tf

from tfdet.core.array_store import ArrayStore


class FeatureCache:
    """An image is known by its pixels, and its features come back exactly, so no result depends on what is cached."""

    def __init__(self) -> None:
        self._store = ArrayStore()
        self.close = self._store.close

    def __call__(self, compute: Callable[[tf.Tensor], tf.Tensor], pixels: tf.Tensor) -> tf.Tensor:
        """`compute(pixels)`, which must be float32, and one function for the life of the cache."""
        key = tf.fingerprint(pixels[None])
        known = tf.numpy_function(lambda key: key.tobytes() in self._store, [key], tf.bool)
        return tf.cond(
            tf.ensure_shape(known, []),
            lambda: tf.numpy_function(lambda key: np.array(self._store[key.tobytes()]), [key], tf.float32),
            lambda: tf.numpy_function(self._keep, [key, compute(pixels)], tf.float32),
        )

    def _keep(self, key: np.ndarray, features: np.ndarray) -> np.ndarray:
        self._store.offer(key.tobytes(), features)
        return features
