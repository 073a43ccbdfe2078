"""Two workers with nothing between them but one link, each in a network namespace of its own."""

import os
import shutil
import subprocess
from contextlib import ExitStack

import numpy as np
import pytest

from tests.train.workers import together, words
from tfdet.runs import Run
from tfdet.train.__main__ import main

pytestmark = [pytest.mark.slow, pytest.mark.exhaustive]
STEPS = {"train.steps": 20, "train.validations": 2}


def ip(command):
    subprocess.run(["ip", *command.split()], check=True)


@pytest.fixture(scope="module")
def hosts():
    spaces = {f"192.0.2.{number}": f"tfdet-{os.getpid()}-{number}" for number in (1, 2)}
    with ExitStack() as stack:
        for space in spaces.values():
            if not shutil.which("ip") or subprocess.run(["ip", "netns", "add", space], check=False).returncode:
                pytest.skip("needs iproute2, and the right to make network namespaces")
            stack.callback(ip, f"netns delete {space}")
        ip("link add wire netns {} type veth peer name wire netns {}".format(*spaces.values()))
        for address, space in spaces.items():
            for command in (f"address add {address}/24 dev wire", "link set wire up", "link set lo up"):
                ip(f"-n {space} {command}")
        yield spaces


@pytest.fixture(scope="module")
def whole(hosts, tiny_data, tmp_path_factory):
    out = tmp_path_factory.mktemp("network")
    for ended in together(*[words(tiny_data, out, STEPS)] * 2, hosts=hosts):
        assert ended.status == 0, ended.said
    return Run.open(out)


def test_they_train_to_the_weights_of_one_process(whole, tiny_data, tmp_path):
    """That one takes a batch's images one at a time too, so that its sums are rounded alike."""
    assert main(words(tiny_data, tmp_path, STEPS, {"train.device_batch_size": 1})) == 0
    np.testing.assert_equal(whole.state(), Run.open(tmp_path).state())


def test_a_cut_link_stops_both_and_the_restarted_run_ends_the_same(whole, hosts, tiny_data, tmp_path):
    commands, wire = [words(tiny_data, tmp_path, STEPS)] * 2, f"-n {hosts['192.0.2.2']} link set wire"
    for ended in together(*commands, hosts=hosts, mishap=(1, 13, ip, [f"{wire} down"])):
        assert ended.status == 1 and "error: Another worker is gone" in ended.said, ended.said
    assert 10 <= Run.open(tmp_path).state()["step"] <= 13
    ip(f"{wire} up")
    for ended in together(*commands, hosts=hosts):
        assert ended.status == 0, ended.said
    np.testing.assert_equal(Run.open(tmp_path).state(), whole.state())
