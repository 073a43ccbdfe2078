"""TensorFlow Serving's protocol, through plain HTTP and the official stubs, against both servers.

The expected replies were read from the real server's source and tests.
"""

import math
import shutil

import grpc
import numpy as np
import pytest
import tensorflow as tf
from tensorflow_serving.apis.get_model_metadata_pb2 import GetModelMetadataRequest, SignatureDefMap
from tensorflow_serving.apis.get_model_status_pb2 import GetModelStatusRequest, ModelVersionStatus
from tensorflow_serving.apis.model_service_pb2_grpc import ModelServiceStub
from tensorflow_serving.apis.predict_pb2 import PredictRequest
from tensorflow_serving.apis.prediction_service_pb2_grpc import PredictionServiceStub

from tests.serving import toys

INVALID, NOT_FOUND = grpc.StatusCode.INVALID_ARGUMENT, grpc.StatusCode.NOT_FOUND
needs_real = pytest.mark.skipif(not shutil.which("tensorflow_model_server"), reason="needs tensorflow_model_server")


@pytest.fixture(scope="module", params=["built-in", pytest.param("real", marks=needs_real)])
def m(request, tmp_path_factory):
    base = tmp_path_factory.mktemp("conformance") / "m"
    toys.save_arithmetic(base / "00000123")
    options = [("grpc.enable_http_proxy", 0), ("grpc.max_receive_message_length", -1)]
    with (
        toys.serving(base, request.param == "real") as server,
        grpc.insecure_channel(server.target, options) as channel,
    ):
        server.root = server.rest.removesuffix("/v1/models/m")
        server.predictions, server.models = PredictionServiceStub(channel), ModelServiceStub(channel)
        yield server


def call(m, inputs, outputs=(), **spec):
    tensors = {name: tf.make_tensor_proto(value) for name, value in inputs.items()}
    request = PredictRequest(model_spec={"name": "m", **spec}, inputs=tensors, output_filter=outputs)
    return m.predictions.Predict(request, timeout=60)


def refusal(method, *arguments, **options):
    with pytest.raises(grpc.RpcError) as caught:
        method(*arguments, **options)
    return caught.value.code(), caught.value.details()


@pytest.mark.parametrize("route", ["", "/versions/123"])
@pytest.mark.parametrize(
    ("body", "reply"),
    [
        ({"instances": [1.0, 2.0]}, {"predictions": [2.5, 3.0]}),
        ({"instances": [{"x": 1}, {"x": 2}]}, {"predictions": [2.5, 3.0]}),
        ({"instances": [[1, 2], [3, 4]]}, {"predictions": [[2.5, 3.0], [3.5, 4.0]]}),
        ({"inputs": [3.0, 4.0]}, {"outputs": [3.5, 4.0]}),
        ({"inputs": {"x": [3.0], "unknown": 1}}, {"outputs": [3.5]}),
        ({"inputs": []}, {"outputs": []}),
        ({"signature_name": "total", "inputs": [1, 2]}, {"outputs": 3.0}),
        ({"signature_name": "same", "inputs": [0.1, 1e-7]}, {"outputs": [0.1, 1e-7]}),
        ({"signature_name": "pair", "inputs": {"a": [2], "b": [3]}}, {"outputs": {"sum": [5], "product": [6]}}),
        ({"signature_name": "pair", "instances": [{"a": 2, "b": 3}]}, {"predictions": [{"sum": 5, "product": 6}]}),
        (
            {"signature_name": "text", "inputs": ["é", {"b64": "aGk="}]},
            {"outputs": {"text": ["é", "hi"], "raw_bytes": [{"b64": "w6k="}, {"b64": "aGk="}]}},
        ),
    ],
)
def test_rest_predicts(m, route, body, reply):
    response = m.http.post(f"{m.rest}{route}:predict", json=body)
    assert (response.status_code, response.json()) == (200, reply)


def test_rest_floats_survive_the_trip(m):
    body = '{"signature_name": "same", "inputs": [NaN, Infinity, -Infinity, 2, 1234.5677]}'
    nan, *others, last = m.http.post(f"{m.rest}:predict", content=body).json()["outputs"]
    assert math.isnan(nan)
    assert others == [math.inf, -math.inf, 2.0]
    assert isinstance(others[-1], float)
    assert np.float32(last) == np.float32(1234.5677)


