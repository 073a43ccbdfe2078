"""Choosing thresholds, comparing models and auditing labels, from the command line."""

import json
from pathlib import Path

import pytest
from lxml import html

from tests.commands.test_evaluate import BLUE, RED, SIZE, detections, evaluate, voc  # noqa: F401
from tfdet import Error, api
from tfdet.core.records import Box, Record
from tfdet.core.results import write_results
from tfdet.data.__main__ import main as data
from tfdet.evaluate.__main__ import main
from tfdet.predict.__main__ import main as predict

pytestmark = pytest.mark.usefixtures("backend", "voc")
NOWHERE = (0, 40, 8, 48)


def rates(row):
    return row["precision"], row["recall"], row["F1"]


def predicted(*arguments):
    assert predict(["model", "voc/JPEGImages/v1.png", "--json", "p.json", *arguments]) == 0
    content = json.loads(Path("p.json").read_text())
    return [box["label"] for box in content["records"][0]["boxes"]], content


def test_rates_are_at_the_models_thresholds_or_those_given(backend):
    scores = evaluate("model")
    assert (scores["threshold"], rates(scores), rates(scores["per_class"]["blue"])) == (
        0.5,
        (1, 0.5, 2 / 3),
        (None, 0, 0),
    )
    assert rates(evaluate("model", "--threshold", "0.3")) == (1, 0.75, 6 / 7)
    backend.thresholds = {"red": 0.95, "blue": 0.3}
    assert rates(evaluate("model")) == (1, 0.25, 0.4)
    assert predicted()[0] == ["blue"] and predicted("--threshold", "0.5")[0] == ["red"]
    # A file remembers them, whatever it was written at.
    predicted("--threshold", "0")
    assert evaluate("--detections", "p.json")["thresholds"] == backend.thresholds


def test_chosen_thresholds_are_used_by_predict_and_evaluate(backend, capsys):
    point = evaluate("model", "--min-recall", "0.5")["operating_point"]
    assert (point["thresholds"], point["precision"], point["recall"]) == ({"red": 0.45, "blue": 0.15}, 1, 0.75)
    output = capsys.readouterr()
    assert "Chosen for a recall of 0.5" in output.out and "'blue' has too few cases. From 2 objects" in output.err
    assert api.Detector(backend).evaluate("voc", min_recall=0.5)["operating_point"] == point
    Path("s.json").rename("chosen.json")
    labels, content = predicted("--threshold", "chosen.json")
    assert (labels, content["thresholds"], content["model_threshold"]) == (["red", "blue"], point["thresholds"], 0.5)
    assert rates(evaluate("model", "--threshold", "chosen.json")) == rates(point)


def test_a_goal_that_a_class_cannot_reach_is_said(capsys):
    file = detections(Box("red", RED, 0.6), Box("red", NOWHERE, 0.5), Box("blue", NOWHERE, 0.8), Box("blue", BLUE, 0.7))
    point = evaluate(*file, "--min-precision", "0.9")["operating_point"]
    assert (point["thresholds"], point["precision"]) == ({"red": 0.55, "blue": 0.9}, 1)
    assert "'blue' never reaches it" in capsys.readouterr().err
    evaluate(*file, "--min-recall", "0.9")
    assert "'red' reaches only 0.500" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ({"AP": 1}, "given --min-precision"),
        ({"operating_point": {"thresholds": {"red": "0.5"}}}, "of 'red' is not a number"),
        ({"operating_point": {"thresholds": {"cat": 0.5}}}, "'cat', which the model lacks"),
    ],
)
def test_a_file_without_usable_thresholds_is_named(capsys, content, message):
    Path("t.json").write_text(json.dumps(content))
    assert main(["model", "--data", "voc", "--threshold", "t.json"]) == 1
    assert "error: t.json" in (said := capsys.readouterr().err) and message in said


def test_bad_goals_are_refused(backend):
    for words in (["--min-precision", "95"], ["--min-precision", "0.9", "--min-recall", "0.9"], ["--threshold", "nan"]):
        with pytest.raises(SystemExit):
            main(["model", "--data", "voc", *words])
    with pytest.raises(Error, match="min_recall must be from 0 to 1"):
        api.Detector(backend).evaluate("voc", min_recall=95)


def test_against_a_model_and_a_file_with_a_report(capsys):
    write_results(Path("<b>.json"), ["red", "blue"], [Record(name, SIZE, ()) for name in ("v1.png", "v2.png")])
    for _ in range(2):
        scores = evaluate("model", "--against", "http://me:secret@host/v1/models/m", "<b>.json", "--report", "r.html")
    same, empty = scores["against"]
    assert (same["model"], same["difference"]["AP"]) == ("http://host/v1/models/m", {"value": 0, "low": 0, "high": 0})
    # v1 alone scores 1, and v2 alone 0.5.
    assert empty["difference"]["AP50"] == {"value": scores["AP50"], "low": 0.5, "high": 1}
    output, page = capsys.readouterr(), html.parse("r.html").getroot().text_content()
    assert "0.752 against 0.000: +0.752 (+0.500 to +1.000), better" in output.out and "too narrow" in output.err
    assert "for <b>.json: +0.752" in page and "v2.png · 1 missed" in page


def test_a_report_replaces_nothing_else(capsys):
    Path("mine.html").write_text("<!DOCTYPE html>")
    for words in (["--report", "mine.html"], ["--report", "s.json", "--json", "./s.json"]):
        assert main(["model", "--data", "voc", *words]) == 1
    assert Path("mine.html").read_text() == "<!DOCTYPE html>" and not Path("s.json").exists()


def test_audit_lists_and_pictures_a_wrong_class(capsys):
    label = Path("voc/Annotations/t1.xml")
    label.write_text(label.read_text().replace(">red<", ">&lt;i&gt;<"))
    for _ in range(2):
        assert data(["audit", "model", "--data", "voc", "--json", "a.json", "--report", "a.html"]) == 0
    first = json.loads(Path("a.json").read_text())["suspects"][0]
    expected = {"image": "t1.png", "kind": "wrong-class", "box": list(RED), "label": "<i>", "suggestion": "red"}
    assert first.items() >= expected.items()
    words, item = "This is labelled '<i>', but looks like 'red'.", html.parse("a.html").find(".//li")
    assert words in capsys.readouterr().out and words in item.text_content()
    assert item.find("img").get("src").startswith("data:image/jpeg")
    assert data(["audit", "model", "--data", "voc", "--json", str(label)]) == 1


def test_no_threshold_is_chosen_below_where_a_file_was_cut(capsys):
    predicted("--threshold", "0.8")
    scores = evaluate("--detections", "p.json", "--min-precision", "0.5")
    assert (scores["thresholds"]["red"], scores["operating_point"]["thresholds"]["red"]) == (0.8, 0.85)
    assert "p.json was cut at threshold 0.8" in capsys.readouterr().err
