"""What a round's export makes of the labels: the round's report, and the labels that it doubts."""

from collections.abc import Sequence
from pathlib import Path

from pydantic import BaseModel, TypeAdapter

from tfdet import report
from tfdet.core.files import write_json, write_text
from tfdet.core.records import Record
from tfdet.core.thresholds import Thresholds
from tfdet.core.words import count
from tfdet.data import Splits
from tfdet.metrics.audit import suspects_in
from tfdet.metrics.scores import scored
from tfdet.report.suspects import MOST_SHOWN
from tfdet.runs.folder import REPORT, Run
from tfdet.studio.folder import Folder
from tfdet.studio.history import Round
from tfdet.studio.project import Project
from tfdet.studio.snapshot import Snapshot
from tfdet.train.advice import limits


class Doubt(BaseModel):
    """`digest` is that of the task's labels at the time."""

    task: int
    digest: str
    words: str


def write_review(project: Project, folder: Folder, round: Round, today: Snapshot, results: Sequence[Record]) -> None:
    """The report replaces that of training, whose scores are of the run's own arithmetic and not the export's."""
    run, data = Run.open(folder.run(round.number)), f"{count(len(today.train), 'image')} trained on"
    facts = {"Started": round.started.astimezone().strftime("%Y-%m-%d %H:%M"), "Model": run.settings.model.type}
    facts["Data"] = f"{data}, and {len(today.val):,} for validation"
    # A page is served at rounds/N/NAME.
    links = {"← Status page": "../../", "Label Studio": project.address}
    tasks = {image: project.task_address(task) for image, task in today.tasks.items()}
    heading = report.Heading(f"{project.title}, round {round.number}", facts, links, tasks)

    history, splits = run.history(), Splits(today.train, today.val, "", generated=False)
    scores = scored(today.val, results, run.classes)
    best = run.best and run.best | {key: scores.scores[key] for key in ("AP", "AP50", "AP75")}
    causes = [limit.cause for limit in limits(run.settings, history, best, splits, results)] if best else []
    said = {"What limits it": " ".join(causes)} if causes else {}
    page = report.render(heading._replace(facts=facts | said), scores, Thresholds(run.threshold), history)
    write_text(run.path / REPORT, page)

    ranked = suspects_in((*today.train, *today.val), results)
    heading = heading._replace(title=f"{heading.title}: suspected mistakes")
    file = folder.suspects(round.number)
    write_text(file.with_suffix(".html"), report.render_suspects(heading, ranked, today.classes))
    pairs = ((today.tasks[suspect.record.image], suspect) for suspect in ranked[:MOST_SHOWN])
    write_json(file, [Doubt(task=task, digest=today.digests[task], words=str(it)).model_dump() for task, it in pairs])


def read_doubts(file: Path) -> list[Doubt]:
    """None if the round has been pruned, or made none."""
    try:
        return TypeAdapter(list[Doubt]).validate_json(file.read_bytes())
    except (FileNotFoundError, ValueError):
        return []
