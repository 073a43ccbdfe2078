"""The model server: somebody else's, or a `tfdet serve` of our own. Either way it watches the folder of versions."""

import subprocess
import threading
import time
from functools import lru_cache

from tfdet import api
from tfdet.client.address import parse_address
from tfdet.client.errors import CallFailed
from tfdet.client.rest import RestConnection
from tfdet.core.errors import Error
from tfdet.serve.ports import LOOPBACK, listen
from tfdet.studio.commands import STOPPED, Commands, why_it_ended
from tfdet.studio.folder import MODEL_NAME, Folder

LOAD_SECONDS = 600
START_SECONDS = 120
_POLL_SECONDS = 0.2
_STATUS_SECONDS = 5


class Server:
    """Safe to share between threads."""

    def __init__(self, folder: Folder, commands: Commands, address: str | None, port: int) -> None:
        """Without an `address`, a server is started on `port` when it is first needed."""
        self._folder, self._commands = folder, commands
        self._port = None
        if address is None:
            with listen(LOOPBACK, port, "--rest-api-port") as listener:
                self._port = listener.getsockname()[1]
            address = f"http://{LOOPBACK}:{self._port}/v1/models/{MODEL_NAME}"
        # As given it may hold a password, which `self.address` never shows.
        self.address, self._given = parse_address(address), address.strip().removesuffix(":predict").rstrip("/")
        if self.address.scheme == "grpc" or self.address.version is not None:
            raise Error("--served needs a REST address without a version: http://HOST:8501/v1/models/NAME.")
        self._connection = RestConnection(self.address)
        self._lock = threading.Lock()
        self._process: subprocess.Popen | None = None
        self._silent_since: float | None = time.monotonic()
        self.detector = lru_cache(maxsize=1)(self._detector)

    def close(self) -> None:
        self._connection.close()

    @property
    def is_starting(self) -> bool:
        """Whether it has yet to give its first answer, and may well do so."""
        since = self._silent_since
        return since is not None and time.monotonic() - since < START_SECONDS

    def ready(self, version: int) -> api.Detector:
        """For a caller who is waiting. A server that is starting is waited for."""
        while (fault := self.fault(version)) is not None:
            if not self.is_starting or self._commands.closed.wait(_POLL_SECONDS):
                raise Error(f"{self.address} does not report version {version} available: {fault.rstrip('.')}.")
        return self.detector(version)

    def fault(self, version: int) -> str | None:
        """None if the server reports that version available, and otherwise what it says."""
        return self._ask(version)[0]

    def wait_for(self, version: int) -> None:
        deadline = time.monotonic() + LOAD_SECONDS
        while True:
            self.keep_running()
            fault, is_final = self._ask(version)
            if fault is None:
                return
            is_final |= version < (self._folder.history().live or 0)  # No server goes back to an older one.
            if is_final or time.monotonic() > deadline:
                advice = "" if is_final else f" Is it running, and does it watch {self._folder.served}?"
                raise Error(f"{self.address} did not load version {version}: {fault.rstrip('.')}.{advice}")
            if self._commands.closed.wait(_POLL_SECONDS):
                raise Error(STOPPED)

    def keep_running(self) -> None:
        """Start our own server. If it has died, say why; the next call starts it again."""
        log = self._folder.server_log
        with self._lock:
            if self._port is not None and self._process is None:
                log.unlink(missing_ok=True)
                ports = ("--host", LOOPBACK, "--port", 0, "--rest-api-port", self._port)
                self._silent_since = time.monotonic()
                self._process = self._commands.start(log, "serve", self._folder.served, *ports)
            if self._process is not None and (status := self._process.poll()) is not None:
                self._process = None
                raise Error(f"The model server stopped. {why_it_ended('serve', status, log)}")

    def _ask(self, version: int) -> tuple[str | None, bool]:
        """The fault, and whether the server has given up."""
        try:
            state, problem = self._connection.state(version, 1 if self.is_starting else _STATUS_SECONDS)
        except CallFailed as failure:
            if failure.code not in ("UNAVAILABLE", "DEADLINE_EXCEEDED"):
                self._silent_since = None
            return failure.detail or "no answer", False
        if state != "LOADING":
            self._silent_since = None
        return None if state == "AVAILABLE" else problem or f"its state is {state}", state == "END"

    def _detector(self, version: int) -> api.Detector:
        """Pinned, so that a prediction never bears the name of another version than its own."""
        return api.load(f"{self._given}/versions/{version}")
