"""The running backend, as Label Studio and the status page's user see it."""

import io
import os
import signal
from concurrent.futures import ThreadPoolExecutor

import lxml.html
import numpy as np
import pytest
from PIL import Image

from tests.serving.toys import eventually
from tests.studio.fake_label_studio import annotation, box, picture
from tfdet import Error
from tfdet.studio import launch
from tfdet.studio.commands import STOPPED
from tfdet.studio.history import Round

START_TRAINING = {"action": "START_TRAINING", "project": {"id": 1}}
UPLOAD = {"Content-Type": "application/octet-stream"}


def shown(client, name=None):
    """The text of the status page, or of one part of it."""
    page = lxml.html.fromstring(client.get("/").text)
    return " ".join("".join(page.xpath(f"//*[@id='{name}']//text()" if name else "//main//text()")).split())


def states(loop):
    return [round.state for round in loop.history.rounds]


def test_it_registers_once_with_its_address_and_secret(loop, studio):
    for _ in range(2):
        with loop.backend() as client:
            (entry,) = studio.backends
            assert (entry["url"], entry["basic_auth_pass"]) == (str(client.base_url), loop.secret)
            assert client.post("/setup", json={"project": "1.1700"}).json() == {"model_version": entry["title"]}


def test_start_training_shows_progress_and_further_clicks_queue_one_round(loop, studio):
    studio.label(5)
    task = studio.add()
    with loop.backend() as client:
        assert "No model is live yet" in shown(client, "live")
        client.post("/webhook", json=START_TRAINING | {"action": "ANNOTATION_CREATED"}).raise_for_status()
        assert not shown(client, "queued") and not states(loop)
        with loop.holding():
            client.post("/webhook", json=START_TRAINING).raise_for_status()
            eventually(lambda: "step 1 of 2" in shown(client, "progress"))
            client.post("/webhook", json=START_TRAINING)
            client.post("/rounds", json={})
            assert shown(client, "queued") and states(loop) == ["running"]
        eventually(lambda: loop.history.prelabelled == 2 and "running" not in states(loop))
        assert not shown(client, "queued") and states(loop) == ["promoted", "promoted"]
        assert shown(client, "live").startswith("Version 2 is live")
        assert "Live as version 2 AP 0.500 AP50 0.500 4 training and 1 validation" in shown(client, "round-2")
        assert "Pets, round 2" in client.get("/rounds/2/report").text and "step 1" in client.get("/rounds/2/log").text
        eventually(lambda: studio.backends[0]["title"] == "tfdet v2")
    assert task["predictions"][-1]["model_version"] == studio.project["model_version"] == "tfdet v2"


def test_predict_answers_for_every_task_in_order(loop, studio):
    studio.label(5)
    tasks = [studio.add(content=b"not a picture"), studio.add(content=picture(0, (60, 20)))]
    with loop.backend() as client:
        assert client.post("/predict", json={"project": "1.1700", "tasks": tasks}).json() == {"results": [[], []]}
        loop.once()  # As from cron, beside the backend.
        nothing, (prediction,) = client.post("/predict", json={"project": "1.1700", "tasks": tasks}).json()["results"]
    (region,) = prediction["result"]
    assert (nothing, prediction["model_version"], prediction["score"]) == ([], "tfdet v1", 0.5)
    assert (region["original_width"], region["original_height"], region["value"]["width"]) == (60, 20, 50)


