"""Calling a served model over REST or gRPC. Only gRPC imports TensorFlow, because its official stubs do."""

import math
import os
import re
from collections.abc import Mapping

from tfdet.client import served
from tfdet.client.address import Address, parse_address
from tfdet.client.caller import TOKEN_VARIABLE, Caller, Connection
from tfdet.client.errors import Unreachable
from tfdet.client.served import ServedModel, ServedVideo
from tfdet.core.errors import Error

__all__ = ["ServedModel", "ServedVideo", "Unreachable", "connect"]


def connect(
    url: str, *, timeout: float = 60.0, retries: int = 3, headers: Mapping[str, str] | None = None
) -> ServedModel | ServedVideo:
    """The model at `http(s)://HOST:PORT/v1/models/NAME` or `grpc(s)://HOST:PORT/NAME`, perhaps with `/versions/N`.

    Each request has `timeout` seconds, its retries included; one with frames has that for every ten of them. It is
    sent again, at most `retries` times, when the connection fails or the server is busy. Raises `Unreachable` unless
    the model answers now.
    """
    if not isinstance(timeout, int | float) or not 0 < timeout < math.inf:
        raise Error(f"timeout must be a number of seconds above 0, not {timeout!r}.")
    if not isinstance(retries, int) or retries < 0:
        raise Error(f"retries must be a whole number from 0, not {retries!r}.")
    address = parse_address(url)
    caller = Caller(address, open_connection(address, headers), timeout, retries)
    try:
        return served.served(caller)
    except BaseException:
        caller.close()
        raise


def open_connection(address: Address, headers: Mapping[str, str] | None = None) -> Connection:
    """Unless they or the address have credentials, `headers` gain the token that is in the environment."""
    sent = _checked({} if headers is None else headers)
    if (token := os.environ.get(TOKEN_VARIABLE, "").strip()) and address.login is None:
        sent = _checked({"authorization": f"Bearer {token}"}) | sent
    if address.scheme.startswith("grpc"):
        from tfdet import runtime

        runtime.start()
        from tfdet.client.rpc import GrpcConnection

        return GrpcConnection(address, sent)
    from tfdet.client.rest import RestConnection

    return RestConnection(address, sent)


def _checked(headers: Mapping[str, str]) -> dict[str, str]:
    """In lower case, as gRPC wants them. No value is shown, since it may be a secret."""
    if not isinstance(headers, Mapping):
        raise Error(f"headers must map names to values, and is {type(headers).__name__}.")
    for name, value in headers.items():
        is_text = isinstance(name, str) and isinstance(value, str)
        if not (is_text and re.fullmatch(r"[\w.-]+", name, re.ASCII) and value.isascii() and value.isprintable()):
            raise Error(f"The header {name!r:.60} needs a plain name, and one line of ASCII text as its value.")
    return {name.lower(): value.strip() for name, value in headers.items()}
