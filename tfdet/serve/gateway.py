"""A model on other servers. Over REST this needs no TensorFlow."""

import json
from collections.abc import Callable, Sequence
from itertools import count
from typing import TypeVar

from grpc import StatusCode

from tfdet.client import open_connection
from tfdet.client.address import Address
from tfdet.client.caller import Connection, Inputs, Reply
from tfdet.client.errors import CallFailed
from tfdet.client.rest import RestConnection
from tfdet.serve import REST_TIMEOUT
from tfdet.serve.endpoint import Endpoint, Target
from tfdet.serve.status import Failure

T = TypeVar("T")


class Replicas:
    """A `Connection` that takes several in turn, and passes over one that is down or lacks the version."""

    def __init__(self, connections: Sequence[Connection]) -> None:
        self._connections, self._turns = connections, count()

    def ask(self, request: Callable[[Connection], T]) -> T:
        first = next(self._turns) % len(self._connections)
        *earlier, last = [*self._connections[first:], *self._connections[:first]]
        for connection in earlier:
            try:
                return request(connection)
            except CallFailed as failure:
                if failure.code not in ("UNAVAILABLE", "NOT_FOUND", "RESOURCE_EXHAUSTED"):
                    raise
        return request(last)

    def call(self, signature: str, inputs: Inputs, version: int | None, timeout: float) -> Reply:
        return self.ask(lambda replica: replica.call(signature, inputs, version, timeout))

    def latest_version(self, timeout: float) -> int:
        return self.ask(lambda replica: replica.latest_version(timeout))

    def close(self) -> None:
        for connection in self._connections:
            connection.close()


class Upstream(Endpoint):
    takes_clips = True

    def __init__(self, addresses: Sequence[Address]) -> None:
        self.replicas = Replicas([open_connection(address) for address in addresses])
        super().__init__(addresses[0], self.replicas)

    def rest(self, target: Target, body: bytes | None) -> bytes:
        def forward(replica: Connection) -> bytes:
            if isinstance(replica, RestConnection) and target.label is None:
                return replica.forward(target.version, target.action, body, REST_TIMEOUT)
            if target != Target(None, None, ""):
                message = "A gateway passes this on only to a REST address, and without a label."
                raise Failure(message, StatusCode.UNIMPLEMENTED)
            status = {"version": str(replica.latest_version(REST_TIMEOUT)), "state": "AVAILABLE"}
            return json.dumps({"model_version_status": [status]}).encode()

        try:
            return self.replicas.ask(forward)
        except CallFailed as failure:
            raise Failure(failure.detail or failure.code, StatusCode[failure.code]) from None
