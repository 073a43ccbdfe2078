from dataclasses import replace
from itertools import count, islice

import numpy as np
import pytest

from tfdet import Detections
from tfdet.core.thresholds import Thresholds
from tfdet.tracking import offline
from tfdet.tracking.mot import mot_lines
from tfdet.tracking.online import Tracker

CLASSES = ("cat", "dog", "fox")


def frame(*rows):
    """Each row is (label, x, score), or has y before the score. Boxes are 20 pixels square."""
    rows = sorted(rows, key=lambda row: -row[-1])
    corners = np.array([(*row[1:-1], 0)[:2] for row in rows], np.float32).reshape(-1, 2)
    return Detections(
        np.hstack([corners, corners + 20]),
        np.array([row[-1] for row in rows], np.float32),
        np.array([CLASSES.index(row[0]) for row in rows], np.int32),
        tuple(row[0] for row in rows),
        (640, 480),
    )


def link(frames, threshold=0.5, **by_class):
    return offline.link(frames, Thresholds(threshold, by_class))


def online(frames, threshold=0.5, **by_class):
    return list(map(Tracker(Thresholds(threshold, by_class)).update, frames))


def tracked(found):
    """{id: (label, x)}"""
    return {box.track: (box.label, round(box.box[0])) for box in found if box.track is not None}


def jumble(length, seed=0):
    """Three objects that drift, flicker and change class, among strays."""
    random = np.random.default_rng(seed)
    places = 100 + random.normal(0, 2, (length, 3, 2)).cumsum(axis=0)
    for own in places:
        rows = [(label, *place, random.uniform(0.01, 0.7)) for place in own for label in CLASSES]
        rows += [("fox", *random.uniform(0, 300, 2), 0.05)]
        yield frame(*(row for row in rows if random.random() < 0.5))


both = pytest.mark.parametrize("follow", [lambda *given: list(link(*given)), online], ids=["offline", "online"])


@both
@pytest.mark.parametrize("speed", [0, 3, 9])
def test_each_object_keeps_one_id(follow, speed):
    found = follow([frame(("cat", speed * t, 0.9), ("cat", 600 - speed * t, 50, 0.8)) for t in range(12)])
    assert [tracked(it) for it in found] == [{1: ("cat", speed * t), 2: ("cat", 600 - speed * t)} for t in range(12)]


@both
def test_objects_that_cross_keep_their_ids(follow):
    found = follow([frame(("cat", 5 * t, 0.9), ("cat", 102 - 5 * t, 2, 0.9)) for t in range(21)])
    assert tracked(found[-1]) == {1: ("cat", 100), 2: ("cat", 2)}


@both
def test_a_track_outlasts_a_short_absence_but_not_a_long_one(follow):
    seen = [frame(("cat", 50, 0.9))] * 10
    found = follow(seen + [frame()] * 8 + seen + [frame()] * 40 + seen)
    assert [list(tracked(found[t])) for t in (0, 18, 45, 68)] == [[1], [1], [], [2]]


@both
def test_a_stray_box_does_not_steal_a_track(follow):
    frames = [frame(("cat", 50, 0.9))] * 6 + [frame(("cat", 57, 0.9), ("cat", 48, 0.02))]
    (best, *_) = follow(frames)[-1]
    assert (best.track, best.box[0]) == (1, 57)


@both
def test_two_sure_objects_in_one_place_are_two_tracks(follow):
    found = follow([frame(("cat", 50, 0.95), ("dog", 51, 0.9))] * 4)
    assert [tracked(it) for it in found] == [{1: ("cat", 50), 2: ("dog", 51)}] * 4


@both
@pytest.mark.parametrize(
    ("second", "is_shown"),
    [(("cat", 55, 0.4), False), (("cat", 55, 0.85), True), (("cat", 70, 0.4), True), (("dog", 58, 0.4), True)],
    ids=["duplicate", "sure", "beside", "other_class"],
)
def test_a_steady_duplicate_over_the_threshold_is_no_track(follow, second, is_shown):
    for found in follow([frame(("cat", 50, 0.95), second)] * 10, 0.3):
        assert [box.track for box in found.above(0.3)] == [1, 2][: 1 + is_shown]


@both
@pytest.mark.parametrize("threshold", [0.08, 0.5, 0.9])
def test_a_flickering_score_leaves_no_holes_at_any_threshold(follow, threshold):
    odds = [threshold / (1 - threshold) * times for times in (9, 5, 0.5, 3, 0.2)] * 50
    found = follow([frame(("cat", 50, each / (1 + each))) for each in odds], threshold)
    assert [tracked(it.above(threshold)) for it in found] == [{1: ("cat", 50)}] * len(odds)


