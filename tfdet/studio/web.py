"""The backend's routes: Label Studio's protocol, and the status page with its buttons."""

import base64
import io
import secrets
from collections import Counter
from collections.abc import Awaitable, Callable
from pathlib import Path
from typing import Any, TypeVar
from urllib.parse import quote

from pydantic import BaseModel, ValidationError
from starlette.applications import Starlette
from starlette.concurrency import run_in_threadpool
from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import FileResponse, HTMLResponse, JSONResponse, Response
from starlette.routing import Route

from tfdet.core.detections import as_record
from tfdet.core.errors import Error
from tfdet.core.images import open_upright
from tfdet.core.words import tally
from tfdet.draw.boxes import draw_record, enlarged
from tfdet.runs.folder import REPORT
from tfdet.studio import prelabels, status
from tfdet.studio.backend import Backend
from tfdet.studio.project import version_name
from tfdet.studio.rounds import explain

Handler = Callable[..., Response]
M = TypeVar("M", bound=BaseModel)

# A browser sends the secret with any request to us, but another site's page cannot send these types.
_POSTED_TYPES = ("application/json", "application/octet-stream")
_HEADERS = {"Cache-Control": "no-store", "X-Content-Type-Options": "nosniff", "X-Frame-Options": "DENY"}
_PICTURE_SIDE = 1400


class _Setup(BaseModel):
    """`project` is `ID.TIMESTAMP`. The request also holds its creator's token, which is never read."""

    project: str


class _Task(BaseModel):
    id: int
    data: dict[str, Any]


class _Predict(_Setup):
    tasks: list[_Task]


class _Project(BaseModel):
    id: int


class _Event(BaseModel):
    action: str
    project: _Project | None = None


def application(backend: Backend) -> Starlette:
    routes = _Routes(backend)
    table: list[tuple[str, str, Handler]] = [
        ("POST", "/setup", routes.setup),
        ("POST", "/predict", routes.predict),
        ("POST", "/webhook", routes.webhook),
        ("GET", "/", routes.page),
        ("POST", "/rounds", routes.train),
        ("GET", "/rounds/{number:int}/report", routes.report),
        ("GET", "/rounds/{number:int}/log", routes.log),
        ("GET", "/rounds/{number:int}/suspects", routes.suspects),
        ("POST", "/rounds/{number:int}/stop", routes.stop),
        ("POST", "/rounds/queued/stop", routes.unqueue),
        ("POST", "/rounds/{number:int}/promote", routes.promote),
        ("POST", "/try", routes.try_picture),
    ]
    guarded = [Route(path, _guarded(handler, backend.secret), methods=[method]) for method, path, handler in table]
    return Starlette(routes=[Route("/health", _health), *guarded])


async def _health(_: Request) -> Response:
    return JSONResponse({"status": "UP"})


def _guarded(handler: Handler, secret: str) -> Callable[[Request], Awaitable[Response]]:
    """Check the secret, run `handler` on a thread with the body and the path's fields, and turn failures into JSON."""

    async def endpoint(request: Request) -> Response:
        try:
            if not secrets.compare_digest(_password(request), secret.encode()):
                challenge = {"WWW-Authenticate": 'Basic realm="tfdet studio"'}
                raise HTTPException(401, "Give the backend's secret as the password, with any name.", challenge)
            kind = request.headers.get("content-type", "").partition(";")[0].strip().lower()
            if request.method == "POST" and kind not in _POSTED_TYPES:
                raise HTTPException(415, f"The Content-Type must be {' or '.join(_POSTED_TYPES)}.")
            response = await run_in_threadpool(handler, await request.body(), **request.path_params)
        except HTTPException as error:
            response = JSONResponse({"error": error.detail}, error.status_code, error.headers)
        except (Error, OSError) as error:
            response = JSONResponse({"error": explain(error)}, 409)
        response.headers.update(_HEADERS)
        return response

    return endpoint


