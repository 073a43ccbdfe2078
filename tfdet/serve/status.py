"""How a request fails, in both protocols."""

from collections.abc import Iterable

from grpc import StatusCode

from tfdet.core.words import some

_HTTP = {
    StatusCode.INVALID_ARGUMENT: 400,
    StatusCode.FAILED_PRECONDITION: 400,
    StatusCode.OUT_OF_RANGE: 400,
    StatusCode.UNAUTHENTICATED: 401,
    StatusCode.NOT_FOUND: 404,
    StatusCode.RESOURCE_EXHAUSTED: 429,
    StatusCode.CANCELLED: 499,
    StatusCode.UNIMPLEMENTED: 501,
    StatusCode.UNAVAILABLE: 503,
    StatusCode.DEADLINE_EXCEEDED: 504,
}


class Failure(Exception):
    """Clients match on TensorFlow Serving's messages, so ours hold the same key phrases."""

    def __init__(self, message: str, code: StatusCode = StatusCode.INVALID_ARGUMENT) -> None:
        super().__init__(message)
        self.code = code
        self.http_status = _HTTP.get(code, 500)


class TooLarge(Failure):
    def __init__(self, message: str) -> None:
        super().__init__(message, StatusCode.OUT_OF_RANGE)
        self.http_status = 413


def no_such_model(name: str, version: int | None, served: Iterable[str], *, is_status: bool = False) -> Failure:
    wanted = f"Latest({name})" if version is None else f"Specific({name}, {version})"
    fault = f"Could not find any versions of model {name}" if is_status else f"Servable not found for request: {wanted}"
    return Failure(f"{fault}. This server has {some(served)}.", StatusCode.NOT_FOUND)
