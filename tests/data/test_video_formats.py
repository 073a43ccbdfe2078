"""MOT, VisDrone's and KITTI's tracks, and COCO-VID. Every frame is 40x30."""

import json

import pytest

from tests.data.readings import kinds, lefts
from tfdet import Error
from tfdet.core.records import Box
from tfdet.data import read
from tfdet.data.entries import Problems
from tfdet.data.files.sources import Files
from tfdet.data.formats import mot


def as_windows_saves(text):
    return "\ufeff" + text.replace("\n", "\r\n")


def test_a_mot_challenge_sequence(folder):
    for sequence in ("train/MOT-02", "test/MOT-01"):
        for number in range(1, 5):
            folder.image(f"{sequence}/img1/{number:06d}.jpg")
        rows = ["3,5,11,7,20,18,1,1,0.5", "1,5,2,2,4,4,1,1,1", "1,6,3,3,4,4,0,7,1", "1,8,1,1,9,9,0,3,1"]
        folder.file(f"{sequence}/gt/gt.txt", "\n".join(rows))
        folder.file(f"{sequence}/det/det.txt", "1,-1,5,5,9,9,0.9,-1,-1,-1")
    dataset = read([folder.path])
    assert [(record.image, record.video, record.boxes) for record in dataset.split("train")] == [
        (
            "MOT-02/img1/000001.jpg",
            "MOT-02",
            (Box("pedestrian", (1, 1, 5, 5), track=5), Box("pedestrian", (2, 2, 6, 6), difficult=True, track=6)),
        ),
        ("MOT-02/img1/000002.jpg", "MOT-02", ()),
        ("MOT-02/img1/000003.jpg", "MOT-02", (Box("pedestrian", (10, 6, 30, 24), track=5),)),
    ]
    assert dataset.records[0].clip.frames == range(4)
    assert set(kinds(dataset)) == {"empty-frames", "other-class", "unlabelled-frames"}


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("gt/gt.txt", "1,4,11,7,20,18,1,-4.1,-7.3,0\n2,4,12.5,7,20,18,1,-1,-1,-1\n"),
        ("walk.txt", "1.0e+00 4.0e+00 1.1e+01 7.0e+00 2.0e+01 1.8e+01\n2.0 4.0 12.5 7.0 20.0 18.0"),
        ("walk.txt", "1 4 11 7 20 18\r\n2 4 12.5 7 20 18"),
        ("mine.csv", "\ufeffframe;id;x;y;w;h;flag\n1;4;11;7;20;18;1;\n\n2;4;12,5;7;20;18;1;"),
    ],
)
def test_mot_labels_for_a_video_file(folder, name, text):
    folder.video("walk.avi", 2)
    file = folder.file(name, text)
    for path in (folder.path, file):
        dataset = read([path])
        assert (lefts(dataset), dataset.records[0].video, kinds(dataset)) == (
            {0: {4: 10}, 1: {4: 11.5}},
            "walk.avi",
            [],
        )


@pytest.mark.parametrize(
    ("files", "rows", "frames", "problems"),
    [
        ([1, 2, 3], [0, 1, 2], [0, 1, 2], ["frames-from-zero"]),
        ([1, 2], [1, 2, 3], [0, 1], ["no-such-frame"]),
        ([1, 2, 3, 4, 5], [1, 3, 5], [0, 2, 4], ["unlabelled-frames"]),
        ([301, 302], [1, 2], [0, 1], []),
        ([301, 302], [301, 302], [0, 1], []),
        ([1, 11, 21], [1, 11, 21], [0, 1, 2], []),
    ],
)
def test_which_frame_a_number_means(folder, files, rows, frames, problems):
    for number in files:
        folder.image(f"img1/{number}.jpg")
    folder.file("gt.txt", "\n".join(f"{number},{number},11,7,20,18" for number in rows))
    dataset = read([folder.path])
    assert lefts(dataset) == {frame: {number: 10} for frame, number in zip(frames, rows, strict=False)}
    assert kinds(dataset) == problems


@pytest.mark.parametrize(("row", "message"), [('1,1,"1,258",7,20,18', "'1,258'"), ("1;1;1.258;7;20,5;18", "thousands")])
def test_thousands_are_not_misread(folder, row, message):
    with pytest.raises(Error, match=message):
        read([folder.file("gt.txt", row)])


