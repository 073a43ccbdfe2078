"""TensorFlow's op determinism, switched on for a block and then off again."""

import threading
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    import tensorflow as tf

# The switch is one for the whole process, so threads take turns with it.
_switch = threading.RLock()


@contextmanager
def repeatable() -> Iterator[None]:
    """On a CPU, make TensorFlow's sums repeat exactly. Otherwise threads race in `crop_and_resize`'s gradient,
    and now and then one overwrites what another has added.

    A GPU has no deterministic kernel for that gradient, and would refuse to run it.
    """
    import tensorflow as tf

    if tf.config.get_visible_devices("GPU"):
        yield
    else:
        with _determinism(True):
            yield


def repeatable_paused() -> AbstractContextManager[None]:
    """For the user's own code within `repeatable`, where a random op without a seed would raise an error."""
    return _determinism(False)


def reading_ahead(dataset: "tf.data.Dataset") -> Iterator[Any]:
    """An iterator that prefetches even within `repeatable`, for a data set whose results depend on no timing.

    There tf.data would drop all parallel work, because it takes the choice of an image's decoder for a side effect.
    """
    with repeatable_paused():
        return iter(dataset)


@contextmanager
def _determinism(enabled: bool) -> Iterator[None]:
    # Private: the public API can switch determinism on, but can neither switch it off nor say whether it is on.
    from tensorflow.python.framework import config

    set_to = {True: config.enable_op_determinism, False: config.disable_op_determinism}
    with _switch:
        before = config.is_op_determinism_enabled()
        set_to[enabled]()
        try:
            yield
        finally:
            set_to[before]()
