"""The settings that may change after training: `detect.*` and `video.*`."""

from typing import Annotated, Self

from pydantic import Field, model_validator

from tfdet.config.section import Amount, Count, Fraction, Number, Section


class DetectSettings(Section):
    candidates: Count = 1000
    """The best anchors per level that go to the RPN's NMS."""
    proposals: Count = 1000
    """The proposals per image that the box head looks at."""
    proposal_nms_iou: Fraction = 0.7
    """The RPN's NMS threshold, in training too."""
    passes: Count = 1
    """Standard RoI heads look again at the boxes that they have refined, this often in all, and average the scores."""
    score_floor: Fraction = 0.05
    """Detections must score above this to be returned at all."""
    nms_iou: Fraction = 0.5
    """Of two detections of a class that overlap more than this, the better stays."""
    soft_nms: Amount = 0.0
    """Then each better detection of its class multiplies a detection's score by exp(-IoU² / this); 0 is off."""
    max_detections: Count = 100
    """The most detections per image, or with `input.tile`, per tile."""
    max_merged: Count = 5000
    """With `input.tile`, the most detections per image from an export or a Keras model. A run has no such limit."""
    batch_pixels: Annotated[int, Field(ge=0, lt=2**31)] = 1_000_000
    """In an R-CNN for images, those of one size share a forward pass, up to this many input pixels; 0 is off."""


class VideoSettings(Section):
    window: Count = 25
    """Frames in the local window, an odd number with the key frame; 1 is off. DFF has none."""
    pool: Number = 10
    """MEGA: frames in the global pool; 0 is off."""
    memory: Number = 25
    """MEGA: frames in the long-range memory; 0 is off."""
    support_proposals: Count = 75
    """RDN and MEGA: the proposals with which a frame supports others."""
    top_proposals: Count = 15
    """RDN and MEGA: the most of them that go on to the later stages."""
    interval: Count = 10
    """DFF: the backbone runs on one frame in this many."""
    span: Count = 1000
    """The stretch of frames that the global pool is drawn from, and the most frames in one call of an export."""

    @model_validator(mode="after")
    def _window_has_a_middle(self) -> Self:
        if self.window % 2 == 0:
            raise ValueError(f"`window` must be odd, to have the key frame in its middle, and is {self.window}")
        return self
