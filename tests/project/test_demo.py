"""What `make demo` runs: the default recipe from ImageNet weights, through every command."""

import json
import subprocess
import sys
from pathlib import Path

import pytest

from tests.standin import share_matched

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def demo(tmp_path_factory):
    folder = tmp_path_factory.mktemp("demo")
    subprocess.run([sys.executable, Path(__file__).parents[2] / "examples/demo.py", folder], check=True)
    return folder


def test_it_learns_and_leaves_pictures(demo):
    assert json.loads((demo / "scores.json").read_text())["AP50"] > 0.8
    assert {path.name: len(list(path.glob("*.jpg"))) for path in (demo / "pictures").iterdir()} == dict.fromkeys(
        ("run", "rest", "grpc"), 3
    )


def test_the_run_and_its_export_over_both_protocols_agree(demo):
    def found(name):
        records = json.loads((demo / f"detections/{name}.json").read_text())["records"]
        return [[[box[part] for box in record["boxes"]] for part in ("box", "score", "label")] for record in records]

    assert sum(len(boxes) for boxes, _, _ in found("run")) >= 3
    for protocol in ("rest", "grpc"):
        for ours, theirs in zip(found("run"), found(protocol), strict=True):
            assert ours == theirs or share_matched(ours, theirs) == share_matched(theirs, ours) == 1