def _password(request: Request) -> bytes:
    scheme, _, login = request.headers.get("authorization", "").partition(" ")
    try:
        return base64.b64decode(login).partition(b":")[2] if scheme.lower() == "basic" else b""
    except ValueError:
        return b""


def _read(kind: type[M], body: bytes) -> M:
    try:
        return kind.model_validate_json(body)
    except ValidationError as error:
        first = error.errors()[0]
        raise HTTPException(400, f"{'.'.join(map(str, first['loc'])) or 'The body'}: {first['msg']}.") from None


def _kept(path: Path, lack: str) -> Response:
    if not path.is_file():
        raise HTTPException(404, f"{lack}: it made none, or it has been pruned.")
    return FileResponse(path)


class _Routes:
    def __init__(self, backend: Backend) -> None:
        self._backend, self._rounds = backend, backend.rounds
        self._project, self._folder, self._server = backend.rounds.project, backend.rounds.folder, backend.rounds.server

    def setup(self, body: bytes) -> Response:
        self._check_project(_read(_Setup, body).project)
        return JSONResponse({"model_version": version_name(self._folder.history().live)})

    def predict(self, body: bytes) -> Response:
        """A list of predictions for each task, which is empty until a model is live."""
        request = _read(_Predict, body)
        self._check_project(request.project)
        if (live := self._folder.history().live) is None:
            return JSONResponse({"results": [[] for _ in request.tasks]})
        form = self._project.form()
        self._server.ready(live)
        results = [prelabels.predict(self._project, form, self._server, live, vars(task)) for task in request.tasks]
        return JSONResponse({"results": results})

    def webhook(self, body: bytes) -> Response:
        event = _read(_Event, body)
        if event.action != "START_TRAINING":
            return JSONResponse({})
        self._check_project(str(event.project and event.project.id))
        return self.train(body)

    def train(self, _: bytes) -> Response:
        with self._folder.editing() as history:
            history.queued = True
        return JSONResponse({"queued": True}, 202)

    def unqueue(self, _: bytes) -> Response:
        with self._folder.editing() as history:
            history.queued = False
        return JSONResponse({"queued": False})

    def stop(self, _: bytes, number: int) -> Response:
        self._rounds.stop(number)
        return JSONResponse({"stopping": True}, 202)

    def promote(self, _: bytes, number: int) -> Response:
        return JSONResponse({"version": self._rounds.promote(number)})

    def page(self, _: bytes) -> Response:
        return HTMLResponse(status.render(self._backend).encode(errors="backslashreplace"))

    def report(self, _: bytes, number: int) -> Response:
        return _kept(self._folder.run(number) / REPORT, f"Round {number} has no report")

    def suspects(self, _: bytes, number: int) -> Response:
        return _kept(self._folder.suspects(number).with_suffix(".html"), f"Round {number} has no suspects")

    def log(self, _: bytes, number: int) -> Response:
        if not (path := self._folder.log(number)).is_file():
            raise HTTPException(404, f"Round {number} has no log.")
        return Response(path.read_bytes(), media_type="text/plain")  # Read at once, since it may be growing.

    def try_picture(self, body: bytes) -> Response:
        if (live := self._folder.history().live) is None:
            raise Error("No model is live yet.")
        picture, detector = open_upright(body), self._server.ready(live)
        (found,) = detector.detect(body)
        picture.thumbnail((_PICTURE_SIDE, _PICTURE_SIDE))
        file = io.BytesIO()
        draw_record(enlarged(picture), as_record(found, "picture"), detector.classes).save(file, "JPEG", quality=90)
        counts = tally(Counter(found.labels))
        words = f"Version {live} found {counts or f'nothing that reaches its threshold, {detector.threshold:g}'}."
        return Response(file.getvalue(), media_type="image/jpeg", headers={"X-Found": quote(words)})

    def _check_project(self, stated: str) -> None:
        if stated.partition(".")[0] != str(self._project.id):
            raise Error(f"This backend is for project {self._project.id}. Start another for each project.")
