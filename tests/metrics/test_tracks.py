from dataclasses import replace

import pytest

from tfdet.core.records import Box, Record
from tfdet.metrics.tracks import track_scores, with_ids

CAT = Box("cat", (0, 0, 10, 10), track=7)
LABELS = [Record(str(frame), (99, 99), (CAT,), video="v", frame=frame) for frame in range(10)]


def scores(boxes_at, labels=LABELS):
    return track_scores(labels, {record.image: boxes_at(record.frame) for record in labels})


def test_one_switch_halves_identity_and_costs_accuracy_one_frame():
    found = scores(lambda frame: [replace(CAT, score=1, track=1 + frame // 5)])
    assert found == pytest.approx({"HOTA": 0.5**0.5, "IDF1": 0.5, "MOTA": 0.9, "switches": 1})


def test_a_track_of_another_class_is_both_missed_and_false():
    found = scores(lambda _: [replace(CAT, label="dog", score=1)])
    assert (found["IDF1"], found["MOTA"]) == (0, -1)


@pytest.mark.parametrize("flag", ["difficult", "crowd"])
def test_a_box_on_an_ignored_label_counts_neither_way(flag):
    other = Box("cat", (50, 50, 60, 60), track=8)
    labels = [replace(record, boxes=(CAT, replace(other, **{flag: True}))) for record in LABELS]
    found = scores(lambda _: [replace(box, score=1) for box in (CAT, other)], labels)
    assert found == {"HOTA": 1, "IDF1": 1, "MOTA": 1, "switches": 0}


def test_only_videos_whose_objects_all_have_ids_are_scored():
    partly = [Record(f"w{at}", (99, 99), (replace(CAT, track=at or None),), video="w", frame=at) for at in range(2)]
    assert with_ids([*LABELS, *partly, Record("still", (9, 9), (CAT,))]) == LABELS
