"""The status page in Chromium, on a desktop and a phone. Label Studio, training and the model server are fakes."""

import pytest
from playwright.sync_api import expect

from tests.serving.toys import eventually
from tests.studio import browser
from tests.studio.conftest import Loop
from tests.studio.fake_label_studio import annotation, box, picture

pytestmark = pytest.mark.studio
expect.set_options(timeout=60_000)


@pytest.fixture(scope="module")
def context():
    with browser.chromium("anyone", Loop.secret) as context:
        yield context


@pytest.fixture(params=browser.SCREENS)
def page(context, request):
    with context.new_page() as page:
        errors = []
        page.on("pageerror", lambda error: errors.append(error))
        page.set_viewport_size(browser.SCREENS[request.param])
        yield page
        assert not errors


def visit(page, client):
    page.goto(str(client.base_url))


def press(page, name, within="body"):
    page.locator(within).get_by_role("button", name=name).click()
    page.evaluate("refresh()")


def test_rounds_can_be_stopped_and_updates_keep_the_users_place(loop, studio, page):
    studio.label(5)
    studio.add()
    loop.once(error="No room.")
    loop.plan(skill=0.5)
    with loop.backend() as client:
        visit(page, client)
        expect(page.locator("#labels")).to_contain_text("5 of 6 images labelled")
        expect(page.locator("#failure")).to_have_text("Round 1 failed. No room.")
        with loop.holding():
            press(page, "Start training")
            expect(page.locator("#live")).to_have_text("No model is live yet. The first one is on its way.")
            press(page, "Start training")
            press(page, "Cancel it")
            expect(page.locator("#queued")).to_have_count(0)
            press(page, "Stop round 2")
            expect(page.locator("#round-2")).to_contain_text("Stopped on request.")
        assert len(loop.history.rounds) == 2
        loop.once()
        page.click("#classes-3 summary")
        page.focus("#report-3")
        page.evaluate("scrollTo(0, document.body.scrollHeight)")
        place = page.locator("#report-3").bounding_box()["y"]
        with loop.holding():
            client.post("/rounds", json={})
            expect(page.locator("#progress")).to_contain_text("step 1 of 2")
            assert page.evaluate("document.activeElement.id") == "report-3"
            assert page.locator("#report-3").bounding_box()["y"] == pytest.approx(place, abs=1)
            expect(page.locator("#classes-3 table")).to_be_visible()
            browser.assert_fits(page)
            # The same with nothing in focus, while the progress above it goes.
            page.evaluate("document.activeElement.blur(); document.body.style.paddingBottom = '200vh'")
            page.locator("#round-3").evaluate("it => { it.scrollIntoView(); getSelection().selectAllChildren(it); }")
            client.post("/rounds/4/stop", json={})
            expect(page.locator("#progress")).to_have_count(0)
            assert page.locator("#round-3").bounding_box()["y"] == pytest.approx(0, abs=1)
            assert page.evaluate("String(getSelection())").startswith("Round 3")


def test_it_leads_to_tasks_reports_and_back_and_says_what_is_live(loop, studio, page):
    studio.create(title := "<b>Pets</b> " + "w" * 60, ["cat", "dog"])
    studio.label(12)
    wrong, unlabelled = studio.add(annotation(box("dog"))), studio.add()
    for skill in (0.5, 0.75):
        loop.once("--project", 1, skill=skill)
    with loop.backend("--project", 1) as client:
        visit(page, client)
        expect(page.locator("#need")).to_have_text("'dog' has the fewest labels, 1 box.")
        for part, task in (("#next", unlabelled), ("#doubts", wrong)):
            link = page.locator(f"{part} a").first
            expect(link).to_have_attribute("href", f"{studio.address}/projects/1/data?task={task['id']}")
        expect(page.locator("#curve circle")).to_have_count(2)
        browser.assert_fits(page)

        press(page, "Roll back", "#round-1")
        expect(page.locator("#round-1")).to_contain_text("Live as version 3")
        expect(page.locator("#round-2")).to_contain_text("Was live as version 2")
        expect(page.locator("#round-2 button")).to_have_text("Promote")

        for name, heading in (("See them all", ": suspected mistakes"), ("Report", "")):
            page.get_by_role("link", name=name).first.click()
            expect(page.locator("h1")).to_have_text(f"{title}, round 2{heading}")
            expect(page.locator("dl")).to_contain_text(loop.history.round(2).started.astimezone().strftime("%Y-%m-%d"))
            assert page.evaluate("document.documentElement.scrollWidth <= innerWidth")
            if heading:
                expect(page.locator("li a").first).to_have_attribute(
                    "href", f"{studio.address}/projects/1/data?task=13"
                )
            page.get_by_role("link", name="Status page").click()
        wrong["annotations"] = [annotation(box("cat"))]
        expect(page.locator("#labels")).to_contain_text("dog 0")
        expect(page.locator("#doubts")).to_have_count(0)


@pytest.mark.parametrize(
    ("skill", "words"), [(0.5, "found 1 cat."), (0.15, "found nothing that reaches its threshold, 0.2.")]
)
def test_a_restart_raises_no_alarm_and_a_picture_waits_for_the_server(loop, studio, page, skill, words):
    studio.label(5)
    loop.once(skill=skill)
    loop.served = None
    with loop.holding("serve"), loop.backend() as client:
        eventually(lambda: loop.calls("serve"))
        visit(page, client)
        expect(page.locator("#live")).to_have_text("The model server is starting, and will serve version 1.")
        page.set_input_files("#picture", {"name": "a.png", "mimeType": "image/png", "buffer": picture(0)})
        expect(page.locator("#found")).to_have_text("Looking at a.png…")
        assert not page.locator(".bad").count()
        (loop.home / "hold-serve").unlink()
        expect(page.locator("#found")).to_have_text(f"Version 1 {words}")
        for part in ("#found", "#drawn"):
            expect(page.locator(part)).to_be_in_viewport(ratio=0.99)
        browser.assert_fits(page)
