"""The page at `/`, in headless Chromium."""

import pytest

from tests.serving import toys
from tests.studio import browser

pytestmark = pytest.mark.studio
MARKUP = "<b>bold</b>"


def test_it_shows_the_boxes_on_a_picture_at_any_width_and_explains_what_fails(tmp_path):
    def choose(content, name="a.png"):
        page.set_input_files("#picture", {"name": name, "mimeType": "image/png", "buffer": content})

    def said(text):
        page.locator("#said", has_text=text).wait_for(timeout=60_000)

    def type_in(field, text):
        page.fill(field, text)
        page.locator(field).blur()

    base = tmp_path / 'my "pets" <é>'
    toys.save_detector(base / "1", ["cat", MARKUP])
    with toys.serving(base, token="sesame") as server, browser.chromium("", "") as context:
        page = context.new_page()
        page.goto(server.rest.partition("/v1")[0])
        assert page.inner_text("#model") == base.name
        choose(toys.png(1200, 600))
        said("Authorization: Bearer")
        type_in("#token", "sesame")
        said(f"Version 1 found 1 {MARKUP}.")
        type_in("#threshold", "0.2")
        said("1 cat")
        for width in (1480, 390):
            page.set_viewport_size({"width": width, "height": 740})
            page.locator("img").wait_for()
            picture, cat = page.locator("img").bounding_box(), page.locator(".object", has_text="cat").bounding_box()
            assert cat == pytest.approx(picture | {key: picture[key] / 2 for key in ("width", "height")}, abs=1)
            assert page.evaluate("document.documentElement.scrollWidth") <= width
        type_in("#threshold", "0.9")
        said("found nothing")
        choose(b"words", "b.png")
        said("not a JPEG")
        assert not page.locator("b").count() and "sesame" not in page.inner_text("body")
