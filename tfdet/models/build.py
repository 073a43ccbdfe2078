"""From settings to a model. Settings stop at the `build` functions: the layers take ordinary arguments."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pkgutil import resolve_name

import keras
import tensorflow as tf

from tfdet import runtime
from tfdet.config import Settings
from tfdet.config.model import NeckSettings
from tfdet.config.parts import ROI_HEADS
from tfdet.models.backbone import Backbone
from tfdet.models.convolutions import Norm
from tfdet.models.faster_rcnn import Parts
from tfdet.models.fitting import TrainableModel
from tfdet.models.necks import DilatedC5, FeaturePyramid, Neck
from tfdet.models.rpn import RPN, TopK
from tfdet.models.targets import BoxLoss, TargetAssigner


def build_model(settings: Settings, classes: Sequence[str]) -> TrainableModel:
    """A model whose weights are still to be loaded or drawn."""
    model, loss, detect = settings.model, settings.loss, settings.detect
    if not model.is_rcnn:
        return resolve_name(model.temporal.build)(settings, classes)
    winograd = choose_convolution(settings.convolution) == "winograd"
    with using_precision(settings.precision):
        backbone = build_backbone(settings)
        backbone.freeze(settings.train.frozen_stages)
        neck = _neck(model.neck, backbone.channels, winograd)
        roi_heads = resolve_name(ROI_HEADS[model.roi.type].build)(settings, len(classes), neck)
        top_k = TopK(loss.candidates, loss.proposals), TopK(detect.candidates, detect.proposals)
        rpn = _rpn(settings, neck, winograd)
        if settings.train.frozen_base:
            for part in (backbone, neck, rpn, roi_heads):
                part.trainable = False
            roi_heads.stage.predictor.trainable = True
        parts = Parts(backbone, neck, rpn, roi_heads, *top_k, settings, classes)
        return resolve_name(model.temporal.build)(parts)


def build_backbone(settings: Settings) -> Backbone:
    return resolve_name(settings.model.backbone.kind.build)(settings)


def choose_convolution(convolution: str) -> str:
    """Settle `auto`."""
    if convolution != "auto":
        return convolution
    return "direct" if tf.config.get_visible_devices("GPU") else "winograd"


@contextmanager
def using_precision(precision: str) -> Iterator[None]:
    """Layers take Keras's global policy when they are made. The caller's own is put back afterwards."""
    before, precision = keras.config.dtype_policy(), runtime.choose_precision(precision)
    keras.config.set_dtype_policy(precision if precision == "float32" else f"mixed_{precision}")
    try:
        yield
    finally:
        keras.config.set_dtype_policy(before)


def _neck(neck: NeckSettings, inputs: Sequence[int], winograd: bool) -> Neck:
    if neck.type == "dilated_c5":
        return DilatedC5(inputs, neck.channels, norm=Norm(neck.norm))
    assert neck.channels is not None
    return FeaturePyramid(
        inputs,
        neck.channels,
        min_level=neck.min_level,
        max_level=neck.max_level,
        norm=Norm(neck.norm),
        winograd=winograd,
    )


def _rpn(settings: Settings, neck: Neck, winograd: bool) -> RPN:
    model, loss = settings.model, settings.loss
    return RPN(
        neck.rpn_channels,
        model.rpn.channels or neck.rpn_channels,
        strides=neck.rpn_strides,
        sizes=model.anchors.sizes,
        ratios=model.anchors.ratios,
        style=model.anchors.style,
        nms_iou=settings.detect.proposal_nms_iou,
        inclusive=model.inclusive_corners,
        ignore_border=loss.border_anchors == "ignore",
        winograd=winograd,
        assigner=TargetAssigner.from_settings(loss.rpn, allow_low_quality_matches=True),
        box_loss=BoxLoss.from_settings(loss.rpn),
    )
