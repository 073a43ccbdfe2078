"""One version of an export, loaded as TensorFlow Serving loads it: a graph in a session, and no Python objects."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import tensorflow as tf
from google.protobuf.message import DecodeError

# Private: `tf_buffer` is how `_call` passes its options, and the loader's public function logs a deprecation notice.
from tensorflow.python.framework.c_api_util import tf_buffer
from tensorflow.python.saved_model.loader_impl import SavedModelLoader

from tfdet.core.errors import Error
from tfdet.core.refusals import reason

WARM_UP_FILE = Path("assets.extra", "tf_serving_warmup_requests")
_INIT_OP = "__saved_model_init_op"


class Servable:
    """`signatures` maps each name to its SignatureDef. `run` may be called from several threads at once."""

    def __init__(self, version_folder: Path | str, *, shown_as: Path | None = None) -> None:
        """`shown_as` is the folder that errors name, if this one is only a copy of it."""
        self.folder = Path(version_folder)
        self._name = shown_as or self.folder
        self._session = tf.compat.v1.Session(graph=tf.Graph())
        try:
            with self._session.graph.as_default():
                loaded = SavedModelLoader(str(self.folder)).load(self._session, [tf.saved_model.SERVING])
        except (OSError, RuntimeError, ValueError, tf.errors.OpError) as error:
            self.close()
            raise Error(f"{self._name} cannot be loaded as a SavedModel: {reason(error)}") from error
        self.signatures: dict[str, Any] = {}
        for name, signature in loaded.signature_def.items():
            if name != _INIT_OP:
                # A copy, because a part of a message keeps the whole of it in memory, weights and all.
                self.signatures[name] = type(signature).FromString(signature.SerializeToString())

    def run(
        self,
        signature: str,
        inputs: Mapping[str, np.ndarray],
        outputs: Sequence[str] | None = None,
        timeout: float | None = None,
    ) -> dict[str, np.ndarray]:
        """Call a signature for the named outputs, or all of them, within `timeout` seconds.

        Raises `tf.errors.OpError`. As in the server, the shapes that a signature declares are not enforced.
        """
        (declared,) = _look_up("signature", [signature], self.signatures).values()
        # All are fetched: for each new choice of outputs the session would optimise, and keep, another graph.
        fetches = dict(sorted(declared.outputs.items()))
        wanted = _look_up("output", outputs or list(fetches), fetches)
        if missing := sorted(set(declared.inputs) - set(inputs)):
            raise tf.errors.InvalidArgumentError(None, None, f"The input {missing[0]!r} is missing.")
        feeds = {
            info.name: np.asarray(inputs[name], tf.as_dtype(info.dtype).as_numpy_dtype, order="C")
            for name, info in _look_up("input", list(inputs), declared.inputs).items()
        }
        options = tf.compat.v1.RunOptions(timeout_in_ms=0 if timeout is None else _milliseconds(timeout))
        # Private: `Session.run` checks shapes in Python, which the server does not, so `_call` uses the C++ session.
        values = self._call(feeds, [info.name for info in fetches.values()], options)
        found = dict(zip(fetches, values, strict=True))
        return {name: found[name] for name in wanted}

    def _call(self, feeds: Mapping[str, np.ndarray], fetches: Sequence[str], options: Any) -> list[np.ndarray]:
        def endpoint(name: str) -> Any:
            return self._session.graph.get_tensor_by_name(name)._as_tf_output()

        fed = {endpoint(name): value for name, value in feeds.items()}
        with tf_buffer(options.SerializeToString()) as buffer:
            values = self._session._call_tf_sessionrun(buffer, fed, [*map(endpoint, fetches)], [], None)
        return [np.asarray(value, object if isinstance(value, bytes) else None) for value in values]

    def warm_up(self) -> dict[str, dict[str, np.ndarray]]:
        """Replay any warm-up file, and give each signature's reply. Raises `Error` where a server's load would fail."""
        from tensorflow_serving.apis.prediction_log_pb2 import PredictionLog

        path = self.folder / WARM_UP_FILE
        if not path.is_file():
            return {}
        replies = {}
        try:
            for record in tf.data.TFRecordDataset(str(path)).as_numpy_iterator():
                request = PredictionLog.FromString(record).predict_log.request
                inputs = {name: tf.make_ndarray(tensor) for name, tensor in request.inputs.items()}
                signature = request.model_spec.signature_name or "serving_default"
                replies[signature] = self.run(signature, inputs, request.output_filter)
        except (tf.errors.OpError, DecodeError) as error:
            raise Error(f"{self._name / WARM_UP_FILE} cannot be replayed: {reason(error)}") from error
        return replies

    def close(self) -> None:
        self._session.close()


def _look_up(kind: str, names: Sequence[str], known: Mapping[str, Any]) -> dict[str, Any]:
    for name in names:
        if name not in known:
            message = f"There is no {kind} {name!r}. Choose from: {', '.join(sorted(known))}."
            raise tf.errors.InvalidArgumentError(None, None, message)
    return {name: known[name] for name in names}


def _milliseconds(seconds: float) -> int:
    """At least 1, since 0 means no limit, and small enough for TensorFlow's clock."""
    return int(min(max(seconds * 1000, 1), 2**31 - 1))
