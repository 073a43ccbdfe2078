"""The SavedModel: several signatures in one graph. export/README.md is their contract."""

import json
from collections.abc import Mapping, Sequence
from copy import deepcopy
from pathlib import Path
from typing import Any

import tensorflow as tf
from tensorflow.core.protobuf.saved_model_pb2 import SavedModel

from tfdet.core.backend import FEATURE_SIGNATURES, FEATURES
from tfdet.core.files import replacing
from tfdet.export import state
from tfdet.export.decoders import keep_decoders_from_grappler
from tfdet.export.frozen import FrozenModel
from tfdet.models.exportable import check_ops
from tfdet.ops.boxes import y_first
from tfdet.pipeline.decode import require, require_size
from tfdet.pipeline.inference import Inference, Outputs
from tfdet.pipeline.video import VideoInference
from tfdet.runs.exports import GRAPH_FILE

SCORE_FLOOR = "score_floor"
"""A tensor that no signature offers. The check before publishing feeds it, should the model find nothing otherwise."""


def write_graph(
    folder: Path, inference: Inference | VideoInference, category_ids: Sequence[int], description: Mapping[str, Any]
) -> None:
    with tf.Graph().as_default() as graph:
        floor = tf.compat.v1.placeholder_with_default(inference.settings.detect.score_floor, [], SCORE_FLOOR)
        model: Any = FrozenModel(inference.model, floor)
        frozen = type(inference)(model, features=True)
        if isinstance(frozen, VideoInference):
            signatures = {"serving_default": _clip(frozen), "stream": _stream(frozen)}
        else:
            signatures = {
                "serving_default": _images(frozen),
                "object_detection_api": _object_detection_api(frozen, category_ids),
            }
        for name, twin in FEATURE_SIGNATURES.items():
            if name in signatures and frozen.has_features:
                signatures[twin] = deepcopy(signatures[name])
                del signatures[name].outputs[FEATURES]
        signatures["describe"] = _describe(description)
        # Attributes at their defaults are left out, so that an older TensorFlow never meets one that it does not know.
        meta_graph = tf.compat.v1.train.export_meta_graph(
            graph=graph, saver_def=model.stored.saver_def, collection_list=[], strip_default_attrs=True
        )
    check_ops(meta_graph.graph_def)
    keep_decoders_from_grappler(meta_graph.graph_def)
    meta_graph.meta_info_def.tags.append(tf.saved_model.SERVING)
    for name, signature in signatures.items():
        meta_graph.signature_def[name].CopyFrom(signature)
    model.stored.write(folder)
    saved = SavedModel(saved_model_schema_version=1, meta_graphs=[meta_graph])
    with replacing(folder / GRAPH_FILE) as file:
        file.write_bytes(saved.SerializeToString(deterministic=True))


def _images(inference: Inference) -> Any:
    given, files = _input("images", tf.string, [None], "a list of image files")
    return _signature(given, inference.detect_files(files))


def _object_detection_api(inference: Inference, category_ids: Sequence[int]) -> Any:
    given, images = _input("input_tensor", tf.uint8, [None, None, None, 3], "(batch, height, width, 3)")
    _, height, width, _ = tf.unstack(tf.shape(images))
    found = inference.detect_pixels(require_size(images, width, height, inference.settings.input.max_pixels))
    outputs = {
        "detection_boxes": y_first(found["boxes"]) / tf.cast([height, width] * 2, tf.float32),
        "detection_scores": found["scores"],
        "detection_classes": tf.gather(tf.constant([0, *category_ids], tf.float32), found["class_ids"] + 1),
        "num_detections": tf.cast(found["num_detections"], tf.float32),
    }
    return _signature(given, outputs)


def _clip(inference: VideoInference) -> Any:
    given, files = _input("frames", tf.string, [None], "a list of image files")
    return _signature(given, inference.detect_clip(files))


def _stream(inference: VideoInference) -> Any:
    given, files = _input("frames", tf.string, [None], "a list of image files")
    given_state, packed = _input("state_bytes", tf.string, [1], "a list of one state")
    key = state.new_key()
    outputs, after = inference.detect_stream(files, state.unpack(packed[0], inference.empty_state(), key))
    return _signature(given | given_state, {**outputs, "state_bytes": state.pack(after, key)[None]})


def _describe(description: Mapping[str, Any]) -> Any:
    """It has a row for each row of the request, because a server that batches requests demands that."""
    given, request = _input("request", tf.string, [None], "a list of strings")
    return _signature(given, {"description": tf.fill(tf.shape(request), json.dumps(description))})


def _input(name: str, dtype: tf.DType, shape: list[int | None], wanted: str) -> tuple[dict[str, Any], tf.Tensor]:
    """How a signature declares an input, and its value once the shape has been checked, which a server does not do."""
    # The placeholder itself has no shape, or TensorFlow would take the check for granted and remove it.
    given = tf.compat.v1.placeholder(dtype, None, name)
    declared = tf.compat.v1.saved_model.build_tensor_info(given)
    declared.tensor_shape.CopyFrom(tf.TensorShape(shape).as_proto())
    actual = tf.shape(given)
    fits = tf.equal(tf.size(actual), len(shape))
    if shape[-1] is not None:
        fits &= tf.reduce_all(tf.equal(actual[-1:], shape[-1]))
    sizes = tf.strings.reduce_join(tf.as_string(actual), separator=", ")
    message = tf.strings.join([f"The input {name} must be {wanted}, but its shape is (", sizes, ")."])
    # The first axis stays open: told a whole shape here, TensorFlow would trace it back to the placeholder.
    return {name: declared}, tf.ensure_shape(require(given, fits, message), [None, *shape[1:]])


def _signature(inputs: Mapping[str, Any], outputs: Outputs) -> Any:
    saved_model = tf.compat.v1.saved_model
    declared = {name: saved_model.build_tensor_info(tf.identity(value, name)) for name, value in outputs.items()}
    return saved_model.build_signature_def(inputs, declared, tf.saved_model.PREDICT_METHOD_NAME)
