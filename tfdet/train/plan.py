"""Everything that is settled before TensorFlow starts: the data, the settings and the starting weights."""

import time
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

from tfdet import data, runtime
from tfdet.config import (
    DEFAULT_RECIPE,
    DEFAULT_VIDEO_RECIPE,
    Layer,
    Settings,
    as_layer,
    differences,
    flatten,
    load_recipe,
    resolve,
)
from tfdet.config.owlvit import check_obeyed
from tfdet.config.parts import DETECTORS
from tfdet.config.recipes import Recipe
from tfdet.config.training import PARTICULAR_TO_AN_OPTIMIZER, SINGLE_FRAME, for_optimizer, optimizer_defaults
from tfdet.core.console import say, warn
from tfdet.core.errors import Error
from tfdet.core.records import Record
from tfdet.core.words import some
from tfdet.data.splits.cuts import apart, stretches
from tfdet.runs import StoredModel
from tfdet.runs.folder import Run, can_resume, check_vacant, is_run, never_saved
from tfdet.train.adapt import adapt, doubts, usual_anchors
from tfdet.train.digest import data_digest
from tfdet.train.scenery import for_scenery
from tfdet.train.sizes import trained_scale
from tfdet.train.start import Start, from_backbone, from_owlvit, from_run, open_start, with_flow

if TYPE_CHECKING:
    import keras

# These decide what the saved state means, or which images the weights have already seen.
_FIXED_ON_RESUMING = (
    "model.",
    "train.frozen_stages",
    "train.optimizer",
    "train.average",
    "seed",
    "data.val_fraction",
    "data.train_split",
    "data.val_split",
)
_SECOND_STAGE = {"train.frozen_base": True, "train.validations": 1, "model.relation.start": "identity"}
# At the full rate, attention over regions does a little harm in new scenery.
_SECOND_RATE = 0.3


@dataclass(frozen=True)
class Request:
    """What the user asked for."""

    data: Sequence[Path]
    out: Path
    recipe: str | None = None
    overrides: Layer = field(default_factory=dict)
    init: Path | None = None
    overwrite: bool = False
    callbacks: Sequence["keras.callbacks.Callback"] = ()
    began: float = field(default_factory=time.monotonic)
    """When `train.minutes` began to count."""

    def load_recipe(self, default: str = DEFAULT_RECIPE) -> Recipe:
        kind = str(self.overrides["model.type"]) if "model.type" in self.overrides else None
        return load_recipe(self.recipe, kind, default)


class Plan(NamedTuple):
    settings: Settings
    classes: tuple[str, ...]
    splits: data.Splits
    labelled_by: tuple[str, ...]
    """The models whose results serve as labels."""
    digest: str
    resumed: Run | None
    start: Start
    learns_motion: bool = False
    """Whether FlowNetS must learn from synthetic motion first."""

    @property
    def validated(self) -> Sequence[Record]:
        return stretches(self.splits.val, self.settings.train.validated_frames)


def make_plan(request: Request) -> Plan:
    recipe = request.load_recipe()
    if "train.steps" in request.overrides and request.overrides.get("train.minutes") is not None:
        raise Error("train.minutes takes the place of train.steps. Give only one of them.")
    if request.init is not None and request.init.resolve() == request.out.resolve():
        raise Error(f"--init and --out are both {request.out}, which would lose its weights. Choose another --out.")
    if can_resume(request.out) and not request.overwrite:
        return _resume(request, Run.open(request.out), recipe)
    asked = flatten(recipe.asked, request.overrides)
    # A run that was stopped before it saved anything has nothing to lose.
    check_vacant(request.out, request.overwrite or never_saved(request.out), _input_files(request, asked))
    dataset, splits = _read(request, resolve({key: asked[key] for key in asked if key.startswith(("data.", "seed"))}))
    return new_plan(request, _plan(Settings(), dataset, splits, None))


