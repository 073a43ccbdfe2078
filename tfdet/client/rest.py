"""Predict over REST, in column form, on connections that are kept open."""

import json
import ssl
import time
from base64 import b64decode, b64encode
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any

import httpx

from tfdet.client.address import Address
from tfdet.client.caller import Reply
from tfdet.client.errors import CallFailed, Unreachable

_CODES = {
    400: "INVALID_ARGUMENT",
    401: "UNAUTHENTICATED",
    403: "UNAUTHENTICATED",
    404: "NOT_FOUND",
    413: "OUT_OF_RANGE",
    429: "RESOURCE_EXHAUSTED",
    502: "UNAVAILABLE",
    503: "UNAVAILABLE",
    504: "DEADLINE_EXCEEDED",
}


class RestConnection:
    def __init__(self, address: Address, headers: Mapping[str, str] | None = None) -> None:
        self._address = address
        try:
            httpx.URL(str(address))  # A bad one is refused now, and not at the first call.
            self._client = httpx.Client(
                auth=address.login,
                headers={"Content-Type": "application/json", **(headers or {})},
                # Given a transport, httpx takes no proxy from the environment.
                transport=httpx.HTTPTransport() if address.is_local else None,
            )
        except (httpx.InvalidURL, ImportError, OSError, ValueError) as error:
            raise Unreachable(
                f"{address}: {error}. Check the address, and any proxy or certificate variables."
            ) from None

    def call(self, signature: str, inputs: Mapping[str, Sequence[bytes]], version: int | None, timeout: float) -> Reply:
        reply = self._ask(f"{self._address.at(version)}:predict", _request_body(signature, inputs), timeout)
        with _reading():
            # The server leaves out the name of a sole output.
            outputs = reply["outputs"] if isinstance(reply["outputs"], dict) else {"": reply["outputs"]}
            for name in (name for name in outputs if name.endswith("_bytes")):
                outputs[name] = [b64decode(value["b64"]) for value in outputs[name]]
            return Reply(outputs, None)

    def forward(self, version: int | None, action: str, body: bytes | None, timeout: float) -> bytes:
        """Another client's request, and the reply as it comes."""
        return self._fetch(self._address.at(version) + action, body, timeout)

    def latest_version(self, timeout: float) -> int:
        reply = self._ask(f"{self._address.at(None)}/metadata", None, timeout)
        with _reading():
            return int(reply["model_spec"]["version"])

    def state(self, version: int, timeout: float) -> tuple[str, str]:
        reply = self._ask(self._address.at(version), None, timeout)
        with _reading():
            (entry,) = reply["model_version_status"]
            return str(entry["state"]), str(dict(entry.get("status") or {}).get("error_message") or "")

    def _ask(self, url: str, content: bytes | None, timeout: float) -> dict[str, Any]:
        return _as_mapping(self._fetch(url, content, timeout))

    def _fetch(self, url: str, content: bytes | None, timeout: float) -> bytes:
        status, body = self._send(url, content, timeout)
        if status != 200:
            detail = _as_mapping(body).get("error") or f"HTTP {status} {httpx.codes.get_reason_phrase(status)}"
            raise CallFailed(_CODES.get(status, "UNKNOWN"), str(detail))
        return body

    def _send(self, url: str, content: bytes | None, timeout: float) -> tuple[int, bytes]:
        method = "GET" if content is None else "POST"
        deadline = time.monotonic() + timeout
        chunks = []
        try:
            with self._client.stream(method, url, content=content, timeout=timeout) as response:
                for chunk in response.iter_bytes():
                    # httpx limits each wait, so a reply that trickles in would never time out.
                    if time.monotonic() > deadline:
                        raise httpx.ReadTimeout("")
                    chunks.append(chunk)
        except httpx.ConnectTimeout:
            raise CallFailed("UNAVAILABLE", "") from None
        except httpx.TimeoutException:
            raise CallFailed("DEADLINE_EXCEEDED", "") from None
        except httpx.RequestError as error:
            if _is_about_tls(error):
                advice = "Does the server speak HTTPS? For a private authority, set SSL_CERT_FILE"
                raise CallFailed("UNKNOWN", f"{error}. {advice}") from None
            raise CallFailed("UNAVAILABLE", str(error) or "the connection was lost") from None
        return response.status_code, b"".join(chunks)

    def close(self) -> None:
        self._client.close()


def _as_mapping(body: bytes) -> dict[str, Any]:
    try:
        return dict(json.loads(body))
    except (TypeError, ValueError):
        return {}


@contextmanager
def _reading() -> Iterator[None]:
    try:
        yield
    except (LookupError, TypeError, ValueError):
        raise CallFailed("UNKNOWN", "the reply is not that of a model server") from None


def _request_body(signature: str, inputs: Mapping[str, Sequence[bytes]]) -> bytes:
    """Joined by hand: base64 needs no escaping, and a JSON encoder would look at every character of it."""
    columns = (
        b'"%s":[%s]' % (name.encode(), b",".join(b'{"b64":"%s"}' % b64encode(value) for value in values))
        for name, values in inputs.items()
    )
    return b'{"signature_name":"%s","inputs":{%s}}' % (signature.encode(), b",".join(columns))


def _is_about_tls(error: BaseException | None) -> bool:
    """Whether the handshake was refused, as against cut short."""
    while error is not None and not isinstance(error, ssl.SSLError):
        error = error.__cause__ or error.__context__
    return error is not None and not isinstance(error, ssl.SSLEOFError)
