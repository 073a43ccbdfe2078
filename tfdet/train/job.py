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
from tfdet.train.rival import after, for_winner, keep_better, plan_rival
from tfdet.train.summary import Trained, write_report


def train(request: Request, export_to: Path | None = None) -> Run | None:
    """Of several workers, only the chief touches the run folder, and the others give None."""
    with joined() as cluster, interruptible():  # Joining a cluster replaces the handler of SIGTERM.
        if cluster.is_chief:
            run = _train_as_chief(request, export_to, cluster)
            # The others have waited for the report and export, so that if those fail, all can be restarted together.
            cluster.gather(None)
            return run
        while (chiefs := cluster.gather(None)[0]) is not None:
            _fit(request, follow_plan(request, chiefs), cluster)
        return None


def _train_as_chief(request: Request, export_to: Path | None, cluster: Cluster) -> Run:
    for folder in filter(None, (request.out, export_to)):
        check_output_folder(folder)
    if export_to is not None:
        check_base(export_to)
        if export_to.resolve() == request.out.resolve():
            raise Error("--export and --out need a folder each.")
    with locked(request.out):
        request = for_winner(request)
        plan = make_plan(request)
        contender = plan_rival(request, plan)
        rival = None if contender is None else _lead(*contender, cluster)
        trained, facts = _lead(request, plan if rival is None else after(rival, plan), cluster), {}
        if rival is not None:
            trained, facts["Chosen"] = keep_better(trained, rival)
        write_report(trained, plan, facts)
    from tfdet.train.validation import describe

    run, best = trained.run, trained.best
    say(
        f"Done in {timedelta(seconds=round(time.monotonic() - request.began))}. Kept step {best['step']}: "
        f"validation {describe(best)}, suggested threshold {run.threshold}. Report: {run.path / REPORT}"
    )
    if plan.labelled_by:
        say(model_labelled(plan.labelled_by))
    if export_to is not None:
        say(f"Exported {publish(run, export_to, {})}")
    return run


def _lead(request: Request, plan: Plan, cluster: Cluster) -> Trained:
    cluster.gather(outline(plan))
    trained = _fit(request, plan, cluster)
    assert trained is not None
    return trained


def _fit(request: Request, plan: Plan, cluster: Cluster) -> Trained | None:
    runtime.start()
    from tfdet.train.loop import run_training

    with runtime.repeatable():
        return run_training(request, plan, cluster)
