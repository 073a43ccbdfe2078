"""What `make studio` starts, used in headless Chromium. Nothing is faked, and whatever is missing is a failure.

The tests share one Label Studio and one first round. Their screenshots are in the folder `pictures0` among pytest's
temporary files, and are those of docs/studio.md.
"""

import json
import os
import signal
import subprocess
import sys
import time
from contextlib import closing, suppress
from dataclasses import replace
from types import SimpleNamespace

import httpx
import numpy as np
import pytest
from PIL import ExifTags, Image

import tfdet
from examples import studio as example
from tests.studio import browser
from tfdet import data
from tfdet.data.demo import CLASSES, write_images
from tfdet.data.writers import convert
from tfdet.studio import TOKEN_VARIABLE
from tfdet.studio.folder import Folder
from tfdet.studio.form import form_for
from tfdet.studio.label_studio import LabelStudio, Unavailable
from tfdet.studio.project import Project
from tfdet.studio.uploads import upload

pytestmark = pytest.mark.studio

SETTINGS = ["precision=float32", "input.min_size=128", "train.frozen_stages=5", "train.validations=1"]
ROUND_SECONDS = 1500


@pytest.fixture(scope="module")
def running(tmp_path_factory):
    home = tmp_path_factory.mktemp("studio")
    (home / "files/later").mkdir(parents=True)
    storage = {"LOCAL_FILES_SERVING_ENABLED": "true", "LOCAL_FILES_DOCUMENT_ROOT": str(home / "files")}
    ports = [f"--{name}=0" for name in ("label-studio-port", "port", "rest-api-port")]
    words = [sys.executable, example.__file__, home, *ports, *SETTINGS, "train.steps=100"]
    options = {"env": os.environ | storage, "stdout": subprocess.PIPE, "text": True, "start_new_session": True}
    with subprocess.Popen(words, **options) as process:
        try:
            lines = [process.stdout.readline() for _ in range(2)]
            assert all(lines), "it did not start"
            address, status_page = (line.split()[-1] for line in lines)
            password, token = ((home / name).read_text().strip() for name in ("password", "token"))
            with closing(LabelStudio(address.partition("/projects")[0], token)) as studio:
                project, folder = Project.open(studio, "Shapes"), Folder(home / "project-1")
                yield SimpleNamespace(home=home, project=project, folder=folder, status=status_page, password=password)
        finally:
            with suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)


@pytest.fixture(scope="module")
def page(running):
    with browser.chromium(example.USER, running.password) as context:
        page = context.new_page()
        browser.log_in(page, running.project.studio.address, example.USER, running.password)
        yield page


@pytest.fixture(scope="module")
def photograph(page, tmp_path_factory):
    folder = tmp_path_factory.mktemp("pictures")
    return lambda name, **options: page.screenshot(path=folder / f"{name}.jpg", quality=70, **options)


@pytest.fixture(scope="module")
def truth(running):
    """The generated labels of each task."""
    return dict(enumerate(data.read([running.home / "shapes"]).records, 1))


@pytest.fixture(scope="module")
def served(running, page, truth, photograph):
    """Label an image, press Start Training, and see version 1 go live. Gives the address that the page shows."""
    record = truth[example.LABELLED + 1]
    browser.open_task(page, running.project.address, example.LABELLED + 1)
    for box in record.boxes:
        browser.draw_box(page, box.label, box.box, record.size)
    photograph("label")
    browser.submit(page)
    browser.open_model_menu(page, running.project.address)
    page.get_by_text("Start Training", exact=True).click(trial=True)
    photograph("start", clip={"x": 0, "y": 0, "width": 1150, "height": 380})
    browser.start_training(page)
    page.goto(running.status)
    return see_live(page, 1).partition(" at ")[2].partition(". ")[0]


def see_live(page, version):
    """Wait on the status page, which refreshes itself, until that version has pre-labelled."""
    deadline = time.monotonic() + ROUND_SECONDS
    while not ((text := page.inner_text("#live")).startswith(f"Version {version} is live") and "are ready" in text):
        assert time.monotonic() < deadline and not page.locator(".bad").count(), page.inner_text("body")
        page.wait_for_timeout(500)
    return text


def iou(first, second):
    shared = np.prod(np.clip(np.minimum(first[2:], second[2:]) - np.maximum(first[:2], second[:2]), 0, None))
    return shared / (sum(np.prod(np.subtract(box[2:], box[:2])) for box in (first, second)) - shared)