@both
def test_a_track_does_not_live_on_in_the_clutter_where_its_object_left(follow):
    found = follow([frame(("cat", 50, 0.9))] * 60 + [frame()] * 6 + [frame(("cat", 50, 0.3))] * 20)
    assert [len(it.above(0.5)) for it in found] == [1] * 60 + [0] * 26


@both
def test_ids_are_consecutive_and_only_boxes_at_the_threshold_have_one(follow):
    found = follow([frame(("fox", 300, 0.3), ("cat", 100 * (t // 60), 200, 0.9)) for t in range(180)])
    assert list(dict.fromkeys(box.track for it in found for box in it.above(0.5))) == [1, 2, 3]
    assert {box.track for it in found for box in it if box.score < 0.5} == {None}


@both
def test_tracks_survive_a_jolt_of_the_camera(follow):
    found = follow([frame(*(("cat", x + 45 * (t >= 8), x / 2, 0.9) for x in (0, 50, 170, 260))) for t in range(14)])
    assert tracked(found[-1]) == {track: (label, x + 45) for track, (label, x) in tracked(found[0]).items()}


@both
def test_looks_tell_apart_two_that_meet_out_of_sight_and_turn_back(follow):
    def seen(t, looks):
        away = 3 * abs(t - 30)
        found = frame(("cat", 200 - away, 0.9), ("cat", 200 + away, 0.8)) if away > 12 else frame()
        return replace(found, _features=np.eye(2, dtype=np.float32)[: len(found)]) if looks else found

    last = [tracked(follow([seen(t, looks) for t in range(61)])[-1]) for looks in (True, False)]
    assert last[0] == {1: ("cat", 110), 2: ("cat", 290)} != last[1]


@pytest.mark.parametrize("meeting", [30, 100, 145])
def test_offline_a_swap_during_an_overlap_is_undone_by_what_comes_after(meeting):
    def seen(t):
        away = 2 * abs(t - meeting)
        looks = np.eye(2, dtype=np.float32)  # They can be told apart only while their boxes are.
        return replace(
            frame(("cat", 300 - away, 0.9), ("cat", 300 + away, 0.8)), _features=looks if away > 9 else 0 * looks
        )

    frames = [seen(t) for t in range(meeting + 60)]
    assert tracked(list(link(frames))[-1]) == {1: ("cat", 182), 2: ("cat", 418)} != tracked(online(frames)[-1])


@both
def test_clips_with_nothing_in_them(follow):
    assert follow([]) == []
    assert [(it.boxes.shape, it.tracks.shape, it.size) for it in follow([frame()] * 2)] == [
        ((0, 4), (0,), (640, 480))
    ] * 2


@both
def test_boxes_without_area_or_score(follow):
    point = Detections(np.zeros((1, 4), np.float32), np.zeros(1, np.float32), np.int32([2]), ("fox",), (9, 9))
    assert [(it.labels, round(float(it.scores[0]), 3)) for it in follow([point] * 3)] == [(("fox",), 0)] * 3


@pytest.mark.parametrize("hidden", [range(0, 6), range(7, 13), range(14, 20)])
@pytest.mark.parametrize("right", [[("cat", 50, 0.25)], []], ids=["middling", "under_the_floor"])
def test_the_track_restores_a_hidden_class(hidden, right):
    doubtful = frame(("dog", 50, 0.45), ("fox", 50, 0.25), *right)
    for found in link(doubtful if t in hidden else frame(("cat", 50, 0.95)) for t in range(20)):
        assert tracked(found) == {1: ("cat", 50)}
        assert found.above(0.2).labels == found.above(0.7).labels == ("cat",)


def test_a_high_threshold_keeps_a_track_that_often_reaches_it_but_only_as_one_class():
    kinds = [("cat", 50, 0.99)], [("cat", 50, 0.98)], [("dog", 50, 0.98)], [("dog", 50, 0.7), ("cat", 50, 0.2)]
    for found in link([frame(*rows) for rows in kinds * 5], 0.95):
        assert tracked(found) == {1: ("cat", 50)} and found.above(0.5).labels == ("cat",)


def test_a_duplicate_still_ranks_above_faint_clutter():
    for found in link([frame(("cat", 50, 0.95), ("cat", 55, 0.4), ("cat", 300, 0.2))] * 10, 0.7):
        assert found.boxes[:, 0].tolist() == [50, 55, 300]


def test_a_gap_is_filled_on_the_straight_line():
    found = list(link(frame() if t in (5, 6) else frame(("cat", 4 * t, 0.9)) for t in range(12)))
    assert [tracked(it) for it in found] == [{1: ("cat", 4 * t)} for t in range(12)]


def test_a_flash_ranks_below_a_weaker_box_that_lasts():
    frames = [frame(("cat", 50, 0.6), *([("cat", 300, 0.9)] if t == 5 else [])) for t in range(10)]
    assert list(link(frames))[5].boxes[:, 0].tolist() == [50, 300]


def test_a_jittering_box_is_steadied():
    places = [it.boxes[0, 0] for it in link(frame(("cat", 50 + (-1) ** t, 0.9)) for t in range(10))]
    assert np.abs(np.array(places[1:-1]) - 50).max() < 0.5


def test_one_frame_keeps_its_scores():
    only = frame(("dog", 50, 0.6), ("cat", 50, 0.3), ("cat", 200, 0.5))
    (found,) = link([only])
    assert (found.labels, found.tracks.tolist()) == (("dog", "cat", "cat"), [1, 2, -1])
    np.testing.assert_allclose(found.scores, only.scores, rtol=1e-6)


@pytest.mark.parametrize("block", [7, 100])
def test_a_track_that_is_shown_stays_so_from_block_to_block(block, monkeypatch):
    monkeypatch.setattr(offline, "BLOCK", block)
    frames = {}
    for number, found in enumerate(link(jumble(230), 0.2)):
        assert (np.diff(found.scores) <= 0).all() and len(tracked(found)) == (found.tracks > 0).sum()
        for track in tracked(found.above(0.2)):
            frames.setdefault(track, []).append(number)
    assert max(map(len, frames.values())) > 150 and all(set(np.diff(own)) <= {1} for own in frames.values())


def test_an_endless_clip_is_read_only_so_far_ahead_and_keeps_its_ids():
    read = []
    endless = (read.append(number) or frame(("cat", 50, 0.9)) for number in count())
    for number, found in enumerate(islice(link(endless), 400)):
        assert found.tracks.tolist() == [1]
        assert len(read) - number <= 150


def test_online_an_object_keeps_its_id_while_its_class_changes():
    found = online([frame(("cat", 50, 0.9)), frame(("dog", 51, 0.6), ("cat", 51, 0.3)), frame(("cat", 52, 0.9))])
    assert [tracked(it) for it in found] == [{1: ("cat", 50)}, {1: ("dog", 51)}, {1: ("cat", 52)}]


def test_two_streams_number_their_tracks_apart():
    first, second = Tracker(Thresholds(0.5)), Tracker(Thresholds(0.5))
    for _ in range(2):
        assert tracked(first.update(frame(("cat", 0, 0.9)))) == {1: ("cat", 0)}
        assert tracked(second.update(frame(("dog", 90, 0.9)))) == {1: ("dog", 90)}


def test_online_a_track_begins_at_the_threshold_and_is_then_held_there():
    frames = [frame(("cat", 50, score), ("dog", 50, 0.2)) for score in (0.3, 0.8, 0.8, 0.1)]
    found = online(frames)
    assert [it.tracks.tolist() for it in found] == [[-1, -1], *[[1, -1]] * 3]
    np.testing.assert_allclose([it.scores for it in found], [[0.3, 0.2], [0.8, 0.2], [0.8, 0.2], [0.5, 0.1]])


@pytest.mark.parametrize(("score", "least", "most"), [(0.9, 56, 56), (0.2, 50, 53)])
def test_online_only_a_weak_box_is_drawn_towards_its_track(score, least, most):
    (box,) = online([frame(("cat", 50, 0.9))] * 20 + [frame(("cat", 56, score))])[-1]
    assert box.track == 1 and least <= box.box[0] <= most


def test_online_a_held_box_stays_in_the_picture():
    (box,) = online([frame(("cat", max(40 - 5 * t, 0), 0.9 if t < 9 else 0.2)) for t in range(10)])[-1]
    assert (box.track, box.box[0]) == (1, 0)


def test_mot_text_counts_frames_and_pixels_from_one():
    (found,) = online([frame(("cat", 10.5, 30, 0.75), ("dog", 200, 0.1))])
    assert mot_lines(0, found) == "1,1,11.50,31.00,20.00,20.00,0.7500,-1,-1,-1\n"
    assert mot_lines(0, frame(("cat", 0, 0.9))) == ""


@pytest.mark.parametrize("follow", [link, online])
def test_each_class_needs_its_own_threshold_for_a_track(follow):
    frames = [frame(("dog", 300, 0.7), ("cat", 50, 0.4)) for _ in range(8)]
    assert [tracked(it) for it in follow(frames, cat=0.3, dog=0.8)] == [{1: ("cat", 50)}] * 8
