"""The parts that a detector is put together from: one table each for backbones, RoI heads and temporal methods.

The three choices are independent. Other code reads a part's record, and never tests its name. A record's `build` names
a function, which is imported only when a model is built, so that reading settings needs no TensorFlow.
"""

import re
from collections.abc import Callable
from typing import NamedTuple

from tfdet.config.detection import VideoSettings
from tfdet.config.training import SupportSettings


def is_plug_in(name: str) -> bool:
    """Whether `name` has the form `package.module:Class`."""
    return re.fullmatch(r"\w+(\.\w+)*:\w+", name) is not None


class BackboneKind(NamedTuple):
    build: str
    """Takes the settings, and gives a `Backbone`."""
    imagenet: str | None = None
    """The Hugging Face name of its ImageNet weights. A backbone without one loads its own weights."""
    necks: tuple[str, ...] = ("fpn",)
    """The values of `model.neck.type` that it works with."""


BACKBONES = {
    name: BackboneKind("tfdet.models.resnet:build", f"timm/{name}.a1_in1k", ("fpn", "dilated_c5"))
    for name in ("resnet18", "resnet34", "resnet50", "resnet101")
}
PLUG_IN_BACKBONE = BackboneKind("tfdet.models.plug_ins:build_backbone")


class RoIHeadsKind(NamedTuple):
    build: str
    """Takes the settings, the number of classes and the neck, and gives `RoIHeads`."""


ROI_HEADS = {
    "standard": RoIHeadsKind("tfdet.models.roi_heads.standard:build"),
    "cascade": RoIHeadsKind("tfdet.models.roi_heads.cascade:build"),
}


class SupportCounts(NamedTuple):
    """How many frames training draws for each key frame, from each source."""

    local: int = 0
    memory: int = 0
    pool: int = 0


def _from_window(wanted: SupportSettings, video: VideoSettings) -> SupportCounts:
    return SupportCounts(min(wanted.local, video.window - 1))


def _from_window_at_least_one(wanted: SupportSettings, video: VideoSettings) -> SupportCounts:
    """Without the key frame, FGFA would otherwise have nothing to average."""
    return SupportCounts(max(_from_window(wanted, video).local, int(not wanted.with_key)))


def _from_all_sources(wanted: SupportSettings, video: VideoSettings) -> SupportCounts:
    return SupportCounts(
        _from_window(wanted, video).local, min(wanted.memory, video.memory), min(wanted.pool, video.pool)
    )


class TemporalMethod(NamedTuple):
    build: str
    """Takes the other `Parts`, and gives the detector."""
    video: tuple[str, ...] = ()
    """The `video.*` settings that it reads."""
    sections: tuple[str, ...] = ()
    """The groups of `model.*` settings that only some methods read, and this one does."""
    aggregates_regions: bool = False
    """Whether an `Aggregator` takes the place of the box head's last dense layer."""
    supports: Callable[[SupportSettings, VideoSettings], SupportCounts] = lambda *_: SupportCounts()
    is_rcnn: bool = True
    """Otherwise it is made of none of these parts, and `build` takes the settings and the classes."""

    @property
    def takes_clips(self) -> bool:
        return bool(self.video)

    @property
    def uses_other_frames(self) -> bool:
        return "window" in self.video or "interval" in self.video


_RDN_VIDEO = ("span", "window", "support_proposals", "top_proposals")
TEMPORAL_METHODS = {
    "faster_rcnn": TemporalMethod("tfdet.models.faster_rcnn:FasterRCNN"),
    "single_frame": TemporalMethod("tfdet.models.video.detector:SingleFrame", ("span",)),
    "rdn": TemporalMethod("tfdet.models.video.rdn:build", _RDN_VIDEO, ("relation",), True, _from_window),
    "mega": TemporalMethod(
        "tfdet.models.video.mega:build", (*_RDN_VIDEO, "pool", "memory"), ("relation",), True, _from_all_sources
    ),
    "fgfa": TemporalMethod(
        "tfdet.models.video.fgfa:build", ("span", "window"), ("flow",), False, _from_window_at_least_one
    ),
    "dff": TemporalMethod(
        "tfdet.models.video.dff:build", ("span", "interval"), ("flow",), False, lambda *_: SupportCounts(1)
    ),
}
DETECTORS = TEMPORAL_METHODS | {"owlvit": TemporalMethod("tfdet.models.owlvit:OwlViT", is_rcnn=False)}
"""By `model.type`. Each has a default recipe of the same name."""
PLUG_IN_METHOD = TemporalMethod(
    "tfdet.models.plug_ins:build_detector", ("span", "window", "support_proposals", "pool"), (), True, _from_all_sources
)
