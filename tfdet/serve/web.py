"""The HTTP routes: TensorFlow Serving's, `:detect`, `:stream`, the metrics and a page."""

import asyncio
import io
import json
import os
import re
from argparse import ArgumentTypeError
from collections.abc import Callable, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from functools import partial
from importlib.resources import files
from typing import Any, TypeVar
from urllib.parse import quote, unquote

from grpc import StatusCode
from jinja2 import Environment
from prometheus_client import CONTENT_TYPE_LATEST
from starlette.applications import Starlette
from starlette.requests import ClientDisconnect, HTTPConnection, Request
from starlette.responses import HTMLResponse, Response
from starlette.routing import Route, WebSocketRoute
from starlette.websockets import WebSocket

from tfdet.core.thresholds import fraction
from tfdet.core.words import count
from tfdet.serve.access import check_token
from tfdet.serve.endpoint import Endpoint, Target
from tfdet.serve.limits import Limits, Places
from tfdet.serve.monitor import Monitor, log
from tfdet.serve.status import Failure, no_such_model
from tfdet.serve.stream import relay

T = TypeVar("T")

METRICS_PATHS = ("/metrics", "/monitoring/prometheus/metrics")
_PATH = re.compile(
    r"/v1/models(?:/(?P<name>[^/:]+))?(?:/versions/(?P<version>[0-9]{1,18})|/labels/(?P<label>[^/:]+))?"
    r"(?P<action>/metadata|:predict|:classify|:regress|:detect|:stream|)"
)


class Web:
    def __init__(self, endpoints: Mapping[str, Endpoint], limits: Limits, token: str | None, monitor: Monitor) -> None:
        self._endpoints, self._limits, self._token, self._monitor = endpoints, limits, token, monitor
        self._requests, self._streams = Places("requests", limits.max_requests), Places("streams", limits.max_streams)
        monitor.streams.set_function(lambda: self._streams.taken)
        # A model in this process has only the cores, so what else is open waits, where it can still be abandoned.
        threads = {True: max(os.cpu_count() or 1, 4), False: limits.max_requests + limits.max_streams}
        self._pools = {name: ThreadPoolExecutor(threads[each.is_local]) for name, each in endpoints.items()}

    def application(self) -> Starlette:
        template = Environment(autoescape=True).from_string(files(__package__).joinpath("page.html").read_text("utf-8"))
        page = template.render(
            models={name: quote(name, safe="") for name in self._endpoints}, locked=bool(self._token)
        )
        routes = [
            Route("/", lambda _: HTMLResponse(page)),
            *(Route(path, self._metrics) for path in METRICS_PATHS),
            Route("/v1/{rest:path}", self._answer, methods=["GET", "POST", "PUT", "PATCH", "DELETE"]),
            WebSocketRoute("/v1/{rest:path}", self._stream),
        ]
        return Starlette(routes=routes, exception_handlers={Failure: lambda _, failure: _refusal(failure)})

    async def _metrics(self, request: Request) -> Response:
        check_token(self._token, request.headers.get("authorization"))
        return Response(self._monitor.text(), media_type=CONTENT_TYPE_LATEST)

    async def _answer(self, request: Request) -> Response:
        name, target = _parse(request, request.method)
        if not target.action.startswith(":"):  # Probes ask all the time, and must not wait behind the images.
            return _json(await asyncio.to_thread(self._find(request, name, target).rest, target, None))
        with self._monitor.request(self._known(name), target.action[1:], _caller(request)):
            endpoint = self._find(request, name, target)
            with self._requests.take():
                if target.action != ":detect":
                    body = await self._read(request, endpoint.takes_clips)
                    return _json(await self._unless_gone(request, name, partial(endpoint.rest, target, body)))
                work = partial(endpoint.detect, target.version, _threshold(request), await self._read(request, False))
                return _json(self._noted(name, await self._unless_gone(request, name, work)).encode())

    async def _stream(self, socket: WebSocket) -> None:
        try:
            name, target = _parse(socket, "WebSocket")
            with self._monitor.request(self._known(name), "connect", _caller(socket)), ExitStack() as stack:
                endpoint = self._find(socket, name, target)
                stack.enter_context(self._streams.take())
                advance = await asyncio.to_thread(endpoint.stream, target.version, _threshold(socket))
                place = stack.pop_all()
        except Failure as failure:
            await socket.send_denial_response(_refusal(failure))
            return

        async def answer(message: bytes | None, number: int, dropped: int) -> str:
            self._monitor.dropped.labels(name).inc(dropped)
            try:
                with self._monitor.request(name, "stream", None):
                    if message is None:
                        raise Failure("Send each frame's file as a binary message, not as text.")
                    record = await asyncio.wrap_future(self._pools[name].submit(advance, message, number))
                return self._noted(name, record | {"dropped": dropped})
            except Failure as failure:
                return json.dumps({"frame": number, "dropped": dropped, "error": str(failure)})

        with place:
            await socket.accept()
            frames, dropped = await relay(socket, answer)
        log(_caller(socket), name, "stream", f"ended after {count(frames, 'frame')}, of which {dropped:,} were dropped")

    def _known(self, name: str) -> str:
        return name if name in self._endpoints else ""

    def _find(self, connection: HTTPConnection, name: str, target: Target) -> Endpoint:
        check_token(self._token, connection.headers.get("authorization"))
        if name not in self._endpoints:
            raise no_such_model(name, target.version, self._endpoints, is_status=not target.action)
        if target.label is not None and target.action in (":detect", ":stream"):
            raise Failure(f"Unrecognized servable version label: {target.label}")
        return self._endpoints[name]

    async def _read(self, request: Request, is_clip: bool) -> bytes:
        self._limits.check_body(int(request.headers.get("content-length", 0)), is_clip)
        body = io.BytesIO()
        try:
            async for chunk in request.stream():
                self._limits.check_body(body.tell() + body.write(chunk), is_clip)
        except ClientDisconnect:
            raise _gone() from None
        return body.getvalue()

    async def _unless_gone(self, request: Request, name: str, work: Callable[[], T]) -> T:
        """Work that has not begun when the caller hangs up never does. What has begun keeps its place to the end."""
        job = self._pools[name].submit(work)
        result, hang_up = asyncio.wrap_future(job), asyncio.ensure_future(request.receive())
        await asyncio.wait(list[asyncio.Future[Any]]([result, hang_up]), return_when=asyncio.FIRST_COMPLETED)
        hang_up.cancel()
        if job.cancel():
            raise _gone()
        return await result

    def _noted(self, name: str, record: dict[str, Any]) -> str:
        self._monitor.found(name, (box["label"] for box in record["boxes"]))
        if not self._endpoints[name].is_local and record["version"] is not None:
            self._monitor.version.labels(name).set(record["version"])
        return json.dumps(record, ensure_ascii=False) + "\n"


