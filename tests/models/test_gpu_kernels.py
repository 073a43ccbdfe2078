"""Every op that training and detection run could stay on a GPU. TensorFlow lists its GPU kernels even without one."""

from functools import cache

import pytest
import tensorflow as tf
from tensorflow.python.framework.kernels import get_registered_kernels_for_op

from tfdet.models.structures import Objects
from tfdet.models.targets import TargetAssigner
from tfdet.ops.matching import Matcher, Sampler
from tfdet.pipeline.inference import Inference
from tfdet.pipeline.video import VideoInference
from tfdet.train.trainer import Trainer

# Before the model, and after it:
ON_THE_HOST = {
    "decode_image",  # a function of its own: it parses and decodes a file, which only a CPU can
    "ScaleAndTranslate",  # the antialiased resize, which shrinks the picture before it is copied over
    "NonMaxSuppressionV5",  # Soft-NMS, whose few hundred boxes are on their way to the host anyway
    "StringFormat",  # these three make the text of a refusal
    "StringJoin",
    "AsString",
}
NARROW = "tests.promises.narrow:Narrow"


@cache
def gpu_kernels(op):
    return [kernel for kernel in get_registered_kernels_for_op(op).kernel if kernel.device_type in ("GPU", "DEFAULT")]


def has_gpu_kernel(node):
    def accepts(constraint):
        value = node.attr[constraint.name]
        if constraint.allowed_values.list.s:
            return value.s in constraint.allowed_values.list.s
        return set(value.list.type or [value.type]) <= set(constraint.allowed_values.list.type)

    return any(all(map(accepts, kernel.constraint)) for kernel in gpu_kernels(node.op))


def without_gpu_kernel(function):
    """The ops, with their types, that the function's results need and no GPU kernel accepts."""
    graph = function.graph.as_graph_def()
    library = {definition.signature.name: definition for definition in graph.library.function}
    pending, missing, count = list(graph.node), set(), 0
    while pending:
        node = pending.pop()
        count += 1
        for value in node.attr.values():
            for called in (value.func, *value.list.func):
                if called.name in library and not any(name in called.name for name in ON_THE_HOST):
                    pending += library.pop(called.name).node_def
        types = sorted({tf.as_dtype(value.type).name for value in node.attr.values() if value.type})
        # File contents and class names are strings, and a GPU holds none.
        if node.op not in ON_THE_HOST and "string" not in types and not has_gpu_kernel(node):
            missing.add(f"{node.op}{types}")
    return missing, count


def check(model, settings, batch, detect):
    spec = tf.nest.map_structure(lambda part: tf.TensorSpec([None, *part.shape[1:]], part.dtype), batch)
    for function in (
        Trainer(model, settings.train, spec).traced.get_concrete_function(),
        tf.function(detect, autograph=False).get_concrete_function(tf.TensorSpec([None], tf.string)),
    ):
        missing, count = without_gpu_kernel(function)
        assert count > 500
        assert not missing


def test_nothing_as_long_as_the_anchors_is_int32_which_a_gpu_leaves_to_the_host():
    anchors, assigner = 9973, TargetAssigner(Matcher(0.7, 0.3, True), Sampler(16, 0.5))
    objects = Objects(tf.TensorSpec([None, 4]), tf.TensorSpec([None], tf.int32))
    specs = tf.TensorSpec([anchors, 4]), objects, tf.TensorSpec([2], tf.int32), tf.TensorSpec([anchors], tf.bool)
    graph = tf.function(assigner.__call__, autograph=False).get_concrete_function(*specs).graph
    types = {it.dtype for op in graph.get_operations() for it in op.outputs if it.shape.rank and it.shape[0] == anchors}
    assert tf.int64 in types and tf.int32 not in types


@pytest.mark.skipif(not tf.test.is_built_with_cuda(), reason="this build of TensorFlow has no GPU kernels to list")
class TestOnAGpu:
    def test_the_check_sees_into_loops_and_minds_types(self):
        def body(row):
            return tf.random.shuffle(row) + tf.cast(tf.math.cumsum(tf.cast(row, tf.uint8)), tf.float32)

        function = tf.function(lambda rows: tf.map_fn(body, rows)).get_concrete_function(tf.TensorSpec([None, 3]))
        assert without_gpu_kernel(function)[0] == {"RandomShuffle['float32']", "Cumsum['int32', 'uint8']"}

    @pytest.mark.parametrize(
        ("neck", "precision", "samples"),
        [
            ("fpn", "bfloat16", 2),
            pytest.param("dilated_c5", "float32", 0, marks=pytest.mark.slow),
            pytest.param("fpn", "float16", 1, marks=[pytest.mark.slow, pytest.mark.exhaustive]),
        ],
    )
    def test_training_and_detection(self, small_model, batch, neck, precision, samples):
        model, settings = small_model(neck, precision=precision, model__roi__samples=samples, train__frozen_stages=4)
        check(model, settings, batch, Inference(model).detect_files)

    @pytest.mark.slow
    @pytest.mark.parametrize(
        ("kind", "precision"),
        [
            ("mega", "bfloat16"),
            ("rdn", "float16"),
            ("fgfa", "bfloat16"),
            ("dff", "float32"),
            pytest.param("mega", "float16", marks=pytest.mark.exhaustive),
        ],
    )
    def test_the_video_detectors(self, small_model, batch, kind, precision):
        # MEGA and RDN cover the dilated ResNet in both half precisions, so FGFA and DFF need none.
        changes = {"neck": "dilated_c5", "train__frozen_stages": 4}
        if kind in ("fgfa", "dff"):
            changes = {"model__backbone__name": NARROW, "model__backbone__weights": None, "model__flow__width": 2}
        model, settings = small_model(model__type=kind, precision=precision, **changes)
        supports = tf.stack([batch.images.pixels] * sum(settings.supports), axis=1)
        detect = VideoInference(model).detect_clip
        check(model, settings, batch._replace(supports=supports), detect)
