"""What a round fetches, trains from, compares and publishes."""

import json
import re
import shutil
import signal

import pytest

from tests.studio import loopback
from tests.studio.fake_label_studio import PERSONAL_TOKEN, annotation, box, picture
from tfdet import data
from tfdet.studio import SECRET_VARIABLE, TOKEN_VARIABLE, server


def fetched(loop):
    """The boxes of each task, as any tfdet command would read them."""
    records = data.read([loop.folder.data]).records
    return {int(record.path.stem[5:]): [(box.label, box.box) for box in record.boxes] for record in records}


def split(loop, name):
    return set((loop.folder.data / f"{name}.txt").read_text().split())


def test_the_first_model_goes_live_and_prelabels(loop, studio):
    labelled, unlabelled, skipped = studio.label(10), studio.add(), studio.add(annotation(was_cancelled=True))
    round = loop.once(skill=0.5)
    assert (round.state, round.train_images, round.val_images, round.scores.AP) == ("promoted", 8, 2, 0.5)
    assert (loop.history.live, loop.published) == (1, {1: 0.5})
    assert not any(task["predictions"] for task in labelled) and len(skipped["predictions"]) == 1
    (prediction,) = unlabelled["predictions"]
    assert prediction["model_version"] == studio.project["model_version"] == "tfdet v1"
    (region,) = prediction["result"]  # The model's other box is under its threshold.
    assert region["value"] == {"x": 0, "y": 0, "width": 50, "height": 50, "rotation": 0, "rectanglelabels": ["cat"]}
    assert prediction["score"] == region["score"] == 0.5


@pytest.mark.parametrize("page_size", [2, 4, 100])
def test_every_page_of_uploads_and_local_files_is_fetched(loop, studio, page_size):
    studio.longest_page = page_size
    studio.add()
    studio.add(annotation(box("dog"), was_cancelled=True))
    studio.add(annotation(box("dog"), was_cancelled=True), annotation(box("cat"), id=2))
    studio.add(annotation(box("dog")), annotation(box("cat", x=0), id=2, ground_truth=True))
    studio.add(annotation(box("cat"), {"from_name": "mood", "type": "choices", "value": {"choices": ["calm"]}}))
    studio.add(annotation(), image="/data/local-files/?d=garden/é 1.png")
    loop.once()
    cat = [("cat", (10, 3, 30, 15))]
    assert fetched(loop) == {3: cat, 4: [("cat", (0, 3, 20, 15))], 5: cat, 6: []}


def test_bad_tasks_are_named_and_the_rest_is_used(loop, studio):
    studio.label(3)
    studio.add(annotation(box("cat")), content=b"not a picture")
    del studio.files[studio.label(1)[0]["data"]["image"]]
    studio.add(annotation(box("cat"), box("cat", x="left")))
    round = loop.once()
    assert round.state == "promoted" and set(fetched(loop)) == {1, 2, 3, 6}
    for problem, words in zip(round.problems, ["task 4", "task 5: .*404", "box in task 6"], strict=True):
        assert re.search(words, problem)


def test_nothing_is_fetched_from_another_host(loop, studio):
    asked = []
    with loopback.serving(lambda request: (asked.append(request.path), (200, picture(99)))[1]) as other:
        studio.label(3)
        for image in (f"{other}/cat.png", f"{other[5:]}/cat.png", "/api/projects/1/", "/data/upload/../../api/ml/"):
            studio.add(annotation(box("cat")), image=image)
            studio.add(image=image)
        studio.redirects[studio.label(1)[0]["data"]["image"]] = f"{other}/cat.png"
        # Label Studio's public address may be another than ours for it.
        public = studio.label(1)[0]
        public["data"]["image"] = other + public["data"]["image"]
        round = loop.once()
    assert asked == [] and all(name.startswith("/data/upload/1/") for name in studio.fetched)
    assert set(fetched(loop)) == {1, 2, 3, public["id"]} and len(round.problems) == 5


