"""The built-in server's life: load, open the ports, watch the folders, finish the open requests and stop."""

import signal
import threading
import time
from collections.abc import Mapping, Sequence
from contextlib import ExitStack, suppress
from pathlib import Path
from socket import socket
from typing import TYPE_CHECKING

import uvicorn

from tfdet import runtime
from tfdet.client.address import Address, parse_address
from tfdet.core.console import say, warn
from tfdet.serve.endpoint import Endpoint, Target
from tfdet.serve.gateway import Upstream
from tfdet.serve.limits import Limits
from tfdet.serve.monitor import Monitor
from tfdet.serve.ports import Ports, listen, print_addresses, rest_address
from tfdet.serve.status import Failure
from tfdet.serve.web import Web

if TYPE_CHECKING:
    from tfdet.serve.local import Local

POLL_SECONDS = 1.0
GRACE_SECONDS = 30


def run(
    bases: Sequence[Path], upstreams: Sequence[Sequence[Address]], ports: Ports, limits: Limits, token: str | None
) -> None:
    """Each of `upstreams` is the replicas of one model. Only `bases` get gRPC, and only they need TensorFlow."""
    # A script's background job starts with SIGINT ignored.
    signal.signal(signal.SIGINT, signal.default_int_handler)
    monitor = Monitor()
    with ExitStack() as stack:
        listener = stack.enter_context(listen(ports.host, ports.rest, "--rest-api-port"))
        ports = ports._replace(rest=listener.getsockname()[1])
        loaded = {base.name: _load(base, ports, limits, monitor, stack) for base in bases}
        passed_on = {replicas[0].name: Upstream(replicas) for replicas in upstreams}
        if loaded:
            from tfdet.serve import rpc

            grpc_server, port = rpc.start(loaded, listener.getsockname()[0], ports.grpc, limits, token, monitor)
            ports = ports._replace(grpc=port)
        endpoints: Mapping[str, Endpoint] = {**loaded, **passed_on}
        rest_server, rest_thread = _start(Web(endpoints, limits, token, monitor), listener, limits)
        with suppress(KeyboardInterrupt):
            for name, local in loaded.items():
                say(f"Serving {name}, version {local.model.version}. New versions are picked up; Ctrl-C stops.")
                print_addresses(name, ports)
            for name, upstream in passed_on.items():
                print_addresses(name, ports, with_grpc=False)
                _greet(upstream)
            while True:
                time.sleep(POLL_SECONDS)
                for local in loaded.values():
                    local.model.refresh_once_settled()
        say("Stopping once the open requests are answered.")
        deadline = time.monotonic() + GRACE_SECONDS
        rest_server.should_exit = True
        if loaded:
            grpc_server.stop(GRACE_SECONDS).wait()
        # A long clip may outlast this. Closing the model then ends its run.
        rest_thread.join(max(deadline - time.monotonic(), 0))


def _load(base: Path, ports: Ports, limits: Limits, monitor: Monitor, stack: ExitStack) -> "Local":
    runtime.start()
    from tfdet.serve.local import Local
    from tfdet.serve.model import Model

    model = Model(base)
    stack.callback(model.close)
    monitor.version.labels(model.name).set_function(lambda: model.version)
    return Local(model, parse_address(rest_address(model.name, ports)), limits, monitor)


def _greet(upstream: Upstream) -> None:
    """It may well be started before the servers behind it."""
    try:
        upstream.rest(Target(None, None, ""), None)
        say(f"Passing calls on to {upstream.name}; Ctrl-C stops.")
    except Failure as failure:
        warn(f"{upstream.name} does not answer yet: {failure}")


def _start(web: Web, listener: socket, limits: Limits) -> tuple[uvicorn.Server, threading.Thread]:
    config = uvicorn.Config(
        web.application(),
        log_level="error",
        lifespan="off",
        ws="websockets-sansio",
        ws_max_size=limits.body_bytes(is_clip=False),
        # Frames are compressed already.
        ws_per_message_deflate=False,
        # Longer than clients keep an idle connection, so that none is closed under a request.
        timeout_keep_alive=120,
        timeout_graceful_shutdown=GRACE_SECONDS,
    )
    config.load()
    server = uvicorn.Server(config)
    # Off the main thread, uvicorn leaves the signals alone.
    thread = threading.Thread(target=server.run, args=([listener],), daemon=True)
    thread.start()
    return server, thread
