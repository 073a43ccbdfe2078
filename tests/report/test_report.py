import base64
import io

import numpy as np
import pytest
from lxml import html
from PIL import Image

from tests.videos import number_of, write_video
from tfdet.core.records import Box, Clip, Record
from tfdet.core.thresholds import Thresholds
from tfdet.metrics.scores import scored
from tfdet.metrics.voc import Curve
from tfdet.report import Heading, charts, mistakes, render

A, B, C = (0, 0, 10, 10), (20, 0, 30, 10), (40, 0, 50, 10)
ODD = '<script>"$\\x$ & {{ 猫'
HISTORY = [
    {"step": 1, "loss": 2.0, "rpn_class": 0.5, "roi_box": 0.0, "learning_rate": 0.1},
    {"step": 2, "loss": float("nan")},
    {"step": 2, "AP": 0.1, "AP50": 0.2, "AP75": None},
]


def page_for(labels, results, classes):
    return html.fromstring(render(Heading("run", {}), scored(labels, results, classes), Thresholds(0.5)))


def table(page, name):
    return [[cell.text_content().strip() for cell in row] for row in page.find_class(name)[0].iter("tr")]


@pytest.fixture(scope="module")
def page(tmp_path_factory):
    path = tmp_path_factory.mktemp("report") / "a.png"
    Image.new("RGB", (64, 32)).save(path)
    labels = [
        Record("right", (64, 32), (Box("cat", A),), path),
        Record("gone", (64, 32), (Box("cat", A),), path.with_name("gone.png")),
        Record(ODD, (64, 32), (Box("cat", A), Box(ODD, B)), path),
    ]
    results = [
        Record("right", (64, 32), (Box("cat", A, 0.9), Box("cat", C, 0.1))),
        Record(ODD, (64, 32), (Box(ODD, B, 0.8), Box(ODD, A, 0.6))),
    ]
    scores = scored(labels, results, ["cat", ODD, "unseen"])
    return html.fromstring(render(Heading(ODD, {ODD: ODD}), scores, Thresholds(0.5), HISTORY))


def test_scores_by_class(page):
    header, *rows = table(page, "scores")
    assert [(row[0], row[1], row[header.index("voc12")]) for row in rows] == [
        ("All classes", "4", "0.667"),
        ("cat", "3", "0.333"),
        (ODD, "1", "1.000"),
        ("unseen", "0", "-"),
    ]
    assert "best at a threshold of 0.7: 0.667, with precision 1.000 and recall 0.500" in page.text_content()


def test_scores_by_size():
    small, large, other = (0, 0, 7, 7), (100, 0, 132, 32), (200, 0, 260, 60)
    labels = [Record("a", (300, 99), (Box("cat", small), Box("cat", large), Box("dog", other)))]
    # The first is under 32 pixels, and counts with the object that it found.
    found = Box("cat", (100, 0, 130, 30), 0.8), Box("dog", (0, 30, 40, 70), 0.9), Box("cat", small, 0.2)
    assert table(page_for(labels, [Record("a", (300, 99), found)], ["cat", "dog"]), "sizes")[1:] == [
        ["under 8", "1", "1.000", "-", "0.000"],
        ["32 to 64", "2", "0.250", "0.500", "0.500"],
    ]


def test_a_close_up_shows_a_speck_of_a_large_picture(tmp_path):
    picture, speck = Image.new("RGB", (3000, 2000)), (2990, 1000, 3000, 1010)
    picture.paste("white", speck)
    picture.save(path := tmp_path / "large.png")
    labels = [Record("large", picture.size, (Box("fly", speck),), path)]
    page = page_for(labels, [Record("large", picture.size, tuple([Box("fly", A, 0.9)] * 9))], ["fly"])
    captions = [it.text_content() for it in page.find_class("close-ups")[0].iter("figcaption")]
    assert captions == ["Missed: fly, at 2990, 1000", *["False: fly, at 0, 0"] * 5]
    source = page.xpath("//img[@alt='Close-up']/@src")[0]
    close_up = np.asarray(Image.open(io.BytesIO(base64.b64decode(source.partition(",")[2]))))
    assert close_up.shape == (176, 176, 3) and close_up[76:100, 144:168].min() > 230 and close_up[120:].max() < 30


