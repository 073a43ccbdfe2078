"""Opening ports, and saying where the model is."""

import errno
import socket
from typing import NamedTuple
from urllib.parse import quote

from tfdet.core.errors import Error

LOOPBACK = "127.0.0.1"
EVERYWHERE = "0.0.0.0"


class Ports(NamedTuple):
    host: str
    grpc: int
    rest: int


def listen(host: str, port: int, flag: str) -> socket.socket:
    """A listening socket. `flag` is the option that chose the port."""
    try:
        listener = socket.create_server((host, port), family=socket.AF_INET6 if ":" in host else socket.AF_INET)
    except (OSError, TypeError) as error:
        if getattr(error, "errno", None) == errno.EADDRINUSE:
            raise Error(f"Port {port} is in use. Stop what is using it, or choose another with {flag}.") from None
        raise Error(f"Cannot listen on {endpoint(host, port)}: {error}. Check --host and {flag}.") from None
    # Connections inherit this. Without it a reply's body waits 40 ms for its headers to be acknowledged.
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener


def endpoint(host: str, port: int) -> str:
    return f"[{host}]:{port}" if ":" in host else f"{host}:{port}"


def free(ports: Ports) -> Ports:
    """The same with any 0 settled, unless one is in use."""
    with listen(ports.host, ports.grpc, "--port") as first, listen(ports.host, ports.rest, "--rest-api-port") as second:
        return Ports(ports.host, first.getsockname()[1], second.getsockname()[1])


def rest_address(name: str, ports: Ports) -> str:
    return f"http://{_reached_at(ports.host, ports.rest)}/v1/models/{quote(name, safe='')}"


def print_addresses(name: str, ports: Ports, *, with_grpc: bool = True) -> None:
    """On standard output, REST first, for a script to read."""
    over_grpc = f"\ngrpc://{_reached_at(ports.host, ports.grpc)}/{quote(name, safe='')}"
    print(rest_address(name, ports) + over_grpc * with_grpc, flush=True)


def _reached_at(host: str, port: int) -> str:
    return endpoint({EVERYWHERE: LOOPBACK, "::": "::1"}.get(host, host), port)
