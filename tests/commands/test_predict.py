import json
from pathlib import Path

import pytest
from PIL import Image

from tfdet.predict.__main__ import main

pytestmark = pytest.mark.usefixtures("backend")

RED, BLUE = (4, 6, 20, 30), (30, 10, 60, 40)


def written(key="records"):
    return json.loads(Path("r.json").read_text())[key]


def names():
    return [record["image"] for record in written()]


def test_json_at_the_models_threshold(paint, backend, capsys):
    paint("a.png", red=RED, blue=BLUE)
    assert main(["model", "a.png", "--json", "r.json", "input.min_size=64"]) == 0
    boxes = [{"label": "red", "box": list(RED), "score": 0.9}]
    assert written() == [{"image": "a.png", "size": [64, 48], "boxes": boxes}]
    assert (written("classes"), written("problems")) == (["red", "blue"], [])
    assert (written("model"), written("threshold")) == ("model", 0.5)
    assert backend.opened == [("model", {"input.min_size": "64"})]
    assert capsys.readouterr().out == ""


@pytest.mark.parametrize(("threshold", "count"), [("0", 2), ("0.3", 2), ("0.9", 1), ("1", 0)])
def test_threshold(paint, threshold, count):
    main(["model", str(paint("a.png", red=RED, blue=BLUE)), "--json", "r.json", "--threshold", threshold])
    assert len(written()[0]["boxes"]) == count


@pytest.mark.parametrize("threshold", ["50", "-1", "nan", "0,5"])
def test_a_threshold_that_is_no_fraction_is_refused(threshold, capsys):
    with pytest.raises(SystemExit):
        main(["model", "a.png", "--threshold", threshold])
    assert "from 0 to 1, such as" in capsys.readouterr().err


def test_without_outputs_the_objects_are_printed(paint, capsys):
    paint("in/[bold]a.png", red=RED)
    paint("in/b\udce9.png")
    assert main(["model", "in"]) == 0
    assert capsys.readouterr().out.splitlines() == [
        "[bold]a.png: 1 red",
        "  red  0.90      4.0     6.0    20.0    30.0",
        "b\\udce9.png: nothing found",
    ]


@pytest.mark.parametrize(
    ("inputs", "expected"),
    [
        (["x"], ["2.png", "10.png", "deep/2.png"]),
        (["x/10.png", "x/2.png"], ["10.png", "2.png"]),
        (["y", "x/2.png"], ["y/2.png", "x/2.png"]),
        (["x/deep/2.png", "x", "./x/10.png"], ["deep/2.png", "2.png", "10.png"]),
    ],
)
def test_each_file_appears_once_under_a_name_of_its_own(paint, inputs, expected):
    for name in ("x/2.png", "x/10.png", "x/deep/2.png", "y/2.png"):
        paint(name)
    assert main(["model", *inputs, "--json", "r.json"]) == 0
    assert names() == expected


def test_bad_files_are_named_and_the_rest_kept(paint, capsys):
    for number in range(12):
        paint(f"in/{number}.png", red=RED)
    Path("in/3.png").write_text("no picture")
    paint("in/9.png", lime=RED)
    Path("empty").mkdir()
    assert main(["model", "in", "absent.jpg", "empty", "--json", "r.json", "--draw", "out"]) == 1
    assert names() == [f"in/{number}.png" for number in range(12) if number not in (3, 9)]
    assert len(list(Path("out").iterdir())) == 10
    bad = ["absent.jpg", "empty", "in/3.png", "in/9.png"]
    assert [problem["file"] for problem in written("problems")] == bad
    warnings = [line for line in capsys.readouterr().err.splitlines() if line.startswith("warning")]
    assert all(name in line for name, line in zip(bad, warnings, strict=True))


def test_no_input_at_all_is_an_error_before_the_model_loads(backend, capsys):
    assert main(["model", "absent.jpg"]) == 1
    assert (capsys.readouterr().err, backend.opened) == ("error: absent.jpg does not exist.\n", [])


def test_a_dead_server_ends_the_command_and_keeps_what_was_done(paint, backend, capsys):
    for number in range(3):
        paint(f"in/{number}.png")
    backend.dies_after = 1
    assert main(["model", "in", "--json", "r.json"]) == 1
    assert backend.calls == 2
    assert capsys.readouterr().err.endswith("error: The server is down.\n")
    assert (names(), [problem["file"] for problem in written("problems")]) == (["0.png"], ["1.png", "2.png"])


