import gc
import weakref
from pathlib import Path

import av
import numpy as np
import pytest
from PIL import Image

from tests.videos import SIDE, TOP, ImageSquares, VideoSquares, cut, packet_spans, picture, write_video
from tfdet import api
from tfdet.client.errors import Unreachable
from tfdet.core.video import read_frames, read_header
from tfdet.draw.colours import class_colour, track_colour
from tfdet.predict import clips
from tfdet.predict.__main__ import main

BOTH = pytest.mark.parametrize("backend", [ImageSquares, VideoSquares])


def write_frames(folder, count=3):
    Path(folder).mkdir(parents=True, exist_ok=True)
    for number in range(count):
        Image.fromarray(picture(number)).save(f"{folder}/{number}.png")


def places(records):
    return [(record.get("video"), record.get("frame")) for record in records]


def lefts(records):
    return [round(record["boxes"][0]["box"][0]) for record in records]


def files(folder):
    return sorted(path.name for path in Path(folder).iterdir())


@BOTH
@pytest.mark.parametrize("flags", [[], ["--online"]])
def test_a_video_gives_a_record_and_a_drawn_frame_for_each_frame(predict, backend, flags):
    times = [0, 0.04, 0.1, 0.2, 0.5, 0.52, 2]
    write_video("12:30 100%d.mkv", stamps=[7000 + round(1000 * time) for time in times], audio=True)
    status, records, problems = predict(backend(), "12:30 100%d.mkv", "--draw", "to:%d", *flags)
    assert (status, problems, lefts(records)) == (0, [], list(range(0, 14, 2)))
    assert places(records) == [("12:30 100%d.mkv", number) for number in range(7)]
    assert (records[3]["image"], [record["time"] for record in records]) == ("12:30 100%d.mkv/000003", times)
    drawn = list(read_frames("to:%d/12_30 100%d.mp4"))
    assert [frame.time for frame in drawn] == pytest.approx(times)
    for number, frame in enumerate(drawn):  # Enlarged four times. The outline lies on the square's edge in that frame.
        row = frame.pixels[4 * TOP + 2 * SIDE].astype(int)
        assert np.flatnonzero(row[:, 0] > 180)[[0, -1]] == pytest.approx([8 * number, 8 * number + 4 * SIDE], abs=4)
        assert np.flatnonzero(row[:, 2] > 40)[[0, -1]] == pytest.approx([8 * number, 8 * number + 4 * SIDE], abs=4)


def test_online_reaches_the_model(predict):
    write_video("a.mp4", 2)
    for flags, scores in (([], [0.8, 0.8]), (["--online"], [0.5, 0.51])):
        assert [record["boxes"][0]["score"] for record in predict(VideoSquares(), "a.mp4", *flags)[1]] == scores


def test_one_turned_frame_of_an_odd_size(predict):
    write_video("a.mov", 1, size=(321, 75), turn=(-90,))
    status, (record,), _ = predict(VideoSquares(), "a.mov", "--draw", "out")
    assert (status, record["size"], record["boxes"][0]["box"]) == (0, [75, 321], [75 - TOP - SIDE, 0, 75 - TOP, SIDE])
    assert [frame.pixels.shape for frame in read_frames("out/a.mp4")] == [(322, 76, 3)]


def test_the_drawn_video_keeps_the_shape_of_the_pixels_and_their_colours(predict):
    with av.open("wide.mp4", "w") as container:
        stream = container.add_stream("h264", width=320, height=64, sample_aspect_ratio=2)
        container.mux(stream.encode(av.VideoFrame.from_image(Image.new("RGB", (320, 64), (200, 100, 30)))))
        container.mux(stream.encode())
    predict(ImageSquares(), "wide.mp4", "--draw", "out")
    assert read_header("out/wide.mp4").pixel_aspect == 2
    np.testing.assert_allclose(next(read_frames("out/wide.mp4")).pixels[50, 200], (200, 100, 30), atol=5)