def check_prelabels(page, running, served, task, image, record):
    """The editable boxes are the served model's, to a pixel, and they lie on the objects."""
    (expected,) = tfdet.load(served, timeout=300).detect(image)
    browser.open_task(page, running.project.address, task)
    shown = browser.boxes_on_screen(page, record.size)
    assert tuple(label for label, _ in shown) == expected.labels
    np.testing.assert_allclose([corners for _, corners in shown], expected.boxes, atol=1)
    found = [
        any(label == box.label and iou(corners, box.box) > 0.5 for label, corners in shown) for box in record.boxes
    ]
    assert np.mean(found) >= 0.5


def fullest(records):
    return max(records, key=lambda key: len(records[key].boxes))


def unlabelled(truth):
    return {task: record for task, record in truth.items() if task > example.LABELLED + 1}


def test_it_trained_on_the_drawn_boxes_and_the_imported_ones(running, served, truth):
    records = {int(record.path.stem[5:]): record for record in data.read([running.folder.data]).records}
    assert sorted(records) == list(range(1, example.LABELLED + 2))
    for task, record in records.items():
        assert [box.label for box in record.boxes] == [box.label for box in truth[task].boxes]
        np.testing.assert_allclose([box.box for box in record.boxes], [box.box for box in truth[task].boxes], atol=1.5)
    assert running.folder.history().round(1).scores.AP50 > 0.5


def test_an_unlabelled_image_opens_with_the_models_boxes(running, served, page, truth, photograph):
    task = fullest(unlabelled(truth))
    check_prelabels(page, running, served, task, truth[task].path, truth[task])
    page.get_by_text("tfdet v1").first.wait_for()
    photograph("prelabels")


def test_every_unlabelled_task_can_be_sorted_by_its_score(running, served, truth):
    order = json.dumps({"ordering": ["tasks:predictions_score"]})
    query = {"project": running.project.id, "page_size": len(unlabelled(truth)), "fields": "all", "query": order}
    tasks = running.project.studio.call("GET", "tasks/", params=query)["tasks"]
    assert {task["id"] for task in tasks} == set(unlabelled(truth))
    assert [task["predictions_score"] for task in tasks] == pytest.approx(
        sorted(task["predictions"][0]["score"] for task in tasks)
    )


@pytest.mark.parametrize("screen", browser.SCREENS.values(), ids=browser.SCREENS)
def test_label_studio_leads_to_the_page_and_its_report_has_the_same_ap(running, served, page, screen):
    with page.context.new_page() as tab:
        tab.set_viewport_size(screen)
        tab.goto(f"{running.project.studio.address}/projects")
        tab.get_by_text(f"tfdet studio: {running.status} · Round 1, ").wait_for()
        tab.goto(running.status)
        tab.get_by_text(f"{example.LABELLED + 1} of {example.IMAGES} images labelled").wait_for()
        tab.locator("#next").get_by_text("The model is").first.wait_for()
        browser.assert_fits(tab)
        ap = tab.inner_text("#round-1 .ap")
        tab.click("#report-1")
        assert (tab.inner_text("h1"), tab.inner_text(".headline b")) == ("Shapes, round 1", ap)
        tab.get_by_role("link", name="Status page").click()
        task = (link := tab.locator("#next a").first).inner_text().removeprefix("Task ")
        with tab.expect_response(lambda reply: f"/api/tasks/{task}?" in reply.url and reply.ok):
            link.click()


def test_a_restart_keeps_a_new_title_and_a_deleted_annotation(running, served):
    studio, route = running.project.studio, f"projects/{running.project.id}/"
    (annotation,) = studio.call("GET", "tasks/1/annotations/")
    studio.call("PATCH", route, json={"title": "Renamed"})
    with suppress(Unavailable):  # The reply is empty, and so is not JSON.
        studio.call("DELETE", f"annotations/{annotation['id']}/")
    project, folder = example.open_project(studio, running.home, None, ())
    assert (project.id, folder, studio.call("GET", "tasks/1/annotations/")) == (1, running.folder.path, [])
    studio.call("PATCH", route, json={"title": "Shapes"})
    studio.call("POST", "tasks/1/annotations/", json={"result": annotation["result"]})


