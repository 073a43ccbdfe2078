"""All the settings as one tree.

The defaults are those of the standard ResNet-50 FPN detector, and they never change: a stored run that lacks a
later key must keep its meaning. The small default that `train` uses is the recipe `configs/faster_rcnn.yaml`.
"""

from typing import Annotated, Literal, Self

from pydantic import Field, model_validator

from tfdet.config.detection import DetectSettings, VideoSettings
from tfdet.config.inputs import AugmentSettings, DataSettings, InputSettings
from tfdet.config.model import ModelSettings
from tfdet.config.parts import SupportCounts
from tfdet.config.section import Section
from tfdet.config.training import SINGLE_FRAME, LossSettings, TrainSettings
from tfdet.core.capacity import Capacity


class Settings(Section):
    seed: Annotated[int, Field(ge=0, lt=2**31)] = 0
    """Decides the starting weights, the generated split, data order, augmentation and sampling."""
    precision: Literal["auto", "float32", "bfloat16", "float16"] = "auto"
    """The arithmetic of the layers. `auto` is bfloat16 where the hardware has it, and otherwise float32."""
    convolution: Literal["auto", "direct", "winograd"] = "auto"
    """How the neck and the RPN do 3x3 convolutions of 256 channels or more. `auto` is Winograd's method on a CPU."""
    adapt: bool = False
    """Choose input size, anchors, schedule and counts from the data, wherever they are not given."""
    data: DataSettings = DataSettings()
    input: InputSettings = InputSettings()
    augment: AugmentSettings = AugmentSettings()
    model: ModelSettings = ModelSettings()
    loss: LossSettings = LossSettings()
    train: TrainSettings = TrainSettings()
    detect: DetectSettings = DetectSettings()
    video: VideoSettings = VideoSettings()

    @property
    def supports(self) -> SupportCounts:
        """How many frames training draws for each key frame."""
        return self.model.temporal.supports(self.train.supports, self.video)

    @property
    def capacity(self) -> Capacity:
        sizing, detect = self.input, self.detect
        proposals = detect.proposals if self.model.is_rcnn else None
        if sizing.tile:
            return Capacity(proposals, max_tile_detections=detect.max_detections)
        usual = round((sizing.max_size / (sizing.trained_scale or 1)) ** 2)
        return Capacity(proposals, usual_pixels=None if self.model.is_video else usual)

    @model_validator(mode="after")
    def _only_images_have_tiles(self) -> Self:
        if self.input.tile and self.model.is_video:
            raise ValueError(
                f"input.tile is for image models, and {self.model.type} is a video model. "
                "The recipe faster_rcnn trains on clips too, and tiles each frame."
            )
        return self

    @model_validator(mode="after")
    def _only_video_starts_from_a_single_frame(self) -> Self:
        if self.train.rival == SINGLE_FRAME and not self.model.is_video:
            raise ValueError(f"train.rival={SINGLE_FRAME} is for video models, and {self.model.type} is an image model")
        return self

    def has_effect(self, key: str) -> bool:
        """False for a `video.*` setting that this detector does not read."""
        section, _, name = key.partition(".")
        return section != "video" or name in self.model.temporal.video
