import json

import numpy as np
import pytest
from safetensors.numpy import save_file

from tests.standin import state_dict
from tfdet import Error
from tfdet.config import resolve
from tfdet.convert.backbones import load_backbone
from tfdet.convert.layouts import Translation
from tfdet.models.build import build_model
from tfdet.models.weights import get_weights, set_weights


@pytest.fixture(scope="module")
def resnet50():
    prefix = "backbone.body."
    return {name.removeprefix(prefix): values for name, values in state_dict().items() if name.startswith(prefix)}


def test_a_file_gives_its_architecture_its_statistics_and_the_same_function(tmp_path, resnet50):
    save_file(resnet50 | {"fc.bias": np.zeros(1000, np.float32)}, tmp_path / "model.safetensors")
    (tmp_path / "config.json").write_text(json.dumps({"pretrained_cfg": {"mean": [0.5] * 3, "std": [0.25] * 3}}))
    backbone = load_backbone(str(tmp_path))
    settings = resolve(backbone.settings, {"precision": "float32", "model.roi.width": 8})
    assert settings.model.backbone.name == "resnet50"
    assert (settings.model.backbone.pixel_mean, settings.model.backbone.pixel_std) == ((127.5,) * 3, (63.75,) * 3)
    assert np.square(backbone.weights["backbone/c4/0/conv2/kernel"]).sum() == pytest.approx(256, rel=1e-4)

    unscaled = Translation(resnet50, "file")
    unscaled.resnet()
    model = build_model(settings, ["a"])
    pixels = np.random.default_rng(0).normal(size=(1, 64, 64, 3)).astype(np.float32)
    outputs = []
    for weights in (backbone.weights, unscaled.ours):
        set_weights(model, get_weights(model) | weights, "file")
        outputs.append(model.backbone(pixels)[-1].numpy())
    assert outputs[0].std() > 0.1
    np.testing.assert_allclose(*outputs, atol=1e-3)


def test_a_variant_with_more_layers_is_refused(tmp_path, resnet50):
    save_file(resnet50 | {"layer1.0.se.fc1.weight": np.zeros(4, np.float32)}, tmp_path / "se.safetensors")
    with pytest.raises(Error, match="se.safetensors has tensors .* layer1.0.se.fc1.weight"):
        load_backbone(str(tmp_path / "se.safetensors"))


def test_a_mistyped_file_is_not_looked_for_online():
    with pytest.raises(Error, match="weights/resnet.pth does not exist"):
        load_backbone("weights/resnet.pth")


def test_a_failed_download_says_how_to_do_without(monkeypatch):
    def offline(*_, **__):
        raise ConnectionError("No route to host.")

    monkeypatch.setattr("huggingface_hub.get_hf_file_metadata", offline)
    with pytest.raises(Error, match="someone/resnet.*No route to host.*model.backbone.weights=null"):
        load_backbone("someone/resnet")