def test_tasks_keep_their_split_and_copies_join_it(loop, studio):
    studio.label(10)
    loop.once()
    before = {name: split(loop, name) for name in ("train", "val")}
    copies = {
        name: studio.add(annotation(box("cat")), content=picture(int(min(images)[12:-4]), (80, 60)))
        for name, images in before.items()
    }
    studio.label(13)
    loop.once()
    for name in before:
        assert before[name] | {f"images/task-{copies[name]['id']}.png"} < split(loop, name)
    assert (len(split(loop, "train")), len(split(loop, "val"))) == (20, 5)


def test_only_a_model_at_least_as_good_goes_live_and_training_starts_from_it(loop, studio):
    studio.label(5)
    settings = ["train.steps=7", "model.backbone.weights=null"]
    rounds = [loop.once(skill=skill, settings=settings) for skill in (0.5, 0.25, 0.5)]
    assert [round.state for round in rounds] == ["promoted", "rejected", "promoted"]
    assert rounds[1].message == "AP 0.250, against 0.500 for version 1, which stays live."
    assert (loop.history.live, loop.history.versions) == (2, {1: 1, 2: 3})
    first, *later = (call["words"][call["words"].index("--export") + 2 :] for call in loop.calls("train"))
    assert first == settings and later == [["--init", str(loop.folder.run(1)), "train.steps=7"]] * 2


def test_accurate_starts_from_whichever_detector_is_live_and_the_default_only_from_its_own(loop, studio):
    studio.label(5)
    for recipe in (["--recipe", "accurate"], ["--recipe", "accurate"], []):
        assert loop.once(*recipe, skill=0.5, type="owlvit").state == "promoted"
    calls = [(call["words"][1], "--init" in call["words"]) for call in loop.calls("train")]
    assert calls == [("accurate", False), ("accurate", True), ("--data", False)]


def test_the_live_model_is_rescored_on_todays_labels_with_their_new_class(loop, studio):
    studio.label(5)
    loop.once(skill=0.75)
    studio.label(5, "dog")
    round = loop.once(skill=0.5)
    assert round.rival_scores.per_class == {"cat": 0.75, "dog": 0} and round.scores.per_class == {
        "cat": 0.5,
        "dog": 0.5,
    }
    assert round.state == "promoted"


def test_a_live_model_without_any_of_todays_classes_scores_zero(loop, studio):
    tasks = studio.label(5)
    loop.once(skill=0.75)
    for task in tasks:
        task["annotations"] = [annotation(box("dog"))]
    round = loop.once(skill=0.25)
    assert (round.state, round.rival_scores.AP) == ("promoted", 0)


@pytest.mark.parametrize(
    ("plan", "message"),
    [
        ({"error": "The loss is not finite."}, "The loss is not finite."),
        ({"signal": signal.SIGKILL}, "The system sends 9 when memory runs out."),
        ({"skill": 1, "broken": True}, "did not load version 2: Op type not registered."),
    ],
)
def test_a_failed_round_says_why_and_leaves_the_live_model(loop, studio, plan, message):
    studio.label(5)
    loop.once(skill=0.5)
    round = loop.once(**plan)
    assert round.state == "failed" and round.message.endswith(message)
    assert (loop.history.live, loop.published) == (1, {1: 0.5})
    loop.once(skill=0.75)
    assert loop.published == {1: 0.5, 3 if "broken" in plan else 2: 0.75}  # A server never reads a number twice.


def test_a_version_is_not_live_unless_the_server_says_so(loop, studio, monkeypatch):
    monkeypatch.setattr(server, "LOAD_SECONDS", 0)
    studio.label(5)
    with loopback.serving(lambda _: (200, {"model_version_status": [{"state": "LOADING"}]})) as slow:
        loop.served = f"{slow}/v1/models/detector"
        round = loop.once()
    assert round.state == "failed" and "its state is LOADING" in round.message
    assert (loop.history.live, loop.published) == (None, {})


@pytest.mark.parametrize(("copies", "message"), [(0, "is labelled yet"), (1, "too few labels"), (5, "too few labels")])
def test_too_few_labels_are_explained(loop, studio, copies, message):
    for _ in range(copies):
        studio.add(annotation(box("cat")), content=picture(0))
    assert message in loop.once().message and not loop.calls("train")


