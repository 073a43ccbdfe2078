"""The detectors that are given by name and downloaded once, and opening any MODEL that has weights."""

import os
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path
from typing import NamedTuple

from tfdet import runs
from tfdet.core.classes import as_names
from tfdet.core.errors import Error
from tfdet.pretrained import coco, owlvit
from tfdet.runs.exports import is_export
from tfdet.runs.onnx_file import is_onnx_file
from tfdet.runs.subset import narrowed

Model = str | os.PathLike[str]


class Named(NamedTuple):
    open: Callable[[Sequence[str] | None], runs.StoredModel]
    """Takes the classes that were asked for."""
    open_vocabulary: bool
    """It looks for whatever classes it is told of."""


NAMED = {
    "owlvit": Named(owlvit.from_hub, open_vocabulary=True),
    "coco": Named(lambda classes: narrowed(coco.coco_run(), classes, "coco"), open_vocabulary=False),
}


def is_named(model: Model) -> bool:
    """A folder of the same name wins."""
    return os.fspath(model) in NAMED and not os.path.isdir(model)


def is_open_vocabulary(model: Model) -> bool:
    return NAMED[os.fspath(model)].open_vocabulary if is_named(model) else owlvit.is_owlvit_folder(Path(model))


def is_stored(model: Model) -> bool:
    """Whether it is for `open_model`, and not an export or a mistake."""
    path = Path(model)
    if os.fspath(model) in NAMED and not is_export(path):
        return True
    return runs.is_run(path) or runs.is_keras_file(path) or owlvit.is_owlvit_folder(path)


def is_model(word: str) -> bool:
    """Whether a command takes it as its MODEL."""
    return "://" in word or is_stored(word) or is_export(Path(word)) or is_onnx_file(Path(word))


def open_model(model: Model, classes: str | Iterable[str] | None = None) -> runs.StoredModel:
    """A name, a run, a `.keras` file or a copy of OWL-ViT's files, for `classes` or else for all that it has."""
    names, path = None if classes is None else as_names(classes), Path(model)
    if is_named(model):
        return NAMED[os.fspath(model)].open(names)
    if owlvit.is_owlvit_folder(path):
        return owlvit.from_folder(path, names)
    if os.fspath(model) in NAMED and not runs.is_run(path):
        raise Error(
            f"The folder {path} holds no model, and it hides the pretrained {path}. "
            "Rename the folder, or work from another directory."
        )
    return narrowed(runs.open_model(path), names, path)