@pytest.mark.parametrize("route", ["", "/versions/123", "/labels/ignored"])
def test_rest_status(m, route):
    status = {"version": "123", "state": "AVAILABLE", "status": {"error_code": "OK", "error_message": ""}}
    assert m.http.get(m.rest + route).json() == {"model_version_status": [status]}


def test_rest_metadata(m):
    reply = m.http.get(f"{m.rest}/metadata").json()
    assert reply["model_spec"] == {"name": "m", "signature_name": "", "version": "123"}
    assert list(reply["metadata"]["signature_def"]) == ["signature_def"]
    default = reply["metadata"]["signature_def"]["signature_def"]["serving_default"]
    assert set(default) == {"inputs", "outputs", "method_name", "defaults"}
    shape = {"dim": [{"size": "-1", "name": ""}], "unknown_rank": False}
    assert default["inputs"] == {"x": {"dtype": "DT_FLOAT", "tensor_shape": shape, "name": "serving_default_x:0"}}


@pytest.mark.parametrize(
    ("method", "path", "status", "text"),
    [
        ("GET", "/v1/models", 400, "Missing model name"),
        ("GET", "/v1/models/m:predict", 400, "Malformed request"),
        ("GET", "/v1/foo", 400, "Malformed request"),
        ("POST", "/v1/models/m", 400, "Malformed request"),
        ("POST", "/v1/models/foo:predict", 404, "Servable not found for request: Latest(foo)"),
        ("POST", "/v1/models/m/labels/foo:predict", 400, "Unrecognized servable version label"),
        ("POST", "/v1/models/m/versions/99:predict", 404, "Specific(m, 99)"),
        ("GET", "/v1/models/foo", 404, "Could not find any versions"),
        ("GET", "/v1/models/m/versions/99", 404, "Could not find version 99"),
        ("GET", "/v1/models/foo/metadata", 404, "Latest(foo)"),
    ],
)
def test_rest_refuses_a_route(m, method, path, status, text):
    response = m.http.request(method, m.root + path, json={"instances": [1.0]} if method == "POST" else None)
    assert response.status_code == status
    assert text in response.json()["error"]


def test_rest_has_nothing_outside_its_paths(m):
    response = m.http.get(f"{m.root}/nothing")
    assert response.status_code == 404
    assert not response.text.startswith("{")


@pytest.mark.parametrize(
    ("body", "status", "text"),
    [
        ("", 400, "The document is empty"),
        ("instances = [1, 2]", 400, "JSON Parse error"),
        ('{"instances": ["x"]}', 400, "not of expected type: float"),
        ('{"instances": [true]}', 400, "not of expected type: float"),
        ('{"inputs": [null]}', 400, "not of expected type: float"),
        ('{"signature_name": "count", "inputs": [1.0]}', 400, "not of expected type: int32"),
        ('{"signature_name": 100}', 400, "must be a string value"),
        ("{}", 400, "Missing 'inputs' or 'instances' key"),
        ('{"inputs": [1], "instances": [1]}', 400, "expecting only one of"),
        ('{"instances": []}', 400, "No values in 'instances' array"),
        ('{"instances": [[1], [1, 2]]}', 400, "Expecting tensor size"),
        ('{"signature_name": "pair", "inputs": {"a": [1]}}', 400, "Missing named input"),
        ('{"signature_name": "uneven", "instances": [1]}', 400, "inconsistent batch size"),
        ('{"signature_name": "total", "instances": [1]}', 400, "has no shape information"),
        ('{"signature_name": "text", "instances": [{"b64": "?!"}]}', 400, "Unable to base64 decode"),
        ('{"signature_name": "half_in", "inputs": [1]}', 501, "half"),
        ('{"signature_name": "half_in", "instances": [1]}', 400, "half"),
        ('{"signature_name": "half_out", "inputs": [1]}', 400, ""),
        ('{"signature_name": "foo", "inputs": [1]}', 400, "not found in signature def"),
        ("[1]", 400, ""),
        ('{"instances": 1}', 400, ""),
        ('{"signature_name": "count", "inputs": [4294967296]}', 400, ""),
        ('{"signature_name": "text", "inputs": [{"b64": 1}]}', 400, ""),
        ('{"signature_name": "pair", "inputs": [1]}', 400, ""),
        ('{"signature_name": "pair", "instances": [{"a": 1, "b": 2, "c": 3}]}', 400, ""),
        ('{"signature_name": "pair", "inputs": {"a": [1, 2], "b": [1, 2, 3]}}', 400, "Incompatible shapes"),
    ],
)
def test_rest_refuses_a_body(m, body, status, text):
    response = m.http.post(f"{m.rest}:predict", content=body)
    assert response.status_code == status
    assert text in response.json()["error"]


