import numpy as np
import pytest
from PIL import Image

from tests.pipeline.test_batches import batches, same
from tfdet.config import resolve
from tfdet.core.array_store import ArrayStore
from tfdet.core.records import Box, Record
from tfdet.models.structures import IGNORE_REGION
from tfdet.pipeline import pictures
from tfdet.pipeline.layout import Placement, cells, place
from tfdet.pipeline.mosaic import Composer

COMPOSED = {"augment.zoom": 0.5, "augment.mosaic": 0.5, "train.steps": 16}
COLOURS = {"a": (255, 0, 0), "b": (0, 0, 255)}


@pytest.fixture(scope="module")
def records(tmp_path_factory):
    """Black pictures, each with one box in its class's colour. The last is large enough to be kept reduced."""
    folder, made = tmp_path_factory.mktemp("boxes"), []
    for number, (width, height) in enumerate([(90, 60), (60, 90), (120, 70), (80, 80), (1003, 757)]):
        label, box = "ab"[number % 2], (width // 5, height // 2, width // 2, height * 4 // 5)
        picture = Image.new("RGB", (width, height))
        picture.paste(COLOURS[label], box)
        picture.save(path := folder / f"{number}.png")
        made.append(Record(path.name, picture.size, (Box(label, box),), path))
    return made


def test_boxes_cover_their_objects_and_nothing_else(records):
    counts, shapes = set(), set()
    for batch in batches(records, COMPOSED, {"model.type": "rdn"}):
        shapes.add(batch.images.pixels.shape[1:3])
        for pixels, supports, boxes, class_ids in zip(batch.images.pixels, batch.supports, *batch.objects, strict=True):
            assert (supports == pixels).all()
            counts.add(sum(class_ids >= 0))
            left = pixels.copy()
            for box, class_id in zip(boxes[class_ids >= 0], class_ids[class_ids >= 0], strict=True):
                (x0, y0), (x1, y1) = np.floor(box[:2]).astype(int), np.ceil(box[2:]).astype(int)
                assert pixels[y0 + 2 : y1 - 2, x0 + 2 : x1 - 2, 2 * class_id].min() > 200
                left[y0:y1, x0:x1] = 0
            assert left.max() < 140
    assert counts == {1, 4} and all(side % 32 == 0 for shape in shapes for side in shape)


def test_a_batch_depends_neither_on_earlier_ones_nor_on_what_is_cached(records, monkeypatch):
    opened, open_upright = [], pictures.open_upright
    monkeypatch.setattr(pictures, "open_upright", lambda path, *rest: opened.append(path) or open_upright(path, *rest))
    whole = batches(records, COMPOSED)
    assert len(opened) < 3 * len(records)  # Threads may race for a file's first reading.
    monkeypatch.setattr(pictures, "ArrayStore", lambda _: ArrayStore(0))
    assert same(whole[5:], batches(records, COMPOSED, {"train.steps": 20}, first_step=5)[:-4])
    assert len(opened) > 10 * len(records)


@pytest.mark.parametrize("seed", range(20))
def test_a_cell_is_filled_as_far_as_possible_and_shows_its_object(seed):
    random = np.random.default_rng(seed)
    frame, size = random.integers(32, 400, 2), random.integers(1, 900, 2)
    parts = cells(frame, 4, random)
    assert sum((cell[2:] - cell[:2]).prod() for cell in parts) == frame.prod()
    for cell in parts:
        focus = np.sort(random.uniform(0, size, (2, 2)), axis=0).ravel()
        placed, room = place(size, 0.5, 0.4, cell, focus, random), cell[2:] - cell[:2]
        np.testing.assert_allclose(placed.cell[2:] - placed.cell[:2], np.minimum(room, size * placed.scale))
        assert (placed.source > -1e-6).all() and (placed.source[2:] < size + 1e-6).all()
        seen = (np.minimum(focus[2:], placed.source[2:]) - np.maximum(focus[:2], placed.source[:2])) * placed.scale
        np.testing.assert_allclose(seen, np.minimum(room, (focus[2:] - focus[:2]) * placed.scale), atol=1)


def test_an_object_that_is_mostly_cut_off_is_neither_object_nor_background():
    placed = Placement(np.array([2, 2]), np.array([-100, 0]), np.array([0, 0, 50, 50]))
    boxes = np.array([[left, 0, left + 10, 10] for left in (50, 46, 43, 40.5, 20, 40.5)])
    cut, class_ids = placed.objects(boxes, np.array([0, 1, 2, 3, 4, IGNORE_REGION]))
    assert cut[:, 2].tolist() == [20, 12, 6, 1] and class_ids.tolist() == [0, 1, IGNORE_REGION, IGNORE_REGION]


def test_a_rare_class_gets_more_than_its_share_of_cells():
    records = [Record("", (9, 9), (Box("common" if number else "rare", (0, 0, 5, 5)),)) for number in range(200)]
    composer = Composer(records, ["common", "rare"], resolve({"augment.mosaic": 1}))
    others = [index for step in range(500) for index in composer.others(step, 0)]
    assert len(others) == 1500 and others.count(0) / 1500 == pytest.approx(10 / 209, abs=0.015)


@pytest.mark.parametrize("size", [(1, 1), (3000, 2), (2, 900)])
def test_pictures_of_awkward_sizes_can_be_composed(records, tmp_path, size):
    Image.new("L", size, 255).save(path := tmp_path / "awkward.png")
    awkward = [Record("", size, boxes, path) for boxes in ((), (Box("a", (0, 0, 1, 1)),), (Box("b", (0, 0, *size)),))]
    for batch in batches([*awkward, records[0]], COMPOSED):
        boxes = batch.objects.boxes[batch.objects.class_ids >= 0]
        assert (boxes[:, 2:] > boxes[:, :2]).all() and (boxes[:, 2:] <= batch.images.pixels.shape[2:0:-1]).all()
