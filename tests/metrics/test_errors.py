import pytest

from tfdet.core.records import Box, Record
from tfdet.metrics.errors import error_costs
from tfdet.metrics.matching import match_image

A, B, C, NOWHERE = (0, 0, 10, 10), (20, 0, 30, 10), (40, 0, 50, 10), (60, 0, 70, 10)
THIRD_OF_B = (25, 0, 35, 10)
LABELS = (Box("cat", A), Box("cat", B), Box("dog", C))
FOUND = (Box("cat", A, 0.8), Box("dog", C, 0.8))
NONE = {"confused": 0, "loose": 0, "false": 0, "missed": 0}


def costs(labels, detections):
    return error_costs([match_image(Record("a", (80, 10), labels), detections)], ["cat", "dog", "unseen"])


@pytest.mark.parametrize(
    ("more", "expected"),
    [
        ([Box("cat", B, 0.7)], {}),
        # The cat's AP rises from 1/2 to 1, and the mean by half of that.
        ([], {"missed": 1 / 4}),
        ([Box("dog", B, 0.7)], {"confused": 1 / 4}),
        ([Box("cat", THIRD_OF_B, 0.7), Box("cat", THIRD_OF_B, 0.6)], {"loose": 1 / 4}),
        # Here the dog's does too.
        ([Box("dog", B, 0.9)], {"confused": 1 / 2}),
        ([Box("cat", B, 0.7), Box("dog", NOWHERE, 0.9)], {"false": 1 / 4}),
        # A duplicate ahead of the second cat leaves that one a precision of 2/3.
        ([Box("cat", B, 0.6), Box("cat", A, 0.7)], {"false": 1 / 12}),
        # A loose box on a cat that was found anyway goes, and does not become a duplicate.
        ([Box("cat", B, 0.6), Box("cat", THIRD_OF_B, 0.9)], {"loose": 1 / 6}),
    ],
)
def test_each_kind_costs_what_mending_it_gains(more, expected):
    assert costs(LABELS, [*FOUND, *more]) == pytest.approx(NONE | expected)


def test_with_no_detections_all_is_missed():
    assert costs(LABELS, []) == NONE | {"missed": 1}


def test_difficult_objects_and_empty_images_cost_nothing():
    assert costs((*LABELS[::2], Box("cat", B, difficult=True)), FOUND) == NONE
    assert costs((), FOUND) == NONE
