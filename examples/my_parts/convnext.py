"""Keras's own ConvNeXt as a backbone: `model.backbone.name=my_parts.convnext:ConvNeXt`."""

import keras
import tensorflow as tf

from tfdet.extend import Backbone


class ConvNeXt(Backbone):
    """`size` is Tiny, Small, Base or Large. `weights` is `imagenet`, a file of Keras's, or None."""

    def __init__(self, size: str = "Tiny", weights: str | None = "imagenet") -> None:
        super().__init__()
        make = getattr(keras.applications, f"ConvNeXt{size}")
        whole = make(include_top=False, include_preprocessing=False, weights=weights)
        # Each stage ends where the next one's downsampling, or the last norm, begins.
        followers = [layer for layer in whole.layers if "downsampling_block" in layer.name] + whole.layers[-1:]
        outputs = [layer.input for layer in followers]
        self.network = keras.Model(whole.input, outputs, name="convnext")
        self.channels = [output.shape[-1] for output in outputs]
        self.pretrained = weights is not None

    def call(self, pixels: tf.Tensor, training: bool = False) -> list[tf.Tensor]:
        return self.network(pixels, training=training)
