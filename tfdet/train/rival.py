"""`train.rival`: a second detector trains in a folder within the run, and the better of the two is kept.

A video model's rival is its own single frame, which it then starts from.
"""

import shutil
from dataclasses import replace

from tfdet.config import DEFAULT_RECIPE, DEFAULT_VIDEO_RECIPE, Layer, flatten, resolve
from tfdet.config.training import SINGLE_FRAME
from tfdet.core.console import say
from tfdet.core.errors import Error
from tfdet.runs.folder import RIVAL, Run, can_resume, is_run
from tfdet.train.plan import Plan, Request, new_plan
from tfdet.train.start import open_start
from tfdet.train.summary import Trained
from tfdet.train.transfer import transfer

# These mean the same to OWL-ViT. Whatever else is given is for the run's own detector.
_SHARED = ("seed", "precision", "data.", "train.steps", "train.minutes", "input.autocontrast", "augment.flip")
_SHARE_OF_MINUTES = {"owlvit": 0.4, SINGLE_FRAME: 0.7}


def for_winner(request: Request) -> Request:
    """Once the rival has won, the same command goes on with that."""
    if request.overwrite or not can_resume(request.out):
        return request
    kept = Run.open(request.out).settings
    # A command that names no recipe got the one that suited its data.
    usual = DEFAULT_VIDEO_RECIPE if kept.train.rival == SINGLE_FRAME else DEFAULT_RECIPE
    rival = flatten(*request.load_recipe(usual), request.overrides).get("train.rival")
    return _for_rival(request, rival) if kept.model.type == rival else request


def plan_rival(request: Request, plan: Plan) -> tuple[Request, Plan] | None:
    """None if there is no rival, or if the two have been compared already."""
    rival, kind, out = plan.settings.train.rival, plan.settings.model.type, request.out / RIVAL
    if rival is None or rival == kind or (plan.resumed is not None and not is_run(out)):
        return None
    if out.exists() and not is_run(out) and any(out.iterdir()):
        raise Error(f"{out} is not a run, and {rival} would be trained there. Move it, or choose another --out.")
    say(f"First {rival} is trained, and then {kind}. The better on validation is kept.")
    own = replace(_for_rival(request, rival), out=out, callbacks=())
    if own.init is not None and open_start(own.init, plan.classes).settings.model.is_rcnn != (rival == SINGLE_FRAME):
        own = replace(own, init=None)
    if can_resume(out) and not request.overwrite and (run := Run.open(out)).data_digest == plan.digest:
        return own, plan._replace(settings=run.settings, resumed=run, learns_motion=False)
    return own, new_plan(own, plan)


def after(rival: Trained, plan: Plan) -> Plan:
    """The run's own plan, now that its rival is trained."""
    if plan.settings.train.rival != SINGLE_FRAME:
        return plan
    run = rival.run
    return plan._replace(start=lambda new: transfer(run.weights(), run.classes, plan.start(new), run.classes, run.path))


def keep_better(own: Trained, rival: Trained) -> tuple[Trained, str]:
    """The one that is now in the run's folder, and a sentence on the two. A tie goes to the run's own detector."""
    winner, loser = sorted((own, rival), key=lambda each: -each.ap)
    kinds = winner.run.settings.model.type, loser.run.settings.model.type
    verdict = f"{kinds[0]} had a validation AP of {winner.ap:.3f}, against {loser.ap:.3f} for {kinds[1]}."
    if winner is rival:
        winner = rival._replace(run=own.run.replace_with(rival.run))
        verdict += " Other frames did not help, so the run detects in each frame alone." * (kinds[0] == SINGLE_FRAME)
    shutil.rmtree(rival.run.path)
    return winner, verdict


def _for_rival(request: Request, rival: str) -> Request:
    asked = flatten(request.load_recipe().asked, request.overrides)
    if rival == SINGLE_FRAME:
        overrides = flatten(request.overrides, {"model.type": rival, "train.rival": rival})
        return replace(request, overrides=overrides | _budget(asked, request.overrides, rival))
    shared = {key: value for key, value in asked.items() if key.startswith(_SHARED)}
    budget = _budget(shared, request.overrides, rival)
    if budget["train.minutes"] is not None:
        shared.pop("train.steps", None)
    return replace(request, recipe=rival, overrides=shared | budget)


def _budget(asked: Layer, overrides: Layer, rival: str) -> dict[str, float | None]:
    minutes = (
        None if "train.steps" in overrides else resolve({"train.minutes": asked.get("train.minutes")}).train.minutes
    )
    return {"train.minutes": minutes and minutes * _SHARE_OF_MINUTES[rival]}