def _parse(connection: HTTPConnection, method: str) -> tuple[str, Target]:
    # Still quoted, so that a model's name may hold any character.
    path = connection.scope["raw_path"].decode("latin-1")
    parts = _PATH.fullmatch(path)
    if not parts or method != {":stream": "WebSocket", "": "GET", "/metadata": "GET"}.get(parts["action"], "POST"):
        raise Failure(f"Malformed request: {method} {path}")
    if not parts["name"]:
        raise Failure("Missing model name in request.")
    version, label = int(parts["version"]) if parts["version"] else None, parts["label"] and unquote(parts["label"])
    return unquote(parts["name"]), Target(version, label, parts["action"])


def _threshold(connection: HTTPConnection) -> float | None:
    text = connection.query_params.get("threshold")
    try:
        return None if text is None else fraction(text)
    except ArgumentTypeError as error:
        raise Failure(f"The threshold {error}.") from None


def _caller(connection: HTTPConnection) -> str:
    return connection.client.host if connection.client else "-"


def _gone() -> Failure:
    return Failure("The caller has gone.", StatusCode.CANCELLED)


def _json(body: bytes, status: int = 200, headers: Mapping[str, str] | None = None) -> Response:
    return Response(body, status, headers, "application/json")


def _refusal(failure: Any) -> Response:
    headers = {401: {"WWW-Authenticate": "Bearer"}, 429: {"Retry-After": "1"}}.get(failure.http_status)
    return _json(f"{json.dumps({'error': str(failure)})}\n".encode(), failure.http_status, headers)
