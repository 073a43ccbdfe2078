import json
from pathlib import Path
from types import SimpleNamespace

import pytest

from tfdet import Error, api, config, runs
from tfdet.core.records import Box, Record
from tfdet.core.results import write_results
from tfdet.data import read
from tfdet.evaluate.__main__ import main
from tfdet.evaluate.job import evaluate_detector
from tfdet.evaluate.pairing import pair
from tfdet.predict.__main__ import main as predict

pytestmark = pytest.mark.usefixtures("backend", "voc")

RED, BLUE = (4, 6, 20, 30), (30, 10, 60, 40)
SIZE = (64, 48)


@pytest.fixture
def voc(paint, tmp_path):
    """Each image is labelled with a red and a blue patch. The blue one is absent from v2 and from t1."""
    root = tmp_path / "voc"
    for folder in ("Annotations", "ImageSets/Main"):
        (root / folder).mkdir(parents=True)
    objects = "".join(
        f"<object><name>{name}</name><bndbox><xmin>{x0 + 1}</xmin><ymin>{y0 + 1}</ymin>"
        f"<xmax>{x1}</xmax><ymax>{y1}</ymax></bndbox></object>"
        for name, (x0, y0, x1, y1) in (("red", RED), ("blue", BLUE))
    )
    for name in ("t1", "v1", "v2"):
        paint(f"voc/JPEGImages/{name}.png", red=RED, **({"blue": BLUE} if name == "v1" else {}))
        annotation = f"<annotation><filename>{name}.png</filename>{objects}</annotation>"
        (root / f"Annotations/{name}.xml").write_text(annotation)
    (root / "ImageSets/Main/train.txt").write_text("t1\n")
    (root / "ImageSets/Main/val.txt").write_text("v1\nv2\n")


def evaluate(*arguments):
    assert main([*arguments, "--data", "voc", "--json", "s.json"]) == 0
    return json.loads(Path("s.json").read_text())


def detections(*boxes, image="v1.png", size=SIZE):
    write_results(Path("d.json"), [], [Record(image, size, boxes)], [])
    return "--detections", "d.json"


def test_scores_the_validation_split_with_detections_below_the_threshold(capsys):
    scores = evaluate("model")
    blue = scores["per_class"]["blue"]
    assert (blue["AP"], blue["voc07"], blue["voc12"], scores["voc12"]) == pytest.approx((51 / 101, 6 / 11, 0.5, 0.75))
    assert capsys.readouterr().out.splitlines() == [
        "class        objects     AP   AP50   AP75    APs    APm    APl  AR100  voc07  voc12",
        "red                2  1.000  1.000  1.000  1.000      -      -  1.000  1.000  1.000",
        "blue               2  0.505  0.505  0.505  0.505      -      -  0.500  0.545  0.500",
        "all classes        4  0.752  0.752  0.752  0.752      -      -  0.750  0.773  0.750",
        "",
        "class  threshold precision recall     F1",
        "red          0.5     1.000  1.000  1.000",
        "blue         0.5         -  0.000  0.000",
        "pooled               1.000  0.500  0.667",
    ]


def test_a_named_split():
    scores = evaluate("model", "--split", "train")
    assert (scores["images"], scores["voc12"]) == (1, 0.5)


def test_an_open_detector_gives_the_mapping_that_the_command_writes(backend, capsys):
    detector = api.Detector(backend)
    by_split, by_setting = (
        evaluate_detector(detector, ["voc"], "val"),
        evaluate_detector(detector, ["voc"], None, {"data": {"val_split": "train"}}),
    )
    assert capsys.readouterr().out == ""
    assert (by_split, by_setting) == (evaluate("model"), evaluate("model", "--split", "train"))
    with pytest.raises(Error, match="input.min_size cannot change a detector that is open"):
        evaluate_detector(detector, ["voc"], settings={"input.min_size": 64})


def test_the_split_that_was_validated_on_is_the_default_where_the_data_has_it():
    assert evaluate("model", "data.val_split=train")["images"] == 1
    assert evaluate("model", "data.val_split=VOC2007/test")["images"] == 2


def test_an_open_vocabulary_model_is_told_the_datas_classes(backend):
    for model, classes in (("owlvit", ("blue", "red")), ("model", None)):
        evaluate(model)
        assert backend.asked_for == classes


@pytest.mark.parametrize(
    "line",
    [
        "owlvit --data voc --classes red seed=1",
        "--classes red owlvit --data voc seed=1",
        "--data voc --classes red seed=1 owlvit",
        "seed=1 --classes red --data voc owlvit",
    ],
)
def test_classes_leave_the_others_labels_out(backend, line):
    assert main([*line.split(), "--json", "s.json"]) == 0
    scores = json.loads(Path("s.json").read_text())
    assert (backend.opened, backend.asked_for) == ([("owlvit", {"seed": "1"})], ["red"])
    assert (scores["objects"], scores["AP"]) == (2, 1)


def test_classes_filter_a_file_and_a_misspelt_one_is_pointed_out(capsys):
    file = detections(Box("red", RED, 0.9), Box("blue", RED, 0.9))
    scores = evaluate(*file, "--classes", "red")
    assert (list(scores["per_class"]), scores["voc12"]) == (["red"], 0.5)
    assert main([*file, "--data", "voc", "--classes", "Red"]) == 1
    assert "The data has no class 'Red'. Did you mean 'red'?" in capsys.readouterr().err


