from fractions import Fraction

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tfdet.core.records import Box, Record
from tfdet.core.thresholds import Thresholds
from tfdet.metrics import best_threshold, score
from tfdet.metrics.confusion import confusion
from tfdet.metrics.matching import match


def cell(index):
    """Boxes that do not touch."""
    return (20.0 * index, 0.0, 20.0 * index + 10, 10.0)


def image(*boxes, name="a"):
    return [Record(name, (640, 480), boxes)]


def voc(labels, results):
    scores = score(labels, results, ["cat"])
    return scores["voc07"], scores["voc12"]


def cats(count):
    return image(*(Box("cat", cell(index)) for index in range(count)))


def ranked(*places):
    return image(*(Box("cat", place, 0.9 - 0.1 * rank) for rank, place in enumerate(places)))


def test_hit_miss_hit():
    # Of three cats: precision 1 up to recall 1/3 (levels 0 to 0.3), then 2/3 up to 2/3 (levels 0.4 to 0.6).
    assert voc(cats(3), ranked(cell(0), cell(9), cell(1))) == pytest.approx(((4 + 3 * 2 / 3) / 11, (1 + 2 / 3) / 3))


def test_a_dip_in_precision_is_filled_from_the_right():
    assert voc(cats(2), ranked(cell(9), cell(0), cell(1))) == pytest.approx((2 / 3, 2 / 3))


@pytest.mark.parametrize("found", [3, 6, 7])
def test_a_recall_exactly_on_a_level_reaches_it(found):
    assert voc(cats(10), ranked(*map(cell, range(found)))) == pytest.approx(((found + 1) / 11, found / 10))


def test_an_iou_of_exactly_one_half_is_enough():
    assert voc(cats(1), ranked((0, 0, 5, 10))) == (1, 1)
    assert voc(cats(1), ranked((0, 0, 4.99, 10))) == (0, 0)


def test_a_detection_whose_best_label_is_taken_has_no_second_choice_unlike_in_coco():
    labels = image(Box("cat", (0, 0, 10, 10)), Box("cat", (2, 0, 12, 10)))
    scores = score(labels, ranked((0, 0, 10, 10), (0, 0, 10, 10)), ["cat"])
    assert (scores["voc12"], scores["AP50"]) == pytest.approx((0.5, 1))


def test_a_difficult_object_need_not_be_found_and_excuses_any_number_of_detections():
    labels = image(Box("cat", cell(0)), Box("cat", cell(1), difficult=True))
    assert voc(labels, ranked(cell(0))) == (1, 1)
    assert voc(labels, ranked(cell(1), cell(1), cell(0))) == (1, 1)


def test_a_detection_nearest_to_a_difficult_object_does_not_find_its_neighbour():
    labels = image(Box("cat", (0, 0, 10, 10)), Box("cat", (2, 0, 12, 10), difficult=True))
    assert voc(labels, ranked((2, 0, 12, 10))) == (0, 0)


def test_a_crowd_excuses_detections_inside_it_but_not_at_the_cost_of_an_object():
    labels = image(Box("cat", (0, 0, 100, 100), crowd=True), Box("cat", cell(0)))
    assert voc(labels, ranked(cell(2), cell(3), cell(0))) == (1, 1)
    assert voc(labels, ranked(cell(9), cell(0))) == (0.5, 0.5)


def test_best_threshold_lies_between_the_last_kept_and_the_first_dropped():
    # F1 after each detection: 2/4, 4/5, 4/6, 4/7, 6/8.
    point = best_threshold(cats(3), ranked(cell(0), cell(1), cell(8), cell(9), cell(2)))
    assert point == pytest.approx((0.75, 0.8, 1, 2 / 3))


def test_best_threshold_does_not_part_equal_scores():
    results = image(*(Box("cat", cell(index), 0.8) for index in (0, 8, 9)))
    assert best_threshold(cats(1), results) == pytest.approx((0.4, 0.5, 1 / 3, 1))


