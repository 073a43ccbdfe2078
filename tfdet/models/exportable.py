"""Whether TensorFlow Serving could run a graph."""

from typing import Any

import tensorflow as tf

from tfdet.core.errors import Error
from tfdet.models.backbone import Backbone, trace_backbone, variables_by_handle

# Python callbacks, and the compiler that a server leaves off.
_NOT_IN_A_SERVER = ("PyFunc", "EagerPyFunc", "Xla")


def check_ops(graph_def: Any, subject: str = "The model") -> None:
    """Refuse a graph that needs anything beyond TensorFlow's own kernels."""
    functions = {function.signature.name for function in graph_def.library.function}
    for node in [*graph_def.node, *(node for function in graph_def.library.function for node in function.node_def)]:
        if "_XlaMustCompile" in node.attr and node.attr["_XlaMustCompile"].b:
            raise Error(f"{subject} uses jit_compile, which TensorFlow Serving leaves off.")
        if node.op not in functions and (not hasattr(tf.raw_ops, node.op) or node.op.startswith(_NOT_IN_A_SERVER)):
            raise Error(f"{subject} uses the op {node.op}, which TensorFlow Serving does not have.")


def check_backbone(backbone: Backbone, name: str) -> None:
    """Refuse before training what an export would refuse after it."""
    subject = f"{name} could not be exported: it"
    try:
        traced = trace_backbone(backbone)
    except Exception as error:  # The user's code may raise anything.
        raise Error(f"{subject} does not trace for images of any size. {type(error).__name__}: {error}") from error
    check_ops(traced.graph.as_graph_def(), subject)
    known = variables_by_handle(backbone.variables)
    if any(tensor.dtype == tf.resource and id(tensor) not in known for tensor in traced.captured_inputs):
        raise Error(f"{subject} reads a tf.Variable. Make weights with add_weight or Keras layers.")
