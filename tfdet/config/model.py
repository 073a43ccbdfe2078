"""The settings that say which network is built: `model.*`."""

from collections.abc import Collection
from typing import Annotated, Literal, Self

from pydantic import AfterValidator, Field, JsonValue, model_validator

from tfdet.config.parts import (
    BACKBONES,
    DETECTORS,
    PLUG_IN_BACKBONE,
    PLUG_IN_METHOD,
    ROI_HEADS,
    BackboneKind,
    TemporalMethod,
    is_plug_in,
)
from tfdet.config.section import Amount, Count, Fraction, Number, Positive, Positives, Section


def _one_of(names: Collection[str], *, plug_ins: bool = True) -> AfterValidator:
    def check(name: str) -> str:
        if name not in names and not (plug_ins and is_plug_in(name)):
            own = ", or a class of your own as package.module:Class" * plug_ins
            raise ValueError(f"should be one of {', '.join(names)}{own}")
        return name

    return AfterValidator(check)


class BackboneSettings(Section):
    name: Annotated[str, _one_of(BACKBONES)] = "resnet50"
    """`resnet18`, `resnet34`, `resnet50` or `resnet101`, following `weights`; or your own `package.module:Class`."""
    arguments: dict[str, JsonValue] = Field(default_factory=dict)
    """Keyword arguments for a backbone of your own, as in `model.backbone.arguments.depth=3`."""
    weights: str | None = "imagenet"
    """Where training starts: `imagenet` (`timm/NAME.a1_in1k`), a Hugging Face name, a file, or `null` for scratch."""
    norm: Literal["frozen", "group"] = "frozen"
    """Frozen batch norm, or group norm. Training from scratch takes `group`."""
    norm_epsilon: Amount = 1e-5
    """Added to the variance."""
    stride_on: Literal["3x3", "1x1"] = "3x3"
    """Which convolution of a bottleneck block has the stride. It comes with the weights."""
    channel_order: Literal["rgb", "bgr"] = "rgb"
    """The order that the network reads. It comes with the weights."""
    pixel_mean: tuple[float, float, float] = (123.675, 116.28, 103.53)
    """Subtracted from pixels of 0 to 255, in `channel_order`. It comes with the weights."""
    pixel_std: tuple[Positive, Positive, Positive] = (58.395, 57.12, 57.375)
    """What the pixels are then divided by. It comes with the weights."""

    @property
    def kind(self) -> BackboneKind:
        return BACKBONES.get(self.name, PLUG_IN_BACKBONE)

    @model_validator(mode="after")
    def _arguments_have_a_use(self) -> Self:
        if self.arguments and not is_plug_in(self.name):
            raise ValueError(f"`arguments` are for a backbone of your own, and {self.name} takes none")
        return self


class NeckSettings(Section):
    type: Literal["fpn", "dilated_c5"] = "fpn"
    """A feature pyramid, or one level: proposals from C4, and regions pooled from a dilated C5."""
    channels: Count | None = 256
    """The width of the maps. For `dilated_c5`, `null` pools C5 as it is."""
    min_level: Annotated[int, Field(ge=2, le=5)] = 2
    """The pyramid's finest level, whose stride is 2 to this power."""
    max_level: Annotated[int, Field(ge=5, le=6)] = 6
    """The pyramid's coarsest level. Level 6 only makes proposals."""
    norm: Literal["none", "group"] = "none"
    """Group norm after the neck's convolutions."""

    @property
    def strides(self) -> tuple[int, ...]:
        """Those of the maps that the RPN reads."""
        return tuple(2**level for level in range(self.min_level, self.max_level + 1)) if self.type == "fpn" else (16,)

    @model_validator(mode="after")
    def _pyramid_has_a_width(self) -> Self:
        if self.type == "fpn" and self.channels is None:
            raise ValueError("a feature pyramid needs `channels`")
        return self


class AnchorSettings(Section):
    sizes: Positives = (32, 64, 128, 256, 512)
    """Square roots of the anchors' areas in input pixels, smallest first, shared out equally among the levels."""
    ratios: Positives = (0.5, 1, 2)
    """Height over width."""
    style: Literal["centred", "torchvision", "caffe"] = "centred"
    """Exact shapes in the middle of each cell, or the rounding and placement that imported weights expect."""


class RPNSettings(Section):
    channels: Count | None = None
    """The width of the RPN's hidden layer; `null` is that of its input."""


