"""Comparing a loaded export with the run that it came from, before it is published."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import NamedTuple, NoReturn

import numpy as np
import tensorflow as tf

from tfdet.core.backend import Outputs
from tfdet.core.detections import Detections, from_outputs
from tfdet.core.errors import Error
from tfdet.core.images import probe
from tfdet.core.refusals import reason
from tfdet.export.frozen import using_floor
from tfdet.export.graph import SCORE_FLOOR
from tfdet.pipeline.inference import Inference, as_arrays, explaining
from tfdet.pipeline.video import VideoInference
from tfdet.runs.servable import Servable


class Tolerance(NamedTuple):
    pixels: float
    score: float
    share: float  # Of the detections must have a twin. Not all: the last digit can swap two near-equal rivals in NMS.


FLOAT32 = Tolerance(pixels=0.05, score=1e-3, share=0.95)
ONNX = Tolerance(pixels=0.1, score=1e-3, share=0.95)
_HALF = Tolerance(pixels=4, score=0.05, share=0.5)

Replies = dict[str, list[Outputs]]
"""Each signature's replies, in the order of the calls."""


@contextmanager
def exact_float32() -> Iterator[None]:
    """A recent GPU rounds float32 products to TF32, and two equal graphs could then differ by more than `FLOAT32`."""
    before = tf.config.experimental.tensor_float_32_execution_enabled()
    tf.config.experimental.enable_tensor_float_32_execution(False)
    try:
        yield
    finally:
        tf.config.experimental.enable_tensor_float_32_execution(before)


def compare(servable: Servable, inference: Inference | VideoInference, files: Sequence[bytes]) -> int:
    """Raise `Error` unless both find the same in `files`. Gives the number of detections compared, which is never 0.

    For a video model the files are a clip. The servable's signatures may gain an input, so do not use it afterwards.
    """
    tolerance = FLOAT32 if inference.settings.precision == "float32" else _HALF

    def agreeing(extra: Mapping[str, np.ndarray], least: float) -> list[int]:
        replies = _ask_export(servable, files, extra)
        ours, theirs = (
            [rows(side[name], inference.classes, files) for name in expected] for side in (expected, replies)
        )
        return [agree(run, export, least, tolerance) for run, export in zip(ours, theirs, strict=True)]

    # A box never suppresses a better one, so what is found with no floor also tells what any floor would leave.
    with using_floor(inference.model, 0.0):
        expected = _ask_run(inference, files)
    try:
        # With tiles it does not, since a faint piece of an object may be joined to a better one.
        least = inference.settings.detect.score_floor + tolerance.score
        compared = [0] if inference.settings.input.tile else agreeing({}, least)
        if not all(compared):
            # Two empty answers would agree whatever was wrong, so ask the same graph for everything that it has.
            for name in expected:
                floor = servable.signatures[name].inputs[SCORE_FLOOR]
                floor.name, floor.dtype = f"{SCORE_FLOOR}:0", tf.float32.as_datatype_enum
            compared = agreeing({SCORE_FLOOR: np.array(0.0)}, 0)
    except tf.errors.OpError as error:
        raise Error(f"The export fails when it is called, so it was not published: {reason(error)}") from error
    return sum(compared) if all(compared) else found_nothing()


def found_nothing() -> NoReturn:
    raise Error("The run finds nothing even with no score floor, so it was not published. Did its training diverge?")


def rows(replies: Sequence[Outputs], classes: tuple[str, ...], files: Sequence[bytes]) -> list[Detections]:
    return [
        from_outputs(outputs, row, classes, probe(files[row]).size)
        for outputs in replies
        for row in range(len(outputs["num_detections"]))
    ]


def _ask_run(inference: Inference | VideoInference, files: Sequence[bytes]) -> Replies:
    if not isinstance(inference, VideoInference):
        outputs = inference.predict(files)
        if inference.settings.input.tile:
            outputs["num_detections"] = np.minimum(outputs["num_detections"], inference.settings.detect.max_merged)
        return {"serving_default": [outputs]}
    # Called eagerly, the schedulers share one trace of the network. Traced, each would optimise a copy of it.
    frames = tf.constant(files)
    with explaining("video.window, or input.min_size and input.max_size"):
        offline = inference.detect_clip(frames)
        first, state = inference.detect_stream(frames, inference.empty_state())
        second, _ = inference.detect_stream(frames[:1], state)
    return {"serving_default": [as_arrays(offline)], "stream": [as_arrays(first), as_arrays(second)]}


def _ask_export(servable: Servable, files: Sequence[bytes], extra: Mapping[str, np.ndarray]) -> Replies:
    given = np.array(files, object)
    if "stream" not in servable.signatures:
        return {"serving_default": [servable.run("serving_default", {"images": given, **extra})]}
    offline = servable.run("serving_default", {"frames": given, **extra})
    first = servable.run("stream", {"frames": given, "state_bytes": np.array([b""], object), **extra})
    second = servable.run("stream", {"frames": given[:1], "state_bytes": first["state_bytes"], **extra})
    return {"serving_default": [offline], "stream": [first, second]}


def agree(run: Sequence[Detections], export: Sequence[Detections], least: float, tolerance: Tolerance) -> int:
    """Look for a twin of everything that scores at least `least`, both ways. Gives how many of those the run has."""
    pairs = [*zip(run, export, strict=True), *zip(export, run, strict=True)]
    twinned = np.concatenate([has_twin(these.above(least), those, tolerance) for these, those in pairs])
    if twinned.size and twinned.mean() < tolerance.share:
        raise Error(
            f"The export differs from the run, so it was not published: {np.sum(~twinned)} of their {twinned.size} "
            f"detections have no twin within {tolerance.pixels} pixels and {tolerance.score} in score."
        )
    return sum(len(found.above(least)) for found in run)


def has_twin(these: Detections, those: Detections, tolerance: Tolerance) -> np.ndarray:
    near = np.abs(these.boxes[:, None] - those.boxes).max(axis=2) <= tolerance.pixels
    as_likely = np.abs(these.scores[:, None] - those.scores) <= tolerance.score
    return np.any(near & as_likely & (these.class_ids[:, None] == those.class_ids), axis=1)
