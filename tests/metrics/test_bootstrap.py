"""The interval on a difference in AP."""

from collections import Counter
from dataclasses import replace

import numpy as np
import pytest

from tfdet.core.records import Box, Record
from tfdet.metrics import bootstrap
from tfdet.metrics.scores import score, scored

CLASSES = ["cat", "dog"]


def scene(count):
    boxes = (Box("cat", (0, 0, 20, 20)), Box("dog", (30, 0, 50, 20)), Box("cat", (60, 0, 80, 20), difficult=True))
    return [Record(str(index), (99, 99), boxes[: index % 4]) for index in range(count)]


def detect(labels, random, skill=0.7):
    def guess(box):
        corners = np.add(box.box, random.normal(0, 1.5, 4)) + 50 * (random.random() > skill)
        return Box(box.label, tuple(corners), random.random())

    return [replace(record, boxes=tuple(map(guess, record.boxes))) for record in labels]


def test_a_resampled_score_is_that_of_data_with_the_images_repeated():
    random, labels = np.random.default_rng(0), scene(12)
    results = detect(labels, random)
    resampler = bootstrap.Resampler(scored(labels, results, CLASSES), bootstrap.units_of(labels))
    for times in (np.ones(12, int), *random.integers(0, 4, (5, 12))):
        copies = [
            [
                replace(it, image=f"{it.image}/{copy}")
                for it, count in zip(own, times, strict=True)
                for copy in range(count)
            ]
            for own in (labels, results)
        ]
        expected = score(*copies, CLASSES)
        assert resampler.scores(times) == pytest.approx([expected["AP"], expected["AP50"]])


def test_equal_skill_is_seldom_called_a_difference_and_a_real_one_is(monkeypatch):
    monkeypatch.setattr(bootstrap, "DRAWS", 100)
    random, labels = np.random.default_rng(0), scene(40)

    def verdict(*skills):
        first, second = (scored(labels, detect(labels, random, skill), CLASSES) for skill in skills)
        return bootstrap.compare(first, second, bootstrap.units_of(labels), 0)["AP50"].verdict

    assert [verdict(0.7, 0.7) for _ in range(15)].count("within the noise") >= 13
    assert (verdict(0.95, 0.5), verdict(0.5, 0.95)) == ("better", "worse")


@pytest.mark.parametrize(("videos", "sizes"), [(1, [4] * 10), (4, [13, 13, 14] * 4), (10, [40] * 10)])
def test_frames_are_drawn_in_long_stretches(videos, sizes):
    frames = [Record(f"{v}/{at}", (9, 9), (), video=str(v), frame=at) for v in range(videos) for at in range(40)]
    units = bootstrap.units_of(frames)
    assert list(Counter(units.values()).values()) == sizes
    assert (np.diff([units[frame.image] for frame in frames]) >= 0).all()
