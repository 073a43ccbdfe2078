"""Checking the models and the ports, and choosing the server."""

import os
import shutil
from collections import Counter, defaultdict
from collections.abc import Sequence
from pathlib import Path

from tfdet.client.address import Address, is_local
from tfdet.core.console import say, warn
from tfdet.core.errors import Error
from tfdet.core.words import some
from tfdet.runs.exports import is_version, versions
from tfdet.serve import TOKEN_VARIABLE
from tfdet.serve.limits import Limits
from tfdet.serve.model_server import PROGRAM, become_model_server
from tfdet.serve.ports import EVERYWHERE, LOOPBACK, Ports, free


def serve(
    folders: Sequence[Path], addresses: Sequence[Address], host: str | None, port: int, rest_port: int, limits: Limits
) -> None:
    """Serve until a signal arrives. A model's name is that of its folder. Addresses with one name are replicas."""
    bases, upstreams = list(map(_checked, folders)), defaultdict(list)
    for address in addresses:
        upstreams[address.name].append(address)
    for name, count in Counter([*(base.name for base in bases), *upstreams]).items():
        if count > 1:
            raise Error(f"Two of the models are named {name}. Rename a folder.")
    if bases and port == rest_port != 0:
        raise Error(f"--port and --rest-api-port are both {port}. gRPC and REST need a port each.")
    token = os.environ.get(TOKEN_VARIABLE, "").strip() or None
    program = shutil.which(PROGRAM)
    obstacles = {
        "is not on PATH": not program,
        f"cannot listen on {host} alone": host not in (None, EVERYWHERE),
        "cannot pass calls on": bool(addresses),
        "cannot ask for a token": token is not None,
        "has no such limits": limits != Limits(),
    }
    why = next((why for why, holds in obstacles.items() if holds), None)
    if program and why is None:
        become_model_server(program, bases, Ports(EVERYWHERE, port, rest_port))

    ports = Ports((host or LOOPBACK).strip("[]"), port, rest_port)
    if bases:
        free(ports)  # Found out now, a busy port does not cost the user a wait for the model.
        say(f"{PROGRAM} {why}, so this is tfdet's built-in server; see docs/reference/deployment.md.")
    if token is None and (ports.host in (EVERYWHERE, "::") or not is_local(ports.host)):
        warn(f"anyone who can reach {ports.host} can call the model. Set {TOKEN_VARIABLE} to ask for a token.")
    from tfdet.serve.builtin import run

    run(bases, list(upstreams.values()), ports, limits, token)


def _checked(folder: Path) -> Path:
    if not folder.is_dir():
        raise Error(f"{folder} is not a folder. `tfdet export RUN --to export/NAME` makes one to serve.")
    if not versions(folder):
        if is_version(folder):
            raise Error(f"{folder} is a single version. Give the folder that holds the numbered versions, export/NAME.")
        models = [str(inner) for inner in sorted(folder.iterdir()) if versions(inner)]
        remedy = f"Give one of: {some(models)}." if models else "`tfdet export RUN --to export/NAME` publishes one."
        raise Error(f"{folder} holds no numbered version to serve. {remedy}")
    base = Path(os.path.abspath(folder))
    if not base.name.isprintable():
        raise Error(f"{base.name!r} cannot be a model's name in an address. Rename the folder.")
    return base
