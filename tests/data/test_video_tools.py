"""The tracks and outlines of CVAT and Label Studio, and labels on videos that are turned or vary their rate."""

import numpy as np
import pytest

from tests.data.readings import kinds, lefts
from tests.videos import SIDE, TOP, write_video
from tfdet import Error
from tfdet.core.video import open_record
from tfdet.data import read


def with_boxes(dataset):
    return [record.frame for record in dataset.records for _ in record.boxes or ()]


def cvat(keys, stop, more=""):
    box = '<box frame="{}" xtl="{}" ytl="1" xbr="39" ybr="9" outside="{}"/>'
    track = f'<track id="2" label="cat">{"".join(box.format(*key) for key in keys)}</track>'
    meta = f"<meta><task><stop_frame>{stop}</stop_frame>{more}<source>walk.mp4</source></task></meta>"
    return f"<annotations>{meta}{track}</annotations>"


def test_cvat_keyframes_are_interpolated_and_outside_ends_a_stretch(folder):
    folder.video("videos/walk.mp4", 7)
    folder.video("videos/other.mp4", 1)
    folder.file("annotations.xml", cvat([(0, 10, 0), (2, 20, 0), (3, 20, 1), (5, 7, 0)], stop=6))
    assert lefts(read([folder.path])) == {0: {2: 10}, 1: {2: 15}, 2: {2: 20}, 3: {}, 4: {}, 5: {2: 7}, 6: {2: 7}}


def test_cvat_frames_that_were_stepped_over_are_not_empty(folder):
    more = "<start_frame>2</start_frame><frame_filter>step=2</frame_filter>"
    folder.file("annotations.xml", cvat([(2, 10, 0), (6, 20, 0)], stop=6, more=more))
    for number in (2, 4, 6):
        folder.image(f"images/frame_{number:06d}.PNG")
    assert lefts(read([folder.path])) == {0: {2: 10}, 1: {2: 15}, 2: {2: 20}}
    folder.video("walk.mp4", 7)
    assert lefts(read([folder.path / "annotations.xml"])) == {2: {2: 10}, 4: {2: 15}, 6: {2: 20}}


@pytest.mark.parametrize("pace", [1, 3])
def test_label_studio_keyframes_follow_the_clock_whatever_the_tags_rate(folder, pace):
    def key(frame, left, enabled):
        number = frame * pace + 1
        place = {"x": left * 2.5, "y": 10, "width": 25, "height": 50}
        return {"frame": number, "time": number / (10 * pace), "enabled": enabled, **place}

    folder.video("walk.mp4", 7, rate=10)
    folder.video("skipped.mp4", 1)
    value = {"labels": ["cat"], "sequence": [key(1, 10, True), key(3, 20, False), key(5, 4, True)]}
    tasks = [
        {"data": {"video": "/data/upload/1/0a1b2c3d-walk.mp4"}, "annotations": [{"result": [{"value": value}]}]},
        {"data": {"video": "skipped.mp4"}, "annotations": [{"result": [], "was_cancelled": True}]},
    ]
    folder.json("export.json", tasks)
    dataset = read([folder.path])
    assert lefts(dataset) == {0: {}, 1: {0: 10}, 2: {0: 15}, 3: {0: 20}, 4: {}, 5: {0: 4}, 6: {0: 4}}
    assert (dataset.records[1].boxes[0].box, kinds(dataset)) == ((10, 3, 20, 18), ["unlabelled"])


def exported(*tracks, meta=""):
    """Ten frames. A track is a word with a letter for each: `k`eyframe, `i`nterpolated, `o`utside, or a dot."""
    box = '<box frame="{}" keyframe="{:d}" outside="{:d}" xtl="1" ytl="1" xbr="9" ybr="9"/>'
    text = ""
    for id, track in enumerate(tracks):
        boxes = [box.format(at, kind != "i", kind == "o") for at, kind in enumerate(track) if kind != "."]
        text += f'<track id="{id}" label="cat">{"".join(boxes)}</track>'
    return f"<annotations><meta><task><stop_frame>9</stop_frame>{meta}</task><dumped/></meta>{text}</annotations>"


