"""The served model: its highest version, replaced only once the next is warm, and the answers to both protocols."""

import gc
import json
import threading
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import tensorflow as tf
from grpc import StatusCode
from tensorflow_serving.apis.get_model_metadata_pb2 import GetModelMetadataResponse, SignatureDefMap
from tensorflow_serving.apis.get_model_status_pb2 import GetModelStatusResponse

from tfdet.core.console import say, warn
from tfdet.core.errors import Error
from tfdet.core.pixel_limits import USUAL_PIXELS
from tfdet.core.refusals import PLACE, place_in
from tfdet.pipeline.decode import decode_now
from tfdet.runs.exports import DESCRIPTION_FILE, version_folders
from tfdet.runs.servable import WARM_UP_FILE, Servable
from tfdet.serve.status import Failure, no_such_model

DEFAULT_SIGNATURE = "serving_default"
_CODES = {code.value[0]: code for code in StatusCode}


@dataclass(frozen=True, eq=False)
class Version:
    number: int
    servable: Servable
    description: Mapping[str, Any]
    """What its `describe` says. Any other SavedModel has an empty one."""

    def run(
        self, signature: str, inputs: Mapping[str, np.ndarray], outputs: Sequence[str] | None, timeout: float | None
    ) -> dict[str, np.ndarray]:
        try:
            return self.servable.run(signature, inputs, outputs, timeout)
        except tf.errors.OpError as error:
            unnamed = isinstance(error, tf.errors.InvalidArgumentError) and not place_in(error.message)
            place = _bad_file(inputs, self.description.get("max_pixels", USUAL_PIXELS)) if unnamed else ""
            raise Failure(error.message + place, _CODES[error.error_code]) from None


def _bad_file(inputs: Mapping[str, np.ndarray], most: int) -> str:
    """Which of several files cannot be decoded, as a graph words it. A graph cannot say when a decoder itself fails."""
    files = inputs.get("images", inputs.get("frames"))
    if files is not None and files.ndim == 1 and len(files) > 1 and isinstance(files[0], bytes):
        for index, file in enumerate(files):
            try:
                decode_now(file, most=most)
            except tf.errors.OpError:
                return f" [{PLACE.format(index)}]"
    return ""


def _description(servable: Servable) -> dict[str, Any]:
    with suppress(tf.errors.OpError, LookupError, TypeError, ValueError):
        return dict(json.loads(servable.run("describe", {"request": np.array([b""], object)})["description"][0]))
    return {}


class _OnDisk(NamedTuple):
    number: int
    folder: Path
    sizes_and_times: dict[Path, tuple[int, int]]


class Model:
    """One thread calls `refresh` and `close`; any number may call the rest. `spec` is a ModelSpec with its name."""

    def __init__(self, base: Path) -> None:
        """Raises `Error` if the highest version cannot be loaded."""
        self.name = base.name
        self._base = base
        self._changed = threading.Condition()
        self._users: Counter[Version] = Counter()
        self._states: dict[int, dict[str, Any]] = {}
        self._tried = self._served = self._seen = self._newest()
        if self._tried is None:
            raise Error(f"{base} holds no numbered version to serve.")
        self._current = self._load(self._tried.number, self._tried.folder)
        self._set_state(self._current.number, "AVAILABLE")

    @property
    def version(self) -> int:
        return self._current.number

    @property
    def takes_clips(self) -> bool:
        return self._current.description.get("kind") == "video"

    def refresh_once_settled(self) -> None:
        """Files that have changed since the last call are still being copied."""
        before, self._seen = self._seen, self._newest()
        if before == self._seen:
            self.refresh()

    def refresh(self) -> None:
        """Move to the highest version if it loads. One that failed is tried again when its files change."""
        newest = self._newest()
        if newest is None or newest == self._tried:
            return
        self._tried = newest
        if newest != self._served:
            self._move_to(newest)
            # A graph is a cycle of objects, and holds copies of the weights. Left alone, several would pile up.
            gc.collect()

    def _move_to(self, newest: _OnDisk) -> None:
        old = self._current
        try:
            new = self._load(newest.number, newest.folder, must_be_whole=True)
        except Error as error:
            warn(f"{error}\nStill serving version {old.number}.")
            if newest.number != old.number:
                self._set_state(newest.number, "END", str(error))
            return
        with self._changed:
            self._current, self._served = new, newest
            self._set_state(old.number, "UNLOADING")
            self._set_state(new.number, "AVAILABLE")
            say(f"Now serving version {new.number}.")
            self._changed.wait_for(lambda: not self._users[old])
            del self._users[old]
        old.servable.close()
        if old.number != new.number:
            self._set_state(old.number, "END")

    def close(self) -> None:
        self._current.servable.close()

    @contextmanager
    def use(self, spec: Any) -> Iterator[Version]:
        """The version that `spec` asks for, which stays loaded until the block ends."""
        if spec.version_label:
            raise Failure(f"Unrecognized servable version label: {spec.version_label}")
        with self._changed:
            version = self._current
            if spec.HasField("version") and spec.version.value != version.number:
                raise no_such_model(self.name, spec.version.value, [f"version {version.number}"])
            self._users[version] += 1
        try:
            yield version
        finally:
            with self._changed:
                self._users[version] -= 1
                self._changed.notify()

    def status(self, spec: Any) -> GetModelStatusResponse:
        with self._changed:
            numbers = [spec.version.value] if spec.HasField("version") else sorted(self._states, reverse=True)
            if numbers[0] not in self._states:
                raise Failure(f"Could not find version {numbers[0]} of model {spec.name}", StatusCode.NOT_FOUND)
            return GetModelStatusResponse(model_version_status=[self._states[number] for number in numbers])

    def metadata(self, spec: Any) -> GetModelMetadataResponse:
        with self.use(spec) as version:
            reply = GetModelMetadataResponse(model_spec={"name": self.name, "version": {"value": version.number}})
            reply.metadata["signature_def"].Pack(SignatureDefMap(signature_def=version.servable.signatures))
            return reply

    def _newest(self) -> _OnDisk | None:
        """None while there is nothing to be read."""
        with suppress(OSError):
            if folders := version_folders(self._base):
                number, folder = max(folders.items())
                found = ((path, path.stat()) for path in folder.rglob("*") if path.is_file())
                return _OnDisk(number, folder, {path: (facts.st_size, facts.st_mtime_ns) for path, facts in found})
        return None

    def _load(self, number: int, folder: Path, must_be_whole: bool = False) -> Version:
        if self._states.get(number, {}).get("state") != "AVAILABLE":
            self._set_state(number, "LOADING")
        servable = None
        try:
            servable = Servable(folder)
            description = _description(servable)
            # The graph of one of tfdet's exports would load without these, had its copying broken off.
            for file in (DESCRIPTION_FILE, WARM_UP_FILE) if must_be_whole and "max_pixels" in description else ():
                if not (folder / file).is_file():
                    raise Error(f"{folder} has no {file}, so it is not whole yet.")
            servable.warm_up()
        except Exception as error:
            # Whatever is wrong with a new version, it must not take the old one down with it.
            if servable is not None:
                servable.close()
            raise error if isinstance(error, Error) else Error(f"{folder} cannot be loaded: {error}") from None
        return Version(number, servable, description)

    def _set_state(self, number: int, state: str, problem: str = "") -> None:
        status = {"error_code": "UNKNOWN" if problem else "OK", "error_message": problem}
        with self._changed:
            self._states[number] = {"version": number, "state": state, "status": status}
