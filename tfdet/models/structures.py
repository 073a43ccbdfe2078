"""The values that pass between the pipeline, the parts of a detector and the trainer."""

from typing import NamedTuple

import tensorflow as tf

from tfdet.ops.rows import pad_rows

PADDING = -1
"""The class id of a row that is only there to fill the batch."""
IGNORE_REGION = -2
"""The class id of a box that training treats as neither object nor background: a crowd, or a difficult object."""


class Images(NamedTuple):
    pixels: tf.Tensor  # float32 [B, H, W, 3]: RGB from 0 to 255, padded at the bottom and right
    sizes: tf.Tensor  # int32 [B, 2]: each image's own height and width


class Objects(NamedTuple):
    boxes: tf.Tensor  # float32 [B, G, 4]
    class_ids: tf.Tensor  # int32 [B, G]: from 0, or PADDING or IGNORE_REGION


class Batch(NamedTuple):
    images: Images
    objects: Objects
    seeds: tf.Tensor  # int32 [B, 2]: decides which anchors and regions are sampled
    supports: tf.Tensor | tuple[()] = ()  # float32 [B, F, H, W, 3]: local, global and memory frames, in that order


class Regions(NamedTuple):
    boxes: tf.Tensor  # float32 [B, R, 4]
    valid: tf.Tensor  # bool [B, R]


class Found(NamedTuple):
    """Detections, best first, padded with zeros and the class id PADDING."""

    boxes: tf.Tensor  # float32 [B, N, 4]
    scores: tf.Tensor  # float32 [B, N]
    class_ids: tf.Tensor  # int32 [B, N]
    counts: tf.Tensor  # int32 [B]
    features: tf.Tensor | tuple[()] = ()  # float32 [B, N, D]: each one's `appearance`, from an R-CNN

    @classmethod
    def padded(cls, boxes: tf.Tensor, scores: tf.Tensor, class_ids: tf.Tensor, rows: int | tf.Tensor) -> "Found":
        """Of one image."""
        return cls(pad_rows(boxes, rows), pad_rows(scores, rows), pad_rows(class_ids, rows, PADDING), tf.size(scores))


FOUND_DTYPES = Found(tf.float32, tf.float32, tf.int32, tf.int32)
WITH_FEATURES = FOUND_DTYPES._replace(features=tf.float32)

Losses = dict[str, tf.Tensor]
"""float32 scalars by name. Training lowers their sum."""
