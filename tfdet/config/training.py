"""The settings that only training reads: `loss.*` and `train.*`."""

from collections.abc import Mapping
from typing import Annotated, Any, Literal, Self

from pydantic import Field, model_validator

from tfdet.config.section import Amount, Count, Fraction, Number, Positive, Section

SINGLE_FRAME = "single_frame"


class StageLossSettings(Section):
    positive_iou: Fraction = 0.5
    """A candidate that overlaps an object this much is positive."""
    negative_iou: Fraction = 0.5
    """One that overlaps every object less than this is background."""
    samples: Count = 512
    """Candidates sampled per image."""
    positive_fraction: Fraction = 0.25
    """The most of them that may be positive."""
    balance_classes: bool = False
    """When there are more positives than that, each class in the image gets about the same number."""
    box_loss: Literal["smooth_l1", "giou"] = "smooth_l1"
    """The box regression loss. `giou` needs the `addons` extra."""
    box_beta: Amount = 1 / 9
    """Where smooth L1 turns from quadratic to linear; 0 is plain L1."""
    box_weight: Amount = 1.0
    """The box loss's weight in the total."""

    @model_validator(mode="after")
    def _thresholds_in_order(self) -> Self:
        if self.negative_iou > self.positive_iou:
            raise ValueError("`negative_iou` may not exceed `positive_iou`")
        return self


class LossSettings(Section):
    rpn: StageLossSettings = StageLossSettings(positive_iou=0.7, negative_iou=0.3, samples=256, positive_fraction=0.5)
    roi: StageLossSettings = StageLossSettings()
    candidates: Count = 2000
    """In training, the best anchors per level that go to the RPN's NMS."""
    proposals: Count = 2000
    """In training, the proposals kept per image, from which the box head's samples are drawn."""
    jittered_boxes: Number = 0
    """Randomly displaced copies of each object that join the proposals, so that all are learnt from the first step."""
    border_anchors: Literal["train", "ignore"] = "train"
    """Anchors that cross the image's border are learnt like the rest, or left out."""
    difficult: Literal["ignore", "train"] = "ignore"
    """Objects marked difficult are neither object nor background, or are learnt like the rest."""


class SupportSettings(Section):
    local: Number = 2
    """Video: frames drawn from the window for each key frame. DFF always draws one."""
    memory: Count = 3
    """MEGA: frames drawn from where the memory would be."""
    pool: Count = 2
    """MEGA: frames drawn from the whole clip."""
    gradients: bool = True
    """RDN and MEGA: support frames train the backbone and neck too. Without that, a step is much cheaper."""
    with_key: bool = False
    """FGFA: the key frame is among the frames that are averaged, as it is in detection."""


class TrainSettings(Section):
    steps: Count = 90_000
    """Updates in all, unless `patience` ends the run sooner."""
    minutes: Positive | None = None
    """A time budget in place of `steps`. A few steps are timed first, and the number that fit is stored."""
    patience: Count | None = None
    """Training ends after this many validations in a row that bring no gain in AP."""
    effort: Positive = 1.0
    """Multiplies the number of steps that is chosen from the data."""
    rival: Literal["owlvit", "single_frame"] | None = None
    """A detector that trains first. A video model starts from its `single_frame`. The better on validation is kept."""
    batch_size: Count = 16
    """Images, or key frames, per update, over all devices. Given as `key=value`, it scales the learning rate too."""
    device_batch_size: Count | None = None
    """The most of them on a device at once. The rest follow in further passes, which give the same update."""
    optimizer: Literal["sgd", "adamw"] = "sgd"
    """`adamw` brings a rate of 0.0001 (0.001 in the small recipes) and a decay of 0.05. Either alone means `sgd`."""
    learning_rate: Positive = 0.02
    """The rate after warm-up."""
    backbone_rate: Positive = 1.0
    """The backbone's learning rate, as a multiple of the rest's."""
    bias_rate: Positive = 1.0
    """The same for biases and norms."""
    flow_rate: Positive = 1.0
    """The same for FlowNetS."""
    flow_steps: Number = 20_000
    """DFF and FGFA: steps in which FlowNetS learns from synthetic motion first, unless it has weights already."""
    supports: SupportSettings = SupportSettings()
    warmup_steps: Number = 1000
    """The rate rises linearly for this many steps, or for a quarter of the run if that is less."""
    warmup_start: Fraction = 0.001
    """The share of the rate at which warm-up begins."""
    decay: Literal["cosine", "step"] = "step"
    """Half a cosine down to zero, or a tenfold drop at each of `drops`."""
    drops: tuple[Fraction, ...] = (2 / 3, 8 / 9)
    """Fractions of the run."""
    momentum: Annotated[float, Field(ge=0, lt=1)] = 0.9
    """SGD's momentum, in PyTorch's form, or AdamW's first beta."""
    weight_decay: Amount = 1e-4
    """Applied to kernels, not to biases and norms."""
    average: Annotated[float, Field(ge=0, le=0.5)] = 0.0
    """The run keeps a running average of the weights, whose mean age is this share of the steps so far; 0 is off."""
    clip_norm: Positive | None = None
    """Gradients with a larger overall norm are scaled down to it."""
    frozen_stages: Annotated[int, Field(ge=0, le=5)] = 2
    """How much of the backbone stays fixed: 1 is the stem, 2 adds C2, 5 is all. Training from scratch takes 0."""
    frozen_base: bool = False
    """Only the temporal method and the last layer of the RoI heads learn. A `single_frame` rival implies it."""
    validations: Count = 10
    """How many times the run is validated, evenly spread and ending at the last step."""
    validated_frames: Count | None = None
    """Of more labelled frames than this, validation scores about so many: short stretches from all over each clip."""
    save_minutes: Amount = 2
    """The resumable state is saved this often, and at each validation."""


PARTICULAR_TO_AN_OPTIMIZER = ("train.optimizer", "train.learning_rate", "train.weight_decay")


def optimizer_defaults(optimizer: str, small_recipe: bool) -> dict[str, Any]:
    """The small recipes have short schedules and a slow backbone, so they take a higher rate than the usual one."""
    if optimizer == "sgd":
        return {}
    return dict(zip(PARTICULAR_TO_AN_OPTIMIZER, (optimizer, 1e-3 if small_recipe else 1e-4, 0.05), strict=True))


def for_optimizer(layer: Mapping[str, Any], optimizer: str | None) -> dict[str, Any]:
    """A layer of dotted keys, without its rate and decay if those are for another optimiser than this one."""
    suits = optimizer in (None, layer.get("train.optimizer", "sgd"))
    return {key: value for key, value in layer.items() if suits or key not in PARTICULAR_TO_AN_OPTIMIZER}
