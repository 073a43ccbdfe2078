"""The built-in server's life: load, open both ports, watch the folder, finish the open requests and stop."""

import signal
import threading
import time
from contextlib import ExitStack, suppress
from pathlib import Path

import uvicorn

from tfdet.core.console import say
from tfdet.core.errors import Error
from tfdet.serve import rest, rpc
from tfdet.serve.model import Model
from tfdet.serve.ports import endpoint, listen, print_addresses

POLL_SECONDS = 1.0
GRACE_SECONDS = 30


def run(base: Path, host: str, port: int, rest_port: int) -> None:
    # A script's background job starts with SIGINT ignored.
    signal.signal(signal.SIGINT, signal.default_int_handler)
    with ExitStack() as stack:
        model = Model(base)
        stack.callback(model.close)
        listener = stack.enter_context(listen(host, rest_port, "--rest-api-port"))
        grpc_server = rpc.new_server(model)
        try:
            port = grpc_server.add_insecure_port(endpoint(listener.getsockname()[0], port))
        except RuntimeError:
            raise Error(f"Cannot listen on {endpoint(host, port)}. Choose another port with --port.") from None
        config = uvicorn.Config(
            rest.application(model),
            log_level="error",
            lifespan="off",
            ws="none",
            # Longer than clients keep an idle connection, so that none is closed under a request.
            timeout_keep_alive=120,
            timeout_graceful_shutdown=GRACE_SECONDS,
        )
        config.load()
        rest_server = uvicorn.Server(config)
        # Off the main thread, uvicorn leaves the signals alone.
        rest_thread = threading.Thread(target=rest_server.run, args=([listener],), daemon=True)
        rest_thread.start()
        grpc_server.start()

        with suppress(KeyboardInterrupt):
            say(f"Serving {model.name}, version {model.version}. New versions are picked up; Ctrl-C stops.")
            print_addresses(model.name, host, port, listener.getsockname()[1])
            while True:
                time.sleep(POLL_SECONDS)
                model.refresh()
        say("Stopping once the open requests are answered.")
        deadline = time.monotonic() + GRACE_SECONDS
        rest_server.should_exit = True
        grpc_server.stop(GRACE_SECONDS).wait()
        # A long clip may outlast this. Closing the model then ends its run.
        rest_thread.join(max(deadline - time.monotonic(), 0))
