"""Tiled detection from a run, a Keras model and an export, with a detector whose answers are known."""

import io
import json

import numpy as np
import pytest
import tensorflow as tf
from PIL import Image

import tfdet
from tests.export.test_server_loader import PYTHON, load
from tests.tiny_owlvit import write_folder
from tfdet.config import resolve
from tfdet.export import publish
from tfdet.metrics.overlap import iou
from tfdet.models.detector import DetectionModel
from tfdet.models.selection import Selector
from tfdet.ops.rows import indices_of, with_batch
from tfdet.pipeline.inference import Inference
from tfdet.runs.exports import read_description

TILE, SHADES = 64, np.arange(1, 25) * 10


class Blocks(DetectionModel):
    """Finds the visible part of the block of each shade of red, if the network sees it 3 pixels across or more.

    The red is a share of the green, which marks a block, so that blurring an edge changes no shade.
    """

    def detect(self, images):
        red, green, _ = tf.unstack(images.pixels[0], 3, axis=-1)
        masks = (tf.abs(255 * red - SHADES[:, None, None] * green) < green) & (green > 127)
        lines = [tf.reduce_any(masks, axis) for axis in (1, 2)]
        starts = tf.stack([tf.argmax(line, 1, tf.int32) for line in lines], axis=1)
        sides = tf.stack([tf.math.count_nonzero(line, 1, dtype=tf.int32) for line in lines], axis=1)
        rows = indices_of(tf.reduce_min(sides, axis=1) >= 3)
        boxes = tf.cast(tf.gather(tf.concat([starts, starts + sides], axis=1), rows), tf.float32)
        scores = 0.95 - tf.cast(rows, tf.float32) / 100
        # An export is checked with no floor, on pictures that have no blocks.
        faint = tf.cast(self.score_floor <= 0, tf.int32)
        found = [
            tf.concat([real, tf.constant(more)[:faint]], axis=0)
            for real, more in ((boxes, [[9.0, 9, 12, 12]]), (scores, [0.01]), (rows % 2, [0]))
        ]
        return with_batch(Selector(1.0, 0, self.settings.detect.max_detections)(*found, 0))


class BlocksRun:
    path, classes, category_ids, threshold, settings = "blocks", ("even", "odd"), None, 0.5, resolve()

    def inference(self, overrides=None):
        settings = resolve({"input": {"min_size": TILE, "max_size": TILE, "tile": TILE}}, overrides or {})
        return Inference(Blocks(settings, self.classes))


def picture(size, boxes):
    image = Image.new("RGB", size)
    for shade, box in zip(SHADES, boxes, strict=False):
        image.paste((shade, 255, 0), tuple(box))
    return image


def scattered(seed):
    """A picture with blocks of 4 to 90 pixels, one in each cell of a grid that has nothing to do with the tiles'."""
    random, cell = np.random.default_rng(seed), 97
    grid = random.integers(1, 5, 2)
    sides = np.exp(random.uniform(np.log(4), np.log(90), (grid.prod(), 2))).astype(int)
    starts = np.indices(grid).reshape(2, -1).T * cell + random.integers(0, cell - sides)
    boxes = np.hstack([starts, starts + sides])
    return picture(tuple(grid * cell), boxes), boxes


@pytest.fixture(scope="module")
def detector():
    return tfdet.Detector(BlocksRun().inference())


@pytest.fixture(scope="module")
def export(tmp_path_factory):
    settings = {"detect.max_merged": 16, "input.max_pixels": 200_000}
    return publish(BlocksRun(), tmp_path_factory.mktemp("tiles") / "blocks", settings)


@pytest.mark.parametrize("seed", range(25))
def test_every_object_comes_out_once_and_whole(detector, seed):
    image, boxes = scattered(seed)
    (found,) = detector.detect(image)
    assert found.class_ids.tolist() == [number % 2 for number in range(len(boxes))]
    is_small = (boxes[:, 2:] - boxes[:, :2]).max(axis=1) < 0.4 * TILE
    np.testing.assert_array_equal(found.boxes[is_small], boxes[is_small])
    assert np.abs(found.boxes - boxes).max() <= max(image.size) / TILE  # a pixel of the coarsest level


def test_an_object_of_many_tiles_is_found_whole_beside_a_small_one(detector):
    """A sliver of a corner may stay too, where the coarse box is off by as much as the sliver is wide."""
    boxes = np.array([(100, 50, 800, 600), (900, 10, 905, 15)], float)
    (found,) = detector.detect(picture((1000, 700), boxes.astype(int)))
    overlaps = iou(found.boxes.astype(float)[:, None], boxes)
    assert (overlaps > 0.9).sum(axis=0).tolist() == [1, 1] and len(found) <= 3 and overlaps[:, 0].sum() < 1


def test_a_picture_smaller_than_a_tile_keeps_its_scale(detector):
    """Enlarged to fill the input, the second block would be large enough to find."""
    (found,) = detector.detect(picture((16, 12), [(1, 1, 6, 5), (10, 1, 12, 3)]))
    assert found.boxes.tolist() == [[1, 1, 6, 5]]


