import math

import pytest
import tensorflow as tf

from tfdet.models.merging import Sightings, merge

# Two tiles side by side, which both see from x = 80 to 100.
LEFT, RIGHT = (-math.inf, -math.inf, 100, math.inf), (80, -math.inf, math.inf, math.inf)


def sightings(seen, rows):
    """Each row is (x0, x1, score, class id), and all boxes have one height."""
    boxes = tf.reshape(tf.constant([(x0, 0, x1, 10) for x0, x1, _, _ in rows], tf.float32), [-1, 4])
    scores, class_ids = tf.constant([row[2] for row in rows], tf.float32), tf.constant([r[3] for r in rows], tf.int32)
    return Sightings(boxes, scores, class_ids, tf.broadcast_to(tf.constant(seen), boxes.shape))


CASES = {
    "seen whole by both": ([(85, 95, 0.5, 0)], [(86, 95, 0.75, 0)], [(86, 95, 0.75, 0)]),
    "two pieces": ([(40, 102, 0.75, 0)], [(78, 150, 0.5, 0)], [(40, 150, 0.75, 0)]),
    "a piece of a whole": ([(82, 102, 0.75, 0)], [(82, 130, 0.5, 0)], [(82, 130, 0.5, 0)]),
    "a piece taken for another class": ([(82, 102, 0.5, 1)], [(82, 130, 0.5, 0)], [(82, 130, 0.5, 0)]),
    "the better of two partners": (
        [(40, 102, 0.75, 0)],
        [(78, 190, 0.125, 0), (78, 150, 0.5, 0)],
        [(40, 150, 0.75, 0), (78, 190, 0.125, 0)],
    ),
    "neighbours": ([(60, 90, 0.5, 0)], [(88, 120, 0.5, 0)], None),
    "one within the other": ([(88, 92, 0.5, 0)], [(82, 130, 0.5, 0)], None),
    "whole, and of two classes": ([(85, 95, 0.5, 0)], [(85, 95, 0.75, 1)], None),
    "alike, in one tile": ([], [(110, 130, 0.5, 0), (111, 130, 0.75, 0)], None),
    "nothing new": ([(85, 95, 0.5, 0)], [], None),
}


@pytest.mark.parametrize(("left", "right", "expected"), CASES.values(), ids=CASES)
@pytest.mark.parametrize("order", [1, -1])
def test_what_two_tiles_come_to(left, right, expected, order):
    merged = merge(*(sightings(LEFT, left), sightings(RIGHT, right))[::order])
    rows = [(box[0], box[2], *rest) for box, *rest in zip(*(part.numpy().tolist() for part in merged[:3]), strict=True)]
    assert sorted(rows) == sorted(expected or left + right)
