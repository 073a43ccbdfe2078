"""From the command's flags to one round, or to a running backend."""

import os
import threading
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager, suppress
from pathlib import Path
from typing import Literal, NamedTuple

import uvicorn
from filelock import Timeout

from tfdet.client.address import is_local
from tfdet.core.console import say, warn
from tfdet.core.errors import Error
from tfdet.core.images import find_images
from tfdet.serve.ports import EVERYWHERE, LOOPBACK, endpoint, listen
from tfdet.studio import SECRET_VARIABLE, TOKEN_VARIABLE, prelabels, web
from tfdet.studio.backend import Backend
from tfdet.studio.commands import Commands
from tfdet.studio.folder import Folder
from tfdet.studio.label_studio import LabelStudio, web_address
from tfdet.studio.project import Project
from tfdet.studio.rounds import Rounds
from tfdet.studio.server import Server
from tfdet.studio.training import Training
from tfdet.studio.uploads import upload
from tfdet.studio.zero_shot import ZeroShot

# A backend takes the training lock for a moment when it starts.
LOCK_SECONDS = 5
_GRACE_SECONDS = 3


class Request(NamedTuple):
    """The command's flags."""

    label_studio: str
    project: str
    out: Path
    images: Path | None
    classes: Sequence[str]
    served: str | None
    rest_api_port: int
    host: str
    port: int
    url: str | None
    keep: int
    once: bool
    prelabel: bool
    overrides: Sequence[str]
    recipe: str | None = None
    browser_url: str | None = None
    browser_label_studio: str | None = None


def launch(request: Request) -> int:
    if request.once:
        return once(request)
    with suppress(KeyboardInterrupt), running(request):
        threading.Event().wait()
    return 0


def once(request: Request) -> int:
    """A round that is rejected has not failed."""
    # A backend on the same folder may have the usual port.
    with _opened(request._replace(rest_api_port=0)) as rounds:
        with _alone(rounds.folder, "training", "A round is already running"):
            rounds.recover()
            failed = rounds.run().state == "failed"
        with suppress(Error):  # If Label Studio is down, the round has said so.
            rounds.announce()
        if not failed:
            prelabels.refresh(rounds.project, rounds.folder, rounds.server)
        elif request.prelabel:
            ZeroShot(rounds.project, rounds.folder, rounds.commands).refresh()
    return int(failed)


@contextmanager
def running(request: Request) -> Iterator[Backend]:
    """A backend that answers and works until the block ends. Its address is printed on standard output."""
    host = request.host.strip("[]")
    for flag, address in (("--url", request.url), ("--browser-url", request.browser_url)):
        if address is not None:
            web_address(address, flag)
    with ExitStack() as stack:
        folder = Folder(request.out)
        secret = folder.secret()
        stack.enter_context(_alone(folder, "backend", "A backend is already running"))
        listener = stack.enter_context(listen(host, request.port, "--port"))
        rounds = stack.enter_context(_opened(request))
        here = "http://" + endpoint({EVERYWHERE: LOOPBACK, "::": "::1"}.get(host, host), listener.getsockname()[1])
        zero_shot = ZeroShot(rounds.project, rounds.folder, rounds.commands) if request.prelabel else None
        with folder.editing() as history:
            history.page = request.browser_url or here
        backend = Backend(rounds, (request.url or here).rstrip("/"), secret, zero_shot)
        config = uvicorn.Config(
            web.application(backend), log_level="error", ws="none", timeout_graceful_shutdown=_GRACE_SECONDS
        )
        config.load()
        server = uvicorn.Server(config)
        thread = threading.Thread(target=server.run, args=([listener],), daemon=True)
        thread.start()
        stack.callback(thread.join, 2 * _GRACE_SECONDS)
        stack.callback(setattr, server, "should_exit", True)
        stack.enter_context(backend.working())

        if host in (EVERYWHERE, "::") or not is_local(host):
            warn("the secret travels as plain text. Beyond a private network, put an HTTPS gateway in front.")
        source = SECRET_VARIABLE if os.environ.get(SECRET_VARIABLE) else folder.secret_file
        say(f"Connected to {rounds.project.address}. The status page takes any name, and the password in {source}.")
        print(here, flush=True)
        yield backend


@contextmanager
def _opened(request: Request) -> Iterator[Rounds]:
    """Everything that can be checked is, before anything changes in Label Studio."""
    training = Training(request.recipe, request.overrides)
    images = find_images(request.images) if request.images else []
    if request.images and not images:
        raise Error(f"{request.images} holds no images.")
    folder, token = Folder(request.out), os.environ.get(TOKEN_VARIABLE, "").strip()
    with (
        closing(LabelStudio(request.label_studio, token, request.browser_label_studio)) as studio,
        closing(Commands()) as commands,
        closing(Server(folder, commands, request.served, request.rest_api_port)) as server,
    ):
        before = folder.history()
        project = Project.open(studio, request.project, request.classes, [before], may_create=not before.rounds)
        folder.claim(project.identity, request.project, project.shown_version)
        if images:
            upload(project, images)
        with folder.editing() as history:
            history.prelabelled = None  # Tasks may have been added since.
        yield Rounds(project, folder, server, commands, training, request.keep)


@contextmanager
def _alone(folder: Folder, job: Literal["backend", "training"], fault: str) -> Iterator[None]:
    try:
        held = folder.lock(job).acquire(timeout=LOCK_SECONDS)
    except Timeout:
        raise Error(f"{fault} in {folder.path}.") from None
    with held:
        yield
