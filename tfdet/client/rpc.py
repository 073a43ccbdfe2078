"""Predict over gRPC, through the official stubs."""

import os
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path

import grpc
import numpy as np
from tensorflow_serving.apis.get_model_metadata_pb2 import GetModelMetadataRequest
from tensorflow_serving.apis.predict_pb2 import PredictRequest
from tensorflow_serving.apis.prediction_service_pb2_grpc import PredictionServiceStub

from tfdet.client.address import Address
from tfdet.client.caller import Reply
from tfdet.client.errors import CallFailed, Unreachable
from tfdet.client.tensors import fill_tensor, read_tensor

# gRPC's own limit is 4 MiB, which one photograph can exceed.
MESSAGE_LIMITS = [("grpc.max_send_message_length", 2**31 - 1), ("grpc.max_receive_message_length", 2**31 - 1)]
# While a channel waits to reconnect, every call fails at once; by default that wait grows to two minutes.
_RECONNECTING = [("grpc.initial_reconnect_backoff_ms", 100), ("grpc.max_reconnect_backoff_ms", 250)]


class GrpcConnection:
    def __init__(self, address: Address, headers: Mapping[str, str]) -> None:
        self._address, self._headers = address, tuple(headers.items())
        options = [*MESSAGE_LIMITS, *_RECONNECTING, ("grpc.enable_http_proxy", int(not address.is_local))]
        # The scheme keeps a host called "unix" or "ipv4" from being taken for one.
        target = f"dns:///{address.server}"
        if address.scheme == "grpcs":
            self._channel = grpc.secure_channel(target, grpc.ssl_channel_credentials(_authorities(address)), options)
        else:
            self._channel = grpc.insecure_channel(target, options)
        self._stub = PredictionServiceStub(self._channel)

    def call(self, signature: str, inputs: Mapping[str, Sequence[bytes]], version: int | None, timeout: float) -> Reply:
        request = PredictRequest(model_spec={"name": self._address.name, "signature_name": signature})
        if version is not None:
            request.model_spec.version.value = version
        for name, values in inputs.items():
            fill_tensor(request.inputs[name], np.array(values, object))
        with _attempt():
            reply = self._stub.Predict(request, timeout=timeout, metadata=self._headers)
        outputs = {name: with_text(name, read_tensor(tensor)) for name, tensor in reply.outputs.items()}
        return Reply(outputs, reply.model_spec.version.value if reply.model_spec.HasField("version") else None)

    def latest_version(self, timeout: float) -> int:
        request = GetModelMetadataRequest(model_spec={"name": self._address.name}, metadata_field=["signature_def"])
        with _attempt():
            reply = self._stub.GetModelMetadata(request, timeout=timeout, metadata=self._headers)
        return int(reply.model_spec.version.value)

    def close(self) -> None:
        self._channel.close()


def _authorities(address: Address) -> bytes | None:
    """Those that the REST client trusts too, or else gRPC's own."""
    try:
        return Path(file).read_bytes() if (file := os.environ.get("SSL_CERT_FILE")) else None
    except OSError as error:
        raise Unreachable(f"{address}: SSL_CERT_FILE cannot be read: {error.strerror}.") from None


@contextmanager
def _attempt() -> Iterator[None]:
    try:
        yield
    except grpc.RpcError as error:
        if "larger than max" in (error.details() or ""):  # gRPC's code for that would have it sent again.
            raise CallFailed("OUT_OF_RANGE", error.details()) from None
        late = error.code() == grpc.StatusCode.DEADLINE_EXCEEDED
        raise CallFailed(error.code().name, "" if late else error.details() or error.code().name) from None


def with_text(name: str, array: np.ndarray) -> np.ndarray:
    """As over REST, strings are text unless the output's name says otherwise."""
    if array.dtype != object or name.endswith("_bytes"):
        return array
    return np.array([value.decode(errors="replace") for value in array.flat], object).reshape(array.shape)
