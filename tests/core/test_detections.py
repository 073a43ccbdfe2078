import io
import json
import pickle
import sys
import tracemalloc
from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pytest
from PIL import Image

import tfdet
from tests.videos import ImageSquares, VideoSquares, picture, write_video
from tfdet.core import image_source
from tfdet.draw import class_colour

FOUND = tfdet.Detections(
    boxes=np.float32([[10, 40, 50, 90], [60, 40, 90, 80], [1, 2, 3, 4]]),
    scores=np.float32([0.75, 0.5, 0.25]),
    class_ids=np.int32([2, 0, 2]),
    labels=("fox", "cat", "fox"),
    size=(200, 100),
)
LINKED = replace(FOUND, tracks=np.int32([7, -1, 3]))


def test_a_number_gives_what_iterating_does():
    assert [LINKED[0], LINKED[np.int64(1)], LINKED[-1]] == list(LINKED)
    for index in (3, "fox", [True], FOUND.labels == "fox"):
        with pytest.raises(IndexError):
            FOUND[index]


@pytest.mark.parametrize(
    ("index", "rows"),
    [
        (slice(2), [0, 1]),
        (slice(None, None, -1), [2, 1, 0]),
        ([2, 0], [2, 0]),
        (FOUND.class_ids == 2, [0, 2]),
        ([], []),
    ],
)
def test_slices_lists_and_masks_give_detections(index, rows):
    part = LINKED[index]
    assert list(part) == [list(LINKED)[row] for row in rows]
    assert part.class_ids.tolist() == FOUND.class_ids[rows].tolist()
    assert (part.size, part.boxes.shape) == ((200, 100), (len(rows), 4))


def test_a_threshold_applies_in_any_order():
    assert FOUND[::-1].above(0.5).labels == ("cat", "fox")


def test_a_dict_and_a_frame():
    assert json.loads(json.dumps(LINKED[:1].to_dict())) == {
        "boxes": [[10, 40, 50, 90]],
        "scores": [0.75],
        "class_ids": [2],
        "labels": ["fox"],
        "size": [200, 100],
        "tracks": [7],
    }
    pytest.importorskip("pandas")
    row = {"label": "fox", "class_id": 2, "score": 0.75, "x0": 10, "y0": 40, "x1": 50, "y1": 90}
    assert LINKED.to_pandas().to_dict("records")[0] == row | {"track": 7}
    assert list(FOUND[:0].to_pandas().columns) == list(row)


def test_supervision_is_needed_only_when_it_is_asked_for(monkeypatch):
    monkeypatch.setitem(sys.modules, "supervision", SimpleNamespace(Detections=dict))
    expected = {"xyxy": FOUND.boxes, "confidence": FOUND.scores, "class_id": [2, 0, 2], "tracker_id": [7, -1, 3]}
    np.testing.assert_equal(LINKED.to_supervision(), expected | {"data": {"class_name": ["fox", "cat", "fox"]}})
    monkeypatch.setitem(sys.modules, "supervision", None)
    with pytest.raises(tfdet.Error, match="pip install supervision"):
        FOUND.to_supervision()


@pytest.mark.parametrize("scale", [1, 2])
def test_boxes_are_drawn_on_a_copy_in_their_classes_colours(scale):
    pixels = np.zeros((100 * scale, 200 * scale, 3), np.uint8)
    drawn = FOUND[:1].draw(pixels)
    assert drawn.getpixel((10 * scale, 70 * scale)) == class_colour("fox", ["cat", "dog", "fox"])
    assert drawn.getpixel((30 * scale, 70 * scale)) == (0, 0, 0) and not pixels.any()


def test_without_an_image_a_notebook_shows_text():
    assert (FOUND._repr_png_(), repr(FOUND)) == (None, "<Detections in 200x100: 2 fox, 1 cat>")
    with pytest.raises(tfdet.Error, match=r"found\.draw\(image\)"):
        FOUND.draw()


def test_a_result_finds_its_image_again(tmp_path):
    Image.fromarray(picture(3)).save(tmp_path / "a.png")
    reused = picture(3)
    results = tfdet.Detector(ImageSquares()).detect([tmp_path / "a.png", reused])
    reused[:] = 0
    for found in results:
        expected = found.draw(picture(3))
        assert found[:1].draw() == pickle.loads(pickle.dumps(found)).draw() == expected
        np.testing.assert_array_equal(Image.open(io.BytesIO(found._repr_png_())), expected)


@pytest.mark.parametrize("options", [{}, {"link": True}, {"online": True}])
def test_a_frames_result_finds_its_frame_again(tmp_path, options):
    found = tfdet.Detector(VideoSquares()).detect_video(write_video(tmp_path / "a.mp4"), **options)[9]
    np.testing.assert_array_equal(np.asarray(found[:0].draw())[..., 0] > 128, picture(9)[..., 0] > 128)


def test_results_hold_no_pixels(monkeypatch):
    monkeypatch.setattr(image_source, "CACHE_BYTES", 500_000)
    detector = tfdet.Detector(backend := ImageSquares())
    detector.detect(picture(0))
    tracemalloc.start()
    results = [found for _ in range(30) for found in detector.detect(picture(0, (320, 240)))]
    results += detector.detect_video(picture(0, (320, 240)) for _ in range(30))
    backend.files.clear()
    held, _ = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert held < 1_000_000  # The 60 images have 14 MB.
    assert results[29]._repr_png_() and not results[0]._repr_png_()