def new_plan(request: Request, read: Plan) -> Plan:
    """A run from its first step, on the data of `read`."""
    splits = read.splits
    source = None if request.init is None else open_start(request.init, read.classes)
    # What a small default says is only a suggestion, which --init or the backbone's file may replace.
    recipe = for_scenery(request.load_recipe(_suited_type(splits, source)), request.overrides, splits.train)
    usual, recipe = recipe.suggested, _with_optimizer(recipe, _optimizer(recipe, request.overrides))
    suggested, asked = recipe.suggested, flatten(recipe.asked, _of_fixed_length(request), request.overrides)
    if request.recipe is None:
        kind = suggested["model.type"]
        name = kind if kind in DETECTORS else DEFAULT_VIDEO_RECIPE
        role = f", the small default for {'images' if name == DEFAULT_RECIPE else 'clips'}"
        say(f"Recipe: {name}{role * DETECTORS[name].is_rcnn}.")
    suggested = flatten(suggested, _stages(suggested, asked, can_differ=source is None and _has_clips(splits)))
    implied, start = _start(request, source, read.classes, suggested, asked)
    given = flatten(suggested, implied, asked)
    if "train.batch_size" in request.overrides:
        given |= _following_rate(resolve(suggested, implied, recipe.asked), resolve(given), request.overrides)
    validated = stretches(splits.val, resolve(given).train.validated_frames)
    if len(validated) < len(splits.val):
        say(f"Validating on {len(validated):,} of the {len(splits.val):,} frames. `tfdet evaluate` scores them all.")
    chosen = adapt(given, splits.train, _is_fast(given), validated) if resolve(given).adapt else {}
    if chosen:
        words = (f"{key}={str(value).replace(' ', '')}" for key, value in chosen.items())
        say(f"Chosen to suit the data: {' '.join(words)}")
    settings = resolve(usual_anchors(given), given, chosen)
    settings = resolve(as_layer(settings), trained_scale(settings, splits.train))
    if side := settings.input.crop_side:
        size = settings.input.min_size
        say(f"Training on crops of {side} pixels, resized to {size}. Detection will be in tiles of the same size.")
    for doubt in doubts(settings, splits.train):
        warn(doubt)
    if settings.model.temporal.uses_other_frames and not _has_clips(splits):
        warn(f"The training data holds no clips, so {settings.model.type} will learn nothing from other frames.")
    start, learns_motion = with_flow(start, settings, source, asked)
    if settings.train.optimizer != Settings().train.optimizer or "train.optimizer" in usual:
        train = settings.train
        say(f"Optimiser: {train.optimizer}, rate {train.learning_rate:g}, weight decay {train.weight_decay:g}.")
    return read._replace(settings=settings, resumed=None, start=start, learns_motion=learns_motion)


def _stages(suggested: Layer, asked: Layer, can_differ: bool) -> Layer:
    """A video model learns after its single frame has, unless it has given steps, a run to start from, or a plug-in."""
    wanted = resolve(suggested, asked)
    if wanted.train.rival != SINGLE_FRAME or not wanted.model.temporal.uses_other_frames:
        return {}
    if "train.rival" not in asked and ("train.steps" in asked or not can_differ or wanted.model.type not in DETECTORS):
        return {"train.rival": None}
    slower = {"train.learning_rate": _SECOND_RATE * resolve(suggested).train.learning_rate}
    return _SECOND_STAGE | (slower if wanted.model.temporal.aggregates_regions else {})


def _start(
    request: Request, source: StoredModel | None, classes: Sequence[str], suggested: Layer, asked: Layer
) -> tuple[Layer, Start]:
    wanted = resolve(suggested, asked)
    if source is not None and source.settings.model.is_rcnn != wanted.model.is_rcnn:
        if wanted.train.rival != source.settings.model.type:
            raise Error(
                f"{request.init} is {source.settings.model.type}, whose weights cannot start {wanted.model.type}. "
                "Leave out --init, or the recipe."
            )
        source = None
    if not wanted.model.is_rcnn:
        return from_owlvit(source, classes, asked)
    if source is None:
        return from_backbone(wanted, asked)
    if "model.backbone.weights" in request.overrides:
        raise Error("--init gives the starting weights, so model.backbone.weights cannot. Leave one of them out.")
    return from_run(source, classes, suggested, wanted)


def _is_fast(given: Layer) -> bool:
    """Whether training will be in 16 bits. Only the choice of steps needs to know, and asking imports TensorFlow."""
    if "train.steps" in given:
        return False
    runtime.start()
    return runtime.choose_precision(resolve(given).precision) != "float32"


