"""Taking a video detector through a clip.

Each frame is encoded once. A scheduler then says which encodings each step sees, and one loop takes the steps.
"""

from collections.abc import Callable
from functools import cached_property
from typing import TYPE_CHECKING, Any

import tensorflow as tf

from tfdet.models.sizing import as_batch_of_one, size_for, to_input, to_original
from tfdet.models.structures import WITH_FEATURES, Found, Images
from tfdet.models.video import schedules
from tfdet.models.video.nests import Encoded, Nest, gather, stacked, state_specs

if TYPE_CHECKING:
    from tfdet.models.video.detector import VideoDetector

_FRAME = Images(tf.TensorSpec([1, None, None, 3]), tf.TensorSpec([1, 2], tf.int32))


class ClipRunner:
    """Throughout, `size` is the height and width of the original frames, in whose pixels the boxes are given."""

    def __init__(self, model: "VideoDetector") -> None:
        self.model, self.settings = model, model.settings
        # As functions, the two halves of the network are traced once, for offline and online detection alike.
        self._encode_frame = tf.function(model.encode, input_signature=[_FRAME], autograph=False)

    def detect_clip(self, frames: tf.Tensor, to_pixels: Callable[[tf.Tensor], tf.Tensor], size: tf.Tensor) -> Found:
        """A whole clip, offline."""
        encoded, length = self.encode(frames, to_pixels), tf.shape(frames)[0]
        return self.detect_offline(encoded, size, self.model.initial_state(), 0, 0, length)[0]

    def encode(self, frames: tf.Tensor, to_pixels: Callable[[tf.Tensor], tf.Tensor]) -> Encoded:
        """frames [T, ...], each of which `to_pixels` makes [H, W, 3] -> their encodings, stacked."""
        encode = tf.autograph.experimental.do_not_convert(lambda frame: self.encode_one(to_pixels(frame)))
        return tf.map_fn(encode, frames, fn_output_signature=self.encoded_spec, parallel_iterations=1)

    def encode_one(self, original: tf.Tensor) -> Encoded:
        return self._encode_frame(as_batch_of_one(to_input(original, self.settings.input)))

    def detect_offline(
        self, encoded: Encoded, size: tf.Tensor, state: Nest, first: tf.Tensor, start: tf.Tensor, end: tf.Tensor
    ) -> tuple[Found, Nest]:
        """Detect in the frames from `start` to `end`. `encoded` runs from `first` to as far as their windows reach."""
        frames, length = tf.range(start, end), first + tf.shape(tf.nest.flatten(encoded)[0])[0]
        windows = schedules.offline_windows(frames, length, self.model.window)
        # The pool is drawn from the span that ends with these frames: for all but a long clip, the whole of it.
        origin = tf.maximum(end - self.settings.video.span, first)
        order = schedules.global_order(end - origin, tf.stack([self.settings.seed, origin]))
        pools = origin + schedules.offline_pools(frames - origin, order, self.model.pool)
        keys = tf.nest.map_structure(lambda part: part[start - first : end - first], encoded)
        return self.take_steps(keys, encoded.support, windows - first, pools - first, size, state)

    def take_steps(
        self, keys: Encoded, supports: Nest, windows: tf.Tensor, pools: tf.Tensor, size: tf.Tensor, state: Nest
    ) -> tuple[Found, Nest]:
        """A step for each of `keys`. `windows` and `pools` have a row of places in `supports` for each."""
        count = tf.shape(windows)[0]
        windows = tf.ensure_shape(windows, [None, self.model.window])
        pools = tf.ensure_shape(pools, [None, self.model.pool])

        def step(t: tf.Tensor, rows: Any, *state_parts: tf.Tensor) -> tuple[Any, ...]:
            before = tf.nest.pack_sequence_as(state, list(state_parts))
            found, after = self._step(before, gather(keys, t), gather(supports, windows[t]), gather(supports, pools[t]))
            found = to_original(found, size_for(size, self.settings.input), size)
            rows = Found(*(row.write(t, part) for row, part in zip(rows, found, strict=True)))
            return t + 1, rows, *tf.nest.flatten(after)

        rows = Found(*(tf.TensorArray(dtype, count) for dtype in WITH_FEATURES))
        shapes = [spec.shape for spec in tf.nest.flatten(state_specs(self.model.initial_state()))]
        _, rows, *parts = tf.while_loop(
            lambda t, *_: t < count,
            step,
            (tf.constant(0), rows, *tf.nest.flatten(state)),
            shape_invariants=(tf.TensorShape([]), Found(*[tf.TensorShape(None)] * len(rows)), *shapes),
            parallel_iterations=1,
        )
        return Found(*(row.stack() for row in rows)), tf.nest.pack_sequence_as(state, parts)

    @cached_property
    def encoded_spec(self) -> Encoded:
        outputs = self._encode_frame.get_concrete_function().structured_outputs
        return tf.nest.map_structure(lambda part: tf.TensorSpec(part.shape, part.dtype), outputs)

    @cached_property
    def _step(self) -> Any:
        spec = self.encoded_spec
        window, pool = (stacked(spec.support, count) for count in (self.model.window, self.model.pool))
        signature = [state_specs(self.model.initial_state()), spec, window, pool]
        return tf.function(self.model.step, input_signature=signature, autograph=False)
