"""The settings for reading labels and preparing pictures: `data.*`, `input.*` and `augment.*`."""

from contextlib import suppress
from typing import Annotated, Any, Literal

from pydantic import Field, ValidationError, ValidatorFunctionWrapHandler, field_validator

from tfdet.config.section import Count, Fraction, Positive, Section
from tfdet.core.geometry import resize_factor
from tfdet.core.pixel_limits import GRAPH_PIXELS, USUAL_PIXELS

LEAST_TILE = 32


class DataSettings(Section):
    encoding: str | None = None
    """The encoding of all label files, such as `gbk`. With `null` it is what a file declares, or else UTF-8."""
    stored_pixels: bool = False
    """Labels ignore their image's EXIF orientation, wherever they do not show whether they do."""
    val_fraction: Annotated[float, Field(gt=0, lt=1)] = 0.2
    """The share of images held out when the data has no validation list."""
    train_split: str | None = None
    """The split to train on, as `--train-split`; `null` goes by the usual names."""
    val_split: str | None = None
    """The split to validate on, as `--val-split`; `null` goes by the usual names."""

    @field_validator("train_split", "val_split", mode="before")
    @classmethod
    def _a_name_may_look_like_a_number(cls, value: Any) -> Any:
        return str(value) if isinstance(value, int) else value


class InputSettings(Section):
    min_size: Annotated[int, Field(ge=32)] = 800
    """Images are resized so that the short side has this length..."""
    max_size: Annotated[int, Field(ge=32)] = 1333
    """...unless the long side would then exceed this."""
    antialias: bool = False
    """Filter when shrinking, so that fine detail in a large photo is averaged and not skipped."""
    autocontrast: bool = False
    """Stretch a 16-bit image that uses under a quarter of its range to 0-255. Otherwise its high byte is taken."""
    rounding: Literal["torchvision", "maskrcnn", "owlvit"] = "torchvision"
    """Round both sides down; round the short side first and the pixels to 8 bits; or stretch to a square in 8 bits."""
    bucket: Count = 1
    """Training batches are padded to a multiple of this many pixels, so that a GPU sees few shapes."""
    tile: Annotated[int, Field(ge=0, le=10**6)] | Literal["auto"] = 0
    """Train on crops and detect in tiles of this side, resized to `min_size`; 0 is off, and `auto` keeps the scale."""
    trained_scale: Positive | None = None
    """What training resized the median picture by. Training records it, and `tile=auto` keeps to it."""
    max_pixels: Annotated[int, Field(ge=10**5, le=GRAPH_PIXELS)] = USUAL_PIXELS
    """An export refuses a picture that has more."""

    @field_validator("tile", mode="wrap")
    @classmethod
    def _is_a_side(cls, value: Any, read: ValidatorFunctionWrapHandler) -> Any:
        with suppress(ValidationError):
            if (tile := read(value)) in (0, "auto") or tile >= LEAST_TILE:
                return tile
        raise ValueError(f"it must be `auto`, 0 for no tiles, or a side from {LEAST_TILE} to 1,000,000 pixels")

    @property
    def tile_side(self) -> int:
        """In detection."""
        return max(round(self.min_size / (self.trained_scale or 1)), LEAST_TILE) if self.tile == "auto" else self.tile

    @property
    def crop_side(self) -> int:
        """In training, where `auto` leaves the pictures whole."""
        return 0 if self.tile == "auto" else self.tile

    def factor(self, size: tuple[int, int]) -> float:
        """What training multiplies the sides of such a picture by, before augmentation."""
        return self.min_size / self.crop_side if self.crop_side else resize_factor(size, self.min_size, self.max_size)


class AugmentSettings(Section):
    flip: bool = True
    """Mirror half of the images left to right."""
    scale: Annotated[float, Field(ge=0, lt=1)] = 0.0
    """Vary the input size by up to this fraction either way; 0 is off."""
    zoom: Annotated[float, Field(ge=0, le=3)] = 0.0
    """Enlarge or shrink each picture within its frame, by up to one plus this factor, and shift and stretch it."""
    mosaic: Fraction = 0.0
    """The share of frames that are made of parts of four pictures, each part around an object."""
    colour: Annotated[float, Field(ge=0, lt=1)] = 0.0
    """Vary brightness, contrast and saturation by up to this fraction; 0 is off."""
    tint: Annotated[float, Field(ge=0, lt=1)] = 0.0
    """Vary red, green and blue apart by up to this fraction, as another light or camera would; 0 is off."""
    sharpness: Fraction = 0.0
    """Blur or sharpen by up to this much; 0 is off. Needs the `addons` extra."""
    equalize: Fraction = 0.0
    """The share of images whose histograms are equalised. Needs the `addons` extra."""
