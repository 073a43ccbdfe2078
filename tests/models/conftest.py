import numpy as np
import pytest
import tensorflow as tf

from tfdet.config import load_recipe, resolve
from tfdet.models.build import build_model
from tfdet.models.structures import PADDING, Batch, Images, Objects
from tfdet.models.weights import initialise

SMALL = {
    "model.neck.channels": 32,
    "model.roi.width": 32,
    "loss.roi.samples": 32,
    "loss.proposals": 40,
    "detect.proposals": 40,
}
NECKS = {
    "fpn": {"model.anchors.sizes": [8, 16, 32, 64]},
    "dilated_c5": {"model.neck.type": "dilated_c5", "model.roi.samples": 0, "model.shared_deltas": False},
}


@pytest.fixture(scope="session")
def small_model():
    """Builds the default detector, narrowed and with random weights. Gives it with its settings."""

    def build(neck="fpn", **changes):
        changes = {key.replace("__", "."): value for key, value in changes.items()}
        settings = resolve(*load_recipe("faster_rcnn"), SMALL, NECKS[neck], {"precision": "float32"}, changes)
        model = build_model(settings, "ab")
        initialise(model, 0)
        return model, settings

    return build


@pytest.fixture
def batch():
    """Two images of different sizes, the second of which has no objects."""
    pixels = np.random.default_rng(0).uniform(0, 255, (2, 64, 90, 3)).astype(np.float32)
    boxes = [[[8.0, 8, 40, 44], [50, 20, 80, 60]], [[0.0, 0, 0, 0]] * 2]
    objects = Objects(tf.constant(boxes), tf.constant([[0, 1], [PADDING] * 2]))
    return Batch(Images(tf.constant(pixels), tf.constant([[64, 90], [50, 70]])), objects, tf.constant([[0, 1], [2, 3]]))
