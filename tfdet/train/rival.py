"""`train.rival`: a second detector trains in a folder within the run, and the better of the two is kept."""

import shutil
from dataclasses import replace

from tfdet.config import Layer, flatten, resolve
from tfdet.core.console import say
from tfdet.core.errors import Error
from tfdet.runs.folder import RIVAL, Run, can_resume, is_run
from tfdet.train.plan import Plan, Request, new_plan
from tfdet.train.start import open_start
from tfdet.train.summary import Trained

# These mean the same to both. Whatever else is given is for the run's own detector.
_SHARED = ("seed", "precision", "data.", "train.steps", "train.minutes", "input.autocontrast", "augment.flip")
_SHARE_OF_MINUTES = 0.4


def for_winner(request: Request) -> Request:
    """Once the rival has won, the same command goes on with that."""
    rival = flatten(*request.load_recipe(), request.overrides).get("train.rival")
    if request.overwrite or not can_resume(request.out) or Run.open(request.out).settings.model.type != rival:
        return request
    return replace(request, recipe=rival, overrides=_shared(request))


def plan_rival(request: Request, plan: Plan) -> tuple[Request, Plan] | None:
    """None if there is no rival, or if the two have been compared already."""
    rival, out = plan.settings.train.rival, request.out / RIVAL
    if rival in (None, plan.settings.model.type) or (plan.resumed is not None and not is_run(out)):
        return None
    if out.exists() and not is_run(out) and any(out.iterdir()):
        raise Error(f"{out} is not a run, and {rival} would be trained there. Move it, or choose another --out.")
    say(f"First {rival} is trained, and then {plan.settings.model.type}. The better on validation is kept.")
    starts_it = request.init is not None and open_start(request.init, plan.classes).settings.model.type == rival
    init = request.init if starts_it else None
    own = replace(request, out=out, recipe=rival, overrides=_shared(request), init=init, callbacks=())
    if can_resume(out) and not request.overwrite and (run := Run.open(out)).data_digest == plan.digest:
        return own, plan._replace(settings=run.settings, resumed=run, learns_motion=False)
    return own, new_plan(own, plan)


def keep_better(own: Trained, rival: Trained) -> tuple[Trained, str]:
    """The one that is now in the run's folder, and a sentence on the two. A tie goes to the run's own detector."""
    winner, loser = sorted((own, rival), key=lambda each: -each.ap)
    kinds = winner.run.settings.model.type, loser.run.settings.model.type
    verdict = f"{kinds[0]} had a validation AP of {winner.ap:.3f}, against {loser.ap:.3f} for {kinds[1]}."
    if winner is rival:
        winner = rival._replace(run=own.run.replace_with(rival.run))
    shutil.rmtree(rival.run.path)
    return winner, verdict


def _shared(request: Request) -> Layer:
    asked = flatten(request.load_recipe().asked, request.overrides)
    shared = {key: value for key, value in asked.items() if key.startswith(_SHARED)}
    minutes = resolve(shared).train.minutes
    if minutes is None or "train.steps" in request.overrides:
        return shared | {"train.minutes": None}
    shared.pop("train.steps", None)
    return shared | {"train.minutes": minutes * _SHARE_OF_MINUTES}
