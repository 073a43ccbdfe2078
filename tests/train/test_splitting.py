"""An update does not depend on how its batch is split. With -s, the tests print by how much it differs."""

import numpy as np
import pytest

from tests.train.workers import MEGA, together, words, write_voc
from tfdet.runs import Run
from tfdet.train.__main__ import main

pytestmark = pytest.mark.slow

# Three images split unevenly. The RPN draws its samples at random, the box head has too few candidates, group norm
# sees the padding, and the gradient is clipped.
ONE_STEP = {
    "train.steps": 1,
    "train.batch_size": 3,
    "train.clip_norm": 0.5,
    "train.weight_decay": 0,
    "train.frozen_stages": 1,
    "model.neck.norm": "group",
    "model.neck.channels": 64,
    "loss.rpn.samples": 16,
    "loss.roi.samples": 96,
}


@pytest.fixture(scope="class")
def data(request, tmp_path_factory):
    if request.cls.video:
        return request.getfixturevalue("tiny_clips")
    # No two images have the same shape, or the same number of objects.
    folder = tmp_path_factory.mktemp("data")
    for n, size in enumerate([(64, 64), (96, 64), (64, 90), (70, 64), (120, 50)]):
        write_voc(folder, str(n), size, [(3 + 7 * k, 5, 30 + 7 * k, 40) for k in range(n + 1)])
    return folder


@pytest.fixture(scope="class")
def whole(request, data, tmp_path_factory):
    out = tmp_path_factory.mktemp("whole")
    assert main(words(data, out, ONE_STEP, request.cls.video)) == 0
    return Run.open(out)


class Checks:
    def check(self, whole, out):
        """After the first step, the velocity is the update over the rate."""
        run = Run.open(out)
        expected, actual = whole.state(), run.state()
        names = [name for name in expected if name.startswith("velocity/")]
        first, second = (np.concatenate([state[name].ravel() for name in names]) for state in (expected, actual))
        assert np.linalg.norm(first) == pytest.approx(0.5, rel=1e-4)
        print(f"{type(self).__name__} {out.name}: off by {np.linalg.norm(first - second) / 0.5:.1e} of the update")
        assert np.linalg.norm(first - second) < 1e-4 * 0.5
        for name, values in expected.items():
            np.testing.assert_allclose(actual[name], values, rtol=1e-3, atol=1e-5, err_msg=name)
        assert run.history()[0] == pytest.approx(whole.history()[0], rel=1e-4)

    def test_accumulated_in_two_parts(self, whole, data, tmp_path, capsys):
        assert main(words(data, tmp_path, ONE_STEP, self.video, {"train.device_batch_size": 2})) == 0
        assert "3 images in 2 passes" in capsys.readouterr().err
        self.check(whole, tmp_path)

    def test_on_two_devices(self, whole, data, tmp_path):
        (ended,) = together(words(data, tmp_path, ONE_STEP, self.video), devices=2)
        assert ended.status == 0 and "3 images on 2 devices" in ended.said, ended.said
        self.check(whole, tmp_path)

    def test_on_two_workers_of_which_only_the_chief_writes(self, whole, data, tmp_path):
        outs = tmp_path / "workers", tmp_path / "unused"
        for ended in together(*(words(data, out, ONE_STEP, self.video) for out in outs)):
            assert ended.status == 0 and "3 images on 2 devices" in ended.said, ended.said
        self.check(whole, outs[0])
        assert not outs[1].exists()

    @pytest.mark.exhaustive
    @pytest.mark.parametrize(("workers", "devices"), [(1, 2), (2, 1)])
    def test_accumulated_on_each_of_two(self, whole, data, tmp_path, workers, devices):
        command = words(data, tmp_path, ONE_STEP, self.video, {"train.device_batch_size": 1})
        for ended in together(*[command] * workers, devices=devices):
            assert ended.status == 0 and "on 2 devices in 2 passes" in ended.said, ended.said
        self.check(whole, tmp_path)


class TestFasterRCNN(Checks):
    video = None

    def test_float16_on_two_devices_is_close(self, whole, data, tmp_path):
        (ended,) = together(words(data, tmp_path, ONE_STEP, None, {"precision": "float16"}), devices=2)
        assert ended.status == 0 and "on 2 devices, in float16" in ended.said, ended.said
        expected, actual = whole.state(), Run.open(tmp_path).state()
        gaps = [(actual[name] - expected[name]).ravel() for name in expected if name.startswith("velocity/")]
        assert 0 < np.linalg.norm(np.concatenate(gaps)) < 0.2 * 0.5


@pytest.mark.exhaustive
class TestMEGA(Checks):
    video = MEGA | {"train.supports.gradients": True}


@pytest.mark.exhaustive
def test_adamw_on_two_devices_takes_one_devices_steps(tiny_data, tmp_path):
    adamw = ONE_STEP | {"train.optimizer": "adamw", "train.steps": 2, "train.weight_decay": 0.05}
    assert main(words(tiny_data, tmp_path / "one", adamw)) == 0
    (ended,) = together(words(tiny_data, tmp_path / "two", adamw, {"train.device_batch_size": 1}), devices=2)
    assert ended.status == 0 and "on 2 devices in 2 passes" in ended.said, ended.said
    one, two = (Run.open(tmp_path / name).state() for name in ("one", "two"))
    for kind in ("first_moment/", "second_moment/", "model/", "adam/"):
        names = [name for name in one if name.startswith(kind)]
        first, second = (np.concatenate([state[name].ravel() for name in names]) for state in (one, two))
        assert np.linalg.norm(first - second) < 1e-3 * np.linalg.norm(first), kind