def _of_fixed_length(request: Request) -> Layer:
    """A number of steps that is given is taken in full, unless a patience is given too."""
    return {"train.minutes": None, "train.patience": None} if "train.steps" in request.overrides else {}


def _plan(settings: Settings, dataset: data.Dataset, splits: data.Splits, resumed: Run | None) -> Plan:
    digest = data_digest(splits.train, splits.val)
    return Plan(settings, dataset.classes, splits, dataset.labelled_by, digest, resumed, dict)


def _optimizer(recipe: Recipe, *overrides: Layer) -> str:
    """For an R-CNN, a rate or decay that is asked for without an optimiser is SGD's, whatever its recipe suggests."""
    asked, usual = flatten(recipe.asked, *overrides), resolve(*recipe, *overrides)
    has_rate = not asked.keys().isdisjoint(PARTICULAR_TO_AN_OPTIMIZER)
    return str(asked.get("train.optimizer", "sgd")) if has_rate and usual.model.is_rcnn else usual.train.optimizer


def _with_optimizer(recipe: Recipe, optimizer: str) -> Recipe:
    """The recipe with this optimiser's own rate and decay, where it has those of another."""
    suggested = optimizer_defaults(optimizer, bool(recipe.suggested)) | for_optimizer(recipe.suggested, optimizer)
    keeps_asked = _optimizer(recipe) == optimizer
    return Recipe(suggested, recipe.asked if keeps_asked else for_optimizer(recipe.asked, optimizer))


def _input_files(request: Request, asked: Layer) -> list[Path]:
    """A run may be started again from its own settings file, so that recipe does not count."""
    named = [asked.get("model.backbone.weights"), asked.get("model.flow.weights")]
    named += [] if is_run(request.out) else [request.recipe]
    return [*request.data, *(Path(str(name)) for name in named if name)]


def _following_rate(before: Settings, now: Settings, overrides: Layer) -> Layer:
    """Another batch size scales the rate, unless it comes with its own.

    SGD's goes in proportion (Goyal et al., 2017), and Adam's as the square root (Malladi et al., 2022).
    """
    old, new = before.train.batch_size, now.train.batch_size
    if new == old or "train.learning_rate" in overrides:
        return {}
    rate = before.train.learning_rate * (new / old) ** (1 if now.train.optimizer == "sgd" else 0.5)
    say(f"The rate follows the batch of {new} images, from {old}: train.learning_rate={rate:g}")
    return {"train.learning_rate": rate}


def outline(plan: Plan) -> dict[str, Any]:
    """What the chief tells the other workers."""
    held_out = [record.image for record in plan.splits.val] if plan.splits.generated else None
    return {"settings": as_layer(plan.settings), "held_out": held_out, "data": [plan.classes, plan.digest]}


def follow_plan(request: Request, chiefs: dict[str, Any]) -> Plan:
    """The plan in the chief's `outline`, on this worker's copy of the data."""
    settings = resolve(chiefs["settings"])
    dataset, splits = _read(request, settings)
    if chiefs["held_out"] is not None:
        splits = _as_recorded(splits, set(chiefs["held_out"]))
    plan = _plan(settings, dataset, splits, None)
    if [list(plan.classes), plan.digest] != chiefs["data"]:
        raise Error(f"The images or labels in {', '.join(map(str, request.data))} are not those that the chief has.")
    return plan


def _has_clips(splits: data.Splits) -> bool:
    return any(record.clip is not None for record in splits.train)


def _suited_type(splits: data.Splits, source: StoredModel | None) -> str:
    if source is not None and (source.settings.model.is_video or not source.settings.model.is_rcnn):
        return source.settings.model.type
    return DEFAULT_VIDEO_RECIPE if _has_clips(splits) else DEFAULT_RECIPE


def model_labelled(models: Sequence[str]) -> str:
    return f"The labels are model-labelled, by {some(models)}, so the scores measure agreement with that model."


