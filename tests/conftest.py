import gc
import os
import signal
from pathlib import Path

import pytest
from filelock import FileLock
from hypothesis import settings
from safetensors.numpy import save_file

from tests.promises.small import SMALL
from tests.standin import random_resnet
from tfdet import runtime

os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "3")
runtime.choose_onednn()  # Test modules import TensorFlow themselves, and should get the kernels that users do.
# A shell's background jobs ignore SIGINT, and those of `nohup` SIGHUP. So would the processes that the tests stop.
signal.signal(signal.SIGINT, signal.default_int_handler)
signal.signal(signal.SIGHUP, signal.SIG_DFL)
settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=50, database=None)
settings.load_profile("seeded")

SHARED = Path(__file__).resolve().parents[2] / "shared"


def pytest_collection_modifyitems(items):
    """The files with the longest classes go first, so that no worker is left alone with one at the end."""
    first = ["test_demo.py", "test_traces.py", "test_every_detector.py", "test_real_video.py", "test_server_loader.py"]
    items.sort(key=lambda item: first.index(item.path.name) if item.path.name in first else len(first))


def pytest_collection_finish():
    """Tracing makes millions of objects, and each full collection would also walk all that has been imported."""
    gc.freeze()
    gc.set_threshold(20_000)


@pytest.fixture(scope="session")
def made_once(tmp_path_factory, worker_id):
    """`made_once(name, make)` is the path that `make(folder)` gives. The first worker to ask makes it for all."""
    root = tmp_path_factory.getbasetemp()
    root = root if worker_id == "master" else root.parent

    def made(name, make):
        note = root / f"{name}.path"
        with FileLock(root / f"{name}.lock"):
            if not note.exists():
                note.write_text(str(make(tmp_path_factory.mktemp(name))))
        return Path(note.read_text())

    return made


def _train(data, settings, folder):
    from tfdet.train.job import train
    from tfdet.train.plan import Request

    return train(Request([data], folder / "run", overrides=settings)).path


def _export(run, to):
    from tfdet.export import publish
    from tfdet.runs import Run

    return publish(Run.open(run), to, {})


@pytest.fixture(scope="session")
def shared():
    """The folder of real data sets and reference traces that may lie beside the checkout."""
    if not SHARED.is_dir():
        pytest.skip("needs the real data and reference traces in ../shared")
    return SHARED


@pytest.fixture
def repeatable():
    """Every test that takes a gradient through RoIAlign needs this, as training does."""
    with runtime.repeatable():
        yield


@pytest.fixture(scope="session")
def tiny_settings(made_once):
    """The smallest detector that is still the real thing. It needs no download, and its graphs are quick to trace."""

    def write_backbone(folder):
        save_file(random_resnet((2, 2, 2, 2)), folder / "resnet18.safetensors")
        return folder / "resnet18.safetensors"

    return {
        "precision": "float32",
        "model.backbone.weights": str(made_once("backbone", write_backbone)),
        "model.neck.channels": 32,
        "model.neck.norm": "none",
        "model.roi.width": 64,
        "input.min_size": 96,
        "input.max_size": 160,
        "train.steps": 4,
        "train.frozen_stages": 4,
        "train.validations": 2,
        "detect.proposals": 50,
        "detect.max_detections": 20,
    }


@pytest.fixture(scope="session")
def tiny_data(made_once):
    """A generated data set in VOC layout."""
    from tfdet.data.demo import write_images

    def write(folder):
        write_images(folder / "data", count=16, size=(128, 96))
        return folder / "data"

    return made_once("tiny_data", write)


@pytest.fixture(scope="session")
def tiny_run(made_once, tiny_data, tiny_settings):
    """A run of a few steps. Its detections are poor, but there are some. Copy it before changing it."""
    return made_once("tiny_run", lambda folder: _train(tiny_data, tiny_settings, folder))


@pytest.fixture(scope="session")
def tiny_export(made_once, tiny_run):
    """The folder of version 1 of `tiny_run`'s export."""
    return made_once("tiny_export", lambda folder: _export(tiny_run, folder / "tiny"))


@pytest.fixture(scope="session")
def tiny_clips(tmp_path_factory):
    """Generated clips in ImageNet VID layout."""
    from tfdet.data.demo import write_clips

    folder = tmp_path_factory.mktemp("tiny") / "clips"
    write_clips(folder, count=5, length=6)
    return folder


@pytest.fixture(scope="session")
def tiny_video_settings():
    """A backbone of a few thousand weights, with a window, a pool and a memory that a short clip fills."""
    sizes = {"window": 3, "pool": 2, "memory": 2, "support_proposals": 8, "top_proposals": 4, "interval": 3, "span": 40}
    flow = {"model.flow.width": 4, "model.flow.embedding": 8, "train.flow_steps": 0}
    train = {"train.steps": 4, "train.validations": 1}
    return SMALL | flow | train | {f"video.{key}": value for key, value in sizes.items()}


@pytest.fixture(scope="session")
def tiny_video_run(made_once, tiny_clips, tiny_video_settings):
    """A MEGA run of a few steps. Copy it before changing it."""
    return made_once("tiny_video_run", lambda folder: _train(tiny_clips, tiny_video_settings, folder))


@pytest.fixture(scope="session")
def tiny_video_export(made_once, tiny_video_run):
    """The folder of version 1 of `tiny_video_run`'s export."""
    return made_once("tiny_video_export", lambda folder: _export(tiny_video_run, folder / "clips"))
