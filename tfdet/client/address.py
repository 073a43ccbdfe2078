"""Reading the address of a served model."""

import ipaddress
import re
from dataclasses import dataclass, replace
from urllib.parse import unquote, urlsplit

from tfdet.core.errors import Error

_MODEL = r"/(?P<name>[^/:]+)(?:/versions/(?P<version>[0-9]{1,18}))?"
_REST = re.compile(rf"(?P<model>.*/v1/models{_MODEL})(?::predict|:detect|/)?")
_GRPC = re.compile(rf"(?P<model>{_MODEL})/?")
_PATHS = {"http": _REST, "https": _REST, "grpc": _GRPC, "grpcs": _GRPC}


@dataclass(frozen=True)
class Address:
    """`server` is HOST:PORT as it was written, and `path` leads to the model. `login` is a name and a password."""

    scheme: str
    server: str
    path: str
    name: str
    version: int | None
    is_local: bool
    login: tuple[str, str] | None

    def __str__(self) -> str:
        return f"{self.scheme}://{self.server}{self.path}"

    def at(self, version: int | None) -> str:
        """The same model's address with this version in place of any of its own."""
        model = str(self) if self.version is None else str(self).rpartition("/versions/")[0]
        return model if version is None else f"{model}/versions/{version}"

    def pinned(self, version: int) -> "Address":
        return replace(self, path=urlsplit(self.at(version)).path, version=version)


def parse_address(url: str) -> Address:
    malformed = Error(
        f"{re.sub(r'//[^/]*@', '//', url)} is not the address of a model. Write it as "
        "http://HOST:8501/v1/models/NAME or grpc://HOST:8500/NAME, followed by /versions/N to choose a version."
    )
    try:
        parts = urlsplit(url.strip())
        port = parts.port
        path = _PATHS[parts.scheme].fullmatch(parts.path)
        (parts.hostname or "").encode("idna")
    except (KeyError, ValueError):
        raise malformed from None
    if not path or not parts.hostname or parts.query or parts.fragment:
        raise malformed
    if parts.scheme.startswith("grpc") and (port is None or parts.username is not None):
        raise malformed
    return Address(
        scheme=parts.scheme,
        server=parts.netloc.rpartition("@")[2],
        path=path["model"],
        name=unquote(path["name"]),
        version=int(path["version"]) if path["version"] else None,
        is_local=is_local(parts.hostname),
        login=(unquote(parts.username), unquote(parts.password or "")) if parts.username else None,
    )


def is_local(host: str) -> bool:
    """Whether a call to `host` stays on this machine, where no proxy could follow it."""
    try:
        address = ipaddress.ip_address(host)
    except ValueError:
        return host == "localhost" or host.endswith(".localhost")
    return address.is_loopback or address.is_unspecified
