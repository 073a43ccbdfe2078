"""The gRPC methods: Predict, GetModelMetadata and GetModelStatus."""

from collections.abc import Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from typing import Any

import grpc
import numpy as np
from tensorflow_serving.apis import model_service_pb2_grpc, prediction_service_pb2_grpc
from tensorflow_serving.apis.predict_pb2 import PredictResponse

from tfdet.client.rpc import MESSAGE_LIMITS
from tfdet.client.tensors import fill_tensor, read_tensor
from tfdet.core.errors import Error
from tfdet.serve.access import check_token
from tfdet.serve.json_tensors import type_name
from tfdet.serve.limits import Limits
from tfdet.serve.local import Local
from tfdet.serve.model import DEFAULT_SIGNATURE
from tfdet.serve.monitor import Monitor
from tfdet.serve.ports import endpoint
from tfdet.serve.status import Failure, no_such_model

# An error travels in a header, and clients refuse long ones.
LONGEST_ERROR = 1024


def start(
    models: Mapping[str, Local], host: str, port: int, limits: Limits, token: str | None, monitor: Monitor
) -> tuple[grpc.Server, int]:
    """The running server, and its port. A call that is cancelled while it waits for a thread is never run."""
    most_bytes = limits.body_bytes(any(each.takes_clips for each in models.values()))
    # By default gRPC shares a busy port with whoever has it, and each of them gets some of the calls.
    options = dict(MESSAGE_LIMITS) | {
        "grpc.max_receive_message_length": min(most_bytes, 2**31 - 1),
        "grpc.so_reuseport": 0,
    }
    server = grpc.server(
        ThreadPoolExecutor(), options=list(options.items()), maximum_concurrent_rpcs=limits.max_requests
    )
    services = _Services(models, token, monitor)
    prediction_service_pb2_grpc.add_PredictionServiceServicer_to_server(services, server)
    model_service_pb2_grpc.add_ModelServiceServicer_to_server(services, server)
    try:
        port = server.add_insecure_port(endpoint(host, port))
    except RuntimeError:
        raise Error(f"Cannot listen on {endpoint(host, port)}. Choose another port with --port.") from None
    server.start()
    return server, port


class _Services(prediction_service_pb2_grpc.PredictionServiceServicer, model_service_pb2_grpc.ModelServiceServicer):
    def __init__(self, models: Mapping[str, Local], token: str | None, monitor: Monitor) -> None:
        self._models, self._token, self._monitor = models, token, monitor

    def Predict(self, request: Any, context: grpc.ServicerContext) -> Any:
        spec, name = request.model_spec, request.model_spec.signature_name or DEFAULT_SIGNATURE
        with (
            _reporting(context),
            self._monitor.request(spec.name * (spec.name in self._models), "grpc", context.peer()),
        ):
            local = self._find(spec, context)
            with local.model.use(spec) as version:
                signature = version.servable.signatures.get(name)
                if signature is None:
                    raise Failure(f'Serving signature key "{name}" not found.', grpc.StatusCode.FAILED_PRECONDITION)
                inputs, wanted = _inputs(request, signature), _outputs(request, signature)
                outputs = local.predict(version, name, inputs, wanted, context.time_remaining())
        answered = {"name": local.name, "signature_name": name, "version": {"value": version.number}}
        reply = PredictResponse(model_spec=answered)
        for alias, array in outputs.items():
            fill_tensor(reply.outputs[alias], array)
        return reply

    def GetModelMetadata(self, request: Any, context: grpc.ServicerContext) -> Any:
        with _reporting(context):
            if set(request.metadata_field) != {"signature_def"}:
                raise Failure("metadata_field must be 'signature_def'.")
            return self._find(request.model_spec, context).model.metadata(request.model_spec)

    def GetModelStatus(self, request: Any, context: grpc.ServicerContext) -> Any:
        with _reporting(context):
            if not request.HasField("model_spec"):
                raise Failure("Missing ModelSpec")
            return self._find(request.model_spec, context, is_status=True).model.status(request.model_spec)

    def _find(self, spec: Any, context: grpc.ServicerContext, is_status: bool = False) -> Local:
        check_token(self._token, dict(context.invocation_metadata()).get("authorization"))
        if not (spec.name or is_status):
            raise Failure("Missing ModelSpec, or the model's name in it.")
        if spec.name not in self._models:
            version = spec.version.value if spec.HasField("version") else None
            raise no_such_model(spec.name, version, self._models, is_status=is_status)
        return self._models[spec.name]


@contextmanager
def _reporting(context: grpc.ServicerContext) -> Iterator[None]:
    try:
        yield
    except Failure as failure:
        context.abort(failure.code, str(failure).encode()[:LONGEST_ERROR].decode(errors="ignore"))


def _inputs(request: Any, signature: Any) -> dict[str, np.ndarray]:
    tensors = {**signature.defaults, **request.inputs}
    if set(tensors) != set(signature.inputs):
        kind = "size" if len(request.inputs) != len(signature.inputs) else "naming"
        raise Failure(
            f"input {kind} does not match signature: got {sorted(request.inputs)}, not {sorted(signature.inputs)}"
        )
    arrays = {}
    for name, tensor in tensors.items():
        declared = signature.inputs[name].dtype
        try:
            if tensor.dtype != declared:
                raise Failure(f"Expects {name} to be {type_name(declared)} but {type_name(tensor.dtype)} is provided")
            arrays[name] = read_tensor(tensor)
        except (ArithmeticError, MemoryError, TypeError, ValueError) as error:
            raise Failure(f"tensor parsing error: {name}: {error}") from None
    return arrays


def _outputs(request: Any, signature: Any) -> list[str] | None:
    wanted = list(request.output_filter)
    for alias in wanted:
        if alias not in signature.outputs:
            raise Failure(
                f"output tensor alias not found in signature: {alias}. Choose from {sorted(signature.outputs)}"
            )
        if wanted.count(alias) > 1:
            raise Failure(f"duplicate output tensor alias: {alias}")
    return wanted or None
