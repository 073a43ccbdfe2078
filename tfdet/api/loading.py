"""`tfdet.load`: a name, a run, an export or an address becomes a detector."""

import os
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

from tfdet.api.detector import Detector, Source
from tfdet.core.arguments import as_settings, naming_files
from tfdet.core.backend import Backend
from tfdet.core.classes import as_names, class_ids
from tfdet.core.errors import Error

# Settings that say which data to read, and so mean nothing to a model.
_DATA_SECTIONS = ("data", "seed")


def load(
    model: str | os.PathLike[str],
    *,
    classes: str | Iterable[str] | None = None,
    settings: Mapping[str, Any] | None = None,
    timeout: float = 60,
    retries: int = 3,
    headers: Mapping[str, str] | None = None,
) -> Detector:
    """Open `"owlvit"` or `"coco"`, which are downloaded once; a run folder, a `.keras` or `.onnx` file or an export;
    or a served model, `http://HOST:PORT/v1/models/NAME` or `grpc://HOST:PORT/NAME`, with an `s` for TLS.

    `classes` are what `owlvit` looks for. For any other model they are those of its classes to keep.
    `settings` changes a run's `precision`, `input.*`, `detect.*` and `video.*`, as in `{"input.min_size": 640}`.
    `timeout` (seconds for each call, or each 10 frames of one), `retries` and `headers` apply to a served model.
    """
    if not isinstance(model, str | os.PathLike):
        raise Error(f"A model is a path or an address, not {type(model).__name__}.")
    settings = as_settings(settings)
    name, names = os.path.expanduser(model), None if classes is None else as_names(classes)
    if "://" in name:
        from tfdet.client import connect

        _refuse_settings(settings, "a served model")
        return _filtered(connect(name, timeout=timeout, retries=retries, headers=headers), names, name)

    from tfdet import pretrained
    from tfdet.config import flatten
    from tfdet.runs.exports import is_export, open_export
    from tfdet.runs.onnx_file import OnnxModel, is_onnx_file

    path = Path(name)
    with naming_files():
        if pretrained.is_stored(name):
            stored = pretrained.open_model(name, names)
            return Detector(stored.inference(settings), source=Source(stored, flatten(settings), names is not None))
        if is_export(path):
            _refuse_settings(settings, "an export")
            return _filtered(open_export(path), names, name)
        if is_onnx_file(path):
            _refuse_settings(settings, "an ONNX file")
            return _filtered(OnnxModel(path), names, name)
    if path.is_file():
        raise Error(
            f"{path} is not a .keras file, nor an .onnx one. To import a PyTorch checkpoint, use `tfdet convert`."
        )
    if path.exists():
        raise Error(f"{path} is neither a run folder nor an export.")
    raise Error(f"{path} does not exist. The pretrained models are {' and '.join(pretrained.NAMED)}.")


def _filtered(backend: Backend, names: Sequence[str] | None, model: str) -> Detector:
    if names is None:
        return Detector(backend)
    return Detector(backend, only=[backend.classes[index] for index in class_ids(names, backend.classes, model)])


def open_detector(model: str, overrides: Mapping[str, Any], classes: Sequence[str] | None = None) -> Detector:
    """`load` for a command, whose `key=value` settings may be about its data too."""
    return load(model, classes=classes, settings=model_settings(overrides))


def model_settings(overrides: Mapping[str, Any]) -> dict[str, Any]:
    return {key: value for key, value in overrides.items() if key.split(".")[0] not in _DATA_SECTIONS}


def _refuse_settings(settings: Mapping[str, Any] | None, what: str) -> None:
    if settings:
        raise Error(f"{next(iter(settings))} cannot be changed for {what}. Export the run again with that setting.")