def _read(request: Request, settings: Settings) -> tuple[data.Dataset, data.Splits]:
    dataset = data.read(request.data, settings.data.encoding, stored_pixels=settings.data.stored_pixels)
    data.summarise(dataset)
    names = settings.data.train_split, settings.data.val_split
    splits = data.choose_splits(dataset, *names, seed=settings.seed, val_fraction=settings.data.val_fraction)
    say(f"Splits: {splits.description}.")
    return dataset, splits


def _resume(request: Request, run: Run, recipe: Recipe) -> Plan:
    recipe = _with_optimizer(recipe, resolve(as_layer(run.settings), recipe.asked, request.overrides).train.optimizer)
    now = resolve(as_layer(run.settings), recipe.asked, _of_fixed_length(request), request.overrides)
    if now.input.tile == "auto":  # It was settled when the run began.
        now = resolve(as_layer(now), {"input.tile": run.settings.input.tile})
    if not now.model.is_rcnn:
        check_obeyed(request.overrides, training=True)
    # A rate goes with the batch that it was stated for. The stored one has already followed the stored batch.
    before = resolve(*recipe) if "train.learning_rate" in flatten(recipe.asked) else run.settings
    settings = resolve(as_layer(now), _following_rate(before, now, request.overrides), _budgeted(run.settings, now))
    changes = differences(run.settings, settings)
    refused = [change for key, change in changes.items() if key.startswith(_FIXED_ON_RESUMING)]
    if not refused:
        dataset, splits = _read(request, settings)
        refused = [_class_changes(run.classes, dataset.classes)] if dataset.classes != run.classes else []
    if refused:
        raise Error(
            f"{run.path} cannot resume with {some(refused, between='; ')}. "
            "Train into another --out (with --init to keep what it has learnt), or start again with --overwrite."
        )
    if changes:
        say(f"Changed settings: {'; '.join(changes.values())}.")
    if (recorded := run.generated_split()) is not None:
        splits = _keeping_split(dataset, splits, *recorded)
    if any(key.startswith("input.") for key in changes):
        settings = resolve(as_layer(settings), trained_scale(settings, splits.train))
    if request.init is not None:
        say(f"--init has no effect, because {run.path} already has weights of its own.")
    return _plan(settings, dataset, splits, run)


def _budgeted(stored: Settings, now: Settings) -> Layer:
    """What `train.minutes` came to stays. Another budget scales the steps, so that the run can be made longer."""
    before, minutes = stored.train, now.train.minutes
    if minutes is None:
        return {}
    if before.minutes is None:
        raise Error(f"The run began with {before.steps} steps and no time budget. To go on, raise train.steps.")
    return {
        "train.steps": max(1, round(before.steps * minutes / before.minutes)),
        "train.validations": before.validations,
    }


def _keeping_split(dataset: data.Dataset, splits: data.Splits, train: list[str], val: list[str]) -> data.Splits:
    """`train` and `val` are the split that a run generated. A later release may find other splits in the same files."""
    labelled = {record.image for record in dataset.records if record.boxes is not None and record.path is not None}
    used = {record.image for record in (*splits.train, *splits.val)}
    if labelled == {*train, *val} and (used != labelled or not splits.generated):
        say("The run keeps the split that it began with, in place of the data's own.")
        training, validation = dataset.select(train), dataset.select(val)
        return splits._replace(train=apart(training, validation), val=apart(validation, training), generated=True)
    return _as_recorded(splits, set(val)) if splits.generated else splits


def _class_changes(old: Sequence[str], new: Sequence[str]) -> str:
    gone, added = sorted(set(old) - set(new)), sorted(set(new) - set(old))
    changes = [f"{word} {some(map(repr, names), 3)}" for word, names in (("without", gone), ("with", added)) if names]
    return f"other classes ({'; '.join(changes) or 'in another order'})"


def _as_recorded(splits: data.Splits, held_out: set[str]) -> data.Splits:
    """If images have come or gone since the run began, the held-out ones must still be those it never trained on."""
    if held_out == {record.image for record in splits.val}:
        return splits
    records = {record.image: record for record in (*splits.train, *splits.val)}.values()
    train = tuple(record for record in records if record.image not in held_out)
    val = tuple(record for record in records if record.image in held_out)
    if not train or not val:
        raise Error("This is not the data that the run was trained on. Train into another --out, with --init.")
    return splits._replace(train=apart(train, val), val=apart(val, train))
