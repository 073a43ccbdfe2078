"""From image files to boxes. Validation, prediction and exports all run this."""

from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager
from functools import cached_property, partial
from typing import Any, Generic, Self, TypeVar

import numpy as np
import tensorflow as tf

from tfdet import runtime
from tfdet.config.inputs import InputSettings
from tfdet.core.backend import BUSIEST_TILE, FEATURES, FILES_AT_ONCE
from tfdet.core.console import progress
from tfdet.core.errors import Error
from tfdet.core.refusals import reason
from tfdet.models.detector import DetectionModel, by_name, detect_original
from tfdet.models.structures import FOUND_DTYPES, Found
from tfdet.models.tiling import TILE_SPEC, TILED_SPEC, TILES_AT_ONCE, Tiled, cut, detect_tile, detect_tiles, nothing_yet
from tfdet.models.video.nests import concat
from tfdet.ops.tiles import Tiles, tiles_of
from tfdet.pipeline.decode import decode_image, decode_local, with_places
from tfdet.pipeline.passes import RESIZED_SPEC, Resized, detect_resized, grouped, in_passes, resized

Outputs = dict[str, tf.Tensor]
Model = TypeVar("Model", bound=DetectionModel)

_PIXELS = tf.TensorSpec([None, None, 3], tf.uint8)
_traced_join = tf.function(lambda old, new: old.joined(new), input_signature=[TILED_SPEC] * 2, autograph=False)


class BaseInference(Generic[Model]):
    def __init__(self, model: Model, features: bool = False) -> None:
        """With `features`, the outputs include those, if the model has any. Tiles have none."""
        self.model, self.settings, self.classes = model, model.settings, tuple(model.classes)
        self.capacity = model.settings.capacity
        self.has_features = features and model.gives_features and not self.settings.input.tile

    @property
    def threshold(self) -> float:
        return self.model.threshold

    def with_features(self) -> Self:
        return self._twin

    @cached_property
    def _twin(self) -> Self:
        return type(self)(self.model, features=True)

    def as_outputs(self, found: Found, busiest: tf.Tensor | None = None) -> Outputs:
        outputs = by_name(found) | {"labels": tf.gather(tf.constant(["", *self.classes]), found.class_ids + 1)}
        if self.has_features:
            outputs[FEATURES] = found.features * tf.cast(found.class_ids >= 0, tf.float32)[..., None]
        return outputs | ({} if busiest is None else {BUSIEST_TILE: busiest})


