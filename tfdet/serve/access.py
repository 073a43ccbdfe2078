"""The optional bearer token."""

import hmac

from grpc import StatusCode

from tfdet.serve.status import Failure


def check_token(token: str | None, authorization: str | None) -> None:
    scheme, _, given = (authorization or "").partition(" ")
    if token and not (scheme.lower() == "bearer" and hmac.compare_digest(given.strip().encode(), token.encode())):
        raise Failure("This server wants the header `Authorization: Bearer TOKEN`.", StatusCode.UNAUTHENTICATED)
