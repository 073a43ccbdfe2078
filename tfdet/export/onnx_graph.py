"""An image model's plain graph, from resized pixels to boxes, converted by tf2onnx."""

import json
import logging
from typing import Any

import tensorflow as tf

from tfdet.core.errors import Error
from tfdet.core.extras import optional
from tfdet.core.thresholds import Thresholds
from tfdet.export.assets import describe
from tfdet.models.detector import by_name
from tfdet.models.structures import Images
from tfdet.ops.portable import portably
from tfdet.pipeline.inference import Inference
from tfdet.runs.onnx_file import FORMAT, INPUT, KEYS, OUTPUTS

_OPSET = 17
_PREPROCESSING = {"min_size", "max_size", "rounding", "antialias", "autocontrast"}


def converted(inference: Inference, producer: str, thresholds: Thresholds) -> bytes:
    model, sizing = inference.model, inference.settings.input
    side = sizing.min_size if sizing.rounding == "owlvit" else None
    signature = [tf.TensorSpec([1, 3, side, side], name=INPUT)]

    @tf.function(input_signature=signature, autograph=False)
    def detect(pixels: tf.Tensor) -> dict[str, tf.Tensor]:
        pixels = tf.transpose(pixels, [0, 2, 3, 1])
        with portably():
            return by_name(model.detect(Images(pixels, tf.shape(pixels)[None, 1:3])))

    tf2onnx = optional("tf2onnx", "onnx")
    logging.getLogger("tf2onnx").setLevel(logging.CRITICAL)
    graph, _ = tf2onnx.convert.from_function(detect, signature, opset=_OPSET)
    if foreign := sorted(
        {node.op_type for node in graph.graph.node if not tf2onnx.schemas.get_schema(node.op_type, _OPSET)}
    ):
        raise Error(f"The model has ops that ONNX lacks: {', '.join(foreign)}.")
    for node in graph.graph.node:
        _modernise(node)
        if node.op_type == "Loop":
            _free_invariants(node)
    graph.graph.output.sort(key=lambda output: OUTPUTS.index(output.name))
    facts = describe(inference, inference.settings, thresholds)
    facts |= {"format": FORMAT, "preprocessing": sizing.model_dump(include=_PREPROCESSING)}
    for key in KEYS:
        graph.metadata_props.add(key=key, value=json.dumps(facts[key]))
    graph.producer_name, graph.producer_version = producer, ""
    return graph.SerializeToString()


def _modernise(node: Any) -> None:
    """tf2onnx resizes to the nearest cell by a mode that ONNX has dropped. This one picks the same cells."""
    attributes = {attribute.name: attribute for attribute in node.attribute}
    if (mode := attributes.get("coordinate_transformation_mode")) and mode.s == b"tf_half_pixel_for_nn":
        mode.s, attributes["nearest_mode"].s = b"half_pixel", b"round_prefer_ceil"


def _free_invariants(loop: Any) -> None:
    """tf2onnx carries what a loop only reads from round to round. ONNX Runtime copies that, and OpenVINO refuses it."""
    (body,) = (attribute.g for attribute in loop.attribute)
    # The first two inputs are the count and the condition, and the body's first output is the condition.
    for place in reversed(range(len(body.input) - 2)):
        if (name := body.input[place + 2].name) == body.output[place + 1].name:
            for node in body.node:
                node.input[:] = [loop.input[place + 2] if each == name else each for each in node.input]
            del body.input[place + 2], body.output[place + 1], loop.input[place + 2], loop.output[place]