class RoISettings(Section):
    type: Annotated[str, _one_of(ROI_HEADS, plug_ins=False)] = "standard"
    """The RoI heads: `standard`, or `cascade` for Cascade R-CNN."""
    size: Annotated[int, Field(ge=2)] = 7
    """RoIAlign's bins per side."""
    samples: Number = 2
    """Samples per bin and axis; 0 takes about one per cell."""
    aligned: bool = True
    """Shift by half a cell, as detectron2 does. Weights from torchvision expect `false`."""
    canonical_size: Positive = 224
    """A region of this size is pooled from pyramid level 4."""
    width: Count = 1024
    """The width of the box head's dense layers and attention."""
    probe: bool = False
    """Add a linear classifier on each region's mean of C5 to the scores. DFF and FGFA have none."""


class CascadeSettings(Section):
    ious: Annotated[tuple[Fraction, ...], Field(min_length=1)] = (0.6, 0.7)
    """Cascade R-CNN: the overlap that is positive in each stage after the first, which has `loss.roi.positive_iou`."""


class RelationSettings(Section):
    heads: Count = 16
    """RDN and MEGA: attention heads, which share `model.roi.width` equally."""
    advanced: bool = True
    """RDN: add the advanced stage. Without it the model is RDN-base."""
    final_global: bool = False
    """MEGA: attend to the global pool once more at the end, as the ResNet-101 form does."""
    stillness: bool = False
    """MEGA: learn what it says of each class that a region looks the same in the frames of the window and pool."""
    start: Literal["random", "tracking", "identity"] = "random"
    """The papers' random weights; attention to regions that look alike and lie close; or that, adding nothing yet."""


class FlowSettings(Section):
    width: Count = 64
    """DFF and FGFA: the width of FlowNetS's first layer. The others keep their proportions."""
    embedding: Count = 512
    """FGFA: the width of the embedding's hidden layers. Its output is four times that."""
    weights: str | None = None
    """The authors' pretrained FlowNet file. With `null`, FlowNetS first learns from synthetic motion."""


class OwlViTSettings(Section):
    width: Count = 768
    """OWL-ViT: the width of the image tower. This and the next six come with the weights."""
    depth: Count = 12
    """Its blocks."""
    heads: Count = 12
    """Their attention heads."""
    mlp_width: Count = 3072
    """The width of their hidden layers."""
    norm_epsilon: Amount = 1e-5
    """Added to the variance in their norms."""
    patch: Count = 32
    """The side of a patch, in input pixels."""
    query_width: Count = 512
    """The width of a class's embedding."""


class ModelSettings(Section):
    type: Annotated[str, _one_of(DETECTORS)] = "faster_rcnn"
    """`faster_rcnn`, `owlvit`, `single_frame`, `rdn`, `mega`, `fgfa`, `dff`, or your aggregator as `module:Class`."""
    backbone: BackboneSettings = BackboneSettings()
    neck: NeckSettings = NeckSettings()
    anchors: AnchorSettings = AnchorSettings()
    rpn: RPNSettings = RPNSettings()
    roi: RoISettings = RoISettings()
    cascade: CascadeSettings = CascadeSettings()
    relation: RelationSettings = RelationSettings()
    flow: FlowSettings = FlowSettings()
    owlvit: OwlViTSettings = OwlViTSettings()
    inclusive_corners: bool = False
    """Clip and pool boxes as if their far corner were their last pixel, as the video papers' weights expect."""
    shared_deltas: bool = False
    """One box refinement for all classes, so that rare ones learn it from common ones."""
    unused_classes: Number = 0
    """Outputs after the last class that count as background: the gaps in an imported COCO model's ids."""

    @property
    def temporal(self) -> TemporalMethod:
        return DETECTORS.get(self.type, PLUG_IN_METHOD)

    @property
    def is_rcnn(self) -> bool:
        return self.temporal.is_rcnn

    @property
    def is_video(self) -> bool:
        return self.temporal.takes_clips

    @property
    def has_probe(self) -> bool:
        return self.roi.probe and not self.uses_flow

    @property
    def uses_flow(self) -> bool:
        return "flow" in self.temporal.sections

    @model_validator(mode="after")
    def _parts_fit(self) -> Self:
        if "relation" in self.temporal.sections and self.roi.width % self.relation.heads:
            raise ValueError(f"relation.heads={self.relation.heads} cannot share roi.width={self.roi.width} equally")
        if self.neck.type not in (necks := self.backbone.kind.necks):
            raise ValueError(f"the backbone {self.backbone.name} needs neck.type={' or '.join(necks)}")
        return self