def test_another_user_uploads_nothing_again_and_can_fetch_by_a_buckets_key(running, served, page, truth):
    address = running.project.studio.address
    with httpx.Client(base_url=address, trust_env=False, timeout=300) as client:
        invitation = running.project.studio.call("GET", "invite")["invite_url"]
        client.get(invitation)
        login = {"email": "second@example.com", "password": running.password}
        client.post(invitation, data=login | {"csrfmiddlewaretoken": client.cookies["csrftoken"]})
        token = client.get("/api/current-user/token").json()["token"]
    with closing(LabelStudio(address, token)) as studio:
        project = Project.open(studio, "Shapes")
        before = project.count_tasks()
        upload(project, [truth[1].path])
        assert project.count_tasks() == before
        key = next(project.tasks())["data"]["image"].removeprefix("/data/")
        assert key.startswith("upload/1/") and studio.file(key) == truth[1].path.read_bytes()


def test_converted_labels_can_be_imported(running, served, truth, tmp_path):
    studio, records = running.project.studio, tuple(truth.values())[:3]
    convert(data.Dataset(CLASSES, records, {}, ()), "label-studio", tmp_path)
    form = (tmp_path / "label_config.xml").read_text()
    number = studio.call("POST", "projects/", json={"title": "Converted", "label_config": form})["id"]
    studio.call("POST", f"projects/{number}/import", json=json.loads((tmp_path / "tasks.json").read_text()))
    (tmp_path / "tasks.json").write_text(json.dumps(studio.call("GET", f"projects/{number}/export")))
    assert data.read([tmp_path]).records == records


@pytest.fixture(scope="module")
def later(running, served):
    """By task, the labels of more images in local storage. They are stored on their sides, as a phone's are."""
    write_images(running.home / "more", count=5, seed=1)
    records = {record.path.name: record for record in data.read([running.home / "more"]).records}
    exif, storage = Image.Exif(), running.home / "files/later"
    exif[ExifTags.Base.Orientation] = 6
    for name, record in records.items():
        Image.open(record.path).transpose(Image.Transpose.ROTATE_90).save(storage / name, exif=exif, quality=95)
    studio, settings = running.project.studio, {"path": str(storage), "use_blob_urls": True, "regex_filter": ".*jpg"}
    number = studio.call("POST", "storages/localfiles/", json=settings | {"project": running.project.id})["id"]
    studio.call("POST", f"storages/localfiles/{number}/sync")
    names = {task["id"]: task["data"]["image"].rpartition("/")[2] for task in running.project.tasks()}
    return {task: replace(records[name], path=storage / name) for task, name in names.items() if name in records}


def test_a_later_photo_in_local_storage_gets_its_boxes_when_opened(running, served, page, later):
    task = fullest(dict(sorted(later.items(), key=lambda item: item[1].path)))
    check_prelabels(page, running, served, task, later[task].path, later[task])


def test_a_round_from_cron_with_a_new_class_and_then_a_roll_back(running, served, page, truth, later, photograph):
    project, studio = running.project, running.project.studio
    page.goto(running.status)
    studio.call("PATCH", f"projects/{project.id}/", json={"label_config": form_for([*CLASSES, "other"])})
    for task, record in later.items():
        boxes = (replace(record.boxes[0], label="other"), *record.boxes[1:])
        example.annotate(studio, project.form(), task, replace(record, boxes=boxes))
    personal_token = studio.call("POST", "token/")["token"]
    words = ["--label-studio", studio.address, "--project", project.title, "--out", running.folder.path, "--once"]
    subprocess.run(
        [sys.executable, "-m", "tfdet.studio", *words, "--served", served, *SETTINGS, "train.steps=2"],
        env=os.environ | {TOKEN_VARIABLE: personal_token},
        timeout=ROUND_SECONDS,
        check=True,
    )
    first, second = running.folder.history().rounds
    assert second.train_images + second.val_images == first.train_images + first.val_images + 5
    assert "knows 3 of the 4 classes" in running.folder.log(2).read_text()
    assert (second.rival, second.rival_scores.per_class["other"]) == (1, 0)
    # Two steps may make it better or worse.
    assert second.state == ("promoted" if second.scores.AP >= second.rival_scores.AP else "rejected")
    if second.state == "rejected":
        page.locator("#round-2").get_by_role("button", name="Promote").click()
    see_live(page, 2)
    task = fullest(unlabelled(truth))
    page.set_input_files("#picture", truth[task].path)
    page.wait_for_function("() => drawn.naturalWidth")
    photograph("status", full_page=True)

    page.locator("#round-1").get_by_role("button", name="Roll back").click()
    see_live(page, 3)
    # The task has a prediction of each version by now.
    check_prelabels(page, running, served, task, truth[task].path, truth[task])
    copied = page.evaluate(f"{browser.ANNOTATION}.parent_prediction")
    assert studio.call("GET", f"predictions/{copied}/")["model_version"] == "tfdet v3"
