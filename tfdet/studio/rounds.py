"""One round: fetch, train, export, compare, and perhaps go live."""

import traceback
from dataclasses import dataclass
from functools import partial
from typing import Any

from tfdet.core.console import say
from tfdet.core.errors import Error
from tfdet.core.files import read_json, write_text
from tfdet.studio import snapshot, versions
from tfdet.studio.commands import STOPPED, Commands
from tfdet.studio.folder import Folder
from tfdet.studio.history import Round, Scores, now
from tfdet.studio.project import Project
from tfdet.studio.review import write_review
from tfdet.studio.server import Server
from tfdet.studio.training import Training

_MOST_PROBLEMS = 20


class _Stopped(Exception):
    """Somebody has asked for the round to stop."""


@dataclass(frozen=True)
class Rounds:
    """`keep` is how many runs and versions to keep."""

    project: Project
    folder: Folder
    server: Server
    commands: Commands
    training: Training
    keep: int

    def recover(self) -> None:
        """Close what a process that died left open. The caller holds the training lock."""
        for round in self.folder.history().rounds:
            if round.state == "running":
                self._note(round.number, STOPPED, state="failed")
        with self.folder.lock("publishing"):
            versions.withdraw_unconfirmed(self.folder)

    def run(self) -> Round:
        """Whatever goes wrong ends as the round's message. The caller holds the training lock."""
        with self.folder.editing() as history:
            number = len(history.rounds) + 1
            history.rounds.append(Round(number=number))
            history.queued = False
        try:
            today = self._fetch(number)
            self._train(number)
            self._judge(number, today)
        except _Stopped:
            self._note(number, "Stopped on request.", state="stopped", ended=now())
        except Exception as error:
            self._note(number, explain(error), state="failed", ended=now())
        with self.folder.lock("publishing"):
            versions.prune_rounds(self.folder, self.keep)
            versions.prune_versions(self.folder, self.keep)
        return self.folder.history().round(number)

    def announce(self) -> str:
        """Start Training says "Request Sent!" whatever we answer, so the news goes in the project's description."""
        with self.folder.lock("writing"):
            self.project.note(news := self.folder.history().news)
        return news

    def stop(self, number: int) -> None:
        """It ends within seconds, in whichever process is running it."""
        with self.folder.editing() as history:
            if history.running is None or history.running.number != number:
                raise Error(f"Round {number} is not running.")
            history.running.stopping = True

    def promote(self, number: int) -> int:
        """By hand, whatever its scores. A round may be training meanwhile."""
        with self.folder.lock("publishing"):
            version = versions.promote(self.folder, self.server, number)
            versions.prune_versions(self.folder, self.keep)
        say(f"The model of round {number} is live as version {version}.")
        return version

    def _check(self, number: int) -> None:
        if self.commands.closed.is_set():
            raise Error(STOPPED)
        if self.folder.history().round(number).stopping:
            raise _Stopped

    def _command(self, number: int, *words: object) -> None:
        self.commands.run(self.folder.log(number), *words, check=partial(self._check, number))

    def _fetch(self, number: int) -> snapshot.Snapshot:
        def tell(message: str) -> None:
            self._check(number)
            self._update(number, message=message)

        self._note(number, "Fetching the labels")
        problems: list[str] = []
        try:
            today = snapshot.take(self.project, self.folder, self.training.settings, tell, problems)
        finally:
            write_text(self.folder.log(number), "".join(f"{problem}\n" for problem in problems))
            more = [f"and {len(problems) - _MOST_PROBLEMS:,} more, in the log"] * (len(problems) > _MOST_PROBLEMS)
            self._update(number, problems=problems[:_MOST_PROBLEMS] + more)
        self._update(number, train_images=len(today.train), val_images=len(today.val), classes=list(today.classes))
        return today

    def _train(self, number: int) -> None:
        folder, history = self.folder, self.folder.history()
        words: list[object] = ["--data", folder.data, "--train-split", "train", "--val-split", "val"]
        words += ["--out", folder.run(number), "--export", folder.export(number)]
        live, init = history.live_round, None
        if live and self.training.can_start_from(folder.run(live.number)):
            init = folder.run(live.number)
            self._note(number, f"Training, from version {history.live}")
        else:
            self._note(number, f"Training {'a new' if live else 'the first'} model")
        self._command(number, *self.training.words(words, init))
        self._update(number, has_model=True)

    def _judge(self, number: int, today: snapshot.Snapshot) -> None:
        self._note(number, "Scoring")
        scores = self._review(number, today)
        self._update(number, scores=scores)
        while True:
            before = self.folder.history()
            live = before.live_round
            rival = live and self._score(number, live, today, self.folder.export(live.number))
            with self.folder.lock("publishing"):
                if self.folder.history().live != before.live:
                    continue  # Somebody promoted another by hand, so that is the one to beat.
                self._update(number, rival=before.live, rival_scores=rival)
                figures = f"AP {scores.AP:.3f}" + (
                    f", against {rival.AP:.3f} for version {before.live}" if rival else ""
                )
                if rival and scores.AP < rival.AP:
                    return self._note(number, f"{figures}, which stays live.", state="rejected", ended=now())
                self._check(number)  # Once a server has seen the version, it is too late to stop.
                self._note(number, "Waiting for the server to load it")
                version = versions.promote(self.folder, self.server, number)
                return self._note(number, f"{figures}. Went live as version {version}.", state="promoted", ended=now())

    def _review(self, number: int, today: snapshot.Snapshot) -> Scores:
        """The scores, the report and the suspects all come from one pass of the export, which is what is served."""
        folder, round = self.folder, self.folder.history().round(number)
        file, check = folder.round(number) / "found.json", partial(self._check, number)
        try:
            found = self.commands.predict(
                folder.log(number), folder.export(number), folder.data / "images", file, "--threshold=0", check=check
            )
            scores = self._score(number, round, today, "--detections", file)
        finally:
            file.unlink(missing_ok=True)
        try:
            write_review(self.project, folder, round, today, found.records)
        except Exception as error:  # The model is no worse for that.
            self._update(number, problems=[*round.problems, f"Its report was not finished: {explain(error)}"])
        return scores

    def _score(self, number: int, model: Round, today: snapshot.Snapshot, *source: object) -> Scores:
        """A class that the model lacks scores 0."""
        if today.val_classes.isdisjoint(model.classes):
            return Scores(AP=0, AP50=0, per_class=dict.fromkeys(sorted(today.val_classes), 0))
        file = self.folder.round(number) / f"scores-{model.number}.json"
        self._command(number, "evaluate", *source, "--data", self.folder.data, "--split", "val", "--json", file)
        found = read_json(file)
        per_class = {name: row["AP"] for name, row in found["per_class"].items() if row["AP"] is not None}
        return Scores(AP=found["AP"], AP50=found["AP50"], per_class=per_class)

    def _note(self, number: int, message: str, **fields: Any) -> None:
        self._update(number, message=message, **fields)
        say(f"Round {number}{' failed' if fields.get('state') == 'failed' else ''}: {message}")

    def _update(self, number: int, **fields: Any) -> None:
        with self.folder.editing() as history:
            history.update(number, **fields)


def explain(error: Exception) -> str:
    """For the status page. What is not a mistake of the user's is a fault of ours, and its trace is printed."""
    if isinstance(error, Error | OSError):
        return str(error)
    traceback.print_exception(error)
    return f"An unexpected {type(error).__name__}: {error}"
