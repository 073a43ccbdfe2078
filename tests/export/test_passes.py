import numpy as np
import pytest
import tensorflow as tf

import tfdet
from tests.videos import ImageSquares, picture
from tfdet.api.detector import detect_each
from tfdet.core.images import encode, open_upright
from tfdet.models.structures import Found
from tfdet.pipeline.passes import Resized, grouped, in_passes


def image(side):
    return Resized(tf.zeros([1, side, 4, 3]), tf.stack([side, 4])[None])


@pytest.mark.parametrize(
    ("sides", "passes"), [([], []), ([9], [1]), ([2, 2, 2, 2, 3, 2], [3, 3, 3, 1, 1, 1]), ([3, 3, 9, 9], [2, 2, 1, 1])]
)
def test_neighbours_of_one_size_share_a_pass_within_the_limit(sides, passes):
    def detect(batch):
        ones = tf.ones_like(batch.original_sizes[:, 0])
        return Found(
            tf.zeros([tf.size(ones), 1, 4]), tf.zeros([tf.size(ones), 1]), batch.original_sizes, ones * tf.size(ones)
        )

    found = tf.function(lambda sides: in_passes(tf.size(sides), lambda at: image(sides[at]), detect, 24))(
        tf.constant(sides, tf.int32)
    )
    assert (found.counts.numpy().tolist(), found.class_ids[:, 0].numpy().tolist()) == (passes, sides)
    assert [len(group) for group in grouped(map(image, sides), 24) for _ in group] == passes


def test_sharing_a_pass_changes_no_result(tiny_run, tiny_data, assert_same, monkeypatch):
    inference = tfdet.load(tiny_run, settings={"precision": "float32"})._backend
    files = sorted((tiny_data / "JPEGImages").iterdir())[:4]
    files = [encode(open_upright(path).resize((120, 90)))[0] for path in files]
    side_by_side = inference.predict(files)
    monkeypatch.setattr(type(inference), "_is_on_cpu", False)
    together = inference.predict(files)
    for row, alone in enumerate(inference.predict([file]) for file in files):
        assert_same({name: rows[row:] for name, rows in together.items()}, alone)
        np.testing.assert_array_equal(side_by_side["boxes"][row], alone["boxes"][0])


def test_a_bad_image_costs_its_neighbours_nothing():
    backend, green = ImageSquares(), np.broadcast_to(np.uint8([0, 255, 0]), (9, 9, 3))
    backend.at_once = 3
    results = detect_each(tfdet.Detector(backend), [picture(0), green, b"words", picture(3), picture(4)], None)
    assert [it.boxes[0, 0] if isinstance(it, tfdet.Detections) else str(it)[:9] for it in results] == [
        0,
        "Green is ",
        "the image",
        6,
        8,
    ]
