from types import SimpleNamespace

import pytest

from tfdet.config import resolve
from tfdet.core.records import Box, Record
from tfdet.train.advice import limits

A, B = (0, 0, 10, 10), (20, 0, 30, 10)
SETTINGS = {"train.steps": 300, "input.min_size": 256, "input.max_size": 448}
RIGHT = (Box("cat", A, 0.9), Box("dog", B, 0.9))


def advice(detections=RIGHT, aps=(0.5, 0.6, 0.6), dogs=50, ap75=0.9, changes=()):
    history = [{"step": 100 * n, "AP": ap, "AP50": 0.9, "AP75": ap75} for n, ap in enumerate(aps, 1)]
    best = max(history[::-1], key=lambda row: row["AP"] or 0)
    train = [Record("train", (40, 10), (Box("cat", A),) * 50 + (Box("dog", B),) * dogs)]
    splits = SimpleNamespace(train=train, val=[Record("val", (40, 10), (Box("cat", A), Box("dog", B)))])
    return limits(
        resolve(SETTINGS, dict(changes)),
        [{"step": 1, "loss": 2}, *history],
        best,
        splits,
        [Record("val", (40, 10), detections)],
    )


@pytest.mark.parametrize("aps", [(0.5, 0.6, 0.61), (0.4, 0.6, 0.5), (0.6, 0.4, 0.6), (0, 0, 0), (None, None, None)])
def test_a_good_model_that_has_stopped_improving_gets_no_advice(aps):
    assert advice(aps=aps, dogs=3) == []


@pytest.mark.parametrize("aps", [(0.4, 0.5, 0.53), (0.02, 0.05, 0.06)])
def test_a_rising_score_comes_first(aps):
    short, missed = advice(RIGHT[:1], aps)
    assert f"from {aps[1]:.3f} at step 200 to {aps[2]:.3f}" in short.cause and "train.steps=900" in short.remedy
    assert missed.cause == "Missed objects cost 0.50 of AP50."
    assert "input.min_size=320 input.max_size=576" in missed.remedy


@pytest.mark.parametrize(
    ("changes", "remedy"),
    [
        ({"adapt": True}, "Run `tfdet train accurate` with"),
        ({"adapt": True, "train.rival": "owlvit"}, "Run the same command with another --out, and input.min_size"),
        ({"adapt": True, "model.type": "owlvit"}, "Label more images"),
    ],
)
def test_the_remedy_is_one_that_the_run_has_not_tried_and_can_take(changes, remedy):
    short, missed = advice(RIGHT[:1], (0.4, 0.5, 0.6), changes=changes | {"train.minutes": 2})
    assert "train.minutes=6," in short.remedy and missed.remedy.startswith(remedy)


def test_a_weak_class_with_few_labels_is_named_and_so_is_what_it_is_taken_for():
    weak = (Box("dog", A, 0.03), Box("dog", A, 0.03), Box("dog", A, 0.03), Box("dog", B, 0.02))
    few, confused = advice((RIGHT[0], Box("cat", B, 0.95), *weak), dogs=7)
    assert few.cause == "Too few labels of 'dog' (7)."
    assert confused.cause == "Confused classes cost 0.62 of AP50. Most often, 'dog' is taken for 'cat'."


def test_boxes_that_find_everything_may_still_be_loose():
    assert [limit.cause for limit in advice(ap75=0.5)] == ["Loose boxes: AP50 is 0.90, but AP75 only 0.50."]
