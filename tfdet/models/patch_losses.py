"""The losses of a detector whose every patch gives one box and a logit for each class. B batch, P patches, G objects.

Each object goes to the patch that fits it best already, as in TOOD (Feng et al., 2021). Unlike the one-to-one matching
of OWL-ViT's paper, that needs no solver. That score's target is the box's IoU, so that the best box is ranked first.
"""

from collections.abc import Callable

import tensorflow as tf

from tfdet.models.structures import IGNORE_REGION, Losses, Objects
from tfdet.ops import boxes as box_ops
from tfdet.ops.matching import BACKGROUND, IGNORED, ignore_inside
from tfdet.ops.rows import per_image

_BOX_WEIGHT = 2.0


def patch_losses(logits: tf.Tensor, boxes_of: Callable[[tf.Tensor | None], tf.Tensor], objects: Objects) -> Losses:
    """logits [B, P, C]. `boxes_of` gives the boxes of some patches [B, N], or of all, as fractions of the image."""
    chosen, ignored = per_image(_match, (boxes_of(None), logits, objects), (tf.int32, tf.bool))
    wanted, class_ids = objects
    # Few patches need a gradient for their boxes, so theirs are worked out again.
    boxes, real = boxes_of(chosen), tf.cast(class_ids >= 0, tf.float32)
    iou, giou = box_ops.iou_and_giou(boxes, wanted)
    images = tf.broadcast_to(tf.range(tf.shape(logits)[0])[:, None], tf.shape(chosen))
    places = tf.stack([images, chosen, tf.maximum(class_ids, 0)], axis=-1)
    targets = tf.stop_gradient(tf.tensor_scatter_nd_max(tf.zeros_like(logits), places, iou * real))
    counted = tf.cast(~ignored | tf.reduce_any(targets > 0, axis=-1), tf.float32)
    # The quality focal loss of Li et al. (2020).
    focal = tf.nn.sigmoid_cross_entropy_with_logits(targets, logits) * tf.square(tf.sigmoid(logits) - targets)
    distance = tf.reduce_sum(tf.abs(boxes - wanted), axis=-1) + 1 - giou
    count = tf.maximum(tf.reduce_sum(real, axis=1), 1)
    return {
        "class": tf.reduce_mean(tf.reduce_sum(focal * counted[..., None], axis=[1, 2]) / count),
        "box": _BOX_WEIGHT * tf.reduce_mean(tf.reduce_sum(distance * real, axis=1) / count),
    }


def _match(boxes: tf.Tensor, logits: tf.Tensor, objects: Objects) -> tuple[tf.Tensor, tf.Tensor]:
    """For one image: each object's patch, and whether each patch's box lies in a region to ignore."""
    scores = tf.transpose(tf.sigmoid(tf.gather(logits, tf.maximum(objects.class_ids, 0), axis=1)))
    iou, giou = box_ops.iou_and_giou(objects.boxes[:, None], boxes[None])
    # An object that no box touches goes to the nearest. It shares a patch only if it has none that suits it most.
    fit = tf.where(objects.class_ids[:, None] >= 0, tf.where(iou > 0, iou**3 * tf.sqrt(scores), giou), -1.0)
    fit = tf.where(fit >= tf.reduce_max(fit, axis=0), fit, fit - 2)
    regions = tf.boolean_mask(objects.boxes, tf.equal(objects.class_ids, IGNORE_REGION))
    matches = ignore_inside(tf.fill(tf.shape(boxes)[:1], BACKGROUND), boxes, regions)
    return tf.argmax(fit, axis=1, output_type=tf.int32), tf.equal(matches, IGNORED)
