"""tfdet's other commands as child processes, so that one which runs out of memory takes nothing else down."""

import os
import subprocess
import sys
import threading
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

from tfdet.core.errors import Error
from tfdet.core.results import Results, read_results
from tfdet.studio import SECRET_VARIABLE, TOKEN_VARIABLE

PROGRAM = (sys.executable, "-m", "tfdet.studio.child")
STOPPED = "tfdet studio was stopped before the round ended."
_GRACE_SECONDS, _CHECK_SECONDS = 5, 0.25

Check = Callable[[], None]
"""Called now and then during a long wait, which it ends by raising."""


def _go_on() -> None:
    pass


class Commands:
    """Safe to share between threads. Once closed, it has no children and starts none."""

    def __init__(self) -> None:
        self.closed = threading.Event()
        self._lock = threading.Lock()
        self._children: list[subprocess.Popen] = []
        # Nothing is ever written to this pipe. The children see its end when this process ends, however it does.
        self._lifeline, self._held_end = (open(end, mode) for end, mode in zip(os.pipe(), ("rb", "wb"), strict=True))  # noqa: SIM115

    def start(self, log: Path, *words: object) -> subprocess.Popen:
        """All its output is added to `log`."""
        environment = {name: os.environ[name] for name in os.environ.keys() - {TOKEN_VARIABLE, SECRET_VARIABLE}}
        log.parent.mkdir(parents=True, exist_ok=True)
        with self._lock, log.open("ab") as output:
            if self.closed.is_set():
                raise Error(STOPPED)
            command = [*PROGRAM, *map(str, words)]
            child = subprocess.Popen(command, stdin=self._lifeline, stdout=output, stderr=output, env=environment)
            self._children = [*(other for other in self._children if other.poll() is None), child]
        return child

    def run(self, log: Path, *words: object, check: Check = _go_on) -> None:
        child = self.start(log, *words)
        try:
            while child.poll() is None:
                check()
                with suppress(subprocess.TimeoutExpired):
                    child.wait(_CHECK_SECONDS)
        finally:
            _end([child])
        if child.returncode:
            raise Error(STOPPED if self.closed.is_set() else why_it_ended(str(words[0]), child.returncode, log))

    def predict(
        self, log: Path, model: object, images: Path, file: Path, *flags: str, check: Check = _go_on
    ) -> Results:
        """The results, which stay in `file`. A bad image is among their problems."""
        try:
            self.run(log, "predict", model, images, "--json", file, *flags, check=check)
        except Error:
            if self.closed.is_set() or not file.exists():
                raise
        results = read_results(file)
        if any(problem.kind == "not-tried" for problem in results.problems):
            raise Error(f"`tfdet predict {model}` was interrupted.")
        return results

    def close(self) -> None:
        with self._lock:
            self.closed.set()
        _end(self._children)
        self._lifeline.close()
        self._held_end.close()


def _end(children: list[subprocess.Popen]) -> None:
    for child in children:
        child.terminate()
    for child in children:
        try:
            child.wait(_GRACE_SECONDS)
        except subprocess.TimeoutExpired:
            child.kill()
            child.wait()


def last_lines(log: Path, most: int) -> list[str]:
    return log.read_text(encoding="utf-8", errors="replace").splitlines()[-most:] if log.exists() else []


def why_it_ended(verb: str, status: int, log: Path) -> str:
    """The command's own message, if it left one."""
    lines = last_lines(log, 10)
    _, found, message = "\n".join(["", *lines]).rpartition("\nerror: ")
    if found:
        return message
    if status < 0:
        return f"`tfdet {verb}` was ended by signal {-status}. The system sends 9 when memory runs out."
    return f"`tfdet {verb}` ended with status {status}: {lines[-1] if lines else 'it said nothing'}"
