"""The files that the published video recipes start from. tests/video/test_traces.py imports whole detectors."""

import os
import pickle
import re

import numpy as np
import pytest
from safetensors.numpy import save_file

from tests.standin import mega_state_dict, msra_blobs, random_resnet
from tfdet import Error
from tfdet.convert.__main__ import main
from tfdet.convert.backbones import load_backbone
from tfdet.convert.checkpoints import read_checkpoint
from tfdet.convert.layouts import Translation
from tfdet.convert.mega import load_flownet


@pytest.mark.parametrize(("protocol", "nested"), [(2, False), (0, True), (4, True)])
def test_an_msra_pickle_gives_its_weights_and_conventions(tmp_path, protocol, nested):
    tensors = {
        name: part[:2, :2] if part.ndim > 1 else part[:2] + len(name)
        for name, part in random_resnet((3, 4, 6, 3), True).items()
    }
    blobs = msra_blobs(tensors) | {"fc1000_w": np.ones(3), "conv1_w_momentum": np.ones(3), "conv1_b": np.zeros(2)}
    (tmp_path / "R-50.pkl").write_bytes(pickle.dumps({"blobs": blobs} if nested else blobs, protocol))
    weights, settings = load_backbone(str(tmp_path / "R-50.pkl"))
    expected = Translation(tensors, "test")
    expected.resnet()
    fixed = {"mean": 0, "variance": 1}
    np.testing.assert_equal(
        weights,
        {name: np.full_like(part, fixed.get(name.split("/")[-1], part)) for name, part in expected.ours.items()},
    )
    wanted = {"name": "resnet50", "stride_on": "1x1", "channel_order": "bgr", "norm_epsilon": 0}
    assert {key: settings[f"model.backbone.{key}"] for key in wanted} == wanted


def test_a_pickle_that_would_run_code_is_refused(tmp_path):
    class Runs:
        def __reduce__(self):
            return os.mkdir, (str(tmp_path / "ran"),)

    (tmp_path / "R-50.pkl").write_bytes(pickle.dumps({"conv1_w": Runs()}))
    with pytest.raises(Error, match="R-50.pkl.*mkdir.*runs no code"):
        load_backbone(str(tmp_path / "R-50.pkl"))
    assert not (tmp_path / "ran").exists()


def test_the_pretrained_flownet_file(tmp_path, capsys):
    tensors = {re.sub(r"^flownet\.", "", name): part for name, part in mega_state_dict("dff", "flownet.").items()}
    save_file(tensors, tmp_path / "flownet.ckpt")
    weights = load_flownet(str(tmp_path / "flownet.ckpt"))
    assert len(weights) == len(tensors) - 1
    assert weights["flow/deconv5/kernel"][1, 2, 3, 4] == tensors["deconv5.weight"][4, 3, 1, 2]
    assert main([str(tmp_path / "flownet.ckpt"), "--out", str(tmp_path / "run")]) == 1
    assert "model.flow.weights=" in capsys.readouterr().err


def test_a_file_from_the_authors_own_saver(shared):
    tensors = read_checkpoint(shared / "reference/video/tiny_checkpoint.pth")
    assert len(tensors) == 7
    np.testing.assert_allclose(
        *(
            np.concatenate([source[name].ravel() for name in tensors])
            for source in (tensors, mega_state_dict("mega", tuple(tensors)))
        ),
        rtol=1e-6,
    )
