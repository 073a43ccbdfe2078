"""Memory Enhanced Global-Local Aggregation (Chen et al., 2020)."""

import numpy as np
import tensorflow as tf

from tfdet.models.faster_rcnn import Parts
from tfdet.models.layers import Dense
from tfdet.models.video.aggregator import Aggregator, Rows
from tfdet.models.video.attention import Attention
from tfdet.models.video.relation import RelationDetector, support_rows
from tfdet.models.video.stillness import StillnessDetector

Memory = tuple[Rows, ...]
"""For each of the three stages, rows [B, F, S] of earlier frames, oldest first. Without a memory it is empty."""


class MEGAHead(Aggregator):
    """Every row attends to the global pool. Then three stages attend to the window and to their memories.

    The first stage sees all of a frame's `rows`, and the later ones its `top` rows.
    """

    def __init__(
        self,
        width: int,
        heads: int,
        *,
        final_global: bool,
        rows: int,
        top: int,
        memory: int,
        tracking: bool,
        silent: bool = False,
    ) -> None:
        super().__init__(width)
        self.stage_rows, self.top, self.memory, self.tracking = (rows, top, top), top, memory, tracking
        self.silent = silent
        self.global_ = [
            Attention(f"global{stage}", width, heads, geometry=False, offset=True, tracking=tracking)
            for stage in range(2 if final_global else 1)
        ]
        self.local = [
            Attention(f"local{stage}", width, heads, geometry=True, offset=True, tracking=tracking)
            for stage in range(3)
        ]
        self.dense = [Dense(f"dense{stage}", width, width, relu=True) for stage in (1, 2)]

    def draw(self, random: np.random.Generator) -> None:
        if self.tracking:
            # The head then starts out as deep as the plain one.
            self.dense[1].kernel.assign(np.eye(self.width, dtype=np.float32))
        for attention in (*self.global_, *self.local) if self.silent else ():
            attention.silence()

    def initial_state(self) -> Memory:
        return tuple(
            Rows(tf.zeros([*shape, self.width], self.compute_dtype), tf.zeros([*shape, 4]), tf.zeros(shape, tf.bool))
            for shape in ((1, self.memory, rows) for rows in self.stage_rows if self.memory)
        )

    def step(self, state: Memory, key: Rows, window: Rows, pool: Rows) -> tuple[tf.Tensor, Memory]:
        features, seen = self._aggregate(key, window, pool.merged(), state)
        # Each stage remembers what it saw of the frame that is about to leave the window.
        return features, tuple(old.then(new.cut(0, 1)).cut(1) for old, new in zip(state, seen, strict=False))

    def train_features(self, key: Rows, local: Rows, pool: Rows, memory: Rows) -> tf.Tensor:
        """The memory is made by running the head among the memory frames. No gradient flows into how it was made."""
        remembered: Memory = ()
        if memory.valid.shape[1]:
            _, seen = self._aggregate(key.cut(0, 0), memory, pool.merged(), ())
            remembered = tuple(rows.having(tf.stop_gradient(rows.features)) for rows in seen)
        return self._aggregate(key, local, pool.merged(), remembered)[0]

    def _aggregate(self, key: Rows, window: Rows, pool: Rows, memory: Memory) -> tuple[tf.Tensor, Memory]:
        """The key rows' features, and the window as each stage saw it."""
        count, frames = key.valid.shape[1], window.valid.shape[1]
        both = self.global_[0](key.then(window.merged()), pool)
        seen = [both.cut(count).by_frame(frames)]

        def attend(stage: int, queries: Rows) -> Rows:
            supports = seen[stage].then(memory[stage]) if memory else seen[stage]
            return self.local[stage](queries, supports.merged())

        both = both.cut(0, count).then(seen[0].best(self.top).merged())
        for stage, dense in enumerate(self.dense):
            both = both.having(dense(attend(stage, both).features))
            seen.append(both.cut(count).by_frame(frames))
        if count:
            key = attend(2, both.cut(0, count))
            key = self.global_[1](key, pool) if len(self.global_) > 1 else key
        return key.features, tuple(seen)


def build(parts: Parts) -> RelationDetector:
    settings, relation, rows = parts.settings, parts.settings.model.relation, support_rows(parts.settings)
    head = MEGAHead(
        settings.model.roi.width,
        relation.heads,
        final_global=relation.final_global,
        rows=rows,
        top=min(settings.video.top_proposals, rows),
        memory=settings.video.memory,
        tracking=relation.start != "random",
        silent=relation.start == "identity",
    )
    return (StillnessDetector if relation.stillness else RelationDetector).around(head, parts)
