"""Requests to one Label Studio. Nothing here follows a redirect, or an address in a task, to another host."""

import re
from collections.abc import Iterator
from itertools import count
from typing import Any
from urllib.parse import unquote

import httpx

from tfdet.client.address import is_local
from tfdet.core.errors import Error
from tfdet.studio import TOKEN_VARIABLE

PAGE_SIZE = 100
_TIMEOUT = 300
# Label Studio may put its public address, which need not be ours for it, before these.
_FILE = re.compile(r"(?:https?://[^?#]*?)?(?:/[^?#]*?)??/((?:data/upload|data/local-files|storage-data/uploaded)/.+)")


class Unavailable(Error):
    """Label Studio is down, or refuses the token. Another request would fare no better."""


class NotFound(Error):
    """Label Studio has no such thing."""


class LabelStudio:
    """Safe to share between threads. `token` is a personal access token or a legacy one."""

    def __init__(self, address: str, token: str, browser_address: str | None = None) -> None:
        url = web_address(address, "--label-studio")
        # Checked here, because httpx would quote a bad header in its message.
        if not re.fullmatch(r"[!-~]+", token):
            raise Error(f"Set {TOKEN_VARIABLE} to the token that Label Studio shows under Account & Settings.")
        self.address = str(url).rstrip("/")
        self.browser_address = str(web_address(browser_address or address, "--browser-label-studio")).rstrip("/")
        self._personal_token = token if token.count(".") == 2 else None
        self._authorization = None if self._personal_token else f"Token {token}"
        # Given a transport, httpx takes no proxy from the environment.
        self._http = httpx.Client(timeout=_TIMEOUT, transport=httpx.HTTPTransport() if is_local(url.host) else None)

    def close(self) -> None:
        self._http.close()

    def call(self, method: str, route: str, **arguments: Any) -> Any:
        """The JSON reply from /api/ROUTE."""
        return self._json(self._request(method, f"api/{route}", **arguments))

    def tasks(self, project: int, *fields: str) -> Iterator[dict[str, Any]]:
        """Every task, oldest first, with its `id`, its `data` and these `fields`."""
        # Naming the fields makes a page several times faster. The names apply inside an annotation too.
        include = ",".join(["id", "data", *fields, "result", "was_cancelled", "ground_truth"])
        query = {"project": project, "page_size": PAGE_SIZE, "fields": "all", "include": include, "resolve_uri": False}
        received = 0
        for page in count(1):
            reply = self.call("GET", "tasks/", params=query | {"page": page})
            yield from reply["tasks"]
            # Its pages may be set to be shorter than we ask for.
            received += len(reply["tasks"])
            if received >= reply["total"] or not reply["tasks"]:
                return

    def file(self, stated: object) -> bytes:
        """The upload, or the file in local storage, that a task names."""
        # Where it keeps uploads in S3 or MinIO, a task has only the key.
        address = re.sub(r"^(?=upload/[0-9]+/)", "/data/", stated) if isinstance(stated, str) else ""
        found = _FILE.fullmatch(address) if address.isprintable() else None
        if not found or ".." in unquote(found[1].partition("?")[0]).split("/"):
            raise Error(f"{str(stated)[:200]!r} is neither an upload nor in local storage, so it is not fetched.")
        return self._request("GET", found[1]).content

    def _request(self, method: str, path: str, **arguments: Any) -> httpx.Response:
        response = None
        if self._authorization:
            response = self._send(method, path, headers={"Authorization": self._authorization}, **arguments)
        # What a personal token is traded for lasts only minutes.
        if self._personal_token and (response is None or response.status_code == 401):
            response = self._send("POST", "api/token/refresh/", json={"refresh": self._personal_token})
            if response.is_success:
                self._authorization = f"Bearer {self._json(response)['access']}"
                response = self._send(method, path, headers={"Authorization": self._authorization}, **arguments)
        assert response is not None
        if response.is_success:
            return response
        status = response.status_code
        if status == 401:
            hint = "" if self._personal_token else " Legacy tokens are off by default: use a personal access token."
            raise Unavailable(f"{self.address} refuses the token in {TOKEN_VARIABLE}.{hint}")
        kind = NotFound if status == 404 else Unavailable if status in (429, 502, 503, 504) else Error
        raise kind(f"{self.address}/{path} answered {status} {response.reason_phrase}{_detail(response)}.")

    def _send(self, method: str, path: str, **arguments: Any) -> httpx.Response:
        try:
            return self._http.request(method, f"{self.address}/{path}", **arguments)
        except httpx.InvalidURL as error:
            raise Error(f"{path[:200]!r} cannot be fetched: {error}.") from None
        except httpx.RequestError as error:
            raise Unavailable(f"{self.address}: {error or 'no answer'}. Is Label Studio running there?") from None

    def _json(self, response: httpx.Response) -> Any:
        try:
            return response.json()
        except ValueError:
            raise Unavailable(f"{self.address} does not answer as Label Studio does. Give its home page.") from None


def web_address(text: str, flag: str) -> httpx.URL:
    try:
        url = httpx.URL(text)
    except httpx.InvalidURL:
        url = httpx.URL()
    if url.scheme not in ("http", "https") or not url.host or url.userinfo or url.query or url.fragment:
        raise Error(f"{flag} needs an address such as http://HOST:PORT, without a password or a query.")
    return url


def _detail(response: httpx.Response) -> str:
    try:
        reply = dict(response.json())
    except (TypeError, ValueError):
        return ""
    detail = reply.get("validation_errors") or reply.get("detail")
    return f": {str(detail)[:500].rstrip('.')}" if detail else ""
