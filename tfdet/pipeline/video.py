"""From a clip's image files to boxes, offline or online. Validation, prediction and exports all run this."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import cached_property, partial
from itertools import islice
from typing import Any, NamedTuple

import numpy as np
import tensorflow as tf

from tfdet.models.detector import DetectionModel
from tfdet.models.video import schedules
from tfdet.models.video.clips import ClipRunner
from tfdet.models.video.detector import VideoDetector
from tfdet.models.video.nests import Encoded, Nest, concat, gather, stacked, state_specs
from tfdet.ops.rows import with_batch
from tfdet.pipeline.decode import decode_now, require, with_places
from tfdet.pipeline.inference import BaseInference, Inference, Outputs, as_arrays, decode_row, explaining

_FILES = tf.TensorSpec([None], tf.string)
# Frames detected at once by a model that has no global pool to draw.
_SHORT_BLOCK = 32
_TO_LOWER = "video.span, video.window, or input.min_size and input.max_size"


class StreamState(NamedTuple):
    seen: tf.Tensor  # int32 []: the number of frames so far
    size: tf.Tensor  # int32 [2]: their height and width
    supports: Nest  # those of the global pool's frames, then of the latest frames, as many as the next window needs
    model: Nest


class VideoInference(BaseInference[VideoDetector]):
    """A video model with its decoding, resizing, schedulers and class names. It is a `VideoBackend`."""

    @cached_property
    def _runner(self) -> ClipRunner:
        return ClipRunner(self.model)

    def detect_clip(self, files: tf.Tensor) -> Outputs:
        """A whole clip, string [T] -> the outputs of `serving_default`, offline."""
        frames = with_places(self._within_limit(files))
        size = tf.shape(decode_row(frames[0], self.settings.input))[:2]
        return self.as_outputs(self._runner.detect_clip(frames, partial(self._decode, size=size), size))

    def empty_state(self) -> StreamState:
        supports = tf.nest.map_structure(_nothing_like, self._runner.encoded_spec.support)
        return StreamState(tf.constant(0), tf.zeros([2], tf.int32), supports, self.model.initial_state())

    def detect_stream(self, files: tf.Tensor, state: StreamState) -> tuple[Outputs, StreamState]:
        """A clip's next frames, string [T] -> the same outputs, online, and the state for the frames after them."""
        files, begins = self._within_limit(files), tf.equal(state.seen, 0)
        pool, kept = self.model.pool, self.model.window - 1
        placed = with_places(files)
        size = tf.cond(begins, lambda: tf.shape(decode_row(placed[0], self.settings.input))[:2], lambda: state.size)
        encoded = self._runner.encode(placed, partial(self._decode, size=size))
        supports = encoded.support
        if tf.nest.flatten(supports):
            # Before the first frame there is nothing to keep, and no schedule will ask for these copies of it.
            copies = tf.zeros([pool + kept], tf.int32)
            supports = concat(
                [tf.cond(begins, lambda: gather(encoded.support, copies), lambda: state.supports), supports]
            )

        frames = state.seen + tf.range(tf.size(files))
        offset = pool + kept - state.seen  # from a frame's number to its place in `supports`
        windows = schedules.online_windows(frames, self.model.window) + offset
        taken = schedules.online_pools(frames, pool, self.settings.video.span, self.settings.seed)
        pools = tf.where(taken < 0, tf.range(pool), taken + offset)
        found, model_state = self._runner.take_steps(encoded, supports, windows, pools, size, state.model)
        supports = gather(supports, tf.concat([pools[-1], windows[-1, 1:]], axis=0))
        return self.as_outputs(found), StreamState(frames[-1] + 1, size, supports, model_state)

    def predict_clip(self, files: Iterable[bytes]) -> Iterator[dict[str, np.ndarray]]:
        """A clip of any length, a block of frames at a time. Up to `video.span` frames, it equals `detect_clip`."""
        span, reach = self.settings.video.span, self.model.window // 2
        block, behind = (span, max(span, reach)) if self.model.pool else (_SHORT_BLOCK, reach)
        unread, state, size = iter(files), self.model.initial_state(), None
        held: list[Encoded] = []
        first = done = read = 0  # frame numbers: of the first that is held, to be detected, and to be read
        while True:
            with explaining(_TO_LOWER):
                for file in islice(unread, done + block + reach - read):
                    # Decoded outside the network's graph, which then has no decoders to trace and optimise.
                    original = decode_now(file, self.settings.input.autocontrast)
                    size = tf.constant(original.shape[:2]) if size is None else size
                    held.append(self._traced_encode(original, size))
                    read += 1
                end = min(done + block, read)
                if end == done:
                    return
                encoded = concat(held)
                held.clear()
                found, state = self._traced_offline(encoded, size, state, first, done, end)
                keep = max(end - behind, first)
                held.append(gather(encoded, tf.range(keep - first, read - first)))
                del encoded
                first, done = keep, end
            yield as_arrays(self.as_outputs(found))

    def open_stream(self) -> Callable[[Sequence[bytes]], dict[str, np.ndarray]]:
        state = self.empty_state()

        def advance(files: Sequence[bytes]) -> dict[str, np.ndarray]:
            nonlocal state
            parts, after, span = [], state, self.settings.video.span
            for start in range(0, max(len(files), 1), span):
                with explaining(_TO_LOWER):
                    outputs, after = self._traced_stream(tf.constant(files[start : start + span], tf.string), after)
                parts.append(outputs)
            state = after
            return as_arrays(concat(parts))

        return advance

    def _within_limit(self, files: tf.Tensor) -> tf.Tensor:
        span = self.settings.video.span
        message = (
            f"The call has {{}} frames. It must have from 1 to {span}: send a longer clip in parts, or as a stream."
        )
        count = tf.size(files)
        return require(files, (count > 0) & (count <= span), tf.strings.format(message, count))

    def _encode(self, original: tf.Tensor, size: tf.Tensor) -> Encoded:
        """One frame's pixels -> a stack of one encoding."""
        return with_batch(self._runner.encode_one(_of_size(original, size)))

    def _decode(self, row: tf.Tensor, size: tf.Tensor) -> tf.Tensor:
        """A row of `with_places` -> the frame's pixels."""
        return _of_size(decode_row(row, self.settings.input), size, row[1])

    @cached_property
    def _traced_encode(self) -> Any:
        signature = [tf.TensorSpec([None, None, 3], tf.uint8), tf.TensorSpec([2], tf.int32)]
        return tf.function(self._encode, input_signature=signature, autograph=False)

    @cached_property
    def _traced_offline(self) -> Any:
        encoded, number = stacked(self._runner.encoded_spec, None), tf.TensorSpec([], tf.int32)
        signature = [
            encoded,
            tf.TensorSpec([2], tf.int32),
            state_specs(self.model.initial_state()),
            number,
            number,
            number,
        ]
        return tf.function(self._runner.detect_offline, input_signature=signature, autograph=False)

    @cached_property
    def _traced_stream(self) -> Any:
        return tf.function(
            self.detect_stream, input_signature=[_FILES, state_specs(self.empty_state())], autograph=False
        )


def make_inference(model: DetectionModel) -> Inference | VideoInference:
    return VideoInference(model) if isinstance(model, VideoDetector) else Inference(model)


def _of_size(original: tf.Tensor, size: tf.Tensor, place: tf.Tensor | str = "") -> tf.Tensor:
    own = tf.shape(original)[:2]
    message = "A frame is {} x {} pixels, but its clip began with {} x {}. All frames of a clip need one size."
    message = tf.strings.format(message, (own[1], own[0], size[1], size[0]))
    return require(original, tf.reduce_all(tf.equal(own, size)), message, place)


def _nothing_like(spec: tf.TensorSpec) -> tf.Tensor:
    """A stack of no such tensors."""
    return tf.zeros([0, *(length or 0 for length in spec.shape)], spec.dtype)