def test_a_video_that_cannot_be_drawn_keeps_its_results(predict):
    write_video("long.mkv", 2, size=(20_000, 32), codec="ffv1")  # H.264 stops at 16,384.
    status, records, problems = predict(ImageSquares(), "long.mkv", "--draw", "out")
    assert (status, len(records), problems, files("out")) == (1, 2, [("long.mkv", "not-drawn")], [])


def test_frames_are_not_held_while_the_model_reads_ahead(predict, monkeypatch):
    frames = []

    def watched(path):
        for frame in read_frames(path):
            frames.append(weakref.ref(frame.pixels))
            yield frame

    class Patient(VideoSquares):
        def predict_clip(self, files):
            files = list(files)
            gc.collect()
            self.held = sum(frame() is not None for frame in frames)
            return super().predict_clip(files)

    monkeypatch.setattr(clips, "read_frames", watched)
    backend = Patient()
    assert predict(backend, write_video("a.mp4", 20), "--draw", "out")[0] == 0
    assert backend.held <= 1 and len(frames) == 40


@BOTH
def test_bad_videos_are_named_and_the_rest_kept(predict, backend, capsys):
    write_frames("in", 0)
    write_video("in/c.mp4", 2)
    Path("in/a.mp4").write_text("no video")
    path = write_video(Path("in/b.mkv"), 18)
    cut(path, packet_spans(path)[12][0])
    status, records, problems = predict(backend(), "in", "--draw", "out", "--link")
    assert (status, problems) == (1, [("a.mp4", "bad-video"), ("b.mkv", "bad-video")])
    assert places(records) == [("b.mkv", number) for number in range(12)] + [("c.mp4", 0), ("c.mp4", 1)]
    assert [len(list(read_frames(f"out/{name}"))) for name in files("out")] == [12, 2]
    assert "in/b.mkv is cut short" in capsys.readouterr().err


@pytest.mark.parametrize(("stop", "expected"), [(KeyboardInterrupt, 130), (Unreachable("Down."), 1)])
def test_a_stopped_command_keeps_the_frames_that_were_done(predict, stop, expected):
    class Stopping(VideoSquares):
        def predict_clip(self, files):
            yield next(super().predict_clip(files))
            raise stop

    status, records, problems = predict(Stopping(), write_video("a.mp4"), write_video("b.mp4"), "--draw", "out")
    assert (status, len(records), problems) == (expected, 5, [("a.mp4", "not-tried"), ("b.mp4", "not-tried")])
    assert (files("out"), len(list(read_frames("out/a.mp4")))) == (["a.mp4"], 5)


def test_a_clip_that_the_model_refuses_does_not_stop_the_next(predict, capsys):
    write_frames("a", 8)
    write_frames("b", 1)
    Image.new("RGB", (96, 64), "lime").save("a/6.png")
    status, records, problems = predict(VideoSquares(), "a", "b")
    assert (status, places(records)[-2:], problems) == (1, [("a", 4), ("b", 0)], [("a", "bad-video")])
    assert "a: Green is refused." in capsys.readouterr().err


@pytest.mark.parametrize(
    ("backend", "arguments", "expected"),
    [
        (VideoSquares, ["x"], [("x", 0), ("x", 1), ("y", 0)]),
        (VideoSquares, ["x/1.png", "x/y", "x"], [("x", 0), ("x", 1), ("y", 0)]),
        (VideoSquares, ["x/0.png", "x/1.png"], [(None, None)] * 2),
        (ImageSquares, ["x"], [(None, None)] * 3),
        (ImageSquares, ["x", "--link"], [("x", 0), ("x", 1), ("y", 0)]),
    ],
)
def test_which_images_form_a_clip(predict, backend, arguments, expected):
    write_frames("x", 2)
    write_frames("x/y", 1)
    _, records, _ = predict(backend(), *arguments)
    assert (places(records), [record["image"] for record in records[:2]]) == (expected, ["0.png", "1.png"])


def test_a_folder_and_its_namesake_inside_it_are_two_clips(predict):
    write_frames("x", 1)
    write_frames("x/x", 1)
    assert places(predict(VideoSquares(), "x")[1]) == [(".", 0), ("x", 0)]


