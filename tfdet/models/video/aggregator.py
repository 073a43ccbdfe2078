"""The interface of a head that mixes other frames' regions into the key frame's."""

from typing import NamedTuple

import tensorflow as tf

from tfdet.models.layers import Part
from tfdet.models.video.nests import Nest, concat
from tfdet.ops.rows import shape_of


class Rows(NamedTuple):
    """Regions with their features: [B, N, ...] for one frame or a mixture, or [B, F, S, ...] frame by frame.

    A frame's rows come best first.
    """

    features: tf.Tensor  # [..., D]
    boxes: tf.Tensor  # float32 [..., 4]
    valid: tf.Tensor  # bool [...]: false for padding

    def merged(self) -> "Rows":
        """[B, F, S, ...] -> [B, F * S, ...]."""
        batch, frames, rows = shape_of(self.valid)
        return Rows(*(tf.reshape(part, [batch, frames * rows, *part.shape[3:]]) for part in self))

    def by_frame(self, frames: int) -> "Rows":
        """The inverse of `merged`."""
        batch, rows = shape_of(self.valid)
        return Rows(*(tf.reshape(part, [batch, frames, rows // frames, *part.shape[2:]]) for part in self))

    def best(self, count: int) -> "Rows":
        """The first `count` rows of each frame."""
        return Rows(*(part[:, :, :count] for part in self))

    def cut(self, start: int, stop: int | None = None) -> "Rows":
        """A stretch of the second axis."""
        return Rows(*(part[:, start:stop] for part in self))

    def then(self, later: "Rows") -> "Rows":
        """Both, joined on the second axis."""
        return concat([self, later], axis=1)

    def having(self, features: tf.Tensor) -> "Rows":
        return self._replace(features=features)


class Aggregator(Part):
    """Subclass this, make every weight in `__init__`, and write `step`. Features have the depth `width`.

    A source that is switched off has no frames.
    """

    def __init__(self, width: int) -> None:
        super().__init__("aggregator")
        self.width = width

    def initial_state(self) -> Nest:
        """What `step` starts a clip from. An axis of length 0 may have any length later."""
        return ()

    def step(self, state: Nest, key: Rows, window: Rows, pool: Rows) -> tuple[tf.Tensor, Nest]:
        """key [B, N], window and pool [B, F, S] -> the key rows' features [B, N, D], and the next state."""
        raise NotImplementedError

    def call(self, key: Rows, window: Rows, pool: Rows) -> tf.Tensor:
        """The features of a clip's first step."""
        return self.step(self.initial_state(), key, window, pool)[0]

    def train_features(self, key: Rows, local: Rows, pool: Rows, memory: Rows) -> tf.Tensor:
        """The same in training, which has no state. `local` begins with the key frame. `memory` has older frames."""
        return self.step(self.initial_state(), key, local, pool)[0]
