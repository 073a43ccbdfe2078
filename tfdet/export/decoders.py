"""Sparing the image decoders from Grappler, TensorFlow's graph optimiser.

They are some fifty small functions of scalar ops, which it makes no faster. Yet it would optimise them twice for every
call site of every signature, and that is most of the time that a small export takes to warm up.
"""

from collections.abc import Iterator
from typing import Any

import tensorflow as tf

_DECODER = "__inference_decode_image_"


def keep_decoders_from_grappler(graph_def: Any) -> None:
    functions = {function.signature.name: function for function in graph_def.library.function}
    unoptimised = tf.compat.v1.ConfigProto()
    unoptimised.graph_options.rewrite_options.disable_meta_optimizer = True
    for node in [*graph_def.node, *(node for function in functions.values() for node in function.node_def)]:
        if "config_proto" in node.attr and any(name.startswith(_DECODER) for name in _called_by(node)):
            node.attr["config_proto"].s = unoptimised.SerializeToString()
    pending = [name for name in functions if name.startswith(_DECODER)]
    while pending:
        function = functions[pending.pop()]
        # Private: Grappler skips the functions that tf.data marks as its own, and no public mark does that.
        function.attr["_tf_data_function"].b = True
        pending += [name for node in function.node_def for name in _called_by(node)]


def _called_by(node: Any) -> Iterator[str]:
    for value in node.attr.values():
        yield from (called.name for called in (value.func, *value.list.func) if called.name)
