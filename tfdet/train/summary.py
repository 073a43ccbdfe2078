"""What is said of a run once it has ended: its report, and what limits its model."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

from tfdet import report
from tfdet.core.console import say
from tfdet.core.files import write_text
from tfdet.core.records import Record
from tfdet.core.thresholds import Thresholds
from tfdet.core.words import count
from tfdet.metrics.scores import scored
from tfdet.runs.folder import REPORT, Row, Run
from tfdet.train.advice import limits
from tfdet.train.plan import Plan, model_labelled


class Trained(NamedTuple):
    run: Run
    best: Row
    results: Sequence[Record]
    """Those of the best weights, in validation."""
    history: Sequence[Row]
    step: int
    skipped_steps: int

    @property
    def ap(self) -> float:
        return self.best["AP"] or 0


def write_report(trained: Trained, plan: Plan, more_facts: Mapping[str, str]) -> None:
    """Also says `more_facts`, and what limits the model."""
    run, settings, splits = trained.run, trained.run.settings, plan.splits._replace(val=tuple(plan.validated))
    model, sizing = settings.model, settings.input
    tiles = f"tiles of {sizing.tile_side} pixels, resized to {sizing.min_size}"
    training = f"{trained.step} steps of {settings.train.batch_size} images, seed {settings.seed}"
    if trained.step < settings.train.steps:
        training += f"; stopped early, of {settings.train.steps} planned"
    if trained.skipped_steps:
        training += f"; {count(trained.skipped_steps, 'step')} skipped for a loss or gradient that was not finite"
    facts = {
        "Model": model.type + f", {model.backbone.name}, {model.neck.type}" * model.is_rcnn,
        "Data": splits.description,
        **({"Labels": model_labelled(plan.labelled_by)} if plan.labelled_by else {}),
        "Input size": tiles if sizing.tile else f"short side {sizing.min_size}, long side at most {sizing.max_size}",
        "Training": training,
        "Weights kept": f"from step {trained.best['step']}",
    }
    said = dict(more_facts)
    if found := limits(settings, trained.history, trained.best, splits, trained.results):
        said |= {"What limits it": " ".join(limit.cause for limit in found), "Try next": found[0].remedy}
    for name, text in said.items():
        say(f"{name}: {text}")
    heading = report.Heading(run.path.resolve().name, facts | said)
    scores = scored(splits.val, trained.results, run.classes)
    write_text(run.path / REPORT, report.render(heading, scores, Thresholds(run.threshold), trained.history))
