"""The backend's folder. All its state is here, so that a backend and a `--once` can work in it side by side."""

import os
import re
import secrets
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Literal

from filelock import BaseFileLock, FileLock
from pydantic import ValidationError

from tfdet.core.errors import Error
from tfdet.core.files import read_json, replacing, write_json
from tfdet.core.outputs import check_output_folder
from tfdet.studio import SECRET_VARIABLE
from tfdet.studio.history import FORMAT, History

MODEL_NAME = "detector"


class Folder:
    def __init__(self, path: Path) -> None:
        self.path = path.absolute()
        self.data = self.path / "data"
        self.splits = self.path / "splits.json"
        self.served = self.path / "export" / MODEL_NAME
        self.server_log = self.path / "server.log"
        self.zero_shot_log = self.path / "zero-shot.log"
        self.secret_file = self.path / "secret"
        self._history = self.path / "history.json"
        check_output_folder(path)
        # Rounds empty and prune these, so they must not be the user's own.
        for taken in (self.data, self.splits, self.path / "rounds", self.served, self.server_log, self.zero_shot_log):
            if not self._history.exists() and (taken.is_file() or any(taken.glob("*"))):
                raise Error(f"{path} is not a folder of `tfdet studio`, but has {taken}. Choose another --out.")
        self.history()

    def claim(self, project: str, name: str, shown_version: int) -> None:
        """Task numbers and scores mean nothing in another project."""
        with self.editing() as history:
            if history.project not in (None, project) and history.rounds:
                raise Error(f"{self.path} belongs to {history.project}, and this is {project}. Choose another --out.")
            history.names = list(dict.fromkeys([*(history.names if history.project == project else ()), name]))
            history.project = project
            if not history.versions:
                history.inherited = max(history.inherited, shown_version)
        self.served.mkdir(parents=True, exist_ok=True)

    def round(self, number: int) -> Path:
        return self.path / "rounds" / str(number)

    def run(self, number: int) -> Path:
        return self.round(number) / "run"

    def suspects(self, number: int) -> Path:
        """Of the labels that the round had. Beside this list is a page of their pictures, ending in `.html`."""
        return self.run(number) / "suspects.json"

    def export(self, number: int) -> Path:
        """A round's own export, which no server looks at."""
        return self.round(number) / "export"

    def log(self, number: int) -> Path:
        return self.round(number) / "log.txt"

    def lock(
        self, job: Literal["backend", "training", "publishing", "prelabels", "writing", "history"]
    ) -> BaseFileLock:
        """Excludes other threads and processes, and ends with its holder.

        `writing` is held for each change in Label Studio, whose SQLite database may refuse two at once.
        """
        return FileLock(self.path / "locks" / job)

    def history(self) -> History:
        stored = read_json(self._history) if self._history.exists() else {}
        if isinstance(stored, dict) and stored.get("format", FORMAT) != FORMAT:
            raise Error(f"{self._history} has format {stored['format']}, and this tfdet reads {FORMAT}. Upgrade tfdet.")
        if isinstance(stored, dict) and stored and stored.keys().isdisjoint(History.model_fields):
            raise Error(f"{self._history} is not the history of `tfdet studio`. Choose another --out.")
        try:
            return History.model_validate(stored)
        except ValidationError as error:
            raise Error(f"{self._history} is damaged: {error.errors()[0]['msg']}.") from None

    @contextmanager
    def editing(self) -> Iterator[History]:
        """The history, which is saved if the block succeeds."""
        with self.lock("history"):
            yield (history := self.history())
            write_json(self._history, history.model_dump(mode="json"))

    def secret(self) -> str:
        """From the environment, or else one that is made once and kept here."""
        secret = os.environ.get(SECRET_VARIABLE) or kept_secret(self.secret_file)
        if not re.fullmatch(r"[!-~]{8,}", secret):
            source = SECRET_VARIABLE if os.environ.get(SECRET_VARIABLE) else self.secret_file
            raise Error(f"{source} must be 8 or more ASCII characters, without spaces.")
        return secret


def kept_secret(path: Path) -> str:
    """What the file holds. It is made if need be, for its owner's eyes only."""
    if not path.exists():
        with replacing(path) as temporary:
            temporary.touch(0o600)
            temporary.write_text(secrets.token_hex(16) + "\n")
    return path.read_text(errors="replace").strip()
