import json
from pathlib import Path

import numpy as np
import pytest
from scipy.io import savemat

from tests.videos import write_video
from tfdet import Detector, Error
from tfdet.core.records import Box, Clip, Record
from tfdet.core.results import write_results
from tfdet.evaluate.__main__ import main
from tfdet.evaluate.detect import detect_records
from tfdet.evaluate.pairing import pair

SIZE, LENGTH = (64, 48), 12
PLACE = (4, 6, 24, 26)
MISSED = (5, 6)


@pytest.fixture
def vid(backend, paint, tmp_path):
    """One clip of a red patch that stands still. It is labelled throughout, but not painted in the `MISSED` frames."""

    def write(track="<trackid>0</trackid>"):
        folder = tmp_path / "vid/Annotations/VID/val/clip"
        folder.mkdir(parents=True, exist_ok=True)
        corners = "<xmin>4</xmin><ymin>6</ymin><xmax>23</xmax><ymax>25</ymax>"
        for number in range(LENGTH):
            paint(f"vid/Data/VID/val/clip/{number:06d}.JPEG", **({} if number in MISSED else {"red": PLACE}))
            (folder / f"{number:06d}.xml").write_text(
                f"<annotation><filename>{number:06d}</filename><size><width>64</width><height>48</height></size>"
                f"<object>{track}<name>red</name><bndbox>{corners}</bndbox></object></annotation>"
            )

    write()
    return write


def evaluate(*arguments):
    assert main([*arguments, "--data", "vid", "--json", "s.json"]) == 0
    return json.loads(Path("s.json").read_text())


def detections(score=0.9):
    """What the model finds, as if in a video file of the clip."""
    found = [() if number in MISSED else (Box("red", PLACE, score),) for number in range(LENGTH)]
    records = [Record(f"f{at}", SIZE, boxes, video="clip.mp4", frame=at) for at, boxes in enumerate(found)]
    write_results(Path("d.json"), ["red", "blue"], records[::-1])
    return "--detections", "d.json"


def published(*frames):
    cells = np.empty((len(frames), 1), object)
    cells[:, 0] = [np.array(values).reshape(-1, 1) for values in frames]
    savemat("m.mat", {"motion_iou": cells})
    return "--motion-iou", "m.mat"


def test_frames_get_vid_scores_by_speed(vid, capsys):
    scores = evaluate("model")
    assert scores["vid"] == pytest.approx({"all": 10 / 12, "fast": None, "medium": None, "slow": 10 / 12})
    header, row, *_ = (line.split() for line in capsys.readouterr().out.splitlines())
    assert (header[:7], row[:6]) == (
        ["class", "objects", "vid", "fast", "medium", "slow", "AP"],
        ["red", "12", "0.833", "-", "-", "0.833"],
    )


def test_without_tracks_the_split_is_skipped_and_the_reason_given(vid, capsys):
    vid(track="")
    assert evaluate("model")["vid"] == pytest.approx({"all": 10 / 12, "fast": None, "medium": None, "slow": None})
    assert "no track ids" in capsys.readouterr().err


def test_speed_comes_from_frames_outside_the_split_too(vid):
    assert evaluate("model", "--split", "val[11:]")["vid"]["slow"] == 1


def test_published_motion_ious_come_before_computed_ones(vid):
    scores = evaluate("model", *published(*[[0.2]] * 6, *[[0.8]] * 6))
    assert scores["vid"] == pytest.approx({"all": 10 / 12, "fast": 5 / 6, "medium": 5 / 6, "slow": None})


@pytest.mark.parametrize(
    ("frames", "message"),
    [([[1]] * 13, "m.mat is for 13 frames"), ([[1]] * 11 + [[1, 1]], "2 objects for clip/000011.JPEG"), ([], "MATLAB")],
)
def test_motion_ious_that_do_not_fit(vid, frames, message, capsys):
    flags = published(*frames)
    if not frames:
        Path("m.mat").write_text("0.5, 0.7")
    assert main(["model", "--data", "vid", *flags]) == 1
    assert message in capsys.readouterr().err.splitlines()[-1]


@pytest.mark.parametrize(
    ("flags", "expected"),
    [
        ([], 10 / 12),
        (["--link"], 1),
        (["--link", "--online"], 10 / 12),
        (["--link", "--split", "val[5:]"], 5 / 7),  # The gap is not bridged from across the cut.
    ],
)
def test_linking_fills_the_gap_for_a_model_and_a_file_alike(vid, flags, expected):
    scores = evaluate("model", *flags)
    assert scores["vid"]["all"] == pytest.approx(expected)
    assert evaluate(*detections(), *flags) == scores


@pytest.mark.parametrize(("flags", "found"), [([], 12), (["--online"], 10)])
def test_linking_scores_the_tracks(vid, flags, found, capsys):
    tracks = evaluate("model", "--link", *flags)["tracks"]
    expected = {"HOTA": found / 12, "IDF1": 2 * found / (12 + found), "MOTA": found / 12, "switches": 0}
    assert tracks == pytest.approx(expected) and f"IDF1 {tracks['IDF1']:.3f}" in capsys.readouterr().out
    assert "tracks" not in evaluate("model", *flags)
    vid(track="")
    assert "tracks" not in evaluate("model", "--link", *flags)


