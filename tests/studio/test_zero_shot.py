"""`--prelabel`: boxes from the class names alone, until a round goes live."""

import pytest

from tests.serving.toys import eventually
from tests.studio.fake_label_studio import picture
from tests.studio.test_backend import shown
from tfdet.studio import backend


@pytest.fixture(autouse=True)
def quick(monkeypatch):
    monkeypatch.setattr(backend, "ZERO_SHOT_PAUSES", (0.05, 0.1))


def versions(task):
    return [prediction["model_version"] for prediction in task["predictions"]]


def test_nothing_is_downloaded_unless_it_is_asked_for(loop, studio):
    task = studio.add()
    assert loop.once().state == "failed"
    assert not loop.calls("predict owlvit") and not task["predictions"]


def test_tasks_open_with_boxes_until_a_round_takes_over(loop, studio):
    studio.create("Pets", ["--seed=1", "cat"])
    labelled, first = studio.label(5), studio.add(content=picture(0, (60, 20)))
    with loop.backend("--prelabel") as client:
        eventually(lambda: "open with owlvit's boxes" in shown(client, "zero-shot") and first["predictions"])
        assert studio.project["model_version"] == "tfdet owlvit"
        later = studio.add()
        eventually(lambda: later["predictions"])
        client.post("/rounds", json={})
        eventually(lambda: loop.history.prelabelled == 1)
        assert not shown(client, "zero-shot")
    ((region,), score) = (first["predictions"][0][key] for key in ("result", "score"))
    assert (score, region["original_width"], region["original_height"]) == (0.25, 60, 20)
    assert region["value"] == {
        "x": 50,
        "y": 0,
        "width": 50,
        "height": 100,
        "rotation": 0,
        "rectanglelabels": ["--seed=1"],
    }
    assert versions(first) == versions(later) == ["tfdet owlvit", "tfdet v1"] and not versions(labelled[0])
    assert [call["words"][-2:] for call in loop.calls("predict owlvit")] == [
        ["--classes=--seed=1", "--classes=cat"]
    ] * 2
    studio.add()
    loop.once("--prelabel")
    assert (len(loop.calls("predict owlvit")), studio.project["model_version"]) == (2, "tfdet v2")


def test_bad_tasks_are_named_and_a_restart_repeats_no_prediction(loop, studio, capsys):
    bad = [studio.add(content=b"not a picture"), studio.add(image="s3://bucket/a.png")]
    good = [studio.add() for _ in range(12)]
    for _ in range(2):
        loop.once("--prelabel")
        assert [versions(task) for task in bad + good] == [[]] * 2 + [["tfdet owlvit"]] * 12
    messages = capsys.readouterr().err
    assert "Task 1 gets no pre-labels: Not an image." in messages and "Task 2 gets no pre-labels" in messages


def test_a_failed_download_is_one_message_and_labelling_goes_on(loop, studio, capsys):
    studio.label(5)
    task = studio.add()
    (loop.home / "offline").touch()
    with loop.backend("--prelabel") as client:
        eventually(lambda: len(loop.calls("predict owlvit")) > 2)
        assert shown(client).count("Cannot download the weights.") == 1 and not shown(client, "zero-shot")
        assert client.post("/predict", json={"project": "1.1700", "tasks": [task]}).json() == {"results": [[]]}
        client.post("/rounds", json={})
        eventually(lambda: versions(task) == ["tfdet v1"] and "Cannot download" not in shown(client))
    assert capsys.readouterr().err.count("Cannot download") == 1


def test_boxes_that_come_after_a_round_has_gone_live_are_dropped(loop, studio):
    studio.label(5)
    task = studio.add()
    with loop.backend("--prelabel") as client:
        with loop.holding("predict"):
            eventually(lambda: "1 task" in shown(client, "zero-shot"))
            client.post("/rounds", json={})
            eventually(lambda: loop.history.prelabelled == 1)
        eventually(lambda: "Wrote" in loop.folder.zero_shot_log.read_text())
    assert (versions(task), studio.project["model_version"]) == (["tfdet v1"], "tfdet v1")
