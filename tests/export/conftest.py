import keras
import numpy as np
import pytest
import tensorflow as tf

from tfdet.config import resolve
from tfdet.export import publish
from tfdet.models.detector import DetectionModel
from tfdet.models.structures import Found
from tfdet.pipeline.inference import Inference
from tfdet.runs import Run
from tfdet.runs.servable import Servable


class Toy(DetectionModel):
    """Always finds class 1 with score 0.6, from (1/10, 1/4) to (1/2, 3/4) of the image. The score is its weight."""

    def __init__(self, score, settings, classes):
        super().__init__(settings, classes)
        self.threshold = 0.25
        self.score = self.add_weight(shape=(), initializer=keras.initializers.Constant(score))

    def detect(self, images):
        height, width = tf.unstack(tf.cast(images.sizes[0], tf.float32))
        score = tf.convert_to_tensor(self.score)
        kept = tf.stack([score > self.score_floor, False])[None]
        box = tf.stack([width / 10, height / 4, width / 2, height * 3 / 4])
        counts = tf.reduce_sum(tf.cast(kept, tf.int32), axis=1)
        return Found(tf.where(kept[..., None], box, 0.0), tf.where(kept, score, 0.0), tf.where(kept, 1, -1), counts)


class ToyRun:
    """Stands in for a run, so that exporting takes a moment and the answers are known."""

    path, classes, category_ids, threshold = "toy", ("cat", 'chien "é"'), (3, 18), 0.25
    settings = resolve({})

    def __init__(self, score=0.6):
        self.score = score

    def inference(self, overrides):
        settings = resolve({"input.min_size": 48, "input.max_size": 80, "detect.max_detections": 2}, overrides)
        return Inference(Toy(self.score, settings, self.classes))


@pytest.fixture(scope="session")
def toy_run():
    return ToyRun


@pytest.fixture(scope="session")
def toy_export(tmp_path_factory):
    return publish(ToyRun(), tmp_path_factory.mktemp("export") / "toy [1]", {"precision": "auto"})


@pytest.fixture(scope="session")
def toy(toy_export):
    servable = Servable(toy_export)
    yield servable
    servable.close()


@pytest.fixture(scope="session")
def tiny_files(tiny_data):
    """Three images, of three sizes."""
    return sorted((tiny_data / "JPEGImages").iterdir())[1:4]


@pytest.fixture(scope="session")
def tiny_replies(tiny_run, tiny_files):
    """What the run itself finds in each."""
    inference = Run.open(tiny_run).inference({"precision": "float32"})
    return [inference.predict([path.read_bytes()]) for path in tiny_files]


@pytest.fixture(scope="session")
def assert_same():
    """Compare the first rows of two `serving_default` replies as sets, within 0.05 pixels and 0.001 in score."""

    def check(reply, expected):
        count = expected["num_detections"][0]
        assert reply["num_detections"][0] == count > 0
        ours, theirs = (
            np.column_stack([np.array(one[key][0])[:count] for key in ("boxes", "scores", "class_ids")])
            for one in (reply, expected)
        )
        twins = np.all(np.abs(ours[:, None] - theirs) <= [0.05] * 4 + [1e-3, 0], axis=2)
        assert twins.any(axis=0).all() and twins.any(axis=1).all()

    return check