def test_after_a_restart_it_can_promote_and_roll_back(loop, studio):
    studio.label(5)
    task = studio.add()
    for plan in ({"skill": 0.75}, {"skill": 0.25}, {"error": "No <b>room</b>."}):
        loop.once(**plan)
    with loop.backend() as client:
        assert "Failed. No <b>room</b>." in shown(client, "round-3")
        for round, button, version, skill in ((2, "Promote", 2, 0.25), (1, "Roll back", 3, 0.75)):
            assert shown(client, f"round-{round}").endswith(button)
            assert client.post(f"/rounds/{round}/promote", json={}).json() == {"version": version}
            eventually(lambda version=version: loop.history.prelabelled == version)
            assert (task["predictions"][-1]["model_version"], task["predictions"][-1]["score"]) == (
                f"tfdet v{version}",
                skill,
            )
        for round in (0, 3, 4):
            assert "has no model" in client.post(f"/rounds/{round}/promote", json={}).json()["error"]
    assert loop.history.live == 3


def test_a_round_must_beat_what_was_promoted_while_it_was_scored(loop, studio):
    studio.label(5)
    loop.once(skill=0.75)
    loop.once(skill=0.25)
    loop.plan(skill=0.5)
    with loop.backend() as client:
        with loop.holding("evaluate-0.75"):
            client.post("/rounds", json={})
            eventually(lambda: len(loop.calls("evaluate")) == 5)
            client.post("/rounds/2/promote", json={}).raise_for_status()
        eventually(lambda: "running" not in states(loop))
    assert loop.history.round(3).message == "AP 0.500, against 0.250 for version 2. Went live as version 3."


def test_a_picture_can_be_tried(loop, studio):
    studio.label(5)
    Image.new("RGB", (800, 600)).save(black := io.BytesIO(), "PNG")
    with loop.backend() as client:
        assert client.post("/try", content=black.getvalue(), headers=UPLOAD).json() == {
            "error": "No model is live yet."
        }
        loop.once()
        drawn = Image.open(io.BytesIO(client.post("/try", content=black.getvalue(), headers=UPLOAD).content))
        assert client.post("/try", content=b"text", headers=UPLOAD).status_code == 409
    np.testing.assert_allclose(drawn.convert("L").point(lambda level: level > 40).getbbox(), (0, 0, 400, 300), atol=8)


def test_only_health_answers_without_the_secret(loop, studio):
    studio.label(5)
    loop.once()
    posts = ["/setup", "/predict", "/webhook", "/rounds", "/rounds/1/promote", "/rounds/1/stop", "/try"]
    with loop.backend() as client:
        for auth in (None, ("tfdet", ""), (loop.secret, "wrong"), ("tfdet", "sésame")):
            assert {client.post(path, json=START_TRAINING, auth=auth).status_code for path in posts} == {401}
            assert {client.get(path, auth=auth).status_code for path in ("/", "/rounds/1/log", "/rounds/1/report")} == {
                401
            }
        assert client.get("/health", auth=None).json() == {"status": "UP"}
        # A browser would add the secret to a form on any site.
        assert {client.post(path, data={"a": "b"}).status_code for path in posts} == {415}
        assert client.post("/webhook", json=START_TRAINING | {"project": {"id": 2}}).status_code == 409
        assert client.post("/predict", json={"project": "1.1700"}).json() == {"error": "tasks: Field required."}
        assert not shown(client, "queued")
    assert (states(loop), loop.history.live) == (["promoted"], 1)


def test_stopping_ends_the_training_and_its_round(loop, studio):
    studio.label(5)
    with loop.holding():
        with loop.backend() as client:
            client.post("/rounds", json={})
            (call,) = eventually(lambda: loop.calls("train"))
        with pytest.raises(ProcessLookupError):
            os.kill(call["pid"], 0)
    eventually(lambda: loop.history.round(1).message == STOPPED)


def test_a_queued_round_outlives_a_restart(loop, studio):
    studio.label(5)
    with loop.holding(), loop.backend() as client:
        client.post("/rounds", json={})
        eventually(lambda: loop.calls("train"))
        client.post("/rounds", json={})
    with loop.backend():
        eventually(lambda: states(loop) == ["failed", "promoted"])


