"""The region proposal network of Ren et al. (2015), over one level or several."""

from collections.abc import Sequence
from typing import NamedTuple

import tensorflow as tf

from tfdet.core.geometry import AnchorStyle, first_cell_anchors
from tfdet.models.convolutions import Conv, conv3x3
from tfdet.models.layers import Part
from tfdet.models.structures import Batch, Objects, Regions
from tfdet.models.targets import SAMPLE_DTYPES, BoxLoss, Samples, TargetAssigner
from tfdet.ops import boxes as box_ops
from tfdet.ops.anchors import anchor_grid
from tfdet.ops.nms import nms
from tfdet.ops.rows import indices_of, pad_rows, per_image, shape_of

CODE_WEIGHTS = (1.0, 1.0, 1.0, 1.0)
_MIN_SIDE = 1e-3


class TopK(NamedTuple):
    pre_nms_top_k: int  # per level
    post_nms_top_k: int  # per image


class RPNOutput(NamedTuple):
    """What the RPN says about one map."""

    logits: tf.Tensor  # float32 [B, A]
    deltas: tf.Tensor  # float32 [B, A, 4]
    anchors: tf.Tensor  # float32 [A, 4]


class RPN(Part):
    def __init__(
        self,
        inputs: int,
        hidden: int,
        *,
        strides: Sequence[int],
        sizes: Sequence[float],
        ratios: Sequence[float],
        style: AnchorStyle,
        nms_iou: float,
        inclusive: bool,
        ignore_border: bool,
        winograd: bool,
        assigner: TargetAssigner,
        box_loss: BoxLoss,
    ) -> None:
        super().__init__("rpn")
        self.strides, self.style, self.nms_iou = tuple(strides), style, nms_iou
        self.assigner, self.box_loss = assigner, box_loss
        self.inclusive, self.ignore_border = inclusive, ignore_border
        self.first_cells = tuple(first_cell_anchors(sizes, ratios, strides, style))
        per_cell = len(self.first_cells[0])
        self.hidden = conv3x3("hidden", inputs, hidden, winograd=winograd, relu=True)
        # In bfloat16, many anchors would have equal logits, and NMS would take them in any order.
        self.objectness = Conv("objectness", hidden, per_cell, 1, spread=0.01).in_float32()
        self.deltas = Conv("deltas", hidden, 4 * per_cell, 1, spread=0.01).in_float32()

    def call(self, maps: list[tf.Tensor], padded_size: tf.Tensor) -> list[RPNOutput]:
        levels = []
        for features, stride, first_cell in zip(maps, self.strides, self.first_cells, strict=True):
            (batch, rows, columns, _), grid = shape_of(features), tf.shape(features)[1:3]
            count = rows * columns * len(first_cell)
            # torchvision works the spacing out from the sizes, so its P6 anchors are not always 64 apart.
            spacing = padded_size // grid if self.style == "torchvision" else tf.constant([stride, stride])
            hidden = tf.cast(self.hidden(features), tf.float32)
            logits = tf.reshape(self.objectness(hidden), [batch, count])
            deltas = tf.reshape(self.deltas(hidden), [batch, count, 4])
            anchors = tf.reshape(anchor_grid(tf.constant(first_cell), grid, spacing), [count, 4])
            levels.append(RPNOutput(logits, deltas, anchors))
        return levels

    def propose(self, levels: list[RPNOutput], sizes: tf.Tensor, top_k: TopK) -> Regions:
        """Each image's best boxes, best first. No gradient flows through them."""
        logits, deltas, anchors, groups = [], [], [], []
        for number, level in enumerate(levels):
            best = tf.math.top_k(level.logits, tf.minimum(top_k.pre_nms_top_k, tf.shape(level.logits)[1]))
            logits.append(best.values)
            deltas.append(tf.gather(level.deltas, best.indices, batch_dims=1))
            anchors.append(tf.gather(level.anchors, best.indices))
            groups.append(tf.fill(tf.shape(best.indices)[1:], number))
        decoded = box_ops.decode(tf.concat(deltas, axis=1), tf.concat(anchors, axis=1), CODE_WEIGHTS)
        level_of = tf.concat(groups, axis=0)

        def select(boxes: tf.Tensor, scores: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
            nonempty = indices_of(tf.reduce_all(box_ops.sides(boxes) >= _MIN_SIDE, axis=1))
            boxes = tf.gather(boxes, nonempty)
            kept = nms(
                boxes, tf.gather(scores, nonempty), tf.gather(level_of, nonempty), self.nms_iou, top_k.post_nms_top_k
            )
            return pad_rows(tf.gather(boxes, kept), top_k.post_nms_top_k), tf.size(kept)

        clipped = box_ops.clip(decoded, sizes[:, None], self.inclusive)
        boxes, counts = per_image(select, (clipped, tf.concat(logits, axis=1)), (tf.float32, tf.int32))
        return Regions(boxes, tf.sequence_mask(counts, top_k.post_nms_top_k))

    def compute_losses(self, levels: list[RPNOutput], batch: Batch) -> dict[str, tf.Tensor]:
        """Equation 1 of the paper, with both terms divided by the number of sampled anchors."""
        anchors = tf.concat([level.anchors for level in levels], axis=0)

        def assign(objects: Objects, size: tf.Tensor, seed: tf.Tensor) -> Samples:
            inside = tf.reduce_all(tf.equal(box_ops.clip(anchors, size), anchors), axis=1)
            return self.assigner(anchors, objects, seed, inside if self.ignore_border else None)

        samples = per_image(assign, (batch.objects, batch.images.sizes, batch.seeds), SAMPLE_DTYPES)
        logits = tf.gather(tf.concat([level.logits for level in levels], axis=1), samples.indices, batch_dims=1)
        deltas = tf.gather(tf.concat([level.deltas for level in levels], axis=1), samples.indices, batch_dims=1)
        entropy = tf.nn.sigmoid_cross_entropy_with_logits(tf.cast(samples.labels > 0, tf.float32), logits)
        positives = tf.where(samples.labels > 0)
        regression = self.box_loss(
            tf.gather_nd(deltas, positives),
            tf.gather_nd(samples.boxes, positives),
            tf.gather_nd(samples.gt_boxes, positives),
            CODE_WEIGHTS,
        )
        # One mean over the batch, as in torchvision. Anchors are plentiful, so every image has the same share of it.
        sampled = tf.cast(samples.labels >= 0, tf.float32)
        count = tf.maximum(tf.reduce_sum(sampled), 1.0)
        return {"rpn_class": tf.reduce_sum(entropy * sampled) / count, "rpn_box": tf.reduce_sum(regression) / count}