@pytest.mark.parametrize(
    ("tracks", "boxes", "deleted"),
    [
        (["kii....iii"], [0, 1, 2, 7, 8, 9], [3, 4, 5, 6]),
        (["kkk..kko"], [0, 1, 2, 5, 6], [3, 4]),
        (["ki..o"], [0, 1], [2, 3]),
        ([".....kii"], [5, 6, 7], [8, 9]),
        (["kio..ko"], [0, 1, 5], []),
        (["........k"], [8], []),
        (["ko", "..k"], [0, 2], []),
        (["k..k.o"], [0, 1, 2, 3, 4], []),
    ],
)
def test_cvats_exports_get_no_boxes_that_it_did_not_write(folder, tracks, boxes, deleted):
    folder.video("walk.mp4", 10)
    folder.file("annotations.xml", exported(*tracks))
    dataset = read([folder.path])
    assert (with_boxes(dataset), sorted(set(range(10)) - lefts(dataset).keys())) == (boxes, deleted)
    assert ("deleted-frames" in kinds(dataset)) == bool(deleted)


@pytest.mark.parametrize(
    ("track", "names", "is_video"), [(".ko", ["10.jpg"], False), (".kio", ["10.jpg", "2.jpg"], True)]
)
def test_a_cvat_task_of_images_goes_by_character(folder, track, names, is_video):
    for number in range(1, 11):
        folder.image(f"images/{number}.jpg")
    folder.file("annotations.xml", exported(track, meta="<mode>annotation</mode>"))
    dataset = read([folder.path])
    assert sorted(record.path.name for record in dataset.records if record.boxes) == names
    assert ({bool(record.video) for record in dataset.records}, kinds(dataset)) == ({is_video}, ["unsure-order"])
    folder.image("images/0.jpg")
    with pytest.raises(Error, match="It is for 10 images, but .* has 11"):
        read([folder.path])


@pytest.mark.parametrize(
    "shape",
    [
        '<polygon label="cat" points="10,6;30,9;20,24"/>',
        '<ellipse label="cat" cx="20" cy="15" rx="9" ry="10" rotation="90"/>',
        '<mask label="cat" left="10" top="6" width="20" height="18" rle="0, 360"/>',
    ],
)
def test_cvats_outlines_are_objects_where_it_has_no_boxes(folder, shape):
    folder.image("a.jpg")
    dataset = read([folder.file("x.xml", f'<annotations><image name="a.jpg">{shape}</image></annotations>')])
    assert (dataset.records[0].boxes[0].box, kinds(dataset)) == (pytest.approx((10, 6, 30, 24)), ["enclosed-shape"])


def test_label_studios_polygons_are_objects_where_it_has_no_boxes(folder):
    folder.image("a.jpg")
    value = {"points": [[25, 20], [75, 30], [50, 80]], "polygonlabels": ["cat", "dog"]}
    dataset = read(
        [folder.json("x.json", [{"data": {"image": "a.jpg"}, "annotations": [{"result": [{"value": value}]}]}])]
    )
    assert [(box.label, box.box) for box in dataset.records[0].boxes] == [("cat", (10, 6, 30, 24))]
    assert kinds(dataset) == ["enclosed-shape", "second-label"]


def step(number, enabled=False, x=0, **more):
    return {"frame": number, "time": number / 24, "enabled": enabled, "x": x, "y": 0, "width": 25, "height": 50} | more


def studio(folder, stamps, *sequences, **more):
    """A video whose frames begin at these milliseconds, with a region for each sequence, unless that is one already."""
    write_video(folder.file("walk.mp4", b""), stamps=stamps)
    values = [keys if isinstance(keys, dict) else {"labels": ["cat"], "sequence": keys, **more} for keys in sequences]
    task = {"data": {"video": "walk.mp4"}, "annotations": [{"result": [{"value": value} for value in values]}]}
    return read([folder.json("export.json", [task])])


TENTHS = range(0, 1000, 100)