def test_confusion_at_the_threshold(page):
    assert table(page, "confusion") == [
        ["", "cat", ODD, "background"],
        ["cat", "1", "1", "1"],
        [ODD, "", "1", ""],
        ["background", "", "", ""],
    ]


def test_worst_images_come_first_with_their_boxes_drawn(page):
    assert [it.text_content() for it in page.iter("h3")] == [f"{ODD} · 1 missed, 1 false", "gone · 1 missed, 0 false"]
    (labels,), (detections,) = (page.xpath(f"//img[@alt='{name}']/@src") for name in ("Labels", "Detections"))
    assert labels != detections
    assert np.asarray(Image.open(io.BytesIO(base64.b64decode(labels.partition(",")[2])))).max() > 200


def test_text_stays_text_and_nothing_is_fetched(page):
    assert [page.findtext(f".//{tag}") for tag in ("title", "h1", "dt", "dd")] == [ODD] * 4
    assert not page.xpath("//script | //link")
    assert [link.partition(";")[0] for _, _, link, _ in page.iterlinks()] == (
        ["data:image/svg+xml"] * 4 + ["data:image/jpeg"] * 4
    )


def test_no_detections_and_no_history():
    page = page_for([Record("a", (64, 32), (Box("cat", A),))], [], ["cat"])
    assert table(page, "confusion")[1] == ["cat", "", "1"]
    assert "No object was found" in page.text_content()
    assert "Training" not in page.text_content()


def test_frames_of_a_video_file_get_vid_scores_and_their_own_pictures(tmp_path):
    clip = Clip(write_video(tmp_path / "a.mp4", 12), range(12))
    boxes = (Box("cat", (70, 40, 90, 60), track=0),)
    labels = [Record(f"a/{at}", (96, 64), boxes, clip.path, "a", at, clip=clip) for at in (2, 11)]
    page = page_for(labels, [Record("a/2", (96, 64), (Box("cat", boxes[0].box, 0.9),))], ["cat"])
    header, _, row = table(page, "scores")
    assert (header[2:6], row[2:6]) == (["vid", "fast", "medium", "slow"], ["0.500", "-", "-", "0.500"])
    (source,) = page.xpath("//img[@alt='Detections']/@src")
    picture = Image.open(io.BytesIO(base64.b64decode(source.partition(",")[2])))
    assert number_of(picture.resize((96, 64))) == 11


def test_no_images():
    assert table(page_for([], [], ["cat"]), "scores")[1][:3] == ["All classes", "0", "-"]


def test_eighty_classes_and_more_than_the_matrix_holds(monkeypatch):
    monkeypatch.setattr(mistakes, "_MOST_CLASSES", 78)
    classes = [f"c{number}" for number in range(80)]
    labels = [Record(name, (64, 32), (Box(name, A),)) for name in classes]
    page = page_for(labels, [Record(name, (64, 32), (Box(name, A, 0.9),)) for name in classes[:-1]], classes)
    assert len(page.xpath("//polygon")) == 80
    assert table(page, "confusion")[0] == ["", *classes[:77], "c79", "background"]
    assert "The 2 classes with the fewest mistakes are not shown" in page.text_content()


def test_the_drawn_curve_is_the_envelope():
    hit_miss_hit = Curve(np.array([0.9, 0.8, 0.7]), np.array([1, 1, 2]), objects=4)
    expected = [(0, 1), (0.25, 1), (0.25, 2 / 3), (0.5, 2 / 3), (0.5, 0)]
    np.testing.assert_allclose(charts.outline(hit_miss_hit), expected)