def test_a_file_is_linked_at_its_models_threshold(vid):
    flags = *detections(score=0.2), "--link"
    assert evaluate(*flags)["tracks"]["IDF1"] == 0
    Path("d.json").write_text(json.dumps(json.loads(Path("d.json").read_text()) | {"model_threshold": 0.1}))
    assert evaluate(*flags)["tracks"]["IDF1"] == 1


def test_linking_a_file_uses_its_unlabelled_frames(vid):
    for path in Path("vid/Annotations/VID/val/clip").iterdir():
        if int(path.stem) not in MISSED:
            path.unlink()
    assert evaluate(*detections(), "--link")["vid"]["all"] == evaluate("model", "--link")["vid"]["all"] == 1


def test_linking_refuses_scores_that_are_no_fractions(vid, capsys):
    assert main([*detections(score=90), "--data", "vid", "--link"]) == 1
    assert "scores from 0 to 1" in capsys.readouterr().err


class Counter:
    """A video backend. Its box's left edge is how many frames it has had, and its top how many it has in all."""

    classes, threshold = ("red",), 0.5

    def predict_clip(self, files):
        length = len(list(files))
        return (self.row(number, length) for number in range(length))

    def open_stream(self):
        numbers = iter(range(99))
        return lambda files: self.row(next(numbers), 0)

    def row(self, *corner):
        return {"boxes": [[(*corner, 50, 50)]], "scores": [[0.1]], "class_ids": [[0]], "num_detections": [1]}


@pytest.mark.parametrize("online", [False, True])
def test_each_clip_runs_whole_and_results_follow_the_records(online, paint, tmp_path):
    files = [paint(f"a/{number}.png") for number in range(5)]
    folder, film = Clip(tmp_path / "a", range(5), files), Clip(write_video(tmp_path / "b.mp4", 9), range(3, 9))
    places = [(film, 7), (folder, 4), (None, None), (film, 3), (folder, 1)]
    records = [
        Record(f"r{at}", SIZE, (), files[0], clip and clip.path.name, frame, clip=clip)
        for at, (clip, frame) in enumerate(places)
    ]
    results = detect_records(Detector(Counter(), warns=False), records, online=online)
    assert [(it.image, it.video, it.frame) for it in results] == [(it.image, it.video, it.frame) for it in records]
    assert [it.boxes[0].box[0] for it in results] == [4, 4, 0, 0, 1]
    assert [it.boxes[0].box[1] for it in results] == ([0, 0, 1, 0, 0] if online else [6, 5, 1, 6, 5])


@pytest.mark.parametrize(("join", "expected"), [(False, [(1, 2), (0, 3), (2, 3)]), (True, [(1, 5), (2, 5), (4, 5)])])
def test_the_stretches_of_a_video_can_run_as_one_clip(join, expected, tmp_path):
    path = write_video(tmp_path / "b.mp4", 9)
    early, late = Clip(path, range(2)), Clip(path, range(6, 9))
    records = [Record(f"b/{at}", SIZE, (), path, "b", at, clip=clip) for clip, at in [(early, 1), (late, 6), (late, 8)]]
    results = detect_records(Detector(Counter(), warns=False), records, join=join)
    assert [it.boxes[0].box[:2] for it in results] == expected


def test_an_image_model_is_spared_the_unlabelled_frames(backend, tmp_path):
    clip = Clip(write_video(tmp_path / "b.mp4", 9), range(2, 9))
    records = [Record(f"b/{frame}", SIZE, (), clip.path, "b", frame, clip=clip) for frame in (3, 7)]
    assert [round(it.boxes[0].box[0] / 2) for it in detect_records(Detector(backend), records)] == [3, 7]
    assert backend.calls == 2


def test_frames_without_pictures_are_refused(backend):
    with pytest.raises(Error, match="frame b/0 has labels but no file"):
        detect_records(Detector(backend), [Record("b/0", SIZE, (), video="b", frame=0)])


def frames(video, *names):
    return [Record(f"{video}/{name}", SIZE, (), video=video, frame=number) for number, name in enumerate(names)]


@pytest.mark.parametrize(
    ("theirs", "expected"),
    [
        (frames("films/walk.mp4", "000000", "000001"), ["films/walk.mp4/000000", "films/walk.mp4/000001"]),
        (frames("walk/img1", "a.png", "b.png"), ["walk/img1/a.png", "walk/img1/b.png"]),
        (frames("walk", "000002.jpg"), [None, "walk/000002.jpg"]),
        (frames("walk.avi", "0", "1") + frames("walk", "a", "b"), ["walk/a", "walk/b"]),
        ([Record("000002.jpg", SIZE, ())], [None, "000002.jpg"]),
    ],
)
def test_frames_pair_by_video_and_then_by_file_name_or_number(theirs, expected):
    ours = frames("walk", "000001.jpg", "000002.jpg")
    pairs = pair(ours, theirs + frames("run.mp4", "000000", "000001"), Path("d.json"))
    assert [pairs[it.image].image if it.image in pairs else None for it in ours] == expected


def test_a_frame_that_is_listed_twice_is_refused():
    with pytest.raises(Error, match="'walk/a' and 'walk/b' are the same frame"):
        pair(frames("walk", "0"), frames("walk", "a") + frames("walk", "b"), Path("d.json"))
