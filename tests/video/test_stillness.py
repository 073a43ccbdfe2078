"""What stays the same in other frames counts for or against a class, as far as training showed that it should."""

import numpy as np
import pytest
import tensorflow as tf

from tests.promises.small import SMALL
from tfdet.config import load_recipe, resolve
from tfdet.models.build import build_model
from tfdet.models.structures import IGNORE_REGION, PADDING, Batch, Images, Objects, Regions
from tfdet.models.video.clips import ClipRunner
from tfdet.models.video.stillness import Pace, Scenery
from tfdet.models.weights import get_weights, initialise
from tfdet.ops.stillness import stillness, thumbnails
from tfdet.train.transfer import transfer

MOVER, SITTER, POST, SKY = [0.0, 0, 32, 32], [32.0, 0, 64, 32], [0.0, 32, 32, 64], [32.0, 32, 64, 64]


def scene(frames):
    """Only the mover's quarter changes. The sky is a smooth ramp."""
    random = np.random.default_rng(0)
    clip = np.tile(random.uniform(20, 200, (1, 64, 64, 3)), (frames, 1, 1, 1))
    clip[:, :32, :32] = random.uniform(20, 200, (frames, 32, 32, 3))
    clip[:, 32:, 32:] = np.arange(100, 132)[:, None]
    return clip.astype(np.float32)


def fit(part, loss):
    @tf.function(autograph=False)
    def step():
        with tf.GradientTape() as tape:
            value = loss()
        for weight, gradient in zip(part.weights, tape.gradient(value, part.weights), strict=True):
            weight.assign_sub(1e-4 * gradient)

    for _ in range(100):
        step()


def test_stillness_is_of_detail_whatever_the_light():
    key, other = scene(2)
    found = stillness(
        thumbnails(key[None]), thumbnails(0.7 * other[None, None] + 40), tf.constant([[MOVER, POST, SKY]])
    )
    np.testing.assert_allclose(found[0, :, 0], [0, 1, 0], atol=0.05)


def test_stillness_rules_out_only_the_classes_that_move():
    scenery, (key, other) = Scenery(3), scene(2)
    objects = Objects(tf.constant([[MOVER, SITTER, SKY, POST]]), tf.constant([[0, 1, IGNORE_REGION, PADDING]]))
    batch, pool = Batch(Images(key[None], [[64, 64]]), objects, [[0, 0]]), thumbnails(other[None, None])
    proposals = Regions(tf.constant([[MOVER, POST, SKY]]), tf.ones([1, 3], tf.bool))
    fit(scenery, lambda: scenery.compute_loss(batch, pool, proposals))
    own = thumbnails(key[None])
    moving, still = scenery(own, own[:, None], pool, tf.constant([[MOVER, POST]]))[0].numpy()
    assert moving[1] > 2 and still[1] < -2
    assert still[2] == pytest.approx(0, abs=0.1) and still[0] == 0


def test_pace_says_how_much_likelier_each_class_has_become():
    pace, (key, other) = Pace(3), scene(2)
    objects = Objects(tf.constant([[MOVER] * 3 + [SITTER] * 3]), tf.constant([[0, 0, 0, 1, IGNORE_REGION, PADDING]]))
    batch, window = Batch(Images(key[None], [[64, 64]]), objects, [[0, 0]]), thumbnails(other[None, None])
    fit(pace, lambda: pace.compute_loss(batch, window))
    own, boxes = thumbnails(key[None]), tf.constant([[MOVER, POST]])
    np.testing.assert_allclose(np.exp(pace(own, window, boxes)[0]), [[1, 4 / 3, 0], [1, 0, 4]], atol=0.05)
    assert not pace(own, own[:, None], boxes).numpy().any()


@pytest.fixture(scope="module", params=[{}, {"model.roi.type": "cascade"}], ids=["plain", "cascade"])
def wary(request):
    """A MEGA to which stillness rules out the class `a`, and says nothing about `b`."""
    changes = {"model.anchors.sizes": [12, 16], "video": {"window": 3, "pool": 4}, "detect.max_detections": 200}
    model = build_model(resolve(*load_recipe("mega"), SMALL, changes, request.param), "ab")
    initialise(model, 0)
    model.scenery.classes.kernel.assign([[0, -10.0, 0]])
    model.pace.classes.bias.assign([0, 0.5, 0.25])
    return model


def test_scenery_is_dropped_but_only_given_frames_beyond_the_window(wary):
    detect = tf.function(
        lambda clip: ClipRunner(wary).detect_clip(clip, tf.identity, tf.constant([64, 64])),
        input_signature=[tf.TensorSpec([None, 64, 64, 3])],
        autograph=False,
    )

    def classes_in(found, quarter):
        boxes = found.boxes[0].numpy()
        within = (boxes[:, :2] >= quarter[:2]).all(axis=1) & (boxes[:, 2:] <= quarter[2:]).all(axis=1)
        return set(found.class_ids[0].numpy()[within]) - {PADDING}

    short, long = detect(scene(2)), detect(scene(9))
    assert classes_in(short, np.array([0, 32, 32, 64])) == classes_in(long, np.array(MOVER)) == {0, 1}
    assert classes_in(long, np.array(POST)) == {1}


def test_what_was_learnt_follows_its_class(wary):
    weights = get_weights(wary)
    for moved in (get_weights(wary.with_classes([1])), transfer(weights, "ab", weights, "ba", "run")):
        assert moved["scenery/classes/kernel"].tolist() == [[0, 0, -10]]
        assert moved["pace/classes/bias"].tolist() == [0, 0.25, 0.5]