def test_mot_classes_and_sizes_without_pictures(folder):
    folder.file("gt/gt.txt", "1,1,10,6,99,18,1,2,1")
    assert read([folder.path]).classes == ("2",)
    folder.file("gt/labels.txt", "dog\ncat")
    folder.file("seqinfo.ini", "[Sequence]\r\nimWidth=40\r\nimHeight = 30\r\n")
    dataset = read([folder.path])
    assert (dataset.records[0].size, dataset.records[0].boxes) == ((40, 30), (Box("cat", (10, 6, 40, 24), track=1),))
    assert kinds(dataset) == ["clipped-box", "missing-video"]


def test_videos_that_are_rivals_damaged_or_unlabelled_are_named(folder):
    folder.video("a.mp4", 1)
    folder.file("b.mp4", "not a video")
    labels = folder.file("gt.txt", "1,1,11,7,20,18")
    with pytest.raises(Error, match=r"could belong to .*a\.mp4 or .*b\.mp4"):
        read([folder.path])
    labels.rename(folder.path / "b.txt")
    assert kinds(read([folder.path])) == ["bad-video", "missing-video", "unlabelled"]


def test_a_list_may_name_whole_clips(folder):
    for name, split in {"a": "train", "b": "val"}.items():
        folder.video(f"{name}.mp4", 2)
        folder.file(f"{name}.txt", "1,1,11,7,20,18\n2,1,11,7,20,18")
        folder.file(f"{split}.txt", name)
    assert [record.image for record in read([folder.path]).split("val")] == ["b.mp4/000000", "b.mp4/000001"]


@pytest.mark.parametrize(
    ("name", "flag", "ignored"),
    [("walk", 0, [2, 7, 8, 12]), ("MOT17-02-SDP", 1, [2, 7, 8, 12]), ("MOT20-01", 0, [2, 6, 7, 8, 12])],
)
def test_mots_distractors_are_ignored_as_trackeval_ignores_them(folder, name, flag, ignored):
    rows = [f"1,{category},{category},7,20,18,{flag or int(category == 1)},{category},1" for category in range(1, 14)]
    (record,) = read([folder.file(f"{name}/gt/gt.txt", "\n".join(rows))]).records
    assert [(box.label, box.track, box.difficult) for box in record.boxes] == [
        ("pedestrian", track, track != 1) for track in [1, *ignored]
    ]


def test_mots_distractors_are_ignored_when_labels_txt_lists_them(folder):
    folder.file("gt/labels.txt", "person\nrider\ncar\nbicycle\nmotorbike\npram\nstatic\ndistractor")
    folder.file("gt/gt.txt", "1,1,1,7,20,18,1,1,1\n1,2,2,7,20,18,0,8,1\n1,3,3,7,20,18,0,3,1")
    assert [(box.label, box.difficult) for box in read([folder.path]).records[0].boxes] == [
        ("person", False),
        ("person", True),
    ]


def test_a_spoilt_first_row_is_no_header(folder):
    folder.video("walk.mp4", 1)
    folder.file("walk.txt", "n/a,1,11,7,20,18\nNaN,1,11,7,20,18\n1,2,11,7,20,18")
    assert kinds(read([folder.path])) == ["bad-object", "bad-object"]


def test_a_trackers_scores_are_named(folder):
    folder.video("walk.mp4", 1)
    folder.file("walk.txt", "1,1,11,7,20,18,0.83,-1,-1,-1")
    assert kinds(read([folder.path])) == ["scored-rows"]


@pytest.mark.parametrize(
    ("name", "text"),
    [("list_gt.txt", "0--A/a.jpg\n1\n24 16 8 9 2 0 0 0 0 0"), ("a.txt", "1 2 30 2 30 20 1 20")],
    ids=["WIDER FACE", "four corners"],
)
def test_other_rows_of_numbers_are_not_mot(folder, name, text):
    folder.image("0--A/a.jpg")
    folder.file(name, text)
    assert mot.read(Files([folder.path], None), Problems()) == []