def test_the_keras_model_and_the_export_find_what_the_run_does(detector, export):
    exported = tfdet.load(export)
    for image in (scattered(3)[0], scattered(4)[0], picture((200, 9), [])):
        (expected,), (found,), outputs = (
            detector.detect(image),
            exported.detect(image),
            detector.model(np.array([image])),
        )
        np.testing.assert_allclose(found.boxes, expected.boxes, atol=1e-3)
        np.testing.assert_allclose(outputs["boxes"][0, : outputs["num_detections"][0]], expected.boxes, atol=1e-3)
    description = read_description(export)
    assert [description[key] for key in ("tile", "max_detections", "max_tile_detections")] == [TILE, 16, 100]


@pytest.mark.skipif(not PYTHON, reason="needs TFDET_SERVER_PYTHON")
def test_the_servers_tensorflow_tiles_too(detector, export, tmp_path, assert_same):
    scattered(3)[0].save(path := tmp_path / "large.png")
    done = load(export, tmp_path / "reply.json", path)
    assert done.returncode == 0, done.stderr
    (reply,) = json.loads((tmp_path / "reply.json").read_bytes())["images"]
    assert_same(reply, detector._backend.predict([path.read_bytes()]))


def test_each_limit_is_reported_and_a_run_has_none_for_the_whole_picture(export, capsys):
    spread = picture((600, 40), [(25 * n, 10, 25 * n + 8, 18) for n in range(20)])
    packed = picture((200, 40), [(8 * n, 10, 8 * n + 6, 18) for n in range(5)])
    run = tfdet.Detector(BlocksRun().inference({"detect.max_merged": 16, "detect.max_detections": 4}))
    assert len(run.detect(spread)[0]) == 20 and not capsys.readouterr().err
    assert len(run.detect(packed)[0]) == 4
    assert "A tile reached the limit of 4 objects. Raise detect.max_detections" in capsys.readouterr().err
    assert len(tfdet.load(export).detect(spread)[0]) == 16
    assert "An image reached the limit of 16 objects. Raise detect.max_merged" in capsys.readouterr().err


def test_the_count_in_a_tile_follows_the_models_threshold():
    inference, file = BlocksRun().inference(), io.BytesIO()
    picture((200, 40), [(8 * n, 10, 8 * n + 6, 18) for n in range(5)]).save(file, "PNG")
    for inference.model.threshold, objects in ((0.5, 5), (0.935, 2)):
        assert inference.predict([file.getvalue()])["busiest_tile"].tolist() == [objects]


def test_an_export_keeps_to_the_pixels_that_it_was_given(export):
    with pytest.raises(tfdet.Error, match="501 x 400 pixels. It must have from 1 to 200,000"):
        tfdet.load(export).detect(Image.new("RGB", (501, 400)))


def test_a_run_takes_a_picture_past_a_servers_limit():
    image, file = Image.new("P", (8200, 8000)), io.BytesIO()
    image.putpalette([0, 0, 0, 10, 255, 0])
    image.paste(1, (4000, 2000, 8200, 8000))
    image.save(file, "PNG", compress_level=1)
    found = BlocksRun().inference({"input.tile": 0}).predict([file.getvalue()])
    assert np.abs(found["boxes"][0, 0] - [4000, 2000, 8200, 8000]).max() < 2 * 8200 / TILE


def test_a_far_larger_picture_is_warned_of_once_unless_it_is_tiled(tiny_run, tiny_export, capsys):
    usual, large = Image.new("RGB", (256, 192)), Image.new("RGB", (700, 400))
    for model in (tiny_run, tiny_export):
        detector = tfdet.load(model)
        for image, warnings in ((usual, 0), (large, 1), (large, 0)):
            detector.detect(image)
            assert capsys.readouterr().err.count("input.tile=auto") == warnings
    tiled = tfdet.load(tiny_run, settings={"input.tile": "auto"})
    (found,) = tiled.detect(large.resize((2000, 150)), threshold=0)
    assert "input.tile" not in capsys.readouterr().err
    assert tiled.model.settings.input.tile_side == 96 and len(found) > tiled.model.settings.detect.max_detections


def test_owlvit_takes_tiles_and_stretches_no_small_picture(tmp_path):
    settings = {"input.tile": "auto", "detect.score_floor": 0, "precision": "float32"}
    detector = tfdet.load(write_folder(tmp_path / "owl"), classes=["cat"], settings=settings)
    pixels = np.random.default_rng(0).integers(0, 256, (40, 64, 3), np.uint8)
    padded = np.pad(pixels, [(0, 24), (0, 0), (0, 0)], constant_values=128)
    small, square, wide = detector.detect([pixels, padded, np.tile(padded, (1, 4, 1))], threshold=0)
    best = square[square.boxes[:, 3] < 40].boxes[0]
    assert np.abs(small.boxes - best).max(axis=1).min() < 1e-3
    assert len(wide) > 2 * len(square) and wide.boxes[:, 0].max() > 3 * 64
