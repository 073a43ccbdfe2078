"""The REST routes: status, metadata and predict."""

import asyncio
import json
import re
from typing import Any
from urllib.parse import unquote

from google.protobuf.json_format import MessageToDict
from grpc import StatusCode
from starlette.applications import Starlette
from starlette.requests import ClientDisconnect, Request
from starlette.responses import Response
from starlette.routing import Route
from tensorflow_serving.apis.model_pb2 import ModelSpec

from tfdet.serve import REST_TIMEOUT
from tfdet.serve.json_tensors import read_request, write_reply
from tfdet.serve.model import Model
from tfdet.serve.status import Failure

_PATH = re.compile(
    r"/v1/models(?:/(?P<name>[^/:]+))?(?:/versions/(?P<version>[0-9]{1,18})|/labels/(?P<label>[^/:]+))?"
    r"(?P<action>/metadata|:predict|:classify|:regress|)"
)


def application(model: Model) -> Starlette:
    async def answer(request: Request) -> Response:
        try:
            return await _answer(model, request)
        except Failure as failure:
            return _json({"error": str(failure)}, failure.http_status)
        except ClientDisconnect:
            return Response(status_code=400)

    return Starlette(routes=[Route("/v1/{rest:path}", answer, methods=["GET", "POST", "PUT", "PATCH", "DELETE"])])


async def _answer(model: Model, request: Request) -> Response:
    # Still quoted, so that a model's name may hold any character.
    path = request.scope["raw_path"].decode("latin-1")
    parts = _PATH.fullmatch(path)
    if not parts or request.method != ("POST" if parts["action"].startswith(":") else "GET"):
        raise Failure(f"Malformed request: {request.method} {path}")
    if not parts["name"]:
        raise Failure("Missing model name in request.")
    spec = ModelSpec(name=unquote(parts["name"]))
    if parts["version"]:
        spec.version.value = int(parts["version"])
    if parts["label"]:
        spec.version_label = unquote(parts["label"])

    if parts["action"] == ":predict":
        return await asyncio.to_thread(_predict, model, spec, await request.body())
    if request.method == "POST":
        raise Failure(f"The built-in server offers :predict, but not {parts['action']}.", StatusCode.UNIMPLEMENTED)
    message = model.metadata(spec) if parts["action"] else model.status(spec)
    reply = MessageToDict(message, always_print_fields_with_no_presence=True, preserving_proto_field_name=True)
    if parts["action"]:
        del reply["metadata"]["signature_def"]["@type"]
    return _json(reply)


def _predict(model: Model, spec: ModelSpec, body: bytes) -> Response:
    with model.use(spec) as version:
        call = read_request(body, version.servable.signatures)
        outputs = version.run(call.signature, call.inputs, None, REST_TIMEOUT)
    return _json(write_reply(outputs, call.in_rows))


def _json(value: Any, status: int = 200) -> Response:
    """NaN and Infinity go out bare, as TensorFlow Serving writes them."""
    return Response(json.dumps(value, ensure_ascii=False) + "\n", status, media_type="application/json")
