"""OWL-ViT's files on the Hugging Face hub, under our names. The towers are read one at a time, to save memory."""

from pathlib import Path
from typing import Literal

import numpy as np
from pydantic import BaseModel, PositiveInt, ValidationError
from safetensors import SafetensorError, safe_open

from tfdet.config import Layer
from tfdet.convert.checkpoints import Tensors
from tfdet.convert.layouts import Translation
from tfdet.core.errors import Error
from tfdet.core.files import read_json

_TEXT, _IMAGE = "owlvit.text_model", "owlvit.vision_model"
_QUICK_GELU = np.float32(1.702)


class TowerConfig(BaseModel):
    """A file may leave out what has transformers' default value, which is that of the base model."""

    hidden_size: PositiveInt
    intermediate_size: PositiveInt
    num_attention_heads: PositiveInt
    num_hidden_layers: PositiveInt = 12
    layer_norm_eps: float = 1e-5
    hidden_act: Literal["quick_gelu"] = "quick_gelu"

    @property
    def shape(self) -> tuple[int, int, int, int, float]:
        """The fields of a `TransformerShape`."""
        sizes = self.hidden_size, self.num_hidden_layers, self.num_attention_heads, self.intermediate_size
        return *sizes, self.layer_norm_eps


class TextConfig(TowerConfig):
    hidden_size: PositiveInt = 512
    intermediate_size: PositiveInt = 2048
    num_attention_heads: PositiveInt = 8
    vocab_size: PositiveInt = 49408
    max_position_embeddings: PositiveInt = 16


class VisionConfig(TowerConfig):
    hidden_size: PositiveInt = 768
    intermediate_size: PositiveInt = 3072
    num_attention_heads: PositiveInt = 12
    image_size: PositiveInt = 768
    patch_size: PositiveInt = 32


class Config(BaseModel):
    text_config: TextConfig
    vision_config: VisionConfig
    projection_dim: PositiveInt = 512

    def as_layer(self) -> Layer:
        """The settings that these weights need."""
        vision = self.vision_config
        shape = dict(zip(("width", "depth", "heads", "mlp_width", "norm_epsilon"), vision.shape, strict=True))
        return {
            "model.owlvit": shape | {"patch": vision.patch_size, "query_width": self.projection_dim},
            "input": {"min_size": vision.image_size, "max_size": vision.image_size},
        }


def read_config(path: Path) -> Config:
    try:
        return Config.model_validate(read_json(path))
    except ValidationError as error:
        first = error.errors()[0]
        where = ".".join(map(str, first["loc"]))
        raise Error(f"{path} does not describe an OWL-ViT that tfdet can run: {where}: {first['msg']}.") from None


def text_weights(path: Path, config: Config) -> Tensors:
    """Those of a `TextTower`."""
    translation = _read(path, (_TEXT, "owlvit.text_projection"))
    ours = translation.ours
    ours["words"] = translation.take(f"{_TEXT}.embeddings.token_embedding.weight")
    ours["positions"] = translation.take(f"{_TEXT}.embeddings.position_embedding.weight")
    _transformer(translation, "transformer", _TEXT, "final_layer_norm", config.text_config)
    _without_bias(ours, "project", translation.take("owlvit.text_projection.weight"))
    return translation.finish()


def detector_weights(path: Path, config: Config) -> Tensors:
    """Those of an `OwlViT`, but for its queries."""
    translation = _read(path, (_IMAGE, "layer_norm", "class_head", "box_head"))
    ours = translation.ours
    patches = translation.take(f"{_IMAGE}.embeddings.patch_embedding.weight")
    _without_bias(ours, "image/patches", np.moveaxis(patches, 1, -1).reshape(len(patches), -1))
    ours["image/class_token"] = translation.take(f"{_IMAGE}.embeddings.class_embedding")
    ours["image/positions"] = translation.take(f"{_IMAGE}.embeddings.position_embedding.weight")
    _norm(translation, "image/norm", f"{_IMAGE}.pre_layernorm")
    _transformer(translation, "image/transformer", _IMAGE, "post_layernorm", config.vision_config)
    _norm(translation, "heads/norm", "layer_norm")
    for name, theirs in (("embed", "dense0"), ("shift", "logit_shift"), ("scale", "logit_scale")):
        translation.layer(f"heads/{name}", f"class_head.{theirs}")
    for number in range(3):
        translation.layer(f"heads/box{number}", f"box_head.dense{number}")
    return translation.finish()


def _read(path: Path, prefixes: tuple[str, ...]) -> Translation:
    try:
        with safe_open(path, "numpy") as file:
            names = [name for name in file.keys() if name.startswith(prefixes)]  # noqa: SIM118 (not a mapping)
            tensors = {name: file.get_tensor(name) for name in names if not name.endswith("position_ids")}
    except SafetensorError as error:
        # In the hub's cache the file is a link, and deleting that would keep the damaged contents.
        raise Error(
            f"{path.resolve()} is damaged or incomplete ({error}). Delete it, and download it again."
        ) from error
    return Translation({name: np.asarray(values, np.float32) for name, values in tensors.items()}, path)


def _transformer(translation: Translation, ours: str, theirs: str, last_norm: str, config: TowerConfig) -> None:
    for number in range(config.num_hidden_layers):
        block, layer = f"{ours}/{number}", f"{theirs}.encoder.layers.{number}"
        for name, short in (("query", "q"), ("key", "k"), ("value", "v"), ("project", "out")):
            translation.layer(f"{block}/attention/{name}", f"{layer}.self_attn.{short}_proj")
        for norm in ("norm1", "norm2"):
            _norm(translation, f"{block}/{norm}", f"{layer}.layer_{norm}")
        translation.layer(f"{block}/expand", f"{layer}.mlp.fc1")
        translation.layer(f"{block}/reduce", f"{layer}.mlp.fc2")
        # x * sigmoid(k x) is swish(k x) / k.
        translation.ours[f"{block}/expand/kernel"] *= _QUICK_GELU
        translation.ours[f"{block}/expand/bias"] *= _QUICK_GELU
        translation.ours[f"{block}/reduce/kernel"] /= _QUICK_GELU
    _norm(translation, f"{ours}/norm", f"{theirs}.{last_norm}")


def _norm(translation: Translation, ours: str, theirs: str) -> None:
    translation.ours[f"{ours}/gain"] = translation.take(f"{theirs}.weight")
    translation.ours[f"{ours}/bias"] = translation.take(f"{theirs}.bias")


def _without_bias(weights: Tensors, name: str, kernel: np.ndarray) -> None:
    weights[f"{name}/kernel"], weights[f"{name}/bias"] = kernel.T, np.zeros(len(kernel), np.float32)
