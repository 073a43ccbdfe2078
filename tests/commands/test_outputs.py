"""An output replaces only the same command's earlier output."""

import json
import os
from pathlib import Path

import pytest

from tfdet.convert.__main__ import main as convert
from tfdet.data.__main__ import main as data
from tfdet.evaluate.__main__ import main as evaluate
from tfdet.predict.__main__ import main as predict
from tfdet.train.__main__ import main as train

COMMANDS = {
    "predict": lambda out: predict(["model", "set", "--json", out]),
    "mot": lambda out: predict(["model", "set", "--mot", out]),
    "evaluate": lambda out: evaluate(["model", "--data", "set", "--split", "all", "--json", out]),
    "check": lambda out: data(["check", "set", "--json", out]),
}
RECORD = '{"image": "0.png", "size": [64, 48], "boxes": [{"label": "red", "box": [4.0, 6.0, 20.0, 30.0]%s}]}'
SCORED, UNSCORED = RECORD % ', "score": 0.9', RECORD % ""
RESULTS = '{"format": 1, "classes": ["red"], "records": [\n%s\n], "problems": []}\n'
TRACK = "1,1,5.00,7.00,16.00,24.00,0.9000,-1,-1,-1\n"
OTHERS = {
    "instances.json": json.dumps({"images": [], "annotations": [], "categories": []}),
    "coco-results.json": json.dumps([{"image_id": 1, "bbox": [1, 2, 3, 4], "score": 0.5}]),
    "run.json": json.dumps({"format": 1, "classes": ["red"], "threshold": 0.5}, indent=1),
    "my-scores.json": json.dumps({"AP": 0.5}, indent=1),
    "corrected.json": RESULTS % f"{SCORED},\n{UNSCORED}",
    "notes.json": "1 thing to do\n",
    "gt.txt": "1,1,912,484,97,109,1,1,0.86\n",
    "gt-2015.txt": "1,1,399.00,182.00,121.00,229.00,1,-1,-1,-1\n",
    "det.txt": "1,-1,5.00,7.00,16.00,24.00,0.9000,-1,-1,-1\n",
    "added-to.txt": TRACK * 500 + "501,1,5,7,16,24,1,-1,-1,-1\n",
    "yolo.txt": "0 0.5 0.5 0.2 0.2\n",
}
each_command = pytest.mark.parametrize("command", COMMANDS)


@pytest.fixture(autouse=True)
def labelled(backend, paint):
    for number in range(3):
        paint(f"set/{number}.png", red=(4, 6, 20, 30))
    rows = "".join(f"{number}.png,red,4,6,20,30\n" for number in range(3))
    Path("set/labels.csv").write_text("filename,class,xmin,ymin,xmax,ymax\n" + rows)


@each_command
def test_other_files_are_refused_before_the_work_under_any_name(command, backend, capsys):
    for name, text in OTHERS.items():
        Path(name).write_text(text)
        Path(f"link-{name}").symlink_to(name)
        os.link(name, f"hard-{name}")
        for out in (name, f"link-{name}", f"hard-{name}", f"new/../{name}"):
            assert COMMANDS[command](out) == 1
            printed = capsys.readouterr()
            assert printed.err.startswith(f"error: {out} is not this command's earlier output") and not printed.out
            assert Path(os.path.normpath(out)).read_text() == text
    assert not backend.opened


@each_command
def test_each_command_replaces_its_own_output_and_no_other_commands(command):
    Path("out").touch()
    assert COMMANDS[command]("out") == 0
    written = Path("out").read_bytes()
    assert {name: run("out") for name, run in COMMANDS.items()} == {name: int(name != command) for name in COMMANDS}
    assert written and Path("out").read_bytes() == written


@pytest.mark.parametrize("newline", ["\n", "\r\n"])
@pytest.mark.parametrize(
    ("command", "text"), [("predict", RESULTS % SCORED), ("check", RESULTS % UNSCORED), ("mot", TRACK)]
)
def test_the_first_releases_output_is_replaced(command, text, newline):
    Path("out").write_text(text, newline=newline)
    assert COMMANDS[command]("out") == 0
    assert Path("out").read_text() != text


def test_results_without_a_box_are_still_predicts():
    assert predict(["model", "set", "--json", "out", "--threshold", "1"]) == 0
    assert (COMMANDS["check"]("out"), COMMANDS["predict"]("out")) == (1, 0)


@each_command
def test_a_link_is_written_through(command):
    Path("latest").symlink_to("results/1")
    for _ in range(2):
        assert COMMANDS[command]("latest") == 0
        assert Path("latest").is_symlink() and Path("results/1").read_text()


@each_command
def test_a_pipe_a_folder_and_a_loop_of_links_are_refused(command, backend):
    os.mkfifo("pipe")
    Path("loop").symlink_to("loop")
    assert [COMMANDS[command](out) for out in ("pipe", "set", "loop")] == [1, 1, 1]
    assert Path("pipe").is_fifo() and Path("loop").is_symlink() and not backend.opened


@pytest.mark.parametrize(
    ("main", "words"),
    [
        (convert, ["run/weights.safetensors"]),
        (convert, ["link.safetensors"]),
        (train, ["--data", "set", "model.backbone.weights=link.safetensors"]),
        (train, ["run/settings.yaml", "--data", "set"]),
        (train, ["--data", "run/split.json"]),
    ],
)
def test_overwriting_a_run_folder_never_deletes_an_input(main, words, capsys):
    Path("run").mkdir()
    files = [Path("run", name) for name in ("settings.yaml", "split.json", "weights.safetensors")]
    for file in files:
        file.write_text("seed: 1")
    Path("link.safetensors").symlink_to(files[-1])
    assert main([*words, "--out", "run", "--overwrite"]) == 1
    assert "is an input, and a run in run would replace it" in capsys.readouterr().err
    assert [file.read_text() for file in files] == ["seed: 1"] * 3
