"""Fills in the status page."""

from jinja2 import Environment, PackageLoader, StrictUndefined

from tfdet.core.words import count
from tfdet.metrics.scores import format_score
from tfdet.studio.backend import ZERO_SHOT, Backend
from tfdet.studio.commands import last_lines

_LOG_LINES = 4

_environment = Environment(loader=PackageLoader(__package__, "."), autoescape=True, undefined=StrictUndefined)
_environment.filters.update(score=format_score, counted=count)


def render(backend: Backend) -> str:
    rounds = backend.rounds
    history = rounds.folder.history()
    running, troubles = history.running, dict(backend.troubles)
    return _environment.get_template("status.html").render(
        project=rounds.project,
        history=history,
        server=rounds.server.address,
        fault=history.live and rounds.server.fault(history.live),
        running=running,
        log=last_lines(rounds.folder.log(running.number), _LOG_LINES) if running else [],
        troubles=troubles,
        zero_shot=None if history.live or ZERO_SHOT in troubles else backend.zero_shot,
        keep=rounds.keep,
    )
