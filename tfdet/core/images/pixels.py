"""Pixel arrays: turning them upright, and the rules for 16 bits and for transparency, which the graph follows too.

Pixels are integers [H, W, C]: grey, grey and alpha, RGB or RGBA.
"""

import numpy as np
from PIL import Image

from tfdet.core.images.info import Remark

NARROW_RANGE = 2**14
"""16-bit values that span less than this would keep 64 levels or fewer in their high byte."""
FLOATING_POINT = "its pixels are floating-point numbers of unknown range; convert it to 8 or 16 bits"


def from_pillow(image: Image.Image) -> np.ndarray:
    if image.mode == "F":
        raise ValueError(FLOATING_POINT)
    if image.mode.startswith("I"):  # Converting these would clip them at 255.
        return np.atleast_3d(np.asarray(image))
    mode = "RGBA" if image.has_transparency_data else "RGB"
    return np.asarray(image if image.mode == mode else image.convert(mode))


def upright(pixels: np.ndarray, orientation: int) -> np.ndarray:
    """EXIF orientations 5 to 8 are 1 to 4 of the transposed image."""
    down, across = ((1, 1), (1, -1), (-1, -1), (-1, 1))[(orientation - 1) % 4]
    return (pixels.swapaxes(0, 1) if orientation >= 5 else pixels)[::down, ::across]


def as_uint16(pixels: np.ndarray) -> np.ndarray:
    """A copy, in C order."""
    return np.array(pixels if pixels.dtype == np.uint16 else pixels.astype(np.int64).clip(0, 65535), "u2", order="C")


def to_rgb(pixels: np.ndarray, stretch: bool = True) -> Image.Image:
    """8-bit RGB, as a model sees it: alpha on white, and with `stretch`, a narrow range stretched."""
    if pixels.dtype != np.uint8:
        deep = as_uint16(pixels)
        pixels = (deep >> 8).astype(np.uint8)
        low, high = _range(deep)
        if stretch and 0 < high - low < NARROW_RANGE:
            _colours(pixels)[:] = (_colours(deep) - low).astype(np.int32) * 255 // (high - low)
    image = Image.fromarray(pixels[..., 0] if pixels.shape[2] == 1 else pixels)
    if not image.has_transparency_data:
        return image if image.mode == "RGB" else image.convert("RGB")
    white = Image.new("RGB", image.size, "white")
    white.paste(image.convert("RGB"), mask=image.getchannel("A"))
    return white


def range_remarks(pixels: np.ndarray) -> tuple[Remark, ...]:
    if pixels.dtype == np.uint8:
        return ()
    low, high = _range(pixels)
    remarks = []
    if low < 0 or high > 65535:
        reason = f"It has values from {low} to {high}, and those outside 0 to 65535 are clipped. Shift or scale them."
        remarks.append(Remark("clipped-values", reason))
    if 0 < min(high, 65535) - max(low, 0) < NARROW_RANGE:
        reason = (
            f"It uses only {low} to {high} of its 16 bits. A model with input.autocontrast=true, as the default "
            "recipes have, stretches that to 0-255; any other sees it almost flat."
        )
        remarks.append(Remark("narrow-range", reason))
    return tuple(remarks)


def _colours(pixels: np.ndarray) -> np.ndarray:
    return pixels[..., : 3 if pixels.shape[2] >= 3 else 1]


def _range(pixels: np.ndarray) -> tuple[int, int]:
    return int(_colours(pixels).min()), int(_colours(pixels).max())
