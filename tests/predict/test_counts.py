"""Counts, rows and the choice of frames. In frame n of these videos, the square's foot is at (2 n + 8, 24)."""

import csv
import json
from pathlib import Path

import pytest

from tests.videos import ImageSquares, VideoSquares, write_video
from tfdet import api
from tfdet.core.video import read_frames
from tfdet.predict.__main__ import main


@pytest.fixture(autouse=True)
def video(predict):
    write_video("a.mp4", 12)


@pytest.mark.parametrize("flags", [[], ["--online"]])
def test_lines_and_zones_are_counted_said_and_drawn(predict, flags, capsys):
    shapes = "--line", "19,0,19,60", "--line", "(90, 60), (90, 0)", "--zone", "13,0,23,0,23,60,13,60"
    status, records, _ = predict(ImageSquares(), "a.mp4", *shapes, "--draw", "out", *flags)
    counts = json.loads(Path("r.json").read_text())["counts"]
    assert status == 0 and {record["boxes"][0]["track"] for record in records} == {1}
    assert [(line["in"], line["out"]) for line in counts["lines"]] == [(0, 1), (0, 0)]
    assert [counts["zones"][0][key] for key in ("in", "out", "tracks", "seconds")] == [1, 1, 1, 0.5]
    assert counts["tracks"] == {"square": 1}
    assert "1 track: 1 square.\nLine 1: 0 in, 1 out.\nLine 2: 0 in, 0 out.\nZone 1: 1 in" in capsys.readouterr().err
    *_, last = read_frames("out/a.mp4")
    assert last.pixels[4 * 50, 4 * 19, :2].min() > 150 and last.pixels[4 * 50, 4 * 60].max() < 30


def test_a_line_in_fractions_of_the_picture_gets_a_warning(predict, capsys):
    predict(ImageSquares(), "a.mp4", "--line", "0.5,0,0.5,1")
    assert "Line 1 misses the picture of a.mp4, which is 96x64" in capsys.readouterr().err


@pytest.mark.parametrize(
    "flag",
    [
        "--line=1,2,3",
        "--line=1,2,1,2",
        "--line=nan,0,1,1",
        "--zone=0,0,5,5,9,9",
        "--zone=0,0,5,5",
        "--frames=5:5",
        "--frames=5",
        "--stride=0",
        "--reconnect=-1",
    ],
)
def test_a_bad_value_is_refused_with_its_flag(flag, capsys):
    with pytest.raises(SystemExit):
        main(["model", "a.mp4", flag])
    assert f"argument {flag.partition('=')[0]}: " in capsys.readouterr().err


@pytest.mark.parametrize("backend", [ImageSquares, VideoSquares])
@pytest.mark.parametrize(
    ("flags", "numbers"),
    [(["--frames", "3:6"], [3, 4, 5]), (["--stride", "5"], [0, 5, 10]), (["--frames=7:", "--stride=2"], [7, 9, 11])],
)
def test_chosen_frames_keep_their_numbers_and_times(predict, backend, flags, numbers):
    model = backend()
    _, records, _ = predict(model, "a.mp4", *flags, "--draw", "out")
    found = [(record["frame"], record["time"], round(record["boxes"][0]["box"][0] / 2)) for record in records]
    assert found == [(number, number / 10, number) for number in numbers]
    assert len(model.files) == len(list(read_frames("out/a.mp4"))) == 3


def test_a_range_past_the_end_is_a_problem(predict):
    assert predict(ImageSquares(), "a.mp4", "--frames", "12:") == (1, [], [("a.mp4", "no-frames")])


def test_rows_are_on_disk_before_the_next_frame_is_detected(predict):
    seen = []

    class Watching(ImageSquares):
        classes = ('=cmd|"é", 1',)

        def predict(self, files):
            seen.append([len(Path(name).read_text().splitlines()) for name in ("r.csv", "r.jsonl") if seen])
            return super().predict(files)

    _, records, _ = predict(Watching(), "a.mp4", "--online", "--link", "--csv", "r.csv", "--jsonl", "r.jsonl")
    assert seen[1:] == [[1 + number, number] for number in range(1, 12)]
    assert list(map(json.loads, Path("r.jsonl").read_text().splitlines())) == records
    rows = list(csv.reader(Path("r.csv").read_text().splitlines()))
    assert rows[0] == ["image", "video", "frame", "time", "label", "score", "x0", "y0", "x1", "y1", "track"]
    assert rows[2] == ["a.mp4/000001", "a.mp4", "1", "0.1", '\'=cmd|"é", 1', "0.9", "2.0", "8.0", "18.0", "24.0", "1"]


def test_standard_output_has_only_the_records(monkeypatch, capsys):
    monkeypatch.setattr(api, "open_detector", lambda *_: api.Detector(ImageSquares()))
    assert main(["model", "a.mp4", "--jsonl", "-", "--line", "19,0,19,60"]) == 0
    assert [json.loads(line)["frame"] for line in capsys.readouterr().out.splitlines()] == list(range(12))
    assert main(["model", "a.mp4", "--jsonl", "-", "--csv", "-"]) == 1


@pytest.mark.parametrize("flag", ["--csv", "--jsonl"])
def test_only_a_file_of_rows_is_replaced(predict, flag):
    assert [predict(ImageSquares(), "a.mp4", flag, "rows")[0] for _ in range(2)] == [0, 0]
    Path("rows").write_text("image,label\nmine,cat\n")
    assert predict(ImageSquares(), "a.mp4", flag, "rows")[0] == 1
    assert Path("rows").read_text() == "image,label\nmine,cat\n"
