"""A working start for FlowNetS without the authors' file: learning made-up motion of the user's own frames.

A patch of a training frame is the `other` picture. The `current` one is made from it by a known flow: a slight pan,
zoom and turn of the whole, and a shift of each labelled object on its own.
"""

import math
from collections.abc import Sequence
from typing import NamedTuple

import keras
import numpy as np
import tensorflow as tf

from tfdet.config import Settings, as_layer, resolve
from tfdet.core.console import progress, say
from tfdet.core.records import Record
from tfdet.models.video.flownet import STRIDE, FlowNet, halve
from tfdet.ops.rows import pad_rows
from tfdet.ops.warp import warp
from tfdet.pipeline.augment import jitter
from tfdet.pipeline.batches import TrainingBatches

_PATCHES, _SIDE, _OBJECTS = 256, 96, 6
_PAIRS = 8
# Standard deviations: of the pan and of an object's shift in pixels, and of the zoom and turn.
_PAN, _SHIFT, _TWIST = 3.0, 5.0, 0.02
_NOISE = 0.015
# Adam's rate for a first layer of width 1. Wider networks need less.
_RATE = 0.024


class Patches(NamedTuple):
    pixels: tf.Tensor  # float32 [P, side, side, 3], normalised
    boxes: tf.Tensor  # float32 [P, _OBJECTS, 4], padded with empty boxes


def learn_synthetic_motion(
    flownet: FlowNet, records: Sequence[Record], classes: Sequence[str], settings: Settings
) -> None:
    steps, seed = settings.train.flow_steps, settings.seed
    patches = _cut_patches(records, classes, settings)
    variables = flownet.trainable_variables
    schedule = keras.optimizers.schedules.CosineDecay(
        0.0, steps, warmup_target=_RATE / settings.model.flow.width, warmup_steps=math.ceil(steps / 20)
    )
    optimiser = keras.optimizers.Adam(schedule, global_clipnorm=1.0)
    optimiser.build(variables)

    @tf.function(autograph=False)
    def update(step: tf.Tensor) -> tf.Tensor:
        current, other, flow = made_up_pairs(patches, tf.stack([seed, step]))
        with tf.GradientTape() as tape:
            error = _distance(flownet(current, other).flow - flow)
        optimiser.apply(tape.gradient(error, variables), variables)
        return tf.stack([error, _distance(flow)]) * STRIDE

    say(f"FlowNetS has no weights yet, so it first learns synthetic motion for {steps} steps.")
    errors = [update(tf.constant(step)) for step in progress(range(steps), "Learning motion")]
    error, motion = np.mean(errors[-math.ceil(steps / 10) :], axis=0)
    say(f"Its flow is off by {error:.1f} pixels, where the motion is {motion:.1f}.")


def made_up_pairs(patches: Patches, seed: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor, tf.Tensor]:
    """FlowNetS's two inputs, and the flow that it should give."""
    seeds = iter(tf.unstack(tf.random.split(seed, 7)))

    def normal(*shape: int) -> tf.Tensor:
        return tf.random.stateless_normal(shape, next(seeds))

    chosen = tf.random.stateless_uniform([_PAIRS], next(seeds), 0, len(patches.pixels), tf.int32)
    other, boxes = (tf.gather(part, chosen) for part in patches)
    side = other.shape[1]
    places = tf.stack(tf.meshgrid(*[tf.range(side, dtype=tf.float32) + 0.5] * 2), axis=-1)  # [side, side, (x, y)]
    flow = _PAN * normal(_PAIRS, 1, 1, 2) + tf.einsum("yxi,bij->byxj", places - side / 2, _TWIST * normal(_PAIRS, 2, 2))
    for box, shift in zip(
        tf.unstack(boxes, axis=1), tf.unstack(_SHIFT * normal(_OBJECTS, _PAIRS, 1, 1, 2)), strict=True
    ):
        near, far = tf.split(box[:, None, None], 2, axis=-1)
        flow = tf.where(tf.reduce_all((places + shift > near) & (places + shift < far), -1, keepdims=True), shift, flow)
    # Some pairs hardly move, as a frame does against itself or its neighbour.
    flow *= jitter(next(seeds), 1, (_PAIRS, 1, 1, 1))
    current, other = halve(warp(other, flow)), halve(other)
    current, other = current + _NOISE * normal(*current.shape), other + _NOISE * normal(*other.shape)
    return current, other, tf.nn.avg_pool2d(flow, STRIDE, STRIDE, "VALID") / STRIDE


def _cut_patches(records: Sequence[Record], classes: Sequence[str], settings: Settings) -> Patches:
    """Squares of training frames at the network's scale, each around one of its objects."""
    stills = {"model.type": Settings().model.type, "train.rival": None, "train.batch_size": 1, "train.steps": _PATCHES}
    batches = TrainingBatches(records, classes, resolve(as_layer(settings), stills))
    random, pixels, boxes = np.random.default_rng(settings.seed), [], []
    with batches.unpacked():
        for batch in batches.dataset():
            image, own = FlowNet.normalise(batch.images.pixels[0]), random.permutation(batch.objects.boxes[0].numpy())
            frame = np.array(image.shape[1::-1])
            middle = (own[0, :2] + own[0, 2:]) / 2 if len(own) else random.uniform(0, frame)
            x, y = np.clip(middle - _SIDE * random.uniform(0.2, 0.8, 2), 0, np.maximum(frame - _SIDE, 0)).astype(int)
            pixels.append(tf.image.pad_to_bounding_box(image[y : y + _SIDE, x : x + _SIDE], 0, 0, _SIDE, _SIDE))
            own = own - np.array([x, y, x, y], np.float32)
            boxes.append(
                pad_rows(tf.constant(own[((own[:, :2] < _SIDE) & (own[:, 2:] > 0)).all(1)][:_OBJECTS]), _OBJECTS)
            )
    return Patches(tf.stack(pixels), tf.stack(boxes))


def _distance(flow: tf.Tensor) -> tf.Tensor:
    return tf.reduce_mean(tf.sqrt(tf.reduce_sum(tf.square(flow), axis=-1) + 1e-6))
