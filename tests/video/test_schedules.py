"""Which frames each step sees. A stand-in model reports them: each frame is filled with its own number."""

import numpy as np
import pytest
import tensorflow as tf

from tfdet import Error
from tfdet.config import resolve
from tfdet.core.images import encode
from tfdet.models.structures import Found
from tfdet.models.video import schedules
from tfdet.models.video.nests import Encoded
from tfdet.pipeline.video import VideoInference

WINDOW, POOL, SPAN = 5, 3, 12


class Reporter:
    """Its scores are the number of steps so far, then the key frame's number, the window's and the pool's."""

    window, pool = WINDOW, POOL
    settings, classes, threshold = resolve({"video.span": SPAN, "input.min_size": 32}), ("any",), 0.5

    def encode(self, frame):
        return Encoded(frame.pixels[0, 0, 0, 0], frame.pixels[0, 0, 0, 0])

    def initial_state(self):
        return tf.constant(0.0)

    def step(self, state, key, window, pool):
        scores = tf.concat([[state, key.key], window, pool], axis=0)
        return Found(
            tf.zeros([scores.shape[0], 4]), scores, tf.zeros_like(scores, tf.int32), tf.size(scores)
        ), state + 1


@pytest.fixture(scope="module")
def inference():
    return VideoInference(Reporter())


def clip(length, side=32):
    return [encode(np.full((side, side, 3), number, np.uint8), compact=False)[0] for number in range(length)]


def seen(parts):
    steps, keys, windows, pools = np.split(np.concatenate([part["scores"] for part in parts]), [1, 2, 2 + WINDOW], 1)
    assert steps.ravel().tolist() == keys.ravel().tolist() == list(range(len(keys)))
    return windows.astype(int), pools.astype(int)


@pytest.mark.parametrize("length", [1, 2, SPAN, SPAN + 1, 3 * SPAN + 5])
def test_offline_windows_surround_the_key_frame_and_pools_stay_within_a_span(inference, length):
    windows, pools = seen(inference.predict_clip(clip(length)))
    frames = np.arange(length)[:, None]
    np.testing.assert_array_equal(windows, np.clip(frames + np.arange(-2, 3), 0, length - 1))
    assert np.abs(pools - frames).max() < SPAN and set(pools.ravel()) >= set(range(min(length, SPAN)))
    if length <= SPAN:
        np.testing.assert_array_equal(seen([inference.detect_clip(tf.constant(clip(length)))])[1], pools)


def test_a_long_clip_is_read_only_a_span_ahead_and_each_frame_once(inference):
    files = iter(clip(50))
    next(inference.predict_clip(files))
    assert len(list(files)) == 50 - SPAN - WINDOW // 2


def test_the_offline_pool_is_a_queue_that_is_first_filled_backwards():
    pools = schedules.offline_pools(tf.range(5), tf.constant([10, 11, 12, 13, 14]), 3)
    assert pools.numpy().tolist() == [[12, 11, 10], [11, 10, 13], [10, 13, 14], [13, 14, 10], [14, 10, 11]]


def test_the_global_order_depends_on_the_seed_alone():
    first, again, other = (schedules.global_order(30, [seed, 0]).numpy().tolist() for seed in (0, 0, 1))
    assert first == again != other and sorted(first) == list(range(30))


def test_online_steps_see_only_the_past_however_the_frames_arrive(inference):
    def streamed(cuts):
        advance = inference.open_stream()
        return seen([advance(files) for files in np.split(np.array(clip(30), object), cuts)])

    windows, pools = streamed(range(1, 30))
    frames = np.arange(30)[:, None]
    np.testing.assert_array_equal(windows, np.maximum(frames + np.arange(-4, 1), 0))
    # A slot keeps its frame, or takes the newest.
    assert not pools[0].any() and ((pools[1:] == pools[:-1]) | (pools[1:] == frames[1:])).all() and pools[-1].any()
    np.testing.assert_equal(streamed([7, 8, 25]), (windows, pools))


def test_the_online_pool_is_an_even_draw_that_forgets_beyond_the_span():
    even = schedules.online_pools(tf.range(10), 5000, 100, 0)[-1]
    np.testing.assert_allclose(np.bincount(even) / 5000, 0.1, atol=0.02)
    assert 8 < np.mean(199 - schedules.online_pools(tf.range(200), 5000, 10, 0)[-1]) < 10


def test_a_refused_call_leaves_the_stream_as_it_was(inference):
    advance, files = inference.open_stream(), clip(4)
    first = advance(files[:2])
    for refused, reason in (
        (clip(1, 40), "40 x 40 pixels, but its clip began with 32 x 32"),
        ([*clip(13), b"text"], "not a JPEG"),
        ([], "from 1 to 12"),
    ):
        with pytest.raises(Error, match=reason):
            advance(refused)
    assert len(seen([first, advance(files[2:])])[0]) == 4
