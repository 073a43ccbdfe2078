"""Keras stores each weight under the attributes and classes that lead to it. Renaming one would strand users' files."""

import re
from pathlib import Path

import h5py
import numpy as np

import tfdet
from tests.promises.small import SMALL
from tests.promises.test_stored import unpack
from tfdet.config import resolve
from tfdet.models.build import build_model
from tfdet.models.weights import get_weights
from tfdet.runs import Run

FIXTURES = Path(__file__).parents[1] / "fixtures"
KINDS = [
    {"model.backbone.name": "resnet18", "model.roi.type": "cascade", "model.neck.type": "dilated_c5"},
    *({"model.type": kind, "model.flow": {"width": 2, "embedding": 2}} for kind in ("rdn", "dff", "fgfa")),
]


def layout(folder):
    """Where the weights of those kinds are, less the numbers of repeated layers."""
    paths = set()
    for kind in KINDS:
        build_model(resolve(SMALL, {"model.anchors.sizes": [16, 32, 64]}, kind), ["any"]).save_weights(
            folder / "model.weights.h5"
        )
        with h5py.File(folder / "model.weights.h5") as file:
            file.visititems(lambda path, part: paths.add(path) if isinstance(part, h5py.Dataset) else None)
    return {re.sub(r"_\d+/", "/", path).partition("/vars")[0] for path in paths}


def test_weights_keep_their_places(tmp_path):
    assert set((FIXTURES / "keras/layout.txt").read_text().split()) <= layout(tmp_path)


def test_a_stored_file_has_its_run_s_weights_and_threshold(tmp_path):
    stored = unpack(FIXTURES / "stored/run1-export1-results1/video.tar.xz", tmp_path)
    run, model = Run.open(stored / "run"), tfdet.load(FIXTURES / "keras/mega-1.keras").model
    np.testing.assert_equal(get_weights(model), run.weights())
    assert (model.classes, model.threshold) == (run.classes, run.threshold)
