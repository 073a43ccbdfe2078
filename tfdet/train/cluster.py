"""The processes and devices that train one run together. One process on its own is a cluster of one."""

import json
import os
import re
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from itertools import count, pairwise
from typing import TYPE_CHECKING, Annotated, Any, Literal

import numpy as np
from pydantic import BaseModel, Field, ValidationError

from tfdet import runtime
from tfdet.core.console import say, warn
from tfdet.core.errors import Error

if TYPE_CHECKING:
    import tensorflow as tf

# The strategy numbers its own groups from 1.
_GROUP, _VOTE = 1 << 20, 1 << 30
_WORKER_ERROR = re.compile(r"Worker \d+ stopped: .*")
_Job = Literal["chief", "worker"]


class Stopped(KeyboardInterrupt):
    """Every worker has left off at the same step, because one of them got a signal."""


class _Task(BaseModel):
    type: _Job
    index: Annotated[int, Field(ge=0)] = 0


class _Config(BaseModel):
    cluster: dict[_Job, list[Annotated[str, Field(pattern=r"^\S+:\d+$")]]]
    task: _Task


class Cluster:
    """Every worker must call `gather`, `gather_bytes`, `first` and `leave` at the same points."""

    def __init__(self, index: int = 0, size: int = 1, strategy: "tf.distribute.Strategy | None" = None) -> None:
        self.index, self.size, self.is_chief = index, size, index == 0
        self._strategy, self._keys = strategy, count(_VOTE + 1)

    def strategy(self, batch_size: int) -> "tf.distribute.Strategy":
        """One that gives each of its devices at least one image."""
        import tensorflow as tf

        if self._strategy is not None:
            if len(set(counts := self.gather(len(self._strategy.extended.worker_devices)))) > 1:
                raise Error(f"The workers have {counts} devices. Give each the same number, with CUDA_VISIBLE_DEVICES.")
            if batch_size < (devices := self._strategy.num_replicas_in_sync):
                raise Error(f"train.batch_size={batch_size} is too few images for {devices} devices. Raise it.")
            return self._strategy
        local = tf.config.list_logical_devices("GPU") or tf.config.list_logical_devices("CPU")
        if batch_size < len(local):
            warn(f"train.batch_size={batch_size} has work for only {batch_size} of {len(local)} devices. Raise it.")
        used = local[:batch_size]
        return tf.distribute.MirroredStrategy(used) if len(used) > 1 else tf.distribute.get_strategy()

    def share(self, total: int) -> range:
        """This worker's slice of `range(total)`."""
        return range(total * self.index // self.size, total * (self.index + 1) // self.size)

    def first(self, value: Any) -> Any:
        """The first worker's value that is not None. While all are None, it is quick enough for every step."""
        if self.size > 1 and self._sum(np.array([value is not None], np.int32), _VOTE)[0]:
            return next(each for each in self.gather(value) if each is not None)
        return value

    def gather(self, value: Any) -> list[Any]:
        """Each worker's value, which must be one that JSON can hold."""
        return [json.loads(each) for each in self.gather_bytes(json.dumps(value).encode())]

    def gather_bytes(self, message: bytes) -> list[bytes]:
        """An all-gather by all-reduce: each worker fills its own slice of a row of zeros, and the rows are summed."""
        if self.size == 1:
            return [message]
        lengths = self._sum(np.eye(self.size, dtype=np.int64)[self.index] * len(message), next(self._keys))
        ends = [0, *np.cumsum(lengths)]
        row = np.zeros(ends[-1] // 8 + 1, np.int64)
        row.view(np.uint8)[ends[self.index] : ends[self.index + 1]] = np.frombuffer(message, np.uint8)
        whole = self._sum(row, next(self._keys)).view(np.uint8)
        return [whole[start:end].tobytes() for start, end in pairwise(ends)]

    def leave(self) -> None:
        """Wait until every worker has had its answer to the last exchange.

        One that exits may cut off the answer to this exchange, which nobody needs.
        """
        import tensorflow as tf

        with suppress(tf.errors.OpError):
            self.first(None)

    def _sum(self, values: np.ndarray, key: int) -> np.ndarray:
        """A key is bound to one shape. The strategy's own `reduce` would wait for the GPUs."""
        import tensorflow as tf

        with tf.device("CPU:0"):
            return tf.raw_ops.CollectiveReduceV2(
                input=values,
                group_size=self.size,
                group_key=_GROUP,
                instance_key=key,
                ordering_token=[],
                merge_op="Add",
                final_op="Id",
            ).numpy()


@contextmanager
def joined() -> Iterator[Cluster]:
    """The cluster that `TF_CONFIG` describes. If one worker fails, all do, and with its message."""
    index, addresses = place(os.environ.get("TF_CONFIG", ""))
    if len(addresses) < 2:
        yield Cluster()
        return
    runtime.start()
    import tensorflow as tf

    # Private: nothing public tells the other workers of a failure.
    from tensorflow.python.eager.context import context

    say(f"Worker {index} of 0 to {len(addresses) - 1}, at {addresses[index]}, is waiting for the others.")
    try:
        cluster = Cluster(index, len(addresses), tf.distribute.MultiWorkerMirroredStrategy())
    except tf.errors.OpError as error:
        raise Error(f"{addresses[index]} cannot join the workers in TF_CONFIG: {_first_line(error)}") from error
    try:
        yield cluster
        cluster.leave()
    except Stopped:
        cluster.leave()
        raise
    except BaseException as error:
        if isinstance(error, tf.errors.OpError) and (found := _WORKER_ERROR.search(error.message)):
            raise Error(found[0]) from error
        # Unless they are told, the others wait for ever for a worker that has left in good order.
        with suppress(tf.errors.OpError):
            message = f"Worker {index} stopped: {str(error) or type(error).__name__}"
            context().report_error_to_cluster(tf.errors.ABORTED, message.encode(errors="backslashreplace").decode())
        errors = tf.errors  # The last is what a cut link gives.
        if isinstance(
            error, errors.UnavailableError | errors.AbortedError | errors.CancelledError | errors.DeadlineExceededError
        ):
            raise Error(f"Another worker is gone. Start them all again to resume. ({_first_line(error)})") from error
        raise


def place(config: str) -> tuple[int, list[str]]:
    """From the text of `TF_CONFIG`: this worker's number, and every worker's address, the chief's first."""
    if config.strip() in ("", "{}"):
        return 0, []
    try:
        parsed = _Config.model_validate_json(config)
    except ValidationError as error:
        first = error.errors()[0]
        raise Error(": ".join(["TF_CONFIG", *map(str, first["loc"]), first["msg"]])) from None
    task, chiefs = parsed.task, parsed.cluster.get("chief", [])
    addresses = chiefs + parsed.cluster.get("worker", [])
    if task.index >= len(parsed.cluster.get(task.type, [])):
        raise Error(f"TF_CONFIG: the task is {task.type} {task.index}, which is not in the cluster. They count from 0.")
    if len(chiefs) > 1 or len(set(addresses)) < len(addresses):
        raise Error("TF_CONFIG: the cluster may have only one chief, and no address twice.")
    return task.index + len(chiefs) * (task.type == "worker"), addresses


def _first_line(error: "tf.errors.OpError") -> str:
    """Without the trail of ops and workers that passed it on."""
    return re.sub(r"\{\{.*?\}\}", "", error.message.rpartition("aborted by: ")[2]).strip().partition("\n")[0]
