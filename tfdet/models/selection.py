"""The last step of every detector: from scored boxes to an image's detections."""

import tensorflow as tf

from tfdet.models.structures import PADDING, Found
from tfdet.ops.boxes import sides
from tfdet.ops.nms import nms_in_blocks
from tfdet.ops.rows import indices_of, pad_rows

_MIN_SIDE = 1e-2


def select_detections(
    boxes: tf.Tensor, scores: tf.Tensor, class_ids: tf.Tensor, *, nms_iou: float, max_detections: int
) -> Found:
    """One image's boxes [N, 4], scores [N] and class_ids [N] -> the best, without duplicates within a class."""
    nonempty = indices_of(tf.reduce_all(sides(boxes) >= _MIN_SIDE, axis=1))
    boxes, scores, class_ids = (tf.gather(part, nonempty) for part in (boxes, scores, class_ids))
    kept = nms_in_blocks(boxes, scores, class_ids, nms_iou, max_detections)
    return Found(
        pad_rows(tf.gather(boxes, kept), max_detections),
        pad_rows(tf.gather(scores, kept), max_detections),
        pad_rows(tf.gather(class_ids, kept), max_detections, PADDING),
        tf.size(kept),
    )
