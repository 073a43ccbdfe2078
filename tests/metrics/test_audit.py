"""Suspected mistakes in labels."""

from dataclasses import replace

import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from tfdet.core.records import Box, Record
from tfdet.metrics.audit import suspects
from tfdet.metrics.matching import match

SIZE = (400, 100)


def at(place, label, score=None, **flags):
    return Box(label, (10 + 40 * place, 30, 40 + 40 * place, 60), score, **flags)


def found(labels, results):
    images = [[Record(str(name), SIZE, tuple(boxes)) for name, boxes in enumerate(own)] for own in (labels, results)]
    return [
        (int(it.record.image), it.kind, it.label and it.label.label, it.suggestion and it.suggestion.label)
        for it in suspects(match(*images))
    ]


def clean(count=40):
    scores = np.random.default_rng(0).uniform(0.8, 0.95, (count, 2))
    return [[at(0, "cat"), at(1, "dog")] for _ in scores], [[at(0, "cat", a), at(1, "dog", b)] for a, b in scores]


def test_each_kind_is_found_once_and_clean_labels_raise_no_doubt():
    labels, results = clean()
    for own in results:
        own += [at(0, "dog", 0.06), at(5, "cat", 0.07)]
    assert found(labels, results) == []
    del labels[0][0]
    labels[1][0] = at(0, "dog")
    labels[2][0] = Box("cat", (10, 30, 40, 99))
    labels[3].append(at(3, "dog"))
    assert sorted(found(labels, results)) == [
        (0, "missing", None, "cat"),
        (1, "wrong-class", "dog", "cat"),
        (2, "loose", "cat", "cat"),
        (3, "spurious", "dog", None),
    ]


def test_a_class_that_is_often_left_unlabelled_does_not_bury_the_others():
    labels, results = clean()
    for own in results:
        own += [at(place, "cat", 0.99) for place in (2, 3)]
    del labels[7][1]
    assert found(labels, results)[0] == (7, "missing", None, "dog")


def test_crowds_difficult_objects_parts_and_unknown_classes_are_no_mistakes():
    labels, results = clean()
    labels[0] += [at(2, "cat", difficult=True), at(3, "dog", difficult=True), at(4, "fox")]
    labels[1].append(Box("cat", (100, 0, 400, 100), crowd=True))
    results[0] += [at(2, "cat", 0.99), Box("cat", (12, 32, 22, 42), 0.99)]
    results[1].append(at(5, "cat", 0.99))
    assert found(labels, results) == []


CORNERS = st.tuples(*[st.sampled_from([0, 10])] * 2, *[st.sampled_from([10, 12, 400])] * 2)
DETECTIONS = st.builds(Box, st.sampled_from("ab"), CORNERS, st.sampled_from([0.0, 0.5, 1.0, 30.0]))


@given(st.lists(st.tuples(*[st.lists(DETECTIONS, max_size=3)] * 2), max_size=3))
def test_any_boxes_give_finite_odds(images):
    labels = [Record(str(n), SIZE, tuple(replace(it, score=None) for it in own)) for n, (own, _) in enumerate(images)]
    results = [Record(str(n), SIZE, tuple(own)) for n, (_, own) in enumerate(images)]
    odds = [it.odds for it in suspects(match(labels, results))]
    assert np.isfinite(odds).all()
