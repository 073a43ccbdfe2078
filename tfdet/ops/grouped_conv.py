"""Grouped convolutions from ops that have kernels and gradients on every device."""

from collections.abc import Sequence

import tensorflow as tf


def grouped_conv(
    maps: tf.Tensor, kernel: tf.Tensor, *, strides: Sequence[int], padding: str, dilations: Sequence[int]
) -> tf.Tensor:
    """maps [B, H, W, D] and a Keras kernel [h, w, D / groups, E] -> [B, H', W', E]."""
    kernel, depth = tf.convert_to_tensor(kernel), maps.shape[-1]
    height, width, per_group, outputs = kernel.shape
    if per_group == 1 and strides[0] == strides[1]:
        by_input = tf.reshape(kernel, [height, width, depth, outputs // depth])
        return tf.nn.depthwise_conv2d(maps, by_input, [1, *strides, 1], padding, dilations=dilations)
    groups = zip(tf.split(maps, depth // per_group, -1), tf.split(kernel, depth // per_group, -1), strict=True)
    return tf.concat([tf.nn.convolution(*group, strides, padding, dilations=dilations) for group in groups], axis=-1)
