import json
import os
import subprocess
import sys
from functools import partial

import pytest

from tfdet import Error
from tfdet.data import demo, read, summarise
from tfdet.data.__main__ import main


def test_check_counts_writes_and_draws(folder, tmp_path, capsys):
    folder.pair("train/a", ("[red]cat", 1, 1, 4, 9), ("[red]cat", 1, 1, 50, 10, "<difficult>1</difficult>"))
    folder.pair("val/b", ("[red]cat", 11, 11, 20, 20))
    folder.image("val/c.jpg")
    assert main(["check", str(folder.path), "--json", str(tmp_path / "a.json"), "--draw", str(tmp_path / "d")]) == 0
    lines = [" ".join(line.split()) for line in capsys.readouterr().out.splitlines()]
    assert {"val 2 1 0 1 0", "[red]cat 3 1 0 2 1 6 10 20", "clipped-box (1)"} <= set(lines)
    written = json.loads((tmp_path / "a.json").read_text())
    assert written["records"][1:] == [
        {"image": "b.jpg", "size": [40, 30], "boxes": [{"label": "[red]cat", "box": [10, 10, 20, 20]}]},
        {"image": "c.jpg", "size": [40, 30], "boxes": None},
    ]
    assert [problem["kind"] for problem in written["problems"]] == ["clipped-box", "unlabelled"]
    assert sorted(path.name for path in (tmp_path / "d").iterdir()) == ["a.jpg", "b.jpg", "c.jpg"]


@pytest.mark.parametrize(
    ("objects", "message"),
    [
        ([("cat", 50, 1, 60, 9)], "covers none of the image"),
        ([("cat", 1, 1, 9, 9, "<difficult>1</difficult>")], "every one is difficult"),
    ],
)
def test_check_fails_when_no_usable_box_is_left(folder, tmp_path, capsys, objects, message):
    folder.image("a.jpg")
    folder.xml("a.xml", *objects)
    assert main(["check", str(folder.path), "--json", str(tmp_path / "a.json")]) == 1
    assert message in capsys.readouterr().err
    assert json.loads((tmp_path / "a.json").read_text())["records"][0]["image"] == "a.jpg"


def test_messages_stay_short_however_many_things_they_list(folder):
    rows = (f"{n}.jpg,class {n},1,1,9,9,part {n}" for n in range(1000))
    dataset = read([folder.file("a.csv", "\n".join(["filename,class,xmin,ymin,xmax,ymax,split", *rows]))])
    with pytest.raises(Error, match=r"Choose from: .{,300} and 981 more\.$"):
        dataset.split("?")


def test_mistakes_end_with_a_message(folder, capsys):
    path = folder.pair("a")
    for arguments, message in [
        (["check", str(folder.path / "nowhere")], "does not exist"),
        (["check", str(path.with_suffix(".jpg"))], "is not a label file"),
        (["check", str(folder.path), "data.encodng=gbk"], "encoding"),
        (["demo", str(folder.path)], "already holds"),
        (["demo", str(folder.path / "new"), "train.steps=3"], "only setting"),
    ]:
        assert main(arguments) == 1
        assert message in capsys.readouterr().err


def test_the_video_demo_has_its_splits(tmp_path, monkeypatch):
    monkeypatch.setattr(demo, "write_clips", partial(demo.write_clips, count=8, length=8, size=(64, 48)))
    assert main(["demo", str(tmp_path / "clips"), "--video"]) == 0
    dataset = read([tmp_path / "clips"])
    assert (set(dataset.splits), dataset.problems) == ({"train", "val", "test", "val_clean", "test_clean"}, ())


def test_check_needs_neither_tensorflow_nor_a_unicode_locale(folder, tmp_path):
    folder.year("v", train=["café"])
    folder.xml("v/Annotations/café.xml", ("é", 1, 1, 9, 9))
    script = "import sys; sys.modules['tensorflow'] = None; from tfdet.data.__main__ import main; sys.exit(main())"
    ascii_only = os.environ | {"LC_ALL": "C", "PYTHONUTF8": "0", "PYTHONCOERCECLOCALE": "0"}
    command = [sys.executable, "-c", script, "check", folder.path, "--json", tmp_path / "a.json"]
    done = subprocess.run(command, env=ascii_only, capture_output=True)
    assert done.returncode == 0, done.stderr
    assert b"\\xe9" in done.stdout
    assert b"\n0 problems" in done.stdout
    assert json.loads((tmp_path / "a.json").read_bytes())["records"][0]["image"] == "café.jpg"


def test_the_short_summary_has_a_line_for_each_kind(folder, capsys):
    for stem in "abc":
        folder.pair(stem, ("cat", 9, 9, 1, 1))
    summarise(read([folder.path]))
    totals, problem = capsys.readouterr().err.splitlines()
    assert totals == "Read 3 images with 3 boxes in 1 class, as Pascal VOC."
    assert "a.xml" in problem
    assert "2 more" in problem