def test_a_server_that_is_dead_from_the_start_leaves_earlier_results(paint, backend):
    backend.dies_after = 1
    assert main(["model", str(paint("a.png")), "--json", "r.json"]) == 0
    assert main(["model", str(paint("b.png")), "--json", "r.json"]) == 1
    assert (backend.calls, names()) == (2, ["a.png"])


@pytest.mark.parametrize(
    ("outputs", "message"),
    [
        (["--json", "in"], "is a folder"),
        (["--json", "in/a.png"], "is an input"),
        (["--json", "in/b.png"], "is not this command's earlier output"),
        (["--json", "in/b.png/r.json"], "is not a folder"),
        (["--draw", "in/b.png"], "is not a folder"),
        (["--draw", "out", "--json", "out"], "cannot be both"),
    ],
)
def test_outputs_are_checked_before_the_model_loads(paint, backend, capsys, outputs, message):
    paint("in/b.png")
    assert main(["model", str(paint("in/a.png")), *outputs]) == 1
    assert message in capsys.readouterr().err
    assert not backend.opened


@pytest.mark.parametrize(("draw", "picture"), [("in/drawn", "in/drawn/a.jpg"), ("in", "in/a-2.jpg")])
def test_a_second_run_does_not_take_the_first_ones_pictures_for_inputs(paint, draw, picture):
    original = paint("in/a.jpg", red=RED).read_bytes()
    for _ in range(2):
        assert main(["model", "in", "--draw", draw, "--json", "r.json"]) == 0
        assert names() == ["a.jpg"]
    assert set(Path("in").rglob("*.jpg")) == {Path("in/a.jpg"), Path(picture)}
    assert Path("in/a.jpg").read_bytes() == original


def test_unsupported_files_in_a_folder_are_named(paint):
    paint("in/a.png", red=RED)
    Path("in/b.pdf").write_bytes(b"%PDF-1.4")
    Path("in/IM0001").write_bytes(bytes(128) + b"DICM")
    Path("in/LICENSE").write_text("Not an image.")
    assert main(["model", "in", "--json", "r.json"]) == 1
    assert names() == ["a.png"]
    pdf, dicom = written("problems")
    assert (pdf["file"], dicom["file"]) == ("b.pdf", "IM0001") and "DICOM" in dicom["reason"]


@pytest.mark.parametrize(
    "line",
    [
        "owlvit in b.png --classes cat dog",
        "owlvit --classes cat dog in/ b.png",
        "owlvit in --classes cat dog b.png",
        "owlvit in b.png --classes cat --classes dog",
        "--classes cat dog owlvit in/ b.png",
        "--classes cat dog --threshold 0.5 owlvit in b.png",
        "--classes cat dog owlvit --threshold 0.5 in b.png",
        "--classes cat dog -- owlvit in b.png",
        "--classes=cat owlvit in b.png --classes=dog",
    ],
)
def test_classes_may_stand_anywhere(paint, backend, line):
    for name in ("in/a.png", "b.png", "cat/c.png"):
        paint(name)
    assert main(["--json", "r.json", *line.split(), "seed=1"]) == 0
    assert (backend.opened, backend.asked_for) == ([("owlvit", {"seed": "1"})], ["cat", "dog"])
    assert names() == ["in/a.png", "b.png"]


def test_a_plain_word_after_the_classes_is_an_input_only_if_one_is_needed(paint, backend, capsys):
    for name in ("in/a.png", "dog/b.png"):
        paint(name)
    for line, classes in {
        "m --classes cat in": ["cat"],
        "--classes cat m in": ["cat"],
        "m in --classes cat seed=1 dog": ["cat", "dog"],
    }.items():
        assert (main([*line.split(), "--json", "r.json"]), backend.asked_for, names()) == (0, classes, ["a.png"])
    for line, message in {"m --classes cat dog in": "dog could be a class or", "m --classes cat bird": "INPUT"}.items():
        with pytest.raises(SystemExit):
            main(line.split())
        assert message in capsys.readouterr().err.splitlines()[-1]


@pytest.mark.parametrize("flags", [[], ["--link"]])
def test_an_unused_page_is_in_the_json_and_is_no_failure(flags):
    Path("in").mkdir()
    page = Image.new("RGB", (64, 48))
    page.save("in/a.tif", save_all=True, append_images=[page])
    assert main(["model", "in", "--json", "r.json", *flags]) == 0
    assert names() == [problem["file"] for problem in written("problems")] == ["a.tif"]


def test_a_thousand_missing_inputs_give_a_short_message(capsys):
    assert main(["model", *(f"{number}.jpg" for number in range(1000))]) == 1
    assert capsys.readouterr().err.endswith("2.jpg does not exist. and 997 more\n")
