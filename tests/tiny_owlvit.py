"""A folder like `google/owlvit-base-patch32` with small random weights, and the inputs of the recorded trace.

It needs no TensorFlow, because tests/fixtures/owlvit/record.py gives the same folder to transformers.
"""

import json
import zlib

import numpy as np
from safetensors.numpy import save_file

SIDE, PATCH, LENGTH = 64, 16, 16
NAMES = ["cat", "hot dog", "café", "犬", "dog's 42"]

_MERGES = ["p h", "ph o", "t o</w>", "pho to</w>", "o f</w>", "c a", "ca t</w>", "d o", "do g</w>", "' s</w>"]
# Byte-level BPE writes the 68 bytes that do not print as the characters from 256 on.
_BYTES = [*map(chr, [*range(33, 127), *range(161, 173), *range(174, 256 + 68)])]
_TOKENS = [
    *_BYTES,
    *(f"{byte}</w>" for byte in _BYTES),
    *(merge.replace(" ", "") for merge in _MERGES),
    *("<|startoftext|>", "<|endoftext|>"),
]
_TEXT = {"hidden_size": 16, "intermediate_size": 24, "num_attention_heads": 2, "num_hidden_layers": 2}
_VISION = {"hidden_size": 24, "intermediate_size": 40, "num_attention_heads": 3, "num_hidden_layers": 2}


def pixels():
    return np.random.RandomState(0).randint(0, 256, (SIDE, SIDE, 3), np.uint8)


def write_folder(folder):
    text = _TEXT | {"vocab_size": len(_TOKENS), "max_position_embeddings": LENGTH}
    vision = _VISION | {"image_size": SIDE, "patch_size": PATCH}
    config = {"model_type": "owlvit", "projection_dim": 16, "text_config": text, "vision_config": vision}
    folder.mkdir(parents=True, exist_ok=True)
    (folder / "config.json").write_text(json.dumps(config))
    (folder / "vocab.json").write_text(json.dumps({token: number for number, token in enumerate(_TOKENS)}))
    (folder / "merges.txt").write_text("\n".join(["#version: 0.2", *_MERGES, ""]))
    save_file({name: _draw(name, shape) for name, shape in _shapes().items()}, folder / "model.safetensors")
    return folder


def _shapes():
    text, image = _TEXT["hidden_size"], _VISION["hidden_size"]
    layers = {"layer_norm": (image,), "class_head.dense0": (text, image), "box_head.dense2": (4, image)}
    layers |= {f"class_head.logit_{name}": (1, image) for name in ("shift", "scale")}
    layers |= {f"box_head.dense{number}": (image, image) for number in (0, 1)}
    layers |= {f"owlvit.vision_model.{name}_layernorm": (image,) for name in ("pre", "post")}
    layers["owlvit.text_model.final_layer_norm"] = (text,)
    for tower, sizes in (("text", _TEXT), ("vision", _VISION)):
        width, wide = sizes["hidden_size"], sizes["intermediate_size"]
        for number in range(sizes["num_hidden_layers"]):
            block = f"owlvit.{tower}_model.encoder.layers.{number}"
            layers |= {f"{block}.self_attn.{name}_proj": (width, width) for name in ("q", "k", "v", "out")}
            layers |= {f"{block}.layer_norm1": (width,), f"{block}.layer_norm2": (width,)}
            layers |= {f"{block}.mlp.fc1": (wide, width), f"{block}.mlp.fc2": (width, wide)}
    return {
        **{f"{name}.weight": shape for name, shape in layers.items()},
        **{f"{name}.bias": shape[:1] for name, shape in layers.items()},
        "owlvit.logit_scale": (),
        "owlvit.text_projection.weight": (text, text),
        "owlvit.visual_projection.weight": (text, image),
        "owlvit.text_model.embeddings.token_embedding.weight": (len(_TOKENS), text),
        "owlvit.text_model.embeddings.position_embedding.weight": (LENGTH, text),
        "owlvit.vision_model.embeddings.class_embedding": (image,),
        "owlvit.vision_model.embeddings.patch_embedding.weight": (image, 3, PATCH, PATCH),
        "owlvit.vision_model.embeddings.position_embedding.weight": (1 + (SIDE // PATCH) ** 2, image),
    }


def _draw(name, shape):
    values = np.random.RandomState(zlib.crc32(name.encode())).standard_normal(shape)
    if len(shape) > 1:
        return (values / np.sqrt(np.prod(shape[1:]))).astype(np.float32)
    return np.asarray(0.3 * values + (name.endswith("weight")), np.float32)