def test_scores_against_a_models_labels_say_so(capsys):
    assert "labelled_by" not in evaluate("model") and "model-labelled" not in capsys.readouterr().err
    assert predict(["teacher", "voc/JPEGImages", "--json", "labels.json"]) == 0
    assert main(["model", "--data", "labels.json", "voc/JPEGImages", "--split", "all", "--json", "s.json"]) == 0
    assert json.loads(Path("s.json").read_text())["labelled_by"] == ["teacher"]
    assert "model-labelled, by teacher" in capsys.readouterr().err


def test_a_runs_recorded_split_is_its_default(monkeypatch):
    recorded = [read([Path("voc")]).split("val")[0].image]
    run = SimpleNamespace(settings=config.resolve(), validation_images=lambda: recorded)
    monkeypatch.setattr(runs, "is_run", lambda path: True)
    monkeypatch.setattr(runs.Run, "open", lambda path: run)
    scores = evaluate("model")
    assert (scores["images"], scores["voc12"]) == (1, 1)


@pytest.mark.parametrize("folder", ["voc/JPEGImages", "voc", "."])
def test_predictions_in_a_file_score_as_the_model_does(folder):
    assert predict(["model", folder, "--threshold", "0", "--json", "d.json"]) == 0
    assert evaluate("--detections", "d.json") == evaluate("model")


def test_what_a_file_lacks_counts_as_missed_and_is_said(capsys):
    assert evaluate(*detections(Box("red", RED, 0.9), Box("Blue", BLUE, 0.9)))["voc12"] == 0.25
    warnings = capsys.readouterr().err
    assert "lacks 1 of the 2 images" in warnings
    assert "is 'blue' its 'Blue'?" in warnings


def test_a_file_without_boxes_scores_zero():
    assert evaluate(*detections())["AP"] == 0


def test_a_file_of_labels_can_be_scored(capsys):
    assert evaluate(*detections(Box("red", RED), Box("blue", BLUE)))["voc12"] == 0.5
    assert "have no scores" in capsys.readouterr().err


def test_another_size_is_pointed_out(capsys):
    evaluate(*detections(size=(32, 24)))
    assert "is [32, 24] there and [64, 48] here" in capsys.readouterr().err


def test_a_model_that_runs_out_of_detections_is_pointed_out(capsys):
    evaluate("model", "--split", "train")
    assert "hold more objects" not in capsys.readouterr().err
    evaluate("model", "--split", "train", "detect.max_detections=1")
    assert "1 of the images hold more objects" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("boxes", "image", "more", "message"),
    [
        ([], "t1.png", [], "none of the images to be scored"),
        ([Box("cat", RED, 0.9)], "v1.png", [], "none of the data's classes"),
        ([Box("red", RED, 0.9), Box("red", RED)], "v1.png", [], 'no "score"'),
        ([], "v1.png", ["--json", "d.json"], "is an input"),
        ([], "v1.png", ["--split", "vall"], "Did you mean 'val'?"),
        ([], "v1.png", ["input.min_size=64"], "cannot change a file"),
        ([], "v1.png", ["--link"], "--link is for the frames of videos"),
    ],
)
def test_mistakes(boxes, image, more, message, capsys):
    assert main([*detections(*boxes, image=image), "--data", "voc", *more]) == 1
    assert message in capsys.readouterr().err.splitlines()[-1]


def test_it_takes_a_model_or_a_file_but_not_both(capsys):
    assert main(["--data", "voc"]) == 1
    assert "Give a MODEL" in capsys.readouterr().err
    with pytest.raises(SystemExit):
        main(["model", *detections(), "--data", "voc"])


def test_the_model_may_follow_the_data(backend):
    assert main(["--data", "voc", "http://localhost/v1/models/a"]) == 0
    assert backend.opened == [("http://localhost/v1/models/a", {})]


def test_an_image_that_the_model_refuses_ends_the_command(paint, capsys):
    paint("voc/JPEGImages/v2.png", lime=RED)
    assert main(["model", "--data", "voc"]) == 1
    assert "v2.png" in capsys.readouterr().err.splitlines()[-1]


def paired(ours, theirs):
    """For each label's name, the name in the file that it was given to."""
    labels = [Record(name, SIZE, (), Path("/data/set", name)) for name in ours]
    results = [Record(name, SIZE, ()) for name in theirs]
    return {name: result.image for name, result in pair(labels, results, Path("d.json")).items()}


@pytest.mark.parametrize(
    ("ours", "theirs", "expected"),
    [
        (["val/1.jpg"], ["train/1.jpg", "val/1.jpg", "1.jpg"], {"val/1.jpg": "val/1.jpg"}),
        (["val/1.jpg"], ["1.jpg", "11.jpg"], {"val/1.jpg": "1.jpg"}),
        (["1.jpg"], ["other/1.jpg", "set/1.jpg"], {"1.jpg": "set/1.jpg"}),
        (["val/1.jpg"], ["C:\\copy\\val\\1.jpg", "C:\\copy\\train\\1.jpg"], {"val/1.jpg": "C:\\copy\\val\\1.jpg"}),
        (["1.jpg", "val/1.jpg"], ["val/1.jpg"], {"val/1.jpg": "val/1.jpg"}),
        (["\u00e9.jpg"], ["./e\u0301.jpg"], {"\u00e9.jpg": "./e\u0301.jpg"}),
    ],
)
def test_names_pair_by_their_longest_common_end(ours, theirs, expected):
    assert paired(ours, theirs) == expected


@pytest.mark.parametrize(("ours", "theirs"), [(["a/1.jpg", "b/1.jpg"], ["1.jpg"]), (["1.jpg"], ["a/1.jpg", "b/1.jpg"])])
def test_a_name_that_fits_two_images_is_refused(ours, theirs):
    with pytest.raises(Error, match="'1.jpg' could be 'a/1.jpg' or 'b/1.jpg'"):
        paired(ours, theirs)
