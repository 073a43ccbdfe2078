"""The last step of every detector: from scored boxes to an image's detections."""

from dataclasses import dataclass
from typing import Self

import tensorflow as tf

from tfdet.config.detection import DetectSettings
from tfdet.models.structures import Found
from tfdet.ops.boxes import sides
from tfdet.ops.nms import nms_in_blocks, soft_nms
from tfdet.ops.rows import indices_of

_MIN_SIDE = 1e-2
# Soft-NMS looks at this many boxes for each that it may keep.
_SOFT_CANDIDATES = 4


@dataclass(frozen=True)
class Selector:
    nms_iou: float
    soft_nms: float
    max_detections: int

    @classmethod
    def from_settings(cls, detect: DetectSettings) -> Self:
        return cls(detect.nms_iou, detect.soft_nms, detect.max_detections)

    def __call__(self, boxes: tf.Tensor, scores: tf.Tensor, class_ids: tf.Tensor, floor: tf.Tensor | float) -> Found:
        """One image's boxes [N, 4], scores [N] and class_ids [N] -> the best, without duplicates within a class.

        The scores are above `floor`, and one that Soft-NMS lowers must stay so.
        """
        most = self.max_detections

        def only(rows: tf.Tensor) -> list[tf.Tensor]:
            return [tf.gather(part, rows) for part in (boxes, scores, class_ids)]

        boxes, scores, class_ids = only(indices_of(tf.reduce_all(sides(boxes) >= _MIN_SIDE, axis=1)))
        keep = most * (_SOFT_CANDIDATES if self.soft_nms else 1)
        boxes, scores, class_ids = only(nms_in_blocks(boxes, scores, class_ids, self.nms_iou, keep))
        if self.soft_nms:
            kept, lowered = soft_nms(boxes, scores, class_ids, self.soft_nms, floor, most)
            boxes, scores, class_ids = tf.gather(boxes, kept), lowered, tf.gather(class_ids, kept)
        return Found.padded(boxes, scores, class_ids, most)