@pytest.mark.parametrize("results", [[], image(), image(Box("cat", cell(9), 0.9))])
def test_best_threshold_when_nothing_is_found(results):
    assert best_threshold(cats(1), results) == (0.5, 0, 0, 0)


def test_confusion_counts_each_object_and_detection_once():
    labels = image(*(Box("cat", cell(index)) for index in range(3)), Box("dog", cell(3), difficult=True))
    results = image(
        Box("dog", cell(0), 0.95),  # the cat here is found by the next one
        Box("cat", cell(0), 0.9),
        Box("dog", cell(1), 0.8),
        Box("dog", cell(3), 0.7),
        Box("cat", cell(2), 0.1),
    )
    counts = confusion([found.above(Thresholds(0.5)) for found in match(labels, results)])
    assert counts == {("cat", "cat"): 1, ("cat", "dog"): 1, ("cat", None): 1, (None, "dog"): 1}


def pixels(box):
    x0, y0, x1, y1 = box.box
    return {(x, y) for x in range(x0, x1) for y in range(y0, y1)}


def slow_outcomes(labels, results, name):
    """(score, is it true) best first, by counting pixels in exact arithmetic."""
    objects = {record.image: [box for box in record.boxes if box.label == name] for record in labels}
    detections = [(record.image, box) for record in results for box in record.boxes if box.label == name]
    taken, outcomes = set(), []
    for where, box in sorted(detections, key=lambda pair: -pair[1].score):
        ious = [Fraction(len(pixels(box) & pixels(it)), len(pixels(box) | pixels(it))) for it in objects[where]]
        if not ious or max(ious) < Fraction(1, 2):
            outcomes.append((box.score, False))
        elif not objects[where][best := ious.index(max(ious))].difficult:
            outcomes.append((box.score, (where, best) not in taken))
            taken.add((where, best))
    return outcomes, sum(not box.difficult for boxes in objects.values() for box in boxes)


def slow_voc(labels, results, name):
    outcomes, total = slow_outcomes(labels, results, name)
    if not total:
        return None, None
    found = [sum(true for _, true in outcomes[:rank]) for rank in range(1, len(outcomes) + 1)]
    points = [(Fraction(count, total), Fraction(count, rank)) for rank, count in enumerate(found, start=1)]

    def mean_precision(levels):
        return float(sum(max((p for r, p in points if r >= level), default=0) for level in levels) / len(levels))

    return (
        mean_precision([Fraction(tenths, 10) for tenths in range(11)]),
        mean_precision([Fraction(count, total) for count in range(1, total + 1)]),
    )


places = st.tuples(st.integers(0, 2), st.integers(0, 1), st.integers(3, 6), st.integers(3, 5))
names = st.sampled_from(["cat", "dog"])
label_boxes = st.builds(Box, names, places, difficult=st.sampled_from([False, False, True]))
scored_boxes = st.builds(Box, names, places, st.integers(1, 9).map(lambda tenths: tenths / 10))
scenes = st.lists(st.tuples(st.lists(label_boxes, max_size=5), st.lists(scored_boxes, max_size=7)), max_size=3).map(
    lambda images: [[Record(str(i), (8, 8), tuple(pair[side])) for i, pair in enumerate(images)] for side in (0, 1)]
)


@settings(max_examples=100)
@given(scenes)
def test_voc_scores_equal_the_slow_version(scene):
    for name, row in score(*scene, ["cat", "dog"])["per_class"].items():
        assert (row["voc07"], row["voc12"]) == pytest.approx(slow_voc(*scene, name))


@given(scenes)
def test_no_threshold_beats_the_best(scene):
    cat, dog = (slow_outcomes(*scene, name) for name in ("cat", "dog"))

    def f1(threshold):
        kept = [true for value, true in cat[0] + dog[0] if value >= threshold]
        return 2 * sum(kept) / (len(kept) + cat[1] + dog[1]) if kept else 0

    best = best_threshold(*scene)
    assert best.f1 == pytest.approx(f1(best.threshold))
    assert best.f1 == pytest.approx(max(f1(tenths / 10) for tenths in range(11)))
