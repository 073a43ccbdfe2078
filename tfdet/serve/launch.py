"""Checking the folder and the ports, and choosing the server."""

import os
import shlex
import shutil
from pathlib import Path

from tfdet import runtime
from tfdet.client.address import is_local
from tfdet.core.console import say, warn
from tfdet.core.errors import Error
from tfdet.core.words import some
from tfdet.runs.exports import is_version, versions
from tfdet.serve import REST_TIMEOUT
from tfdet.serve.ports import EVERYWHERE, LOOPBACK, listen, print_addresses

PROGRAM = "tensorflow_model_server"


def serve(base: Path, host: str | None, port: int, rest_port: int) -> None:
    """Serve until a signal arrives. The model's name is that of the folder."""
    _check_folder(base)
    if port == rest_port != 0:
        raise Error(f"--port and --rest-api-port are both {port}. gRPC and REST need a port each.")
    base = Path(os.path.abspath(base))
    if not base.name.isprintable():
        raise Error(f"{base.name!r} cannot be a model's name in an address. Rename the folder.")
    program = shutil.which(PROGRAM)
    if program and host in (None, EVERYWHERE):
        _become_model_server(program, base, port, rest_port)

    host = (host or LOOPBACK).strip("[]")
    # Found out now, a busy port does not cost the user a wait for the model.
    _free_ports(host, port, rest_port)
    why = f"cannot listen on {host} alone" if program else "is not on PATH"
    say(f"{PROGRAM} {why}, so this is tfdet's built-in server, for development; see docs/reference/deployment.md.")
    if host == EVERYWHERE or host == "::" or not is_local(host):
        warn(f"anyone who can reach {host} can call the model: there is no authentication.")
    runtime.start()
    from tfdet.serve.builtin import run

    run(base, host, port, rest_port)


def _check_folder(base: Path) -> None:
    if not base.is_dir():
        raise Error(f"{base} is not a folder. `tfdet export RUN --to export/NAME` makes one to serve.")
    if versions(base):
        return
    if is_version(base):
        raise Error(f"{base} is a single version. Give the folder that holds the numbered versions, export/NAME.")
    models = [str(inner) for inner in sorted(base.iterdir()) if versions(inner)]
    remedy = f"Give one of: {some(models)}." if models else "`tfdet export RUN --to export/NAME` publishes one."
    raise Error(f"{base} holds no numbered version to serve. {remedy}")


def _free_ports(host: str, port: int, rest_port: int) -> tuple[int, int]:
    with listen(host, port, "--port") as first, listen(host, rest_port, "--rest-api-port") as second:
        return first.getsockname()[1], second.getsockname()[1]


def _become_model_server(program: str, base: Path, port: int, rest_port: int) -> None:
    """Replace this process, so that signals and the exit status are the server's own."""
    # The server itself carries on without REST when that port is busy, and takes 0 to mean "off".
    port, rest_port = _free_ports(EVERYWHERE, port, rest_port)
    words = [
        program,
        f"--port={port}",
        f"--rest_api_port={rest_port}",
        f"--model_name={base.name}",
        f"--model_base_path={base}",
        f"--rest_api_timeout_in_ms={REST_TIMEOUT * 1000}",
        # Batching would join different callers' frames into one clip.
        "--enable_batching=false",
        "--enable_profiler=false",
        # Retrying a version that fails to load would hold up every later one, roll-backs too, for five minutes.
        "--max_num_load_retries=0",
    ]
    runtime.choose_onednn()
    say(f"Running {shlex.join(words)}")
    warn(
        f"{PROGRAM} listens on every network interface, without authentication. "
        f"To serve this machine alone, add --host {LOOPBACK}, which uses the built-in server."
    )
    print_addresses(base.name, EVERYWHERE, port, rest_port)
    os.execv(program, words)
