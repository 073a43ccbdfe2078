"""`train` from end to end."""

import time
from datetime import timedelta
from pathlib import Path

from tfdet import runtime
from tfdet.core.console import say
from tfdet.core.errors import Error
from tfdet.core.outputs import check_output_folder
from tfdet.core.stopping import interruptible
from tfdet.export import publish
from tfdet.export.staging import check_base
from tfdet.runs.folder import REPORT, Run
from tfdet.runs.lock import locked
from tfdet.train.cluster import Cluster, joined
from tfdet.train.plan import Plan, Request, follow_plan, make_plan, model_labelled, outline


def train(request: Request, export_to: Path | None = None) -> Run | None:
    """Of several workers, only the chief touches the run folder, and the others give None."""
    with joined() as cluster, interruptible():  # Joining a cluster replaces the handler of SIGTERM.
        if cluster.is_chief:
            return _train_as_chief(request, export_to, cluster)
        return _fit(request, follow_plan(request, cluster.gather(None)[0]), cluster)


def _train_as_chief(request: Request, export_to: Path | None, cluster: Cluster) -> Run:
    began = time.monotonic()
    for folder in filter(None, (request.out, export_to)):
        check_output_folder(folder)
    if export_to is not None:
        check_base(export_to)
        if export_to.resolve() == request.out.resolve():
            raise Error("--export and --out need a folder each.")
    with locked(request.out):
        plan = make_plan(request)
        if cluster.size > 1:
            cluster.gather(outline(plan))
        run = _fit(request, plan, cluster)
    from tfdet.train.validation import describe

    assert run is not None and run.best is not None
    say(
        f"Done in {timedelta(seconds=round(time.monotonic() - began))}. Kept step {run.best['step']}: "
        f"validation {describe(run.best)}, suggested threshold {run.threshold}. Report: {run.path / REPORT}"
    )
    if plan.labelled_by:
        say(model_labelled(plan.labelled_by))
    if export_to is not None:
        say(f"Exported {publish(run, export_to, {})}")
    return run


def _fit(request: Request, plan: Plan, cluster: Cluster) -> Run | None:
    runtime.start()
    from tfdet.train.loop import run_training

    with runtime.repeatable():
        return run_training(request, plan, cluster)
