"""Stand-in weights for torchvision's and mega.pytorch's detectors and for backbones, and comparing boxes as sets."""

import gzip
import json
import zlib
from functools import cache
from pathlib import Path

import numpy as np

FIXTURES = Path(__file__).parent / "fixtures" / "torchvision"
MANIFEST = json.loads((FIXTURES / "manifest.json").read_text())


@cache
def _draw(name):
    spec = MANIFEST["tensors"][name]
    random = np.random.RandomState(zlib.crc32(name.encode()))
    if spec["kind"] == "uniform":
        values = 0.5 + random.random_sample(spec["shape"])
    else:
        values = random.standard_normal(spec["shape"])
    if spec["kind"] == "centered":
        values = values - values.mean(axis=tuple(range(1, values.ndim)), keepdims=True)
    values = values * spec["scale"]
    values.flat[0] = spec.get("first", values.flat[0])
    return values.astype(np.float32)


def state_dict(legacy=False):
    return {
        spec.get("legacy_name", name) if legacy else name: _draw(name) for name, spec in MANIFEST["tensors"].items()
    }


def mega_manifest(model):
    return json.loads(gzip.decompress((FIXTURES.parent / "mega/manifests.json.gz").read_bytes()))[model]


def mega_state_dict(model, prefix=""):
    """The weights that one of the video traces was recorded with, under mega.pytorch's names, or some of them."""

    def draw(name, spec):
        if spec["kind"] == "literal":
            return np.reshape(spec["values"], spec["shape"])
        values = np.random.RandomState(zlib.crc32(f"v1/{name}".encode())).random_sample(spec["shape"])
        if spec["kind"] == "uniform":
            return spec["low"] + values * (spec["high"] - spec["low"])
        within = tuple(set(range(values.ndim)) - {spec["axis"]})
        values -= values.mean(within, keepdims=True)
        values *= spec["std"] * 12**0.5
        return values

    specs = mega_manifest(model).items()
    return {name: draw(name, spec).astype(np.float32) for name, spec in specs if name.startswith(prefix)}


def random_resnet(blocks, bottleneck=False):
    """A ResNet with this many blocks in each stage, under timm's names. Its maps keep about the size of its input."""
    random, tensors = np.random.default_rng(0), {}

    def add(conv, norm, inputs, outputs, size, gain=1.0):
        kernel = random.standard_normal((outputs, inputs, size, size), np.float32)
        tensors[f"{conv}.weight"] = kernel / np.float32(size * inputs**0.5)
        for part, value in (("weight", gain), ("bias", 0), ("running_mean", 0), ("running_var", 1)):
            tensors[f"{norm}.{part}"] = np.full(outputs, value, np.float32)

    add("conv1", "bn1", 3, 64, 7)
    inputs = 64
    for stage, count in enumerate(blocks):
        width = 64 * 2**stage
        outputs = 4 * width if bottleneck else width
        for name in (f"layer{stage + 1}.{number}" for number in range(count)):
            shapes = [(inputs, width, 3), (width, width, 3, 0.2)]
            if bottleneck:
                shapes = [(inputs, width, 1), (width, width, 3), (width, outputs, 1, 0.2)]
            for number, shape in enumerate(shapes, start=1):
                add(f"{name}.conv{number}", f"{name}.bn{number}", *shape)
            if inputs != outputs:
                add(f"{name}.downsample.0", f"{name}.downsample.1", inputs, outputs, 1)
            inputs = outputs
    return tensors


def msra_blobs(tensors):
    """A ResNet under timm's names, as Detectron's .pkl files name it. Those have no means or variances."""
    blobs = {
        "conv1_w": tensors["conv1.weight"],
        "res_conv1_bn_s": tensors["bn1.weight"],
        "res_conv1_bn_b": tensors["bn1.bias"],
    }
    branches = {
        "2a": ("conv1", "bn1"),
        "2b": ("conv2", "bn2"),
        "2c": ("conv3", "bn3"),
        "1": ("downsample.0", "downsample.1"),
    }
    for stage, block in ((stage, block) for stage in range(1, 5) for block in range(23)):
        for branch, (conv, norm) in branches.items():
            for part, name in (("w", f"{conv}.weight"), ("bn_s", f"{norm}.weight"), ("bn_b", f"{norm}.bias")):
                if f"layer{stage}.{block}.{name}" in tensors:
                    blobs[f"res{stage + 1}_{block}_branch{branch}_{part}"] = tensors[f"layer{stage}.{block}.{name}"]
    return blobs


def share_matched(expected, actual, pixels=0.05, score=1e-3):
    """The share of `expected` that `actual` has too. Each is (boxes,) or (boxes, scores, labels)."""
    close = np.abs(np.asarray(expected[0])[:, None] - np.asarray(actual[0])[None]).max(axis=2) <= pixels
    if len(expected) > 1:
        close &= np.abs(np.asarray(expected[1])[:, None] - np.asarray(actual[1])[None]) <= score
        close &= np.asarray(expected[2])[:, None] == np.asarray(actual[2])[None]
    return close.any(axis=1).mean()