def test_old_runs_and_versions_are_pruned_but_never_the_live_one(loop, studio):
    def kept(part):
        return sorted(int(path.parent.name) for path in loop.folder.path.glob(f"rounds/*/{part}"))

    studio.label(5)
    for skill in (0.25, 0.5, 0.75, 0.25, 0.25):
        loop.once("--keep", 2, skill=skill)
    assert loop.published == {2: 0.5, 3: 0.75}
    assert kept("run") == kept("export") == [3, 5] and kept("log.txt") == [1, 2, 3, 4, 5]


def test_rejected_rounds_leave_a_model_to_roll_back_to(loop, studio):
    studio.label(5)
    for skill in (0.5, 0.75, 0.25, 0.25):
        loop.once("--keep", 3, skill=skill)
    assert [round.number for round in loop.history.rounds if round.has_model] == [1, 2, 4]


def test_a_round_that_fails_late_keeps_what_it_trained(loop, studio):
    studio.label(5)
    round = loop.once(skill=0.5, unscorable=True)
    assert (round.state, round.has_model) == ("failed", True) and loop.folder.export(1).exists()
    loop.once(error="No room for the export.")
    assert loop.folder.run(2).exists()
    loop.once(skill=0.5)
    assert not loop.folder.run(2).exists()


def test_a_new_folder_numbers_on_from_the_projects_earlier_versions(loop, studio):
    studio.label(5)
    task = studio.add()
    loop.once(skill=0.75)
    shutil.rmtree(loop.folder.path)
    loop.once(skill=0.5)
    assert [(each["model_version"], each["score"]) for each in task["predictions"]][1:] == [("tfdet v2", 0.5)]


def test_each_version_prelabels_once_and_later_tasks_catch_up(loop, studio):
    studio.label(5)
    early = studio.add()
    loop.once(skill=0.5)
    loop.once(skill=0.75)
    late = studio.add()
    loop.once(skill=0.25)
    assert [(each["model_version"], each["score"]) for each in early["predictions"]] == [
        ("tfdet v1", 0.5),
        ("tfdet v2", 0.75),
    ]
    assert [each["model_version"] for each in late["predictions"]] == [studio.project["model_version"]] == ["tfdet v2"]


def test_an_image_without_boxes_is_as_certain_as_its_best_guess_is_weak(loop, studio):
    studio.label(5)
    task = studio.add()
    loop.once(skill=0.1875)
    assert [(each["result"], each["score"]) for each in task["predictions"]] == [([], 0.8125)]


def test_a_personal_token_is_renewed_and_no_secret_is_passed_on(loop, studio, monkeypatch, capfd):
    class Expiring(list):
        def append(self, name):
            studio.access = f"after-{name}"

    monkeypatch.setenv(TOKEN_VARIABLE, PERSONAL_TOKEN)
    studio.label(5)
    studio.fetched = Expiring()
    assert loop.once().state == "promoted"
    assert {TOKEN_VARIABLE, SECRET_VARIABLE}.isdisjoint(loop.calls("train")[0]["environment"])
    files = [path.read_bytes() for path in loop.folder.path.rglob("*") if path.is_file()]
    assert not any(PERSONAL_TOKEN.encode() in text for text in (*files, json.dumps(capfd.readouterr()).encode()))


def test_uploads_that_are_kept_in_a_bucket_are_fetched_through_label_studio(loop, studio):
    for task in studio.label(5):
        task["data"]["image"] = task["data"]["image"].removeprefix("/data/")
    studio.add(annotation(box("cat")), image="upload/1/../../../api/ml/")
    assert loop.once().state == "promoted" and set(fetched(loop)) == {1, 2, 3, 4, 5}


def test_a_round_whose_report_fails_still_goes_live(loop, studio, monkeypatch):
    monkeypatch.setattr("tfdet.report.render", lambda *_: 1 / 0)
    studio.label(5)
    round = loop.once()
    assert round.state == "promoted" and "ZeroDivisionError" in round.problems[-1]
