"""What an image's header says: its size, its orientation, and the parts that are not used."""

import warnings
from typing import NamedTuple

from PIL import ExifTags, Image

from tfdet.core.errors import Error
from tfdet.core.pixel_limits import MAX_PIXELS

# Pillow refuses what has over twice this many.
Image.MAX_IMAGE_PIXELS = Image.MAX_IMAGE_PIXELS and max(Image.MAX_IMAGE_PIXELS, MAX_PIXELS // 2)


class Remark(NamedTuple):
    """Something to tell the user about an image that is still used. `reason` is a sentence that begins with "It"."""

    kind: str
    reason: str


class ImageInfo(NamedTuple):
    """Sizes are (width, height). `orientation` is EXIF's, from 1 (upright as stored) to 8."""

    size: tuple[int, int]
    stored_size: tuple[int, int]
    orientation: int
    format: str
    remarks: tuple[Remark, ...] = ()


def describe(stored_size: tuple[int, int], orientation: int, format: str, *remarks: Remark) -> ImageInfo:
    return ImageInfo(stored_size[::-1] if orientation >= 5 else stored_size, stored_size, orientation, format, remarks)


def first_only(total: int, noun: str) -> tuple[Remark, ...]:
    """The remark for a file of `total` pages or frames, if there are several."""
    reason = f"It has {total:,} {noun}s, and only the first is used: {total - 1:,} ignored. Save each as a file."
    return (Remark(f"ignored-{noun}s", reason),) if total > 1 else ()


def check_size(name: str, size: tuple[int, int]) -> None:
    width, height = size
    if width * height == 0:
        raise Error(f"{name} is {width}x{height}, so it has no pixels.")
    if width * height > MAX_PIXELS:
        raise Error(f"{name} is {width}x{height}, more than {MAX_PIXELS:,} pixels. Shrink it or cut it up.")


def exif_orientation(exif: bytes) -> int:
    """The EXIF tag alone. Pillow's `getexif` would decode a whole PNG, and believe XMP, which the graph ignores."""
    try:
        with warnings.catch_warnings(action="ignore"):
            (tags := Image.Exif()).load(exif)
            return as_orientation(tags.get(ExifTags.Base.Orientation))
    except Exception:  # Pillow raises many types for damaged EXIF.
        return 1


def as_orientation(value: object) -> int:
    return next((number for number in range(2, 9) if number == value), 1)