@pytest.mark.parametrize(("number", "frame"), [(1, 0), (3, 0), (4, 1), (5, 1), (12, 4), (13, 5), (24, 9)])
def test_a_label_studio_box_is_on_the_last_frame_that_had_begun(folder, number, frame):
    dataset = studio(folder, TENTHS, [step(number)])
    assert (with_boxes(dataset), kinds(dataset)) == ([frame], [])


def test_label_studios_boxes_move_with_time_when_the_rate_varies(folder):
    dataset = studio(folder, [0, 50, 100, 500, 600, 1500, 1600], [step(3, True), step(37, x=62.5)])
    # Step 3 shows the frame of 50 ms and step 37 that of 1,500 ms, by which the box has moved 60 pixels.
    moved = {frame: {0: round(60 * (time - 50) / 1450, 2)} for frame, time in enumerate([50, 100, 500, 600, 1500], 1)}
    assert lefts(dataset) == {0: {}, **moved, 6: {}}


def test_a_stretch_covers_the_frames_between_its_steps(folder):
    assert with_boxes(studio(folder, range(0, 300, 10), [step(2, True), step(3)])) == list(range(4, 12))


@pytest.mark.parametrize(
    "keys",
    [[step(19, time=18 / 24)], [step(19, time=None)], [step(19), step(24, time=0.3, auto=True)]],
    ids=["a model's time", "no time", "filled in"],
)
def test_label_studios_rate_is_checked_against_its_length(folder, keys):
    assert with_boxes(studio(folder, range(0, 1000, 25), keys, framesCount=24, duration=1)) == [30]


def test_an_object_that_was_drawn_at_two_steps_of_one_frame_counts_once(folder):
    dataset = studio(folder, TENTHS, [step(4)], [step(5, x=1)], [step(5, x=60)])
    assert (lefts(dataset)[1], kinds(dataset)) == ({1: 0.96, 2: 57.6}, ["repeated-box"])


def test_a_region_without_a_label_costs_only_itself_and_is_not_background(folder):
    dataset = studio(folder, TENTHS, [step(1, True), step(4)], {"sequence": [step(4, True, x=50), step(6, x=50)]})
    assert [record.boxes and len(record.boxes) for record in dataset.records[:4]] == [1, 1, None, ()]
    assert kinds(dataset) == ["bad-object", "unlabelled"]


@pytest.mark.parametrize("mirrored", [False, True])
@pytest.mark.parametrize("degrees", [0, 90, 180, -90])
def test_labels_on_a_videos_stored_pixels_are_turned_with_it(folder, degrees, mirrored):
    write_video(folder.file("walk.mp4", b""), 3, turn=(degrees, mirrored))
    folder.file("walk.txt", "\n".join(f"{n + 1},1,{2 * n + 1},{TOP + 1},{SIDE},{SIDE}" for n in range(3)))
    assert kinds(read([folder.path])) == ["unsure-rotation"] * bool(degrees or mirrored)
    for record in read([folder.path], stored_pixels=True).records:
        rows, columns = np.nonzero(np.asarray(open_record(record))[..., 0] > 128)
        assert record.boxes[0].box == (columns.min(), rows.min(), columns.max() + 1, rows.max() + 1)


def test_one_box_that_fits_only_the_stored_pixels_settles_the_whole_video(folder):
    write_video(folder.file("walk.mp4", b""), 2, turn=(90, False))
    folder.file("walk.txt", "1,1,1,1,10,20\n2,1,81,1,10,20")
    dataset = read([folder.path])
    assert [record.boxes[0].box for record in dataset.records] == [(0, 86, 20, 96), (0, 6, 20, 16)]
    assert kinds(dataset) == ["rotated"]


def test_a_rotation_that_is_no_quarter_turn_is_named(folder):
    write_video(folder.file("walk.mp4", b""), 1, turn=(30, False))
    folder.file("walk.txt", "1,1,1,1,10,20")
    (problem,) = read([folder.path]).problems
    assert (problem.kind, "30 degrees off" in problem.reason) == ("unsure-rotation", True)
