"""What can go wrong in a call, apart from the image."""

from tfdet.core.errors import Error


class Unreachable(Error):
    """The server is down, too slow or without that model. Another image would fare no better."""


class NotServed(Unreachable):
    """The server answers, but has no such model or version."""


class VersionGone(NotServed):
    """A clip or a stream has lost the version that it began on."""


class CallFailed(Exception):
    """One attempt at a request failed. `code` is the name of a gRPC status code, whichever protocol was used."""

    def __init__(self, code: str, detail: str) -> None:
        super().__init__(detail)
        self.code = code
        self.detail = detail
