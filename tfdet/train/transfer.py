"""Starting a model from another run's weights."""

from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np

from tfdet.convert.layouts import delta_columns
from tfdet.core.console import say
from tfdet.core.errors import Error
from tfdet.core.words import some


def transfer(
    old: Mapping[str, np.ndarray],
    old_classes: Sequence[str],
    fresh: Mapping[str, np.ndarray],
    classes: Sequence[str],
    source: Path,
) -> dict[str, np.ndarray]:
    """`fresh` with all of `old` that fits. The predictor keeps the background and the classes whose names match."""
    old = _with_head_moved(old, fresh)
    kept = [name for name in classes if name in old_classes]
    to = np.array([0, *(classes.index(name) + 1 for name in kept)])
    origin = np.array([0, *(old_classes.index(name) + 1 for name in kept)])
    columns = dict.fromkeys(("predictor/classes", "predictor/probe", "scenery/classes", "pace/classes"), (to, origin))
    columns["predictor/deltas"] = delta_columns(to), delta_columns(origin)
    weights, anew = {}, set()
    for name, values in fresh.items():
        layer = name.rpartition("/")[0]
        kind = "/".join(layer.split("/")[-2:])
        weights[name] = values.copy()
        by_class = name in old and kind in columns and old[name].shape[:-1] == values.shape[:-1]
        # Four deltas serve all classes, and have no column for each.
        if by_class and (kind != "predictor/deltas" or min(old[name].shape[-1], values.shape[-1]) > 4):
            weights[name][..., columns[kind][0]] = old[name][..., columns[kind][1]]
        elif name in old and old[name].shape == values.shape:
            weights[name] = old[name]
        else:
            anew.add(layer)
    if any(name.startswith("backbone/") for name in (*anew, *(old.keys() - fresh.keys()))):
        raise Error(f"The backbone of {source} is not the one that model.backbone describes, so --init cannot use it.")
    say(f"Starting from {source}, which knows {len(kept)} of the {len(classes)} classes.")
    if parts := {"/".join(layer.split("/")[:2]) for layer in anew}:
        say(f"These layers differ from that run's and start anew: {some(sorted(parts))}.")
    if "predictor/probe/kernel" in old.keys() - fresh.keys():
        say("That run's probe has no place here, so the class scores must be learnt again in part.")
    return weights


def _with_head_moved(old: Mapping[str, np.ndarray], fresh: Mapping[str, np.ndarray]) -> dict[str, np.ndarray]:
    """An attention head's first dense layer stands where the plain head's only one does, so each starts the other."""
    heirs = [("head", "aggregator/dense1"), ("aggregator/dense1", "head")]
    first, second = (fresh.get(f"aggregator/dense{number}/kernel") for number in (1, 2))
    if first is not None and second is not None and np.array_equal(first, second):
        # RDN's advanced stage is meant to start as a copy of that layer.
        heirs.append(("aggregator/dense1", "aggregator/dense2"))
    # A cascade's earlier stages start as copies of its last, which is stored as any other RoI heads' only one.
    for stage in {name.partition("/roi/")[0] for name in fresh if "/roi/" in name}:
        layers = "roi/dense", "head", "predictor/classes", "predictor/deltas", "predictor/probe"
        heirs += [(layer, f"{stage}/{layer}") for layer in layers]
    weights = dict(old)
    for layer, heir in heirs:
        for part in ("kernel", "bias"):
            if f"{layer}/{part}" in weights:
                weights.setdefault(f"{heir}/{part}", weights[f"{layer}/{part}"])
    return weights
