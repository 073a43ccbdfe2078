import numpy as np
import pytest
import tensorflow as tf
from PIL import Image

from tests.pipeline.test_batches import batches
from tfdet.config.inputs import AugmentSettings
from tfdet.core.records import Box, Record
from tfdet.models.structures import IGNORE_REGION
from tfdet.pipeline import pictures
from tfdet.pipeline.augment import augment

CROPS = {"input.tile": 128, "input.min_size": 64, "train.steps": 30, "augment.scale": 0}


def record(folder, size, *boxes):
    picture = Image.new("RGB", size)
    for box in boxes:
        picture.paste((255, 0, 0), box)
    picture.save(path := folder / "large.png")
    return Record(path.name, size, tuple(Box("a", box) for box in boxes), path)


def frames(data, *settings):
    for batch in batches([data], CROPS, *settings):
        yield from zip(batch.images.pixels, *batch.objects, strict=True)


def test_most_crops_show_an_object_at_the_tiles_scale_and_the_file_is_decoded_once(tmp_path, monkeypatch):
    opened, open_upright = [], pictures.open_upright
    monkeypatch.setattr(pictures, "open_upright", lambda path, *rest: opened.append(path) or open_upright(path, *rest))
    shown = []
    for pixels, boxes, class_ids in frames(record(tmp_path, (2000, 1500), (700, 900, 720, 916))):
        assert pixels.shape == (64, 64, 3)
        shown.append((class_ids == 0).any())
        for x0, y0, x1, y1 in boxes[class_ids == 0].astype(int):
            assert (x1 - x0, y1 - y0) == (10, 8) and pixels[y0 + 1 : y1 - 1, x0 + 1 : x1 - 1, 0].min() == 255
    assert 0.5 < np.mean(shown) < 0.9
    assert len(opened) <= 8 < len(shown)  # Threads may race for the first reading.


def test_a_whole_picture_past_the_graphs_limit_is_only_resized(tmp_path, monkeypatch):
    data, whole = record(tmp_path, (256, 128), (40, 40, 80, 72)), {"input.tile": 0, "input.max_size": 128}
    expected = next(frames(data, whole, {"train.steps": 1}))
    monkeypatch.setattr("tfdet.pipeline.batches.USUAL_PIXELS", 256 * 128 - 1)
    for found, wanted in zip(next(frames(data, whole, {"train.steps": 1})), expected, strict=True):
        np.testing.assert_array_equal(found, wanted)


def test_a_picture_smaller_than_a_crop_keeps_the_scale(tmp_path):
    pixels, boxes, _ = next(frames(record(tmp_path, (64, 128), (20, 20, 40, 36))))
    assert pixels.shape == (64, 32, 3) and (boxes[0, 2:] - boxes[0, :2]).tolist() == [10, 8]


def test_an_object_larger_than_a_crop_is_shown_whole_on_a_coarser_level_where_small_ones_do_not_count(tmp_path):
    data = record(tmp_path, (1024, 1024), (300, 300, 700, 700), (280, 280, 296, 296))
    whole = [
        (boxes, class_ids)
        for _, boxes, class_ids in frames(data)
        if len(boxes) and boxes[0, 2] - boxes[0, 0] == pytest.approx(50) and class_ids[0] == 0
    ]
    assert whole and {tuple(class_ids[1:]) for _, class_ids in whole} & {(IGNORE_REGION,)}
    assert all(0 not in class_ids[1:] for _, class_ids in whole)


def test_a_tint_changes_a_greys_hue_and_not_its_brightness():
    grey, settings = tf.fill([2, 2, 3], 100.0), AugmentSettings(tint=0.3)
    colours = np.array([augment(grey, tf.zeros([0, 4]), [seed, 0], settings)[0][0, 0] for seed in range(20)])
    np.testing.assert_allclose(colours.mean(axis=1), 100, rtol=1e-5)
    assert colours.std(axis=0).min() > 8 and colours.min() > 60
