"""The package as users get it: installed away from the checkout."""

import json
import os
import subprocess
import sys
import sysconfig
import venv
import zipfile
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
QUICKLY = ["--no-deps", "--no-compile"]
pytestmark = pytest.mark.slow


def run(*words, cwd):
    environment = {name: value for name, value in os.environ.items() if name != "PYTHONPATH"}
    done = subprocess.run([str(word) for word in words], cwd=cwd, env=environment, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    return done


@pytest.fixture(scope="module")
def clone(tmp_path_factory):
    """What is committed, without the checkout's own build products."""
    if not (ROOT / ".git").exists():
        pytest.skip("needs a git checkout")
    folder = tmp_path_factory.mktemp("clone")
    run("git", "clone", "--quiet", ROOT, folder, cwd=folder)
    return folder


@pytest.fixture(scope="module")
def wheel(clone):
    # By way of the source distribution, so that is checked too. The tests' own setuptools builds both.
    run(sys.executable, "-m", "build", "--no-isolation", cwd=clone)
    return next((clone / "dist").glob("*.whl"))


def test_the_wheel_holds_every_module_and_recipe(clone, wheel):
    expected = {path.relative_to(clone).as_posix() for path in (clone / "tfdet").rglob("*.*") if path.suffix != ".pyc"}
    expected |= {f"tfdet/configs/{path.name}" for path in (clone / "configs").glob("*.yaml")}
    assert {name for name in zipfile.ZipFile(wheel).namelist() if name.startswith("tfdet/")} == expected


@pytest.mark.parametrize("source", ["wheel", pytest.param("git", marks=pytest.mark.exhaustive)])
def test_an_installed_copy_trains_and_predicts(source, clone, wheel, tmp_path, tiny_settings):
    home = tmp_path / "venv"
    venv.create(home)
    target = wheel if source == "wheel" else f"git+{clone.as_uri()}"
    run(sys.executable, "-m", "pip", "--python", home / "bin/python", "install", *QUICKLY, target, cwd=tmp_path)
    # The dependencies are borrowed, to save gigabytes. A path added this way brings no editable install with it.
    (next(home.glob("lib/*/site-packages")) / "borrowed.pth").write_text(sysconfig.get_path("purelib"))
    assert run(home / "bin/python", "-c", "import tfdet; print(tfdet.__file__)", cwd=tmp_path).stdout.startswith(
        str(home)
    )

    tfdet, settings = home / "bin/tfdet", [f"{key}={value}" for key, value in tiny_settings.items()]
    run(tfdet, "data", "demo", "data", cwd=tmp_path)
    run(tfdet, "train", "faster_rcnn", "--data", "data", "--out", "run", *settings, "train.validations=1", cwd=tmp_path)
    image = min((tmp_path / "data").rglob("*.jpg"))
    predicted = run(tfdet, "predict", "run", image, "--threshold", "0", "--json", "found.json", cwd=tmp_path)
    assert json.loads((tmp_path / "found.json").read_text())["records"][0]["boxes"]
    assert "absl" not in predicted.stderr and "cuda" not in predicted.stderr.lower()