class Inference(BaseInference[DetectionModel]):
    """A model with its decoding, resizing and class names. It is an `ImageBackend`."""

    @property
    def at_once(self) -> int:
        """How many files `predict` likes to get."""
        return FILES_AT_ONCE if self._shares_passes else 1

    @property
    def _shares_passes(self) -> bool:
        return self.model.shares_passes and not self.settings.input.tile

    def predict(self, files: Sequence[bytes]) -> dict[str, np.ndarray]:
        """`detect_files` on one file or more. With Python's loops for the graph's, the first call is done sooner.

        The tiles of a picture get a progress bar, and their detections are not limited by `detect.max_merged`.
        """
        originals = (decode_local(file, self.settings.input.autocontrast) for file in files)
        with explaining("input.min_size and input.max_size, or detect.proposals"):
            if self._shares_passes:
                return self._predict_in_passes(files)
            if self.settings.input.tile:
                pictures = [self._detect_tiles(np.asarray(original)) for original in originals]
                # With a row to spare, no reply looks as if it had been cut short.
                length = 1 + max(len(tiled.sightings.scores) for tiled in pictures)
                outputs = [self.as_outputs(tiled.best(length), tiled.busiest) for tiled in pictures]
            else:
                outputs = [self._traced(original) for original in originals]
        return {name: np.stack([row[name] for row in outputs]) for name in outputs[0]}

    def _predict_in_passes(self, files: Sequence[bytes]) -> dict[str, np.ndarray]:
        (resize, detect), outputs = self._traced_pass, list[Outputs]()
        with ThreadPoolExecutor(1) as decoding, ThreadPoolExecutor(2) as pair:
            images = decoding.map(lambda file: resize(decode_local(file, self.settings.input.autocontrast)), files)
            with closing(images):  # type: ignore[type-var]
                for group in grouped(images, self.settings.detect.batch_pixels):
                    outputs += pair.map(detect, group) if self._is_on_cpu else [detect(concat(group))]
        return {name: np.concatenate([rows[name] for rows in outputs]) for name in outputs[0]}

    @property
    def _is_on_cpu(self) -> bool:
        """A batch changes the last bits of sums. On a CPU, two passes at once gain as much, and change none."""
        return not tf.config.get_visible_devices("GPU")

    def _detect_resized(self, batch: Resized) -> Found:
        found = detect_resized(self.model, batch)
        return found if self.has_features else found._replace(features=())

    def detect_files(self, files: tf.Tensor) -> Outputs:
        """Encoded images, string [B] -> the outputs of `serving_default`."""
        return self._each(with_places(files), partial(decode_row, sizing=self.settings.input))

    def detect_pixels(self, images: tf.Tensor) -> Outputs:
        """uint8 [B, H, W, 3] -> the same outputs."""
        return self._each(images, tf.identity)

    def _each(self, inputs: tf.Tensor, to_pixels: Callable[[tf.Tensor], tf.Tensor]) -> Outputs:
        sizing = self.settings.input
        if self._shares_passes:
            # 16 bits would magnify what a batch changes.
            is_alone = self._is_on_cpu and runtime.choose_precision(self.settings.precision) != "float32"
            count, most = tf.shape(inputs)[0], 0 if is_alone else self.settings.detect.batch_pixels
            found = in_passes(count, lambda at: resized(to_pixels(inputs[at]), sizing), self._detect_resized, most)
            return self.as_outputs(found)
        has_tiles = bool(sizing.tile)

        def one(given: tf.Tensor) -> tuple[Found, ...]:
            if not has_tiles:
                return (detect_original(self.model, to_pixels(given)),)
            tiled = detect_tiles(self.model, to_pixels(given))
            return tiled.best(self.settings.detect.max_merged), tiled.busiest

        dtypes = FOUND_DTYPES, *[tf.int32] * has_tiles
        each = tf.autograph.experimental.do_not_convert(one)
        return self.as_outputs(*tf.map_fn(each, inputs, fn_output_signature=dtypes, parallel_iterations=1))

    def _detect_tiles(self, original: np.ndarray) -> Tiled:
        """`detect_tiles`, with Python's loop."""
        tiles, tiled = tiles_of(original.shape[:2], self.settings.input.tile_side), nothing_yet()
        rows, detect = list(map(Tiles, *map(np.asarray, tiles))), self._traced_tile
        with ThreadPoolExecutor(TILES_AT_ONCE) as pool:
            results = pool.map(lambda tile: detect(tile, cut(original, tile), np.float32(self.threshold)), rows)
            with closing(results):  # type: ignore[type-var]
                for _ in progress(rows, "Tiles"):
                    tiled = _traced_join(tiled, next(results))
        return tiled

    @cached_property
    def _traced(self) -> Any:
        return tf.function(
            lambda original: self.as_outputs(detect_original(self.model, original)),
            input_signature=[_PIXELS],
            autograph=False,
        )

    @cached_property
    def _traced_pass(self) -> tuple[Any, Any]:
        resize = tf.function(partial(resized, sizing=self.settings.input), autograph=False)
        detect = tf.function(lambda batch: self.as_outputs(self._detect_resized(batch)), autograph=False)
        return resize.get_concrete_function(_PIXELS), detect.get_concrete_function(RESIZED_SPEC)

    @cached_property
    def _traced_tile(self) -> Any:
        signature = [TILE_SPEC, _PIXELS, tf.TensorSpec([])]
        return tf.function(partial(detect_tile, self.model), autograph=False).get_concrete_function(*signature)


def decode_row(row: tf.Tensor, sizing: InputSettings) -> tf.Tensor:
    """A row of `with_places` -> its pixels."""
    return decode_image(row[0], sizing.autocontrast, row[1], sizing.max_pixels)


def as_arrays(outputs: Outputs) -> dict[str, np.ndarray]:
    return {name: value.numpy() for name, value in outputs.items()}


@contextmanager
def explaining(to_lower: str) -> Iterator[None]:
    """Turn a graph's refusal into an `Error`. `to_lower` names the settings that save memory."""
    try:
        yield
    except tf.errors.InvalidArgumentError as error:
        raise Error(reason(error)) from error
    except tf.errors.ResourceExhaustedError as error:
        raise Error(f"Out of memory. Lower {to_lower}.") from error
