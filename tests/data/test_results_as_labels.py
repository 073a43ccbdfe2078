"""What `predict --json` writes, given as labels. Every picture is 40x30."""

import json
import shutil
from dataclasses import replace
from pathlib import Path

import pytest
from PIL import Image

from tests.data.views import CAT, boxes, kinds
from tfdet import Error
from tfdet.core.drawings import PREDICT_MARK
from tfdet.core.records import Problem, Record
from tfdet.core.results import writing_results
from tfdet.data import read
from tfdet.data.__main__ import main

FOUND = (replace(CAT, score=0.9),)


def results(path, *records, problems=()):
    path.parent.mkdir(parents=True, exist_ok=True)
    with writing_results(path, ["cat", "dog"], problems, model="owlvit", threshold=0.1) as write:
        for record in records:
            write(record)
    return path


def found(name, boxes=FOUND, **place):
    return Record(name, (40, 30), boxes, **place)


def test_results_label_the_pictures_given_with_them_wherever_they_are(folder, tmp_path, monkeypatch):
    for name in ("a.jpg", "photos/a.jpg", "photos/more/a.jpg", "out/a.jpg"):
        folder.image(name)
    results(folder.path / "labels.json", found("a.jpg"), found("more/a.jpg", ()))
    moved = shutil.move(folder.path, tmp_path / "moved")
    monkeypatch.chdir(moved / "out")
    dataset = read([Path("../labels.json"), Path("../photos")])
    assert {r.path: r.boxes for r in dataset.records} == {
        moved / "photos/a.jpg": (CAT,),
        moved / "photos/more/a.jpg": (),
    }
    assert (dataset.labelled_by, dataset.classes, kinds(dataset)) == (("owlvit",), ("cat",), ["no-detections"])


def test_results_never_label_the_pictures_that_were_drawn_with_them(folder):
    folder.image("photos/a.jpg")
    Image.new("RGB", (40, 30)).save(folder.file("a.jpg", b""), comment=PREDICT_MARK)
    (record,) = read([results(folder.path / "labels.json", found("a.jpg"))]).records
    assert record.path == folder.path / "photos/a.jpg"


def test_results_in_a_folder_are_not_labels(folder):
    folder.image("a.jpg")
    file = results(folder.path / "labels.json", found("a.jpg"))
    with pytest.raises(Error, match="only when given as a path"):
        read([folder.path])
    folder.xml("a.xml", ("dog", 1, 1, 9, 9))
    assert (read([folder.path]).classes, read([folder.path]).labelled_by) == (("dog",), ())
    assert (boxes(read([file, folder.path])), kinds(read([file, folder.path]))) == (
        {"a.jpg": (CAT,)},
        ["second-annotation"],
    )


def test_results_that_were_cut_short_or_keep_low_scores(folder, tmp_path):
    for stem in "ab":
        folder.image(f"{stem}.jpg")
    record = found("a.jpg", (replace(CAT, score=0.01),))
    file = results(tmp_path / "labels.json", record, problems=[Problem("b.jpg", "not-tried", "Interrupted.")])
    dataset = read([file, folder.path])
    assert (boxes(dataset), kinds(dataset)) == (
        {"a.jpg": (CAT,), "b.jpg": None},
        ["cut-short", "low-scores", "unlabelled"],
    )
    file.write_bytes(file.read_bytes()[:-40])
    with pytest.raises(Error, match="not valid JSON"):
        read([file, folder.path])


def test_results_for_clips_keep_their_frames_and_tracks(folder, tmp_path):
    folder.video("walk.mp4", 3)
    for number in (9, 10):
        folder.image(f"ride/f{number}.jpg")
    tracked = (replace(CAT, score=0.9, track=4),)
    frames = [found(f"walk.mp4/{n:06d}", tracked, video="walk.mp4", frame=n) for n in (0, 1)]
    frames += [found(f"ride/f{9 + n}.jpg", tracked, video="ride", frame=n) for n in (0, 1)]
    dataset = read([results(tmp_path / "labels.json", *frames), folder.path])
    assert dataset.records == tuple(replace(r, boxes=(replace(CAT, track=4),)) for r in frames[2:] + frames[:2])
    assert ([len(r.clip.frames) for r in dataset.records], kinds(dataset)) == ([2, 2, 3, 3], ["unlabelled-frames"])


def test_results_are_always_upright(folder, tmp_path):
    exif = Image.Exif()
    exif[0x0112] = 3
    Image.new("RGB", (40, 30)).save(folder.file("a.jpg", b""), exif=exif)
    corner = replace(CAT, box=(0, 0, 5, 5))
    file = results(tmp_path / "labels.json", found("a.jpg", (replace(corner, score=0.9),)))
    dataset = read([file, folder.path], stored_pixels=True)
    assert (boxes(dataset), kinds(dataset)) == ({"a.jpg": (corner,)}, [])


def test_check_says_that_they_are_model_labelled_and_so_does_its_own_file(folder, tmp_path, capsys):
    folder.image("a.jpg")
    file, checked = results(tmp_path / "labels.json", found("a.jpg")), tmp_path / "checked.json"
    assert main(["check", str(file), str(folder.path), "--json", str(checked)]) == 0
    assert "model-labelled, by owlvit" in capsys.readouterr().out
    assert read([checked, folder.path]).labelled_by == ("owlvit",)
    assert main(["check", str(file), str(folder.path), "--json", str(file)]) == 1
    assert json.loads(file.read_bytes())["model"] == "owlvit"
