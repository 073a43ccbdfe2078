"""The work that goes on between requests: a thread trains, and others keep the tasks pre-labelled."""

import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress

from filelock import Timeout

from tfdet.core.console import warn
from tfdet.studio import prelabels
from tfdet.studio.rounds import Rounds, explain
from tfdet.studio.survey import Surveyor
from tfdet.studio.zero_shot import MODEL, ZeroShot

ZERO_SHOT = f"Pre-labelling with {MODEL}"
POLL_SECONDS = 0.5
RETRY_SECONDS = 15.0
# Its polls ask Label Studio, and its retries may start a large download again.
ZERO_SHOT_PAUSES = (5.0, 300.0)
_JOIN_SECONDS = 5


class Backend:
    """`address` is where Label Studio finds it. `troubles` holds the last failure of each thread, until it recovers."""

    def __init__(self, rounds: Rounds, address: str, secret: str, zero_shot: ZeroShot | None) -> None:
        self.rounds, self.address, self.secret, self.zero_shot = rounds, address, secret, zero_shot
        self.surveyor = Surveyor(rounds.project, rounds.folder)
        self._noted = ""
        self.troubles: dict[str, str] = {}
        self._has_recovered = False
        self._connected_as: int | None = None

    @contextmanager
    def working(self) -> Iterator[None]:
        """Connect to the project, for which the web server must be answering, and work until the block ends."""
        self._connect(self.rounds.folder.history().live)
        pauses = POLL_SECONDS, RETRY_SECONDS
        jobs = [("Training", self._train, *pauses), ("Pre-labelling", self._keep_up, *pauses)]
        jobs += [("Counting the labels", self.surveyor.refresh, *pauses), ("Telling Label Studio", self._note, *pauses)]
        if self.zero_shot is not None:
            jobs.append((ZERO_SHOT, self.zero_shot.refresh, *ZERO_SHOT_PAUSES))
        threads = [threading.Thread(target=self._repeat, args=job, daemon=True) for job in jobs]
        try:
            for thread in threads:
                thread.start()
            yield
        finally:
            self.rounds.commands.close()
            for thread in threads:
                thread.join(_JOIN_SECONDS)

    def _repeat(self, name: str, job: Callable[[], None], poll: float, retry: float) -> None:
        closed, pause, said = self.rounds.commands.closed, 0.0, ""
        while not closed.wait(pause):
            try:
                job()
                self.troubles.pop(name, None)
                pause, said = poll, ""
            except Exception as error:
                if not closed.is_set() and said != (message := explain(error)):
                    self.troubles[name] = said = message
                    warn(f"{name} will be tried again: {message}")
                pause = retry

    def _train(self) -> None:
        history = self.rounds.folder.history()
        if self._has_recovered and not history.queued and not history.running:
            return
        # While a `--once` is training, the request waits its turn.
        with suppress(Timeout), self.rounds.folder.lock("training").acquire(blocking=False):
            self.rounds.recover()
            self._has_recovered = True
            if self.rounds.folder.history().queued:
                self.rounds.run()

    def _keep_up(self) -> None:
        rounds = self.rounds
        if (live := rounds.folder.history().live) is not None:
            self.troubles.pop(ZERO_SHOT, None)  # It is not needed any more.
            rounds.server.keep_running()
            if live != self._connected_as:
                self._connect(live)
            prelabels.refresh(rounds.project, rounds.folder, rounds.server)

    def _note(self) -> None:
        if self.rounds.folder.history().news != self._noted:
            self._noted = self.rounds.announce()

    def _connect(self, version: int | None) -> None:
        with self.rounds.folder.lock("writing"):
            self.rounds.project.connect(self.address, self.secret, version)
        self._connected_as = version