@pytest.mark.parametrize("spec", [{}, {"version": {"value": 123}}])
@pytest.mark.parametrize("x", [[1.0], [1.0, 2.0]], ids=["typed field", "tensor_content"])
def test_grpc_predicts_into_the_typed_field(m, spec, x):
    reply = call(m, {"x": x}, **spec)
    assert list(reply.outputs["y"].float_val) == [2.5, 3.0][: len(x)]
    named = reply.model_spec
    assert (named.name, named.signature_name, named.version.value) == ("m", "serving_default", 123)


def test_grpc_filters_outputs(m):
    reply = call(m, {"a": [2.0], "b": [3.0]}, ["product"], signature_name="pair")
    assert {name: list(tensor.float_val) for name, tensor in reply.outputs.items()} == {"product": [6.0]}


def test_grpc_carries_half_floats_and_large_messages(m):
    assert tf.make_ndarray(call(m, {"x": [1.5]}, signature_name="half_out").outputs["y"]).tolist() == [1.5]
    large = b"x\0" * 3_000_000
    assert call(m, {"s": [large]}, signature_name="text").outputs["raw_bytes"].string_val == [large]


@pytest.mark.parametrize(
    ("inputs", "outputs", "spec", "code", "text"),
    [
        ({"x": [1.0]}, [], {"signature_name": "foo"}, grpc.StatusCode.FAILED_PRECONDITION, "not found"),
        ({"x": [1.0], "z": [1.0]}, [], {}, INVALID, "input size does not match signature"),
        ({}, [], {}, INVALID, "input size does not match signature"),
        ({"z": [1.0]}, [], {}, INVALID, "x"),
        ({"x": ["a"]}, [], {}, INVALID, "to be float but string is provided"),
        ({"x": [1.0]}, ["z"], {}, INVALID, "output tensor alias"),
        ({"x": [1.0]}, ["y", "y"], {}, INVALID, "output tensor alias"),
        ({"x": [1.0]}, [], {"name": "foo"}, NOT_FOUND, "Latest(foo)"),
        ({"x": [1.0]}, [], {"version": {"value": 99}}, NOT_FOUND, "Specific(m, 99)"),
        ({"x": [1.0]}, [], {"version_label": "foo"}, INVALID, "Unrecognized servable version label"),
        ({"x": [1.0]}, [], {"name": "f" * 50_000}, NOT_FOUND, "Latest(fff"),
    ],
)
def test_grpc_refuses(m, inputs, outputs, spec, code, text):
    got, details = refusal(call, m, inputs, outputs, **spec)
    assert got == code
    assert text in details


def test_grpc_refuses_values_that_do_not_fill_their_shape(m):
    request = PredictRequest(model_spec={"name": "m"}, inputs={"x": tf.make_tensor_proto([1.0, 2.0])})
    request.inputs["x"].tensor_shape.dim[0].size = 3
    assert refusal(m.predictions.Predict, request)[0] == INVALID


def test_grpc_needs_a_model_spec(m):
    for method, request in [
        (m.predictions.Predict, PredictRequest()),
        (m.predictions.GetModelMetadata, GetModelMetadataRequest(metadata_field=["signature_def"])),
        (m.models.GetModelStatus, GetModelStatusRequest()),
    ]:
        code, details = refusal(method, request)
        assert code == INVALID
        assert "Missing ModelSpec" in details


def test_grpc_status(m):
    (status,) = m.models.GetModelStatus(GetModelStatusRequest(model_spec={"name": "m"})).model_version_status
    assert (status.version, status.state, status.status.error_code) == (123, ModelVersionStatus.AVAILABLE, 0)
    assert refusal(m.models.GetModelStatus, GetModelStatusRequest(model_spec={"name": "foo"}))[0] == NOT_FOUND


def test_grpc_metadata(m):
    request = GetModelMetadataRequest(model_spec={"name": "m"})
    assert refusal(m.predictions.GetModelMetadata, request)[0] == INVALID
    request.metadata_field.append("signature_def")
    reply, found = m.predictions.GetModelMetadata(request), SignatureDefMap()
    assert reply.metadata["signature_def"].Unpack(found)
    assert reply.model_spec.version.value == 123
    assert set(found.signature_def["pair"].outputs) == {"sum", "product"}
