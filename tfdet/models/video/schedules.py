"""The two schedulers: which frames of a clip support each key frame. They deal in frame numbers alone.

Every model uses them, in this process and in an export. `frames` is int32 [T], the key frames' numbers.
"""

import tensorflow as tf


def offline_windows(frames: tf.Tensor, length: tf.Tensor, window: int) -> tf.Tensor:
    """[T, window]: the key frame in the middle, and the clip's first or last frame in place of any beyond them."""
    return tf.clip_by_value(frames[:, None] + tf.range(window) - window // 2, 0, length - 1)


def global_order(length: tf.Tensor, seed: tf.Tensor) -> tf.Tensor:
    """The numbers below `length`, shuffled."""
    return tf.argsort(tf.random.stateless_uniform([length], seed), stable=True)


def offline_pools(frames: tf.Tensor, order: tf.Tensor, pool: int) -> tf.Tensor:
    """[T, pool]: a queue, oldest first, that takes the next of `order` at each frame and starts again at its end.

    As in the authors' code, it is first filled backwards.
    """
    turns = frames[:, None] + tf.range(pool)
    return tf.gather(order, tf.where(turns < pool, pool - 1 - turns, turns) % tf.size(order))


def online_windows(frames: tf.Tensor, window: int) -> tf.Tensor:
    """[T, window]: the latest frames, ending with the key frame."""
    return tf.maximum(frames[:, None] + tf.range(1 - window, 1), 0)


def online_pools(frames: tf.Tensor, pool: int, span: int, seed: int) -> tf.Tensor:
    """[T, pool]: the latest of `frames` to have taken each slot, or -1 where none has yet.

    Frame t takes each slot with probability 1 / (t + 1), so a slot holds an even draw from the frames so far.
    That chance never falls below 1 / `span`, so that an endless stream forgets what is much older.
    """
    if not pool:
        return tf.zeros([tf.size(frames), 0], tf.int32)

    def take(slots: tf.Tensor, frame: tf.Tensor) -> tf.Tensor:
        draws = tf.random.stateless_uniform([pool], tf.stack([seed, frame]))
        return tf.where(draws * tf.cast(tf.minimum(frame + 1, span), tf.float32) < 1, frame, slots)

    return tf.scan(tf.autograph.experimental.do_not_convert(take), frames, tf.fill([pool], -1))
