"""What `data check` finds in a data set as a whole."""

import json
import shutil

import pytest

from tfdet.config import Settings
from tfdet.core.records import Box, Record
from tfdet.data import read
from tfdet.data.__main__ import main
from tfdet.data.checks.consistency import alike_classes, mirrored_classes


def with_classes(*labels):
    return [Record(f"{n}.jpg", (9, 9), (Box(label, (0, 0, 5, 5)),)) for n, label in enumerate(labels)]


def checked(folder, tmp_path, *settings):
    assert main(["check", str(folder.path), "--json", str(tmp_path / "a.json"), *settings]) == 0
    problems = json.loads((tmp_path / "a.json").read_text())["problems"]
    return [(problem["file"].rpartition("/")[2], problem["kind"]) for problem in problems]


def test_names_that_differ_in_case_or_spacing():
    problems = alike_classes(with_classes("stop sign", "cat", "cats", "Stop_Sign", "stopsign"))
    assert [problem.file for problem in problems] == ["3.jpg", "4.jpg"]


@pytest.mark.parametrize(
    ("labels", "warned"),
    [
        (("left hand", "Right_hand"), True),
        (("turnLeft", "turnRight"), True),
        (("L eye", "R eye"), True),
        (("leftover", "copyright"), False),
        (("left hand", "right foot"), False),
    ],
)
def test_classes_that_a_flip_would_swap(labels, warned):
    assert bool(mirrored_classes(with_classes(*labels), Settings())) == warned


def test_the_same_image_in_two_splits(folder):
    folder.year("v", train=["a", "b", "c"], val=["b", "d"], trainval=["a", "b", "c", "d"], test=["e", "f"])
    shutil.copy(folder.path / "v/JPEGImages/a.jpg", folder.path / "v/JPEGImages/e.jpg")
    copied, listed = read([folder.path]).problems
    assert (listed.file[-5:], listed.reason) == ("b.jpg", "It is in both train and val.")
    assert (copied.kind, copied.file[-5:], copied.reason[-14:]) == ("two-splits", "a.jpg", "e.jpg in test.")


def test_anchors_and_flips_are_judged_by_the_settings(folder, tmp_path):
    folder.pair("a", ("left", 1, 1, 20, 20))
    folder.pair("b", ("right", 1, 1, 3, 3))
    fixed = ["input.min_size=120", "input.max_size=160", "model.anchors.sizes=[64,128,256]"]
    assert checked(folder, tmp_path, *fixed) == [("a.jpg", "mirrored-classes"), ("b.jpg", "no-anchor")]
    assert checked(folder, tmp_path, "augment.flip=false") == []


def test_the_sample_has_every_class_and_the_images_with_problems(folder, tmp_path):
    for number in range(12):
        folder.pair(f"{number}", {7: ("dog", 1, 1, 9, 9), 10: ("cat", 9, 9, 1, 1)}.get(number, ("cat", 1, 1, 9, 9)))
    checked(folder, tmp_path, "--draw", str(tmp_path / "drawn"), "--sample", "4")
    assert {path.stem for path in (tmp_path / "drawn").iterdir()} == {"0", "5", "7", "10"}


def test_the_report_never_replaces_the_labels(folder, capsys):
    file = folder.json("x.json", [{"data": {"image": "a.jpg"}, "annotations": [{"result": []}]}])
    before = file.read_bytes()
    assert main(["check", str(folder.path), "--json", str(file)]) == 1
    assert ("will not replace" in capsys.readouterr().err, file.read_bytes()) == (True, before)
