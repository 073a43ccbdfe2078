"""ImageNet backbones, by Hugging Face name or from a file, with the conventions that they were trained under."""

import re
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from tfdet.config import flatten
from tfdet.convert.checkpoints import Tensors, read_checkpoint
from tfdet.convert.layouts import Translation
from tfdet.convert.msra import CONVENTIONS, read_msra
from tfdet.core.downloads import hub_file
from tfdet.core.errors import Error
from tfdet.core.files import read_json

_HUB_NAME = re.compile(r"\w[\w.-]*/\w[\w.-]*")
_FILE_SUFFIXES = (".pth", ".pt", ".bin", ".safetensors", ".pkl", ".ckpt")
_WEIGHTS, _CONFIG = "model.safetensors", "config.json"


class Backbone(NamedTuple):
    weights: Tensors
    settings: dict[str, Any]
    """What the weights say about `model.backbone`."""


def load_backbone(source: str) -> Backbone:
    """`source` is a Hugging Face name, a file or a folder."""
    weights_file, config_file = _locate(source)
    if weights_file.suffix.lower() == ".pkl":
        translation = Translation(read_msra(weights_file), source)
        found = {"name": translation.resnet(), "norm": "frozen", **CONVENTIONS}
        return Backbone(translation.finish(), flatten({"model.backbone": found}))
    tensors = {name: values for name, values in read_checkpoint(weights_file).items() if not name.startswith("fc.")}
    translation = Translation(tensors, source)
    found = {"name": translation.resnet(), "norm": "frozen", "stride_on": "3x3"}
    config = read_json(config_file) if weights_file.name == _WEIGHTS and config_file.is_file() else None
    if isinstance(config, dict):
        # timm describes the training pixels on a scale of 0 to 1. Without that, ImageNet's usual statistics apply.
        described = config.get("pretrained_cfg", {})
        found |= {
            f"pixel_{key}": [255 * value for value in described[key]] for key in ("mean", "std") if key in described
        }
    return Backbone(_with_unit_kernels(translation.finish()), flatten({"model.backbone": found}))


def _with_unit_kernels(weights: Tensors) -> Tensors:
    """The same function, with each kernel's size moved into its frozen norm.

    Batch norm makes a kernel's size arbitrary, but SGD's effect on it falls with the square of that size. timm's
    kernels are some ten times the usual, and as they come a detector's learning rate leaves them all but fixed.
    """
    scaled = dict(weights)
    for layer in (name.removesuffix("kernel") for name in weights if name.endswith("/kernel")):
        kernel = weights[f"{layer}kernel"]
        size = np.float32(np.sqrt(np.square(kernel).sum() / kernel.shape[-1]) or 1)
        scaled[f"{layer}kernel"] = kernel / size
        scaled[f"{layer}mean"] = weights[f"{layer}mean"] / size
        scaled[f"{layer}gain"] = weights[f"{layer}gain"] * size
    return scaled


def _locate(source: str) -> tuple[Path, Path]:
    path = Path(source).expanduser()
    if path.exists():
        file = path / _WEIGHTS if path.is_dir() else path
        return file, file.with_name(_CONFIG)
    if path.suffix in _FILE_SUFFIXES:
        raise Error(f"The backbone's file {source} does not exist. Say where it is with model.backbone.weights=FILE.")
    if not _HUB_NAME.fullmatch(source):
        raise Error(f"model.backbone.weights={source} is neither a file nor a name such as timm/resnet18.a1_in1k.")
    remedy = "Give a file with model.backbone.weights=FILE, or train from scratch with model.backbone.weights=null."
    return hub_file(source, _WEIGHTS, remedy), hub_file(source, _CONFIG, remedy)