def test_what_a_power_cut_left_half_done_is_undone(loop, studio):
    studio.label(5)
    loop.once(skill=0.5)
    loop.once(skill=0.75)
    with loop.folder.editing() as history:  # As it stood while the server was loading version 2.
        history.live, history.prelabelled, history.rounds[1] = 1, 1, Round(number=2)
    with loop.backend() as client:
        eventually(lambda: loop.history.withdrawn == [2])
        assert STOPPED in shown(client, "round-2") and shown(client, "live").startswith("Version 1 is live")
    assert loop.published == {1: 0.5}


def test_its_own_server_is_started_again_if_it_dies(loop, studio):
    loop.served = None
    studio.label(5)
    loop.once()
    with loop.backend() as client:
        for servers in (2, 3):
            eventually(lambda n=servers: len(loop.calls("serve")) == n and "1 is live" in shown(client, "live"))
            os.kill(loop.calls("serve")[-1]["pid"], signal.SIGKILL)


def test_the_page_says_when_the_server_has_lost_the_live_version(loop, studio):
    studio.label(5)
    loop.once()
    (loop.folder.served / "1").rename(loop.home / "lost")
    with loop.backend() as client:
        assert "does not report it available" in shown(client, "live")
        assert shown(client, "round-1").endswith("Publish again")
        client.post("/rounds/1/promote", json={}).raise_for_status()
        assert shown(client, "live").startswith("Version 2 is live")
        eventually(lambda: loop.history.prelabelled == 2)


def test_a_folder_has_one_backend_and_one_round_at_a_time(loop, studio, monkeypatch):
    studio.label(5)
    with loop.backend() as client, loop.holding():
        client.post("/rounds", json={})
        eventually(lambda: loop.calls("train"))
        monkeypatch.setattr(launch, "LOCK_SECONDS", 0)
        with pytest.raises(Error, match="A round is already running"):
            loop.once()
        with pytest.raises(Error, match="A backend is already running"), loop.backend():
            pass


def test_a_round_from_cron_can_be_stopped_from_the_page(loop, studio):
    studio.label(5)
    with loop.backend() as client, loop.holding(), ThreadPoolExecutor() as pool:
        cron = pool.submit(loop.once)
        (call,) = eventually(lambda: loop.calls("train"))
        assert client.post("/rounds/2/stop", json={}).json() == {"error": "Round 2 is not running."}
        client.post("/rounds/1/stop", json={}).raise_for_status()
        assert cron.result().state == "stopped"
        with pytest.raises(ProcessLookupError):
            os.kill(call["pid"], 0)


def test_label_studio_is_told_how_a_round_ended_beside_the_users_description(loop, studio):
    studio.project["description"] = "Our pets.\nBe careful."
    with loop.backend() as client:
        client.post("/webhook", json=START_TRAINING)
        eventually(lambda: "Failed" in studio.project["description"])
    ours, *theirs = studio.project["description"].splitlines()
    assert ours.startswith(f"tfdet studio: {client.base_url} · Round 1, ") and "Failed. No task of 'Pets'" in ours
    assert theirs == ["Our pets.", "Be careful."]
    loop.once()
    assert studio.project["description"].startswith(f"tfdet studio: {client.base_url} · Round 2, ")


def test_links_have_the_addresses_that_a_browser_needs(loop, studio):
    for _ in range(5):
        studio.add(annotation(box("cat", x=0)))  # The model misses these.
    studio.add()
    with loop.backend(
        "--browser-url", "https://status.test", "--browser-label-studio", "https://labels.test/"
    ) as client:
        eventually(lambda: 'href="https://labels.test/projects/1/data?task=6"' in client.get("/").text)
        eventually(lambda: studio.project["description"] == "tfdet studio: https://status.test")
        client.post("/rounds", json={})
        eventually(lambda: states(loop) == ["promoted"])
        link = lxml.html.fromstring(client.get("/rounds/1/report").text).find(".//h3/a")
    assert link.get("href") == f"https://labels.test/projects/1/data?task={link.text_content()[5]}"
