"""Headless Chromium, and what a labeller does with it in Label Studio."""

import shutil
from contextlib import contextmanager

import numpy as np
from playwright.sync_api import sync_playwright

PATIENCE_MS = 300_000
SCREENS = {"desktop": {"width": 1480, "height": 740}, "phone": {"width": 390, "height": 664}}
ANNOTATION = "Htx.annotationStore.selected"
# Neither Chromium nor a page can reach another host.
FLAGS = ["--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1", "--no-proxy-server", "--disable-quic"]


@contextmanager
def chromium(user, password):
    """A browser context, which gives the password to any page that asks for one."""
    program = shutil.which("chromium")
    assert program, "needs `chromium` on PATH; on Debian, apt-get install chromium"
    with sync_playwright() as playwright, playwright.chromium.launch(executable_path=program, args=FLAGS) as browser:
        login = {"username": user, "password": password}
        context = browser.new_context(viewport=SCREENS["desktop"], http_credentials=login)
        context.set_default_timeout(PATIENCE_MS)
        yield context


def assert_fits(page):
    """Nothing needs scrolling sideways, in the page or in a part of it, and every link and button is on screen."""
    outside = page.evaluate(
        """() => [...document.querySelectorAll("html, main *, #trial *")]
            .filter(it => !it.closest("svg, input"))
            .filter(it => it.getBoundingClientRect().right > innerWidth || it.scrollWidth > it.clientWidth + 1)
            .map(it => it.outerHTML.slice(0, 80))"""
    )
    assert outside == []


def log_in(page, address, user, password):
    page.goto(f"{address}/user/login/")
    page.fill("#email", user)
    page.fill("#password", password)
    page.get_by_role("button", name="Log in").click()
    page.wait_for_url(lambda url: "/user/login" not in url)


def open_task(page, project, task):
    """As from the table of tasks. `project` is the project's address."""
    page.goto(f"{project}/data?task={task}")
    page.wait_for_function("() => window.Konva?.stages[0]?.findOne('Image')")
    page.get_by_role("button", name="Submit current annotation").wait_for()


def draw_box(page, label, box, size):
    """Drag over `box`, which is in the pixels of a picture of that `size`."""
    before = page.evaluate(f"{ANNOTATION}.regions.length")
    page.locator(".lsf-label", has_text=label).click()  # This waits for the layout to settle, too.
    page.locator(".lsf-label_selected", has_text=label).wait_for()
    picture = page.locator(".lsf-main-view img[alt=image]").bounding_box()
    scale, origin = np.divide((picture["width"], picture["height"]), size), (picture["x"], picture["y"])
    start, end = (np.reshape(box, (2, 2)) * scale + origin).tolist()
    page.mouse.move(*start)
    page.mouse.down()
    page.mouse.move(*end, steps=5)
    page.mouse.up()
    page.wait_for_function(f"() => {ANNOTATION}.regions.length > {before}")


def submit(page):
    # Its SQLite database may refuse two writes at once, so the draft of these boxes goes first.
    page.wait_for_function(
        f"() => (now => now.versions.draft?.length == now.regions.length && !now.isDraftSaving)({ANNOTATION})"
    )
    with page.expect_response(lambda reply: "/annotations" in reply.url and reply.request.method == "POST") as sent:
        page.get_by_role("button", name="Submit current annotation").click()
    assert sent.value.ok, sent.value.text()


def open_model_menu(page, project):
    page.goto(f"{project}/settings/ml")
    page.get_by_role("button", name="Machine learning model options").click()


def start_training(page):
    page.get_by_text("Start Training", exact=True).click()
    with page.expect_response(lambda reply: reply.url.rstrip("/?").endswith("/train")) as sent:
        page.get_by_role("button", name="Start Training").click()
    assert sent.value.ok, sent.value.text()


def boxes_on_screen(page, size):
    """The label and the corners of each editable box, from where the canvas paints it on a picture of that `size`."""
    page.wait_for_function(f"() => {ANNOTATION}.regions.length && {ANNOTATION}.regions.every(each => each.shapeRef)")
    page.locator(".lsf-main-view img[alt=image]").locator("..").element_handle().wait_for_element_state("stable")
    regions = page.evaluate(
        """() => {
            const picture = Konva.stages[0].findOne("Image").getClientRect();
            return Htx.annotationStore.selected.regions.filter(region => !region.isReadOnly()).map(region => {
                const {x, y, width, height} = region.shapeRef.getClientRect({skipStroke: true});
                const across = at => (at - picture.x) / picture.width, down = at => (at - picture.y) / picture.height;
                return [region.labels[0], [across(x), down(y), across(x + width), down(y + height)]];
            });
        }"""
    )
    return [(label, np.multiply(corners, size * 2)) for label, corners in regions]
