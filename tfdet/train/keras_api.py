"""`tfdet.build_model` and `tfdet.dataset`: a model and its batches, for Keras's `fit` or a loop of the user's own."""

import weakref
from collections.abc import Mapping, Sequence, Set
from contextlib import ExitStack
from pathlib import Path
from typing import TYPE_CHECKING, Any

from tfdet import data as labelled
from tfdet import runtime
from tfdet.config import Layer, Settings, as_layer, flatten, load_recipe, resolve
from tfdet.config.inputs import AugmentSettings
from tfdet.core.arguments import PathLike, Paths, as_path, as_paths, as_settings, naming_files
from tfdet.core.classes import as_names
from tfdet.core.errors import Error
from tfdet.core.records import Record
from tfdet.core.words import some
from tfdet.data.splits.names import role
from tfdet.train.adapt import usual_anchors
from tfdet.train.start import from_backbone, with_flow

if TYPE_CHECKING:
    import tensorflow as tf

    from tfdet.models.fitting import TrainableModel

# What the small recipes leave for the data to decide, for everyday photos.
_WITHOUT_DATA = {
    "input": {"min_size": 384, "max_size": 640},
    "model.neck.min_level": 3,
    "loss": {"proposals": 300, "candidates": 600, "roi.samples": 64},
    "detect": {"proposals": 300, "candidates": 600},
}
_NO_AUGMENTATION = {"augment": AugmentSettings(flip=False).model_dump()}


def build_model(
    classes: Sequence[str], recipe: PathLike | None = None, settings: Mapping[str, Any] | None = None
) -> "TrainableModel":
    """An untrained detector for these class names, as a `keras.Model`, with its backbone's pretrained weights.

    `recipe` and `settings` are those of `tfdet train`. With no data to suit, sizes and anchors are general ones.
    A global mixed-precision policy of Keras's decides the precision, unless `settings` does.
    """
    names = as_names(classes)
    if isinstance(classes, str | Set | Mapping) or len(names) < len(list(classes)):
        raise Error('`classes` must be a list of names that are all different, such as ["cat", "dog"].')
    overrides = flatten(as_settings(settings))
    suggested, asked = load_recipe(
        None if recipe is None else str(as_path("recipe", recipe)), overrides.get("model.type")
    )
    asked = flatten(asked, overrides)
    implied, start = from_backbone(resolve(suggested, asked), asked)
    given = flatten(suggested, implied, asked)
    chosen = resolve(_general(given) if resolve(given).adapt else usual_anchors(given), given)
    start, _ = with_flow(start, chosen, None, asked)
    runtime.start()
    import keras

    from tfdet.models import build, registry, weights  # noqa: F401

    if chosen.precision == "auto" and (policy := keras.config.dtype_policy().name).startswith("mixed_"):
        chosen = resolve(as_layer(chosen), {"precision": policy.removeprefix("mixed_")})
    model = build.build_model(chosen, [str(name) for name in names])
    weights.initialise(model, chosen.seed)
    weights.set_weights(model, start(weights.get_weights(model)), chosen.model.backbone.weights)
    return model


def _general(given: Layer) -> Layer:
    """Two anchor sizes for each level of a pyramid."""
    neck = resolve(_WITHOUT_DATA, given).model.neck
    sizes = (
        [stride * cells for stride in neck.strides for cells in (4, 6)] if neck.type == "fpn" else [32, 64, 128, 256]
    )
    return flatten(_WITHOUT_DATA, {"model.anchors.sizes": sizes})


def dataset(
    data: Paths,
    model: "TrainableModel",
    split: str = "train",
    *,
    batch_size: int | None = None,
    training: bool | None = None,
) -> "tf.data.Dataset":
    """Batches of labelled images or clips, in any format that `tfdet train` reads, resized for `model`.

    `train` and `val` are the splits that `tfdet train` would use, and any other name is one of the data's own.
    `training` batches are augmented and endless, so `fit` needs `steps_per_epoch`. Others pass over the split once,
    with one crop of each picture if the model is trained on crops.
    By default, a split is for training unless its name is like `val` or `test`.
    """
    runtime.start()
    from tfdet.models.fitting import TrainableModel
    from tfdet.pipeline.batches import TrainingBatches

    if not isinstance(model, TrainableModel):
        raise Error("`model` must be a trainable one from tfdet.build_model, Detector.model or a .keras file.")
    if not isinstance(split, str):
        raise Error(f'split must be a name such as "train", and is {split!r:.80}.')
    settings = resolve(as_layer(model.settings), {} if batch_size is None else {"train.batch_size": batch_size})
    with naming_files():
        records = _records(as_paths("data", data), split, settings)
    if unknown := {box.label for record in records for box in record.boxes or ()}.difference(model.classes):
        raise Error(
            f"The data has classes that the model lacks: {some(sorted(unknown))}. It has {some(model.classes)}."
        )
    training = role(split) not in ("val", "test") if training is None else training
    per_pass = -(-len(records) // settings.train.batch_size)
    # An endless data set begins again, with the same augmentation, after this many passes.
    steps = {"train.steps": per_pass * (100 if training else 1)}
    batches = TrainingBatches(
        records, model.classes, resolve(as_layer(settings), steps, {} if training else _NO_AUGMENTATION)
    )
    frames = ExitStack()
    frames.enter_context(batches.unpacked())
    weakref.finalize(batches, frames.close)
    return batches.dataset().repeat() if training else batches.dataset()


def _records(paths: Sequence[Path], split: str, settings: Settings) -> tuple[Record, ...]:
    options = settings.data
    whole = labelled.read(paths, options.encoding, stored_pixels=options.stored_pixels)
    labelled.summarise(whole)
    drawn: dict[str, Any] = {"seed": settings.seed, "val_fraction": options.val_fraction}
    if split in ("train", "val"):
        splits = labelled.choose_splits(whole, options.train_split, options.val_split, **drawn)
        return splits.train if split == "train" else splits.val
    return labelled.evaluation_split(whole, split, None, **drawn)[0]
