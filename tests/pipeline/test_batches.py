import numpy as np
import pytest
import tensorflow as tf
from PIL import Image

from tests.serving.toys import eventually
from tfdet import runtime
from tfdet.config import resolve
from tfdet.core.records import Box, Record
from tfdet.models.structures import IGNORE_REGION, PADDING
from tfdet.pipeline.augment import augment
from tfdet.pipeline.batches import TrainingBatches
from tfdet.pipeline.order import plan_batches

SMALL = {"input.min_size": 64, "input.max_size": 128, "train.batch_size": 2, "train.steps": 8}
EVERYTHING = {"augment.scale": 0.3, "augment.colour": 0.2}


@pytest.fixture(scope="module")
def records(tmp_path_factory):
    """Black pictures, each with one white box."""
    folder, made = tmp_path_factory.mktemp("boxes"), []
    for number, size in enumerate([(90, 60), (60, 90), (120, 70), (80, 80), (200, 150)]):
        box = (5 + number, 10, 30 + number, 42)
        picture = Image.new("RGB", size)
        picture.paste("white", box)
        picture.save(path := folder / f"{number}.{('png', 'tiff', 'bmp')[number % 3]}")
        made.append(Record(path.name, size, (Box("b", box),), path))
    return made


def batches(records, *layers, first_step=0, slots=None):
    made = TrainingBatches(records, ["a", "b"], resolve(SMALL, *layers), slots)
    return list(made.dataset(first_step).as_numpy_iterator())


def same(first, second):
    return all(np.array_equal(a, b) for a, b in zip(tf.nest.flatten(first), tf.nest.flatten(second), strict=True))


def test_boxes_follow_their_objects_through_every_change(records):
    lefts, heights = [], set()
    for batch in batches(records, EVERYTHING):
        for pixels, size, boxes in zip(*batch.images, batch.objects.boxes, strict=True):
            rows, columns = np.nonzero(pixels[: size[0], : size[1], 0] > 128)
            np.testing.assert_allclose(
                boxes[0], [columns.min(), rows.min(), columns.max() + 1, rows.max() + 1], atol=0.8
            )
            lefts.append(boxes[0, 0] / size[1] < 0.2)
            heights.add(min(size))
    assert 3 <= sum(lefts) <= 13 and len(heights) > 4


def test_a_batch_depends_on_seed_and_step_alone(records):
    whole = batches(records, EVERYTHING)
    assert len(whole) == 8
    assert same(whole[5:], batches(records, EVERYTHING, first_step=5))
    assert not same(whole, batches(records, EVERYTHING, {"seed": 1}))
    assert len({tuple(seed) for batch in whole for seed in batch.seeds}) == 16


def test_shares_are_the_rows_of_the_whole_batch_with_its_padding(records):
    layers = EVERYTHING, {"train.batch_size": 3, "model.type": "rdn"}
    shares = zip(*(batches(records, *layers, slots=slots) for slots in (range(1), range(1, 3))), strict=True)
    joined = [tf.nest.map_structure(lambda *rows: np.concatenate(rows), *pair) for pair in shares]
    assert same(joined, batches(records, *layers))


def test_buckets_leave_few_shapes_and_add_only_zeros(records):
    plain, padded = (batches(records, EVERYTHING, {"input.bucket": bucket}) for bucket in (1, 64))
    assert len({batch.images.pixels.shape for batch in plain}) == 8
    for (small, sizes), (large, same_sizes) in zip(
        *([b.images for b in each] for each in (plain, padded)), strict=True
    ):
        height, width = small.shape[1:3]
        assert [height, width] == sizes.max(axis=0).tolist() and np.array_equal(sizes, same_sizes)
        margins = [(0, 0), (0, -height % 64), (0, -width % 64), (0, 0)]
        np.testing.assert_array_equal(large, np.pad(small, margins))


def test_with_augmentation_off_a_picture_is_only_resized(records):
    (batch,) = batches(records[:1], {"augment.flip": False, "input.min_size": 60, "train.steps": 1})
    np.testing.assert_array_equal(batch.images.pixels, [np.asarray(Image.open(records[0].path))] * 2)


@pytest.mark.parametrize(("rule", "difficult_id"), [("ignore", IGNORE_REGION), ("train", 0)])
def test_no_label_is_dropped(records, rule, difficult_id):
    boxes = (
        *[Box("b", (1, 1, 2, 2))] * 298,
        Box("a", (1, 1, 9, 9), difficult=True),
        Box("a", (1, 1, 9, 9), crowd=True),
    )
    pair = [Record("", (90, 60), own, records[0].path) for own in (boxes, ())]
    (batch,) = batches(pair, {"train.steps": 1, "loss.difficult": rule})
    assert sorted(batch.objects.class_ids.tolist()) == [[PADDING] * 300, [*[1] * 298, difficult_id, IGNORE_REGION]]


def test_each_epoch_shows_every_image_in_batches_of_one_shape():
    sizes = [(640, 480)] * 12 + [(480, 640)] * 8 + [(900, 100)] * 4
    first, second = plan_batches(sizes, 4, 12, seed=0).reshape(2, 6, 4)
    assert sorted(first.ravel()) == sorted(second.ravel()) == list(range(24))
    assert all(len({sizes[index] for index in batch}) == 1 for batch in first)
    assert {frozenset(batch) for batch in first} != {frozenset(batch) for batch in second}
    np.testing.assert_array_equal(plan_batches(sizes, 4, 6, seed=0), first)


def test_a_batch_may_be_larger_than_the_data():
    assert np.sort(plan_batches([(4, 3)] * 2, 4, 3, seed=0)).tolist() == [[0, 0, 1, 1]] * 3


@pytest.mark.parametrize("name", ["colour", "sharpness", "equalize"])
def test_each_change_of_pixels_is_seeded_and_stays_in_range(name):
    if name != "colour":
        pytest.importorskip("tensorflow_addons", reason="needs the addons extra")
    settings = resolve({"augment.flip": False, f"augment.{name}": 0.9}).augment
    image = tf.constant(np.random.default_rng(0).integers(60, 200, (30, 40, 3)), tf.float32)
    change = tf.function(
        lambda image: augment(image, tf.zeros([0, 4]), tf.constant([0, 1]), settings)[0], autograph=False
    )
    change = change.get_concrete_function(tf.TensorSpec([None, None, 3]))
    changed = change(image).numpy()
    assert np.abs(changed - image).mean() > 1 and changed.min() >= 0 and changed.max() <= 255
    np.testing.assert_array_equal(change(image), changed)


def test_batches_are_read_ahead_while_sums_are_repeatable(records, monkeypatch):
    made, steps = TrainingBatches(records, ["a", "b"], resolve(SMALL)), set()
    sources = made._sources
    monkeypatch.setattr(made, "_sources", lambda step, slot: steps.add(step) or sources(step, slot))
    with runtime.repeatable():
        feed = runtime.reading_ahead(made.dataset())
        next(feed)
        eventually(lambda: 2 in steps, seconds=30)


def test_training_stretches_16_bits_by_the_setting(tmp_path):
    Image.fromarray(np.tile(np.uint16([7550, 7782]).repeat(32), (64, 1))).save(tmp_path / "a.tif")
    records = [Record("a.tif", (64, 64), (Box("b", (0, 0, 32, 64)),), tmp_path / "a.tif")]
    for stretch, levels in ((True, [0, 255]), (False, [29, 30])):
        (batch,) = batches(
            records, {"input.autocontrast": stretch, "augment.colour": 0, "augment.scale": 0}, first_step=7
        )
        assert np.unique(batch.images.pixels).tolist() == levels
