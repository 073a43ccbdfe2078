"""Relation Distillation Networks (Deng et al., 2019)."""

import numpy as np
import tensorflow as tf

from tfdet.models.faster_rcnn import Parts
from tfdet.models.layers import Dense
from tfdet.models.video.aggregator import Aggregator, Rows
from tfdet.models.video.attention import Attention
from tfdet.models.video.nests import Nest
from tfdet.models.video.relation import RelationDetector, support_rows


class RDNHead(Aggregator):
    """Two stages attend to the window. The advanced stage refines its `top` rows, and a last one attends to those."""

    def __init__(
        self, width: int, heads: int, *, advanced: bool, top: int, tracking: bool, silent: bool = False
    ) -> None:
        super().__init__(width)
        self.top, self.tracking, self.silent = top, tracking, silent
        self.local = [
            Attention(f"local{stage}", width, heads, geometry=True, offset=False, tracking=tracking)
            for stage in range(4 if advanced else 2)
        ]
        self.dense1 = Dense("dense1", width, width, relu=True)
        self.dense2 = Dense("dense2", width, width, relu=True) if advanced else None

    def draw(self, random: np.random.Generator) -> None:
        if self.tracking and self.dense2 is not None:
            # The last attention then compares rows that have been through the same layer.
            self.dense2.kernel.assign(self.dense1.kernel)
        for attention in self.local if self.silent else ():
            attention.silence()

    def step(self, state: Nest, key: Rows, window: Rows, pool: Rows) -> tuple[tf.Tensor, Nest]:
        supports = window.merged()
        key = self.local[0](key, supports)
        key = self.local[1](key.having(self.dense1(key.features)), supports)
        if self.dense2 is not None:
            top = self.local[2](window.best(self.top).merged(), supports)
            key = self.local[3](key, top.having(self.dense2(top.features)))
        return key.features, state


def build(parts: Parts) -> RelationDetector:
    settings, relation = parts.settings, parts.settings.model.relation
    head = RDNHead(
        settings.model.roi.width,
        relation.heads,
        advanced=relation.advanced,
        top=min(settings.video.top_proposals, support_rows(settings)),
        tracking=relation.start != "random",
        silent=relation.start == "identity",
    )
    return RelationDetector.around(head, parts)
