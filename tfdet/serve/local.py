"""A model in this process, behind the REST routes."""

import json
from collections.abc import Mapping, Sequence
from itertools import compress
from typing import Any

import numpy as np
from google.protobuf.json_format import MessageToDict
from grpc import StatusCode
from tensorflow_serving.apis.model_pb2 import ModelSpec

from tfdet.client.address import Address
from tfdet.client.caller import Inputs, Reply
from tfdet.client.errors import CallFailed
from tfdet.client.rpc import with_text
from tfdet.core.thresholds import Thresholds
from tfdet.serve import REST_TIMEOUT
from tfdet.serve.endpoint import Endpoint, Target
from tfdet.serve.json_tensors import read_request, write_reply
from tfdet.serve.limits import Limits
from tfdet.serve.model import Model, Version
from tfdet.serve.monitor import Monitor
from tfdet.serve.status import Failure


class Local(Endpoint):
    is_local = True

    def __init__(self, model: Model, address: Address, limits: Limits, monitor: Monitor) -> None:
        super().__init__(address, _InProcess(model))
        self.model, self._limits, self._monitor = model, limits, monitor

    @property
    def takes_clips(self) -> bool:
        return self.model.takes_clips

    def rest(self, target: Target, body: bytes | None) -> bytes:
        spec = _spec(self.model, target.version, target.label)
        if body is not None and target.action != ":predict":
            raise Failure(f"The built-in server offers :predict, but not {target.action}.", StatusCode.UNIMPLEMENTED)
        if body is not None:
            with self.model.use(spec) as version:
                call = read_request(body, version.servable.signatures)
                reply = write_reply(
                    self.predict(version, call.signature, call.inputs, None, REST_TIMEOUT), call.in_rows
                )
        else:
            message = self.model.metadata(spec) if target.action else self.model.status(spec)
            reply = MessageToDict(message, always_print_fields_with_no_presence=True, preserving_proto_field_name=True)
            if target.action:
                del reply["metadata"]["signature_def"]["@type"]
        # NaN and Infinity go out bare, as TensorFlow Serving writes them.
        return f"{json.dumps(reply, ensure_ascii=False)}\n".encode()

    def predict(
        self,
        version: Version,
        signature: str,
        inputs: Mapping[str, np.ndarray],
        wanted: Sequence[str] | None,
        timeout: float | None,
    ) -> dict[str, np.ndarray]:
        """A call in TensorFlow Serving's own form, over either protocol."""
        for name in inputs.keys() & {"images", "input_tensor"}:
            self._limits.check_batch(len(np.atleast_1d(inputs[name])))
        outputs = version.run(signature, inputs, wanted, timeout)
        if {"labels", "scores"} <= outputs.keys() and "threshold" in version.description:
            is_real = outputs["labels"] != b""
            labels, scores = with_text("labels", outputs["labels"][is_real]), outputs["scores"][is_real]
            is_kept = scores >= Thresholds.read(version.description).of_boxes(labels)
            self._monitor.found(self.name, list(compress(labels, is_kept)))
        return outputs


class _InProcess:
    """A `Connection`."""

    def __init__(self, model: Model) -> None:
        self._model = model

    def call(self, signature: str, inputs: Inputs, version: int | None, timeout: float) -> Reply:
        arrays = {name: np.array(values, object) for name, values in inputs.items()}
        try:
            with self._model.use(_spec(self._model, version, None)) as loaded:
                outputs = loaded.run(signature, arrays, None, timeout)
        except Failure as failure:
            raise CallFailed(failure.code.name, str(failure)) from None
        return Reply({name: with_text(name, array) for name, array in outputs.items()}, loaded.number)

    def latest_version(self, timeout: float) -> int:
        return self._model.version

    def close(self) -> None:
        """The model outlives it."""


def _spec(model: Model, version: int | None, label: str | None) -> Any:
    return ModelSpec(name=model.name, version=None if version is None else {"value": version}, version_label=label)
