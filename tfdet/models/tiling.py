"""Detecting in a picture one tile at a time, for `input.tile`."""

from typing import TYPE_CHECKING, Any, NamedTuple

import tensorflow as tf

from tfdet.models.merging import SIGHTINGS_SPEC, Sightings, merge
from tfdet.models.sizing import tile_input, to_original
from tfdet.models.structures import Found
from tfdet.ops.boxes import sides
from tfdet.ops.rows import without_batch
from tfdet.ops.tiles import Tiles, tiles_of

if TYPE_CHECKING:
    from tfdet.models.detector import DetectionModel

# Much of a small tile's work keeps only one core busy. They are still merged in order.
TILES_AT_ONCE = 2


class Tiled(NamedTuple):
    """What one tile has found, or several."""

    sightings: Sightings
    busiest: tf.Tensor  # int32 []: the most detections in one tile that reach the suggested threshold

    def best(self, most: int | tf.Tensor) -> Found:
        scores, rows = tf.math.top_k(self.sightings.scores, tf.minimum(most, tf.size(self.sightings.scores)))
        boxes, _, class_ids, _ = self.sightings.at(rows)
        return Found.padded(boxes, scores, class_ids, most)

    def joined(self, later: "Tiled") -> "Tiled":
        return Tiled(merge(self.sightings, later.sightings), tf.maximum(self.busiest, later.busiest))


TILED_SPEC = Tiled(SIGHTINGS_SPEC, tf.TensorSpec([], tf.int32))
TILE_SPEC = Tiles(tf.TensorSpec([4], tf.int32), *map(tf.TensorSpec, ([], [4], [4], [])))


def nothing_yet() -> Tiled:
    return tf.nest.map_structure(lambda spec: tf.zeros([length or 0 for length in spec.shape], spec.dtype), TILED_SPEC)


def detect_tiles(model: "DetectionModel", original: tf.Tensor) -> Tiled:
    """One picture [H, W, 3] -> its objects, in its own pixels."""
    tiles = tiles_of(tf.shape(original)[:2], model.settings.input.tile_side)

    def step(index: tf.Tensor, before: Tiled) -> tuple[tf.Tensor, Tiled]:
        tile = Tiles(*(part[index] for part in tiles))
        return index + 1, before.joined(detect_tile(model, tile, cut(original, tile), model.threshold))

    return tf.while_loop(
        lambda index, _: index < tf.size(tiles.side),
        tf.autograph.experimental.do_not_convert(step),
        (0, nothing_yet()),
        shape_invariants=(tf.TensorShape([]), tf.nest.map_structure(lambda spec: spec.shape, TILED_SPEC)),
        parallel_iterations=TILES_AT_ONCE,
    )[1]


def cut(original: Any, tile: Tiles) -> Any:
    """The tile's pixels, from a tensor or an array."""
    return original[tile.window[1] : tile.window[3], tile.window[0] : tile.window[2]]


def detect_tile(model: "DetectionModel", tile: Tiles, pixels: tf.Tensor, threshold: float | tf.Tensor) -> Tiled:
    images = tile_input(pixels, model.settings.input, tile.side)
    found = to_original(without_batch(model.detect(images)), images.sizes[0], tf.shape(pixels)[:2])
    boxes, is_real = found.boxes + tf.cast(tf.tile(tile.window[:2], [2]), tf.float32), found.class_ids >= 0
    centres = (boxes[:, :2] + boxes[:, 2:]) / 2
    is_own = tf.reduce_all((centres >= tile.core[:2]) & (centres <= tile.core[2:]), axis=1)
    is_own &= tf.reduce_max(sides(boxes), axis=1) > tile.least
    new = Sightings(boxes, found.scores, found.class_ids, tf.broadcast_to(tile.seen, tf.shape(boxes)))
    confident = tf.math.count_nonzero(is_real & (found.scores >= threshold), dtype=tf.int32)
    return Tiled(new.where(is_real & is_own), confident)
