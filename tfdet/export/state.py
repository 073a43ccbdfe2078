"""A stream's state as one string, in stock ops: a checksum, a seal and then the tensors.

The checksum shows damage. The seal is a keyed hash, and each export draws a key of its own. So only what this very
export wrote is ever parsed, and no caller can ask the server for tensors of a size of its choosing.
"""

import secrets

import tensorflow as tf

from tfdet.core.refusals import FOREIGN_STATE
from tfdet.models.video.detector import Nest
from tfdet.pipeline.decode import require

Key = list[int]

_BUCKETS = 2**63 - 1
_DIGITS = len(str(_BUCKETS))
_DAMAGED = "The state is damaged or cut short. Send the last state_bytes as it came, or an empty one to begin again."


def new_key() -> Key:
    return [secrets.randbits(63), secrets.randbits(63)]


def pack(state: Nest, key: Key) -> tf.Tensor:
    tensors = tf.io.serialize_tensor(tf.stack([tf.io.serialize_tensor(part) for part in tf.nest.flatten(state)]))
    sealed = tf.strings.join([_seal(tensors, key), tensors])
    return tf.strings.join([_checksum(sealed), sealed])


def unpack(packed: tf.Tensor, empty: Nest, key: Key) -> Nest:
    """The inverse of `pack`. No bytes give `empty`, in which an axis of length 0 may have any length."""

    def parse() -> list[tf.Tensor]:
        checksum, sealed = _split(packed)
        seal, tensors = _split(require(sealed, tf.equal(checksum, _checksum(sealed)), _DAMAGED))
        texts = tf.io.parse_tensor(require(tensors, tf.equal(seal, _seal(tensors, key)), FOREIGN_STATE), tf.string)
        return [
            tf.ensure_shape(tf.io.parse_tensor(text, part.dtype), [length or None for length in part.shape])
            for text, part in zip(tf.unstack(texts, len(parts)), parts, strict=True)
        ]

    parts = tf.nest.flatten(empty)
    return tf.nest.pack_sequence_as(empty, tf.cond(tf.equal(packed, b""), lambda: parts, parse))


def _checksum(text: tf.Tensor) -> tf.Tensor:
    return tf.as_string(tf.strings.to_hash_bucket_fast(text, _BUCKETS), width=_DIGITS, fill="0")


def _seal(text: tf.Tensor, key: Key) -> tf.Tensor:
    return tf.as_string(tf.strings.to_hash_bucket_strong(text, _BUCKETS, key), width=_DIGITS, fill="0")


def _split(text: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
    """A hash, and the rest. Either is cut short if `text` is."""
    length = tf.strings.length(text)
    return tf.strings.substr(text, 0, _DIGITS), tf.strings.substr(text, tf.minimum(_DIGITS, length), length)
