"""Flow-Guided Feature Aggregation (Zhu et al., 2017)."""

from typing import NamedTuple

import keras
import tensorflow as tf

from tfdet.models.convolutions import Conv
from tfdet.models.faster_rcnn import Parts
from tfdet.models.layers import Part
from tfdet.models.structures import Batch, Found, Images, Losses
from tfdet.models.video.detector import support_images
from tfdet.models.video.flow import FlowDetector, fitted, warp_level
from tfdet.models.video.flownet import STRIDE
from tfdet.models.video.nests import Encoded, Nest, concat
from tfdet.ops.rows import shape_of, with_batch, without_batch


class Embedding(Part):
    def __init__(self, inputs: int, width: int) -> None:
        super().__init__("embedding")
        self.convs = [
            Conv("conv1", inputs, width, 1, relu=True),
            Conv("conv2", width, width, 3, relu=True),
            Conv("conv3", width, 4 * width, 1),
        ]

    def call(self, maps: tf.Tensor) -> tf.Tensor:
        for conv in self.convs:
            maps = conv(maps)
        return maps


class WindowFrame(NamedTuple):
    """What FGFA keeps of each frame in its window."""

    pixels: tf.Tensor  # float32 [H / 2, W / 2, 3], as FlowNetS reads them
    features: list[tf.Tensor]  # each [h, w, D]
    embedding: tf.Tensor  # [h, w, E]


class FGFA(FlowDetector):
    """A mean of the window's warped maps, weighted by similarity to the key frame's.

    As in the authors' code, training embeds the warped maps, and detection warps the stored embeddings.
    Training averages `supports` frames, and the key frame too only `with_key`.
    """

    def __init__(
        self, parts: Parts, flow_width: int, *, embedding: int, window: int, supports: int, with_key: bool
    ) -> None:
        super().__init__(parts, flow_width)
        self.window, self.supports, self.with_key = window, supports, with_key
        self.embedding = Embedding(self.depth, embedding)
        # Similarity is measured on the finest level that is no finer than the flow.
        self.level = next(index for index, stride in enumerate(self.strides) if stride >= STRIDE)

    def compute_losses(self, batch: Batch, training: bool = True) -> Losses:
        keys = tf.range(tf.shape(batch.seeds)[0])
        images = concat([batch.images, support_images(batch, 0, self.supports)]) if self.supports else batch.images
        features, pixels = self.features(images, training), self.flow_input(images)
        # Where each key frame's window is in `images`: [B, F].
        members = tf.size(keys) + keys[:, None] * self.supports + tf.range(self.supports)
        members = tf.concat([keys[:, None], members], axis=1) if self.with_key else members
        frames = self.supports + self.with_key
        others, owners = tf.reshape(members, [-1]), tf.range(tf.size(members)) // frames
        flow = self.flownet(tf.gather(pixels, owners), tf.gather(pixels, others)).flow
        warped = self.warped([tf.gather(maps, others) for maps in features], flow)
        own = tf.gather(self.embedding(tf.gather(features[self.level], keys)), owners)
        weights = self.weigh(self.embedding(warped[self.level]), own, frames)
        return self.losses_from(*self.finish(self._average(warped, weights, frames)), batch)

    def encode(self, frame: Images) -> Encoded:
        features = self.features(frame)
        kept = WindowFrame(self.flow_input(frame), features, self.embedding(features[self.level]))
        return without_batch(Encoded(frame.sizes, kept))

    def step(self, state: Nest, key: Encoded, window: WindowFrame, pool: Nest) -> tuple[Found, Nest]:
        # The key frame's own embedding is warped too, by a flow that is not quite zero. It goes last.
        own = with_batch(key.support)
        pixels, embeddings = concat([(window.pixels, window.embedding), (own.pixels, own.embedding)])
        flow = self.flownet(tf.tile(own.pixels, [self.window + 1, 1, 1, 1]), pixels).flow
        embeddings = warp_level(embeddings, self.strides[self.level], flow)
        weights = self.weigh(embeddings[:-1], embeddings[-1:], self.window)
        features = self._average(self.warped(window.features, flow[:-1]), weights, self.window)
        return without_batch(self.detect_from(*self.finish(features), key.key[None])), state

    def call_symbolically(self, pixels: keras.KerasTensor) -> None:
        super().call_symbolically(pixels)
        self.symbolic_motion(pixels)
        side = pixels.shape[1] // self.strides[self.level]
        self.embedding(keras.KerasTensor((1, side, side, self.depth), self.compute_dtype))

    def weigh(self, embeddings: tf.Tensor, own: tf.Tensor, frames: int) -> tf.Tensor:
        """Equation 4 of the paper: [B * F, h, w, E] and the key frames' -> float32 [B * F, h, w, 1]."""

        def unit(vectors: tf.Tensor) -> tf.Tensor:
            vectors = tf.cast(vectors, tf.float32)
            # Under the root, the small term also keeps the gradient finite where a vector is zero.
            return vectors * tf.math.rsqrt(tf.reduce_sum(tf.square(vectors), axis=-1, keepdims=True) + 1e-20)

        cosines = tf.reduce_sum(unit(embeddings) * unit(own), axis=-1, keepdims=True)
        weights = tf.nn.softmax(tf.reshape(cosines, [-1, frames, *shape_of(cosines)[1:]]), axis=1)
        return tf.reshape(weights, shape_of(cosines))

    def _average(self, warped: list[tf.Tensor], weights: tf.Tensor, frames: int) -> list[tf.Tensor]:
        def average(maps: tf.Tensor, stride: int) -> tf.Tensor:
            weighted = maps * tf.cast(fitted(weights, self.strides[self.level], maps, stride), maps.dtype)
            return tf.reduce_sum(tf.reshape(weighted, [-1, frames, *shape_of(maps)[1:]]), axis=1)

        return [average(maps, stride) for maps, stride in zip(warped, self.strides, strict=True)]


def build(parts: Parts) -> FGFA:
    settings = parts.settings
    return FGFA(
        parts,
        settings.model.flow.width,
        embedding=settings.model.flow.embedding,
        window=settings.video.window,
        supports=settings.supports.local,
        with_key=settings.train.supports.with_key,
    )
