import pytest

from tfdet.core.records import Box, Record
from tfdet.tracking.counting import Line, Tally, Zone

DOWNWARDS = [100, 0, 100, 200]
SQUARE = [100, 100, 200, 100, 200, 200, 100, 200]


def counted(shape, *paths, video="a", tally=None, label="cat"):
    """Each path is one track's foot, frame by frame, or None where it is unseen. There are ten frames a second."""
    tally = tally or Tally(shape)
    for frame, feet in enumerate(zip(*paths, strict=True)):
        seen = [(track, *foot) for track, foot in enumerate(feet, 1) if foot]
        boxes = tuple(Box(label, (x - 10, y - 40, x + 10, y), 0.9, track=track) for track, x, y in seen)
        tally.add(Record(f"{video}/{frame}", (640, 480), boxes, video=video, frame=frame), frame / 10)
    return tally


def along(*xs, y=150):
    return [None if x is None else (x, y) for x in xs]


@pytest.mark.parametrize(
    ("path", "expected"),
    [
        # Facing down the picture, the left hand is towards larger x.
        (along(150, 120, 80), (1, 0)),
        (along(80, 120), (0, 1)),
        (along(80, 120, 80, 120), (1, 2)),
        (along(80, 100, 100, 120), (0, 1)),
        (along(80, None, None, 120), (0, 1)),
        (along(80, 99.5, 100.5, 99.5, 100.5, 99.5, 80), (0, 0)),
        (along(80, 97, 104, 96, 103, 80), (0, 0)),
        (along(80, 100.5, 99.5, 100.5, 120), (0, 1)),
        (along(80, 120, y=210), (0, 0)),
        ([(80, 150), (80, 250), (120, 250), (120, 150), (80, 150)], (1, 0)),
    ],
)
def test_a_line_counts_the_feet_that_go_through_it(path, expected):
    assert counted(Line(DOWNWARDS), path).totals() == dict(zip(("in", "out"), expected, strict=True))


def test_a_line_drawn_the_other_way_swaps_in_and_out():
    assert counted(Line([100, 200, 100, 0]), along(80, 120)).totals() == {"in": 1, "out": 0}


@pytest.mark.parametrize("corners", [SQUARE, [100, 200, 200, 200, 200, 100, 100, 100]])
def test_a_zone_counts_entries_exits_and_time(corners):
    through, staying = along(50, 120, 150, None, 180, 250), along(150, 150, 150, 150, 150, 150)
    found = counted(Zone(corners), through, staying, along(*[20] * 6)).as_json()
    assert [found[key] for key in ("in", "out", "tracks", "seconds")] == [1, 1, 2, 0.9]
    assert {stay["track"]: stay["seconds"] for stay in found["stays"]} == {1: 0.4, 2: 0.5}


def test_a_strip_far_narrower_than_the_box_is_entered_and_left():
    totals = counted(Zone([100, 0, 106, 0, 106, 300, 100, 300]), along(*range(80, 130))).totals()
    assert (totals["in"], totals["out"]) == (1, 1)


def test_the_notch_of_a_zone_is_outside():
    notched = Zone([0, 0, 300, 0, 300, 300, 200, 300, 200, 100, 100, 100, 100, 300, 0, 300])
    totals = counted(notched, along(50, 150, 250)).totals()
    assert (totals["in"], totals["out"]) == (1, 1)


def test_counts_are_kept_by_class_and_video_and_no_track_crosses_between_videos():
    tally = counted(Line(DOWNWARDS), along(80, 120))
    found = counted(None, along(80, 120, 80), video="b", tally=tally, label="dog").as_json()
    assert (found["in"], found["out"]) == (1, 2)
    assert found["classes"] == {"cat": {"in": 0, "out": 1}, "dog": {"in": 1, "out": 1}}
    assert found["videos"] == {"a": {"in": 0, "out": 1}, "b": {"in": 1, "out": 1}}
