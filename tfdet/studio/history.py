"""What the backend remembers of its rounds and versions: the content of `history.json`."""

from datetime import UTC, datetime
from typing import Any, Literal

from pydantic import BaseModel, Field

FORMAT = 1


def now() -> datetime:
    return datetime.now(UTC).replace(microsecond=0)


class Scores(BaseModel):
    """On one round's validation labels. `per_class` has each class's AP."""

    AP: float
    AP50: float
    per_class: dict[str, float] = {}


class Round(BaseModel):
    """`message` is what it is doing, or how it ended. `rival` is the live version that it was compared with.

    Any process may ask for it to be `stopping`, which the one that runs it notices.
    """

    number: int
    state: Literal["running", "promoted", "rejected", "failed", "stopped"] = "running"
    message: str = "Starting"
    started: datetime = Field(default_factory=now)
    ended: datetime | None = None
    train_images: int | None = None
    val_images: int | None = None
    problems: list[str] = []
    classes: list[str] = []
    scores: Scores | None = None
    rival: int | None = None
    rival_scores: Scores | None = None
    has_model: bool = False
    stopping: bool = False

    @property
    def outcome(self) -> str:
        """In words that stay true whatever goes live later."""
        if self.state in ("promoted", "rejected") and self.scores:
            if not self.rival_scores:
                return f"AP {self.scores.AP:.3f}. It was the first to go live."
            fate = "so it went live" if self.state == "promoted" else "so it was passed over"
            return f"AP {self.scores.AP:.3f}, against {self.rival_scores.AP:.3f} for version {self.rival}, {fate} then."
        return {"running": "Running.", "failed": f"Failed. {self.message}"}.get(self.state, self.message)


class History(BaseModel):
    """`versions` gives the round behind every number that was ever published, so none is used twice.

    `live` is the last version that the server reported available, and `prelabelled` the last whose predictions are
    all in Label Studio. Numbers up to `inherited` were used in the project before this folder was. However many ask
    for a round while one is running, one more is `queued`, and will see all their labels. `names` are what
    `--project` has called the project, and they still mean it after it has been renamed. `page` is the address of
    the last backend's status page.
    """

    format: int = FORMAT
    project: str | None = None
    names: list[str] = []
    page: str | None = None
    rounds: list[Round] = []
    versions: dict[int, int] = {}
    withdrawn: list[int] = []
    live: int | None = None
    prelabelled: int | None = None
    inherited: int = 0
    queued: bool = False

    @property
    def running(self) -> Round | None:
        return next((round for round in self.rounds if round.state == "running"), None)

    @property
    def news(self) -> str:
        """A line that leads to the status page, and says how the last round went."""
        rounds = (f"Round {it.number}, {it.started.astimezone():%d %b %H:%M}: {it.outcome}" for it in self.rounds[-1:])
        return " · ".join(filter(None, [self.page, *rounds]))

    @property
    def live_round(self) -> Round | None:
        return None if self.live is None else self.round(self.versions[self.live])

    def round(self, number: int) -> Round:
        return self.rounds[number - 1]

    def has_model(self, number: int) -> bool:
        return 0 < number <= len(self.rounds) and self.round(number).has_model

    def versions_of(self, number: int) -> list[int]:
        """The numbers under which a round's model has been live."""
        served = (version for version, round in self.versions.items() if round == number)
        return [version for version in served if version <= (self.live or 0) and version not in self.withdrawn]

    def update(self, number: int, **fields: Any) -> None:
        self.rounds[number - 1] = self.round(number).model_copy(update=fields)
