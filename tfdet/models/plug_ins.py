"""Making a user's own backbone or aggregator from its name, `package.module:Class`."""

import random
from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager
from copy import deepcopy
from functools import partial
from importlib import import_module
from typing import Any

import keras
import tensorflow as tf
from keras.src.backend.common import global_state

from tfdet.config import Settings
from tfdet.core.errors import Error
from tfdet.models.backbone import Backbone
from tfdet.models.faster_rcnn import Parts
from tfdet.models.video.aggregator import Aggregator, Rows
from tfdet.models.video.relation import RelationDetector
from tfdet.models.weights import named_variables, walk
from tfdet.ops.grouped_conv import grouped_conv

_PROBE_SIDE = 64


def build_backbone(settings: Settings) -> Backbone:
    name = settings.model.backbone.name
    kind = _find("model.backbone.name", name, Backbone)
    with _making(name, settings.seed):
        backbone = kind(**deepcopy(settings.model.backbone.arguments))
        _without_xla(backbone)
        # Keras's own layers make their weights on their first call.
        found = [tuple(maps.shape[1:]) for maps in backbone(tf.zeros([1, _PROBE_SIDE, _PROBE_SIDE, 3]))]
        sides = [_PROBE_SIDE // stride for stride in backbone.strides]
        wanted = [(side, side, depth) for side, depth in zip(sides, backbone.channels, strict=False)]
        _check_names(backbone)
    if found != wanted or len(found) != 4 or tuple(backbone.strides) != Backbone.strides:
        raise Error(
            f"{name} must give four maps, with strides 4, 8, 16 and 32 and the depths in its `channels`. "
            f"For {_PROBE_SIDE} x {_PROBE_SIDE} pixels it gives {found}."
        )
    return backbone


def build_detector(parts: Parts) -> RelationDetector:
    model = parts.settings.model
    return RelationDetector.around(_make_aggregator(model.type, model.roi.width, parts.settings.seed), parts)


def _without_xla(part: keras.Layer) -> None:
    """Keras compiles grouped convolutions, such as ConvNeXt's, with XLA, which TensorFlow Serving leaves off."""
    for _, layer in walk(part):
        if isinstance(layer, keras.layers.Conv2D) and layer.groups > 1 and layer.data_format == "channels_last":
            layer.convolution_op = partial(
                grouped_conv, strides=layer.strides, padding=layer.padding.upper(), dilations=layer.dilation_rate
            )


def _make_aggregator(name: str, width: int, seed: int) -> Aggregator:
    kind = _find("model.type", name, Aggregator)
    with _making(name, seed):
        aggregator = kind(width)

        def frames(batch: int) -> Rows:
            shape = (batch, 1, 3)
            boxes = tf.broadcast_to([0.0, 0.0, 1.0, 1.0], [*shape, 4])
            return Rows(tf.ones([*shape, width], aggregator.compute_dtype), boxes, tf.ones(shape, tf.bool))

        trained = aggregator.train_features(frames(2).merged(), frames(2), frames(2), frames(2))
        detected, _ = aggregator.step(aggregator.initial_state(), frames(1).merged(), frames(1), frames(1))
        found = [tuple(features.shape) for features in (trained, detected)]
        _check_names(aggregator)
    if found != (wanted := [(2, 3, width), (1, 3, width)]):
        raise Error(f"{name} must give features in the shape of its key rows', such as {wanted}, and gives {found}.")
    return aggregator


def _check_names(part: keras.Layer) -> None:
    if len(named_variables(part)) < len(part.weights):
        raise ValueError("two of its layers or weights have the same name, under which only one could be stored")


def _find(setting: str, name: str, interface: type) -> Any:
    module, _, attribute = name.partition(":")
    try:
        kind = getattr(import_module(module), attribute)
    except (ImportError, AttributeError) as error:
        raise Error(f"{setting}={name} cannot be imported: {error}. Install its package, or set PYTHONPATH.") from error
    if not (isinstance(kind, type) and issubclass(kind, interface)):
        raise Error(f"{setting}={name} is not a subclass of tfdet.extend.{interface.__name__}.")
    return kind


@contextmanager
def _making(name: str, seed: int) -> Iterator[None]:
    """Keras numbers unnamed layers throughout a process. Here they count from 0, so stored names stay the same."""
    # Private, because the public `clear_session` would also reset the caller's counts and dtype policy.
    counts = global_state.get_global_attribute("object_name_uids")
    global_state.set_global_attribute("object_name_uids", defaultdict(int))
    # Keras seeds its initialisers from Python's generator. The caller's sequence goes on afterwards.
    sequence = random.getstate()
    random.seed(seed)
    try:
        yield
    except Exception as error:
        raise Error(f"{name} fails when it is made and first called: {type(error).__name__}: {error}") from error
    finally:
        global_state.set_global_attribute("object_name_uids", counts)
        random.setstate(sequence)
