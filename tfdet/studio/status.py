"""Fills in the status page."""

from typing import NamedTuple

from jinja2 import Environment, PackageLoader, StrictUndefined

from tfdet.core.words import count
from tfdet.metrics.scores import format_score
from tfdet.studio.backend import ZERO_SHOT, Backend
from tfdet.studio.commands import last_lines
from tfdet.studio.history import History
from tfdet.studio.review import read_doubts

_LOG_LINES, _DOUBTS_SHOWN = 4, 6

_environment = Environment(loader=PackageLoader(__package__, "."), autoescape=True, undefined=StrictUndefined)
_environment.filters.update(score=format_score, counted=count)


class _Point(NamedTuple):
    round: int
    images: int
    ap: float


def render(backend: Backend) -> str:
    rounds = backend.rounds
    history, survey = rounds.folder.history(), backend.surveyor.latest()
    running, troubles = history.running, dict(backend.troubles)
    fault = history.live and rounds.server.fault(history.live)
    with_review = [it.number for it in history.rounds if it.has_model and rounds.folder.suspects(it.number).exists()]
    reviewed = max(with_review, default=None)
    doubts = read_doubts(rounds.folder.suspects(reviewed)) if reviewed and survey else []
    return _environment.get_template("status.html").render(
        project=rounds.project,
        history=history,
        server=rounds.server.address,
        is_starting=fault and rounds.server.is_starting,
        fault=None if rounds.server.is_starting else fault,
        running=running,
        log=last_lines(rounds.folder.log(running.number), _LOG_LINES) if running else [],
        troubles=troubles,
        zero_shot=None if history.live or ZERO_SHOT in troubles else backend.zero_shot,
        keep=rounds.keep,
        survey=survey,
        reviewed=reviewed,
        with_review=with_review,
        # A task whose labels have changed since has been seen to.
        doubts=[it for it in doubts if survey and survey.digests.get(it.task) == it.digest][:_DOUBTS_SHOWN],
        points=_points(history),
    )


def _points(history: History) -> list[_Point]:
    return [
        _Point(round.number, (round.train_images or 0) + (round.val_images or 0), round.scores.AP)
        for round in history.rounds
        if round.scores
    ]
