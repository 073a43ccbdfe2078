"""How the labelling stands, and what to label next."""

import time
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from itertools import islice
from operator import itemgetter
from typing import Any, NamedTuple

from tfdet.core.words import count
from tfdet.data.formats.label_studio import chosen_annotation
from tfdet.studio import snapshot, zero_shot
from tfdet.studio.folder import Folder
from tfdet.studio.form import Form
from tfdet.studio.history import Scores
from tfdet.studio.project import Project, is_labelled, version_name

PICKS = 6
FEW_BOXES = 50
# Seconds between surveys, and how many times longer than a survey they are at the least: it reads every task.
PAUSE, _PATIENCE = 3.0, 10


class Pick(NamedTuple):
    task: int
    why: str


class Survey(NamedTuple):
    """`need` is a sentence on the class that most needs labels, and `digests` are those of the tasks' labels."""

    tasks: int
    boxes: dict[str, int]
    need: str | None
    picks: list[Pick]
    digests: dict[int, str]

    @property
    def labelled(self) -> int:
        return len(self.digests)


class _Guess(NamedTuple):
    task: int
    score: float
    classes: list[str]


class Surveyor:
    """It asks Label Studio only while somebody is looking."""

    def __init__(self, project: Project, folder: Folder) -> None:
        self._project, self._folder = project, folder
        self._latest: Survey | None = None
        self._is_wanted, self._due = True, 0.0

    def latest(self) -> Survey | None:
        self._is_wanted = True
        return self._latest

    def refresh(self) -> None:
        if self._is_wanted and (began := time.monotonic()) >= self._due:
            history, form = self._folder.history(), self._project.form()
            name = zero_shot.VERSION_NAME if history.live is None else version_name(history.live)
            scores = history.live_round.scores if history.live_round else None
            self._latest = survey(self._project.tasks("annotations", "predictions"), form, name, scores)
            self._is_wanted, self._due = False, began + max(PAUSE, _PATIENCE * (time.monotonic() - began))


def survey(tasks: Iterable[dict[str, Any]], form: Form, version: str, scores: Scores | None) -> Survey:
    """`version` names the predictions to go by. A task that was skipped is not suggested again."""
    total, digests, guesses, bare = 0, {}, [], []
    boxes = Counter(dict.fromkeys(form.labels, 0))
    for task in tasks:
        total += 1
        if is_labelled(task):
            digests[task["id"]] = snapshot.digest(task, form)
            boxes.update(
                form.classes_in(chosen_annotation(sorted(task["annotations"], key=itemgetter("id")))["result"])
            )
        elif not task["annotations"]:
            own = next((it for it in task["predictions"] if it["model_version"] == version), None)
            # owlvit's score for an image without boxes is only a placeholder.
            if own and (own["result"] or version != zero_shot.VERSION_NAME):
                guesses.append(_Guess(task["id"], own["score"] or 0, form.classes_in(own["result"])))
            else:
                bare.append(task["id"])
    needy, need = _neediest(boxes, scores)
    return Survey(total, dict(boxes), need, _picks(guesses, bare, needy), digests)


def _neediest(boxes: Mapping[str, int], scores: Scores | None) -> tuple[str | None, str | None]:
    if len(boxes) > 1 and any(boxes.values()):
        if boxes[rarest := min(boxes, key=boxes.__getitem__)] < min(FEW_BOXES, max(boxes.values())):
            return rarest, f"{rarest!r} has the fewest labels, {count(boxes[rarest], 'box', 'es')}."
        if aps := {name: ap for name, ap in (scores.per_class if scores else {}).items() if name in boxes}:
            weakest = min(aps, key=aps.__getitem__)
            return weakest, f"{weakest!r} has the lowest AP, {aps[weakest]:.3f}."
    return None, None


def _picks(guesses: Sequence[_Guess], bare: Sequence[int], needy: str | None) -> list[Pick]:
    """Up to half for the needy class, then those that the model is least sure of, and then any."""
    unsure = sorted(guesses, key=lambda guess: guess.score)
    showing = islice((guess for guess in unsure if needy in guess.classes), PICKS // 2)
    reasons = {guess.task: f"It seems to show {needy!r}." for guess in showing}
    for guess in unsure[:PICKS]:
        found = count(len(guess.classes), "box", "es")
        doubt = f"The model is {guess.score:.0%} sure " + (f"of its {found}." if guess.classes else "that it is empty.")
        reasons.setdefault(guess.task, doubt)
    reasons |= dict.fromkeys(bare[:PICKS], "It is next in line.")
    return [Pick(*pair) for pair in islice(reasons.items(), PICKS)]
