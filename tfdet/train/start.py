"""Where a new run's weights come from, and the settings that they imply."""

from collections.abc import Callable, Sequence
from pathlib import Path

import numpy as np

from tfdet import pretrained, runtime
from tfdet.config import Layer, Settings, as_layer, resolve
from tfdet.config.owlvit import QUERIES, check_obeyed
from tfdet.convert.backbones import load_backbone
from tfdet.convert.mega import load_flownet
from tfdet.core.console import say
from tfdet.core.errors import Error
from tfdet.pretrained import owlvit
from tfdet.runs import StoredModel
from tfdet.train.transfer import transfer

Arrays = dict[str, np.ndarray]
Start = Callable[[Arrays], Arrays]
"""Given a new model's random weights, the weights to start from."""

_FROM_SCRATCH = {"model.backbone.norm": "group", "train.frozen_stages": 0, "train.backbone_rate": 1}


def open_start(init: Path, classes: Sequence[str]) -> StoredModel:
    if not pretrained.is_open_vocabulary(init):
        return pretrained.open_model(init)
    if pretrained.is_named(init):
        return owlvit.from_hub(classes, to_train=True)
    return owlvit.from_folder(init, classes, to_train=True)


def from_owlvit(source: StoredModel | None, classes: Sequence[str], asked: Layer) -> tuple[Layer, Start]:
    """The weights are read only when they are needed, because they are large."""
    check_obeyed(asked, training=True)
    model = source or owlvit.from_hub(classes, to_train=True)
    say(f"Starting from {model.path}.")

    def start(_: Arrays) -> Arrays:
        weights = model.weights()
        known = dict(zip(model.classes, weights[QUERIES], strict=True))
        return weights | {QUERIES: np.stack([known.get(name, weights[QUERIES].mean(axis=0)) for name in classes])}

    layer = as_layer(model.settings)
    implied = {key: layer[key] for key in layer if key.startswith(("model.owlvit.", "input."))}
    return implied | {"input.tile": 0}, start


def from_run(source: StoredModel, classes: Sequence[str], suggested: Layer, wanted: Settings) -> tuple[Layer, Start]:
    weights = source.weights()
    old, new = source.settings.model, wanted.model
    # What the old detector had no use for says nothing about the new one.
    unused = {
        "model.type": True,
        "model.relation.": "relation" not in old.temporal.sections,
        "model.flow.": not old.uses_flow,
        "video.": old.type != new.type,
    }
    skipped = tuple(prefix for prefix, skips in unused.items() if skips)
    layer = as_layer(source.settings)
    implied = {key: layer[key] for key in layer if key.startswith(("model.", "video.")) and not key.startswith(skipped)}
    implied["model.unused_classes"] = 0
    if source.settings.model.backbone.norm == "group":
        implied |= _FROM_SCRATCH
    if "train.learning_rate" in suggested:
        # The default rate is for new heads, and would shake trained ones apart.
        implied["train.learning_rate"] = suggested["train.learning_rate"] / 4
    return implied, lambda fresh: transfer(weights, source.classes, fresh, classes, source.path)


def from_backbone(settings: Settings, asked: Layer) -> tuple[Layer, Start]:
    source = settings.model.backbone.weights
    if (imagenet := settings.model.backbone.kind.imagenet) is None:
        return _from_own_weights(settings, asked), dict
    weights: Arrays = {}
    if source is None:
        implied, musts = _FROM_SCRATCH, ("model.backbone.norm", "train.frozen_stages")
    else:
        weights, implied = load_backbone(imagenet if source == "imagenet" else source)
        musts = ("model.backbone.norm", "model.backbone.name")
    needed, wanted = as_layer(resolve(implied)), as_layer(settings)
    for key in musts:
        if key in asked and wanted[key] != needed[key]:
            raise Error(
                f"{key}={wanted[key]} does not fit model.backbone.weights={source or 'null'}, "
                f"which needs {needed[key]}."
            )
    used = resolve(wanted, implied, asked).model.backbone
    pixels = f"{used.channel_order} pixels less {_short(used.pixel_mean)}, over {_short(used.pixel_std)}"
    say(f"Backbone: {used.name} from {source or 'scratch'}, stride on the {used.stride_on}, {pixels}.")
    return implied, lambda fresh: fresh | weights


def _from_own_weights(settings: Settings, asked: Layer) -> Layer:
    """Only a backbone that has been made can say whether it is pretrained."""
    name = settings.model.backbone.name
    if asked.get("model.backbone.weights") is not None:
        raise Error(f"model.backbone.weights is for ResNets. {name} loads its own weights when it is made.")
    runtime.start()
    from tfdet.models.build import build_backbone, using_precision
    from tfdet.models.exportable import check_backbone

    with using_precision("float32"):
        backbone = build_backbone(settings)
    check_backbone(backbone, name)
    say(f"Backbone: {name}, {'pretrained' if backbone.pretrained else 'from scratch'}.")
    return {"model.backbone.weights": None, **({} if backbone.pretrained else _FROM_SCRATCH)}


def _short(values: Sequence[float]) -> str:
    return "/".join(f"{value:.0f}" for value in values)


def with_flow(start: Start, settings: Settings, source: StoredModel | None, asked: Layer) -> tuple[Start, bool]:
    """`start` with the pretrained FlowNet file, if one is given, and whether FlowNetS is still left untrained."""
    flow = settings.model.flow
    if not settings.model.uses_flow:
        return start, False
    if asked.get("model.flow.weights") is not None and flow.weights is not None:
        weights = load_flownet(flow.weights)
        if (width := len(weights["flow/conv1/bias"])) != flow.width:
            raise Error(f"{flow.weights} needs model.flow.width={width}, not {flow.width}.")
        return lambda fresh: start(fresh) | weights, False
    inherits = source is not None and source.settings.model.uses_flow and source.settings.model.flow.width == flow.width
    return start, not inherits and settings.train.flow_steps > 0
