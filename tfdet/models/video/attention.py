"""Relation attention (Hu et al., 2018), in the form that RDN and MEGA use."""

import math
from collections.abc import Callable

import numpy as np
import tensorflow as tf

from tfdet.models.layers import Dense, Part
from tfdet.models.video.aggregator import Rows
from tfdet.ops.boxes import sides
from tfdet.ops.rows import shape_of

_FREQUENCIES = 100 / 1000 ** (np.arange(8) / 8)
_LEAST_DISTANCE, _LEAST_GATE = 1e-3, 1e-6
# Queries go in blocks of about this many pairs. All at once, the published MEGA's geometry would take 400 MB.
_PAIRS_PER_BLOCK = 2**18
_TRACKING_GAIN = 0.25


class Attention(Part):
    """Equations 2 to 6 of the paper. There is no output projection, and the caller's residual is included.

    `offset` adds MEGA's learnt vector u to each query. `tracking` chooses the starting weights: see `draw`.
    """

    def __init__(self, name: str, width: int, heads: int, *, geometry: bool, offset: bool, tracking: bool) -> None:
        super().__init__(name)
        self.heads, self.tracking = heads, tracking
        self.query, self.key = Dense("query", width, width), Dense("key", width, width)
        self.value = Dense("value", width, width, spread=0.01)
        self.gate = Dense("gate", 8 * len(_FREQUENCIES), heads, spread=0.01) if geometry else None
        self.offset = self.new_weight("offset", (heads, width // heads)) if offset else None

    def draw(self, random: np.random.Generator) -> None:
        """With `tracking`, a region starts by adding a little of those that look like it and lie near it.

        From random weights, attention takes many thousands of steps to find that.
        """
        if self.offset is not None:
            self.offset.assign(random.standard_normal(tuple(self.offset.shape), np.float32) * 0.01)
        if self.tracking:
            self.key.kernel.assign(self.query.kernel)
            self.value.kernel.assign(np.eye(self.value.kernel.shape[0], dtype=np.float32) * _TRACKING_GAIN)
            if self.gate is not None:
                kernel, bias = _nearness(np.geomspace(0.5, 1.5, self.heads))
                self.gate.kernel.assign(kernel)
                self.gate.bias.assign(bias)

    def silence(self) -> None:
        """It goes on attending as before, and adds nothing until it has learnt to."""
        self.value.kernel.assign(np.zeros(self.value.kernel.shape, np.float32))

    def call(self, queries: Rows, supports: Rows) -> Rows:
        """queries [B, N], supports [B, M] -> the queries, each with what it attends to added to its features."""
        if supports.valid.shape[1] == 0:
            return queries
        projected = self.query(queries.features)
        if self.offset is not None:
            projected += tf.reshape(self.cast(self.offset), [-1])
        scale = (projected.shape[-1] // self.heads) ** -0.5
        # float16 has too little range for the mask, and for what a closed gate lets through.
        dtype = tf.float32 if self.compute_dtype == "float16" else self.compute_dtype
        keys, values = (self._by_head(tf.cast(part(supports.features), dtype)) for part in (self.key, self.value))
        mask = tf.cast(tf.where(supports.valid, 0.0, -1e9), dtype)[:, None, None]
        gates = None if self.gate is None else self._gates_to(supports.boxes)

        def attend(projected: tf.Tensor, boxes: tf.Tensor) -> tf.Tensor:
            # Each pass over [B, heads, N, M] is slow. oneDNN makes one of this line.
            logits = tf.matmul(self._by_head(tf.cast(projected, dtype)), keys, transpose_b=True) * scale + mask
            weights = tf.nn.softmax(tf.cast(logits, tf.float32))
            if gates is not None:
                weights *= gates(boxes)
            mixed = tf.matmul(tf.cast(weights, dtype), values)
            if gates is not None:
                mixed /= tf.cast(tf.reduce_sum(weights, axis=-1, keepdims=True), dtype)
            return tf.reshape(tf.transpose(self.cast(mixed), [0, 2, 1, 3]), shape_of(projected))

        mixed = _in_blocks(attend, (projected, queries.boxes), supports.valid.shape[1])
        anything = self.cast(tf.reduce_any(supports.valid, axis=1))[:, None, None]
        return queries.having(self.cast(queries.features) + mixed * anything)

    def _by_head(self, rows: tf.Tensor) -> tf.Tensor:
        """[B, N, D] -> [B, heads, N, D / heads]."""
        batch, count, depth = shape_of(rows)
        return tf.transpose(tf.reshape(rows, [batch, count, self.heads, depth // self.heads]), [0, 2, 1, 3])

    def _gates_to(self, support_boxes: tf.Tensor) -> Callable[[tf.Tensor], tf.Tensor]:
        """Equation 5, with a floor added: from query boxes to float32 [B, heads, N, M].

        The embedding has 8 sines, then 8 cosines, of each of four logarithms: of the distance across and down in
        units of the query's sides, and of the ratios of the widths and of the heights.
        """
        assert self.gate is not None
        batch, m, _ = shape_of(support_boxes)
        other_corners, other_extents = _place(support_boxes)
        # The last row takes the bias, which would otherwise cost a pass over all pairs.
        other_waves = tf.concat([*_own_waves(other_extents), tf.ones([batch, 1, m, 1])], axis=-1)
        other_waves = tf.transpose(other_waves, [0, 1, 3, 2])
        bias = tf.convert_to_tensor(self.gate.bias)[:, None, None] + _LEAST_GATE
        # [term, sine or cosine, frequency, head]
        kernel = tf.reshape(tf.convert_to_tensor(self.gate.kernel), [4, 2, -1, self.heads])
        of_distances, of_ratios = (
            [tf.transpose(tf.reshape(terms[:, wave], [-1, self.heads])) for wave in (0, 1)]
            for terms in (kernel[:2], kernel[2:])
        )

        def gates(query_boxes: tf.Tensor) -> tf.Tensor:
            n, (corners, extents) = shape_of(query_boxes)[1], _place(query_boxes)
            # The waves magnify rounding a hundredfold. Nearby corners subtract exactly, where their centres would not.
            gaps = corners[..., None] - other_corners[:, :, None]
            distances = tf.abs(gaps[:, :2] + gaps[:, 2:]) / (2 * extents[..., None])  # [B, 2, N, M]
            logarithms = tf.reshape(tf.math.log(distances + _LEAST_DISTANCE), [batch, 2, 1, n * m])
            angles = tf.reshape(logarithms * _FREQUENCIES[:, None], [batch, 2 * len(_FREQUENCIES), n * m])
            by_distance = [
                tf.matmul(weights[None], wave(angles))
                for weights, wave in zip(of_distances, (tf.sin, tf.cos), strict=True)
            ]

            # The logarithm of a ratio is a difference, whose sine and cosine are products of each box's own.
            (sine, cosine), (of_sine, of_cosine) = _own_waves(extents), (weights[:, None] for weights in of_ratios)
            factors = [of_cosine * sine - of_sine * cosine, of_sine * sine + of_cosine * cosine]
            factors = tf.concat([*factors, tf.broadcast_to(bias, [batch, self.heads, n, 1])], axis=-1)
            by_size = tf.matmul(tf.reshape(factors, [batch, 1, self.heads * n, factors.shape[-1]]), other_waves)
            terms = [tf.reshape(term, [batch, self.heads, n, m]) for term in (*by_distance, by_size)]
            return tf.maximum(tf.add_n(terms), _LEAST_GATE)

        return gates


def _own_waves(extents: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
    """Sides [B, 2, N] -> the sines and the cosines of their logarithms, each [B, 1, N, 16]."""
    batch, _, count = shape_of(extents)
    angles = tf.transpose(tf.math.log(tf.cast(extents, tf.float64)), [0, 2, 1])[..., None] * _FREQUENCIES
    angles = tf.reshape(angles, [batch, 1, count, 2 * len(_FREQUENCIES)])
    return tf.cast(tf.sin(angles), tf.float32), tf.cast(tf.cos(angles), tf.float32)


def _place(boxes: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
    """[B, N, 4] -> corners [B, 4, N] and sides [B, 2, N]. Padding gets sides too, so that no logarithm is infinite."""
    return tf.transpose(boxes, [0, 2, 1]), tf.transpose(tf.maximum(sides(boxes), 1e-3), [0, 2, 1])


def _in_blocks(function: Callable[..., tf.Tensor], rows: tuple[tf.Tensor, ...], supports: int) -> tf.Tensor:
    """`function(*rows)` for rows [B, N, ...], taking some of the N at a time."""
    batch, count, _ = shape_of(rows[0])
    blocks = math.ceil(count * supports / _PAIRS_PER_BLOCK)
    if blocks <= 1:
        return function(*rows)
    size = math.ceil(count / blocks)

    def split(part: tf.Tensor) -> tf.Tensor:
        padded = tf.pad(part, [[0, 0], [0, blocks * size - count], [0, 0]])
        return tf.transpose(tf.reshape(padded, [batch, blocks, size, part.shape[2]]), [1, 0, 2, 3])

    one = tf.autograph.experimental.do_not_convert(lambda block: function(*block))
    results = tf.map_fn(one, tuple(map(split, rows)), fn_output_signature=rows[0].dtype, parallel_iterations=2)
    return tf.reshape(tf.transpose(results, [1, 0, 2, 3]), [batch, blocks * size, rows[0].shape[2]])[:, :count]


def _nearness(reaches: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """A gate that is 1 at the query's own place, and 0 from each head's reach on, in units of the query's sides."""
    logarithms = np.linspace(math.log(_LEAST_DISTANCE), 4, 400)[:, None]
    angles = logarithms * _FREQUENCIES
    waves = np.concatenate([np.sin(angles), np.cos(angles), np.ones_like(logarithms)], axis=1)
    penalty = -1.5 * np.tanh((np.exp(logarithms) / reaches) ** 2)
    # Ridge regression, to keep the weights small.
    fit = np.linalg.solve(waves.T @ waves + np.eye(waves.shape[1]), waves.T @ penalty).astype(np.float32)
    return np.concatenate([fit[:-1], fit[:-1], 0 * fit[:-1], 0 * fit[:-1]]), 1 + 2 * fit[-1]