@pytest.mark.parametrize("windows", [False, True])
def test_visdrones_videos(folder, windows):
    for number in (1, 2):
        folder.image(f"sequences/uav01_v/{number:07d}.jpg")
    text = "1,5,10,6,20,18,1,4,0,1\n2,5,11,6,20,18,1,4,1,2\n2,0,0,0,5,5,0,0,0,0\n"
    folder.file("annotations/uav01_v.txt", as_windows_saves(text) if windows else text)
    dataset = read([folder.path])
    assert [(record.video, record.boxes) for record in dataset.records] == [
        ("uav01_v", (Box("car", (10, 6, 30, 24), track=5),)),
        ("uav01_v", (Box("car", (11, 6, 31, 24), track=5), Box("car", (0, 0, 5, 5), crowd=True))),
    ]
    assert (dataset.formats, kinds(dataset)) == (("VisDrone",), [])


@pytest.mark.parametrize("windows", [False, True])
def test_kittis_tracks(folder, windows):
    for number in range(3):
        for camera in ("image_02", "image_03"):
            folder.image(f"{camera}/0000/{number:06d}.png")
    rest = "1.5 1.6 4.1 -4.5 1.8 13.4 -2.1"
    text = f"0 3 Van 0 0 -1.7 10.5 6 30 24 {rest}\n2 -1 DontCare -1 -1 -10 0 0 5 5 {rest}\n"
    labels = folder.file("label_02/0000.txt", as_windows_saves(text) if windows else text)
    assert [(record.frame, record.boxes) for record in read([folder.path]).records if record.video] == [
        (0, (Box("Van", (10.5, 6, 30, 24), track=3),)),
        (1, ()),
        (2, (Box("Van", (0, 0, 5, 5), crowd=True),)),
    ]
    labels.write_text(text.replace("\n", " 0.9\n"))
    with pytest.raises(Error, match="a tracker's results"):
        read([folder.path])


def coco_vid(frames, track="instance_id", frame="frame_id"):
    """`frames` are (file, video, frame number). Each has a box of track 7 that starts at x = its number."""
    return {
        "videos": [{"id": video, "name": video} for video in {video for _, video, _ in frames}],
        "images": [{"id": id, "file_name": f, "video_id": v, frame: n} for id, (f, v, n) in enumerate(frames)],
        "categories": [{"id": 1, "name": "cat"}],
        "annotations": [
            {"image_id": id, "category_id": 1, "bbox": [n, 1, 9, 9], track: 7} for id, (*_, n) in enumerate(frames)
        ],
    }


@pytest.mark.parametrize("keys", [("instance_id", "frame_id"), ("track_id", "frame_index")])
def test_coco_vid_has_videos_and_tracks(folder, keys):
    for name in ("a/1.jpg", "a/2.jpg", "a/3.jpg", "flat/x.jpg", "flat/y.jpg", "flat/z.jpg", "still.jpg"):
        folder.image(name)
    frames = [("a/3.jpg", "a", 3), ("a/1.jpg", "a", 1), ("y.jpg", "b", 0), ("x.jpg", "b", 1), ("z.jpg", "c", 0)]
    folder.file(
        "labels.json", as_windows_saves(json.dumps(coco_vid([*frames, ("still.jpg", None, 0)], *keys), indent=1))
    )
    dataset = read([folder.path])
    assert {r.image: (r.video, r.frame, r.boxes[0].track, r.clip and len(r.clip.frames)) for r in dataset.records} == {
        "a/1.jpg": ("a", 0, 7, 3),
        "a/3.jpg": ("a", 2, 7, 3),
        "b/y.jpg": ("b", 0, 7, 2),
        "b/x.jpg": ("b", 1, 7, 2),
        "c/z.jpg": ("c", 0, 7, 1),
        "still.jpg": (None, None, None, None),
    }
    assert all(record.clip.files[record.frame] == record.path for record in dataset.records if record.clip)


def test_coco_vid_may_label_a_video_file_and_its_frames_must_differ(folder):
    folder.video("a.mp4", 3)
    folder.json("labels.json", coco_vid([("a/0.jpg", "a", 0), ("a/2.jpg", "a", 2)]))
    assert lefts(read([folder.path])) == {0: {7: 0}, 2: {7: 2}}
    folder.json("labels.json", coco_vid([("a/0.jpg", "a", 0), ("a/2.jpg", "a", 0)]))
    with pytest.raises(Error, match="Both 0.jpg and 2.jpg are frame 0"):
        read([folder.path])