def test_a_bad_frame_is_left_out_of_its_folders_clip(predict):
    write_frames("take.1", 12)
    cut(Path("take.1/9.png"), 60)
    status, records, problems = predict(VideoSquares(), "take.1", "--draw", "out")
    kept = [*range(9), 10, 11]
    assert (status, problems) == (1, [("9.png", "bad-image")])
    assert (places(records), lefts(records)) == ([("take.1", n) for n in kept], [2 * n for n in kept])
    assert [frame.time for frame in read_frames("out/take.1.mp4")] == pytest.approx([n / 25 for n in kept])


def test_images_of_several_sizes_are_no_clip(predict, capsys):
    write_frames("x", 2)
    Image.fromarray(picture(0, (50, 40))).save("x/2.png")
    status, records, problems = predict(VideoSquares(), "x")
    assert (status, places(records), problems) == (1, [(None, None)] * 3, [("x", "not-a-clip")])
    assert "x/0.png is 96x64 and x/2.png is 50x40" in capsys.readouterr().err


@pytest.mark.parametrize("flags", [[], ["--online"]])
def test_tracks_reach_the_json_the_mot_file_and_the_drawing(predict, flags):
    write_frames("x", 6)
    status, records, _ = predict(ImageSquares(), "x", "--mot", "t.txt", "--draw", "out", *flags)
    (track,) = {record["boxes"][0]["track"] for record in records}
    rows = np.loadtxt("t.txt", delimiter=",")
    np.testing.assert_allclose(
        rows[:, :6], [[n + 1, track, 2 * n + 1, TOP + 1, SIDE, SIDE] for n in range(6)], atol=1.5
    )
    assert (status, rows[:, 0].tolist()) == (0, [1, 2, 3, 4, 5, 6])
    assert track_colour(track) != class_colour("square", ["square"])
    for number, frame in enumerate(read_frames("out/x.mp4")):
        caption = frame.pixels[4 * TOP - 12 : 4 * TOP - 4, 8 * number + 6 : 8 * number + 40].reshape(-1, 3)
        np.testing.assert_allclose(np.median(caption, axis=0), track_colour(track), atol=50)


def test_without_outputs_frames_are_printed_with_times_and_tracks(monkeypatch, tmp_path, capsys):
    monkeypatch.setattr(api, "open_detector", lambda *_: api.Detector(ImageSquares()))
    assert main(["model", str(write_video(tmp_path / "a.mp4", 2)), "--online", "--link"]) == 0
    lines = capsys.readouterr().out.splitlines()
    assert lines[2:] == ["a.mp4/000001 at 0.100 s: 1 square", "  square #1  0.90      2.0     8.0    18.0    24.0"]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["x/0.png", "x/1.png", "--link"], "name their folder"),
        (["x", "a.mp4", "--mot", "t.txt"], "holds one clip"),
        (["a.mp4", "--mot", "a.mp4"], "is an input"),
        (["x", "--mot", "a.mp4"], "is not this command's earlier output"),
        (["x", "--mot", "r.json"], "cannot be both"),
        (["x", "--mot", "x"], "is a folder"),
    ],
)
def test_mistakes_stop_the_command_before_it_begins(predict, capsys, arguments, message):
    write_frames("x")
    write_video("a.mp4", 1)
    backend = ImageSquares()
    assert (predict(backend, *arguments), backend.files) == ((1, None, []), [])
    assert message in capsys.readouterr().err


def test_a_drawn_video_replaces_only_an_earlier_one_and_is_no_input(predict):
    write_frames("in", 0)
    original = Path(write_video("in/a.mp4", 2)).read_bytes()
    for _ in range(2):
        assert places(predict(ImageSquares(), "in", "--draw", "in")[1]) == [("a.mp4", 0), ("a.mp4", 1)]
    assert (files("in"), Path("in/a.mp4").read_bytes()) == (["a-2.mp4", "a.mp4"], original)
