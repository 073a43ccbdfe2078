"""Seeded variations of ordinary image files: each mode, depth and flag that Pillow writes in the graph's formats."""

import io
from itertools import product

import imagecodecs
import numpy as np
from PIL import Image

ANIMATIONS = [{}, {"save_all": True}, {"save_all": True, "disposal": 2, "loop": 0}]
# Each format's modes, and then groups of options. One choice is taken from each group.
CHOICES = {
    "JPEG": (
        ["1", "L", "RGB", "CMYK", "YCbCr"],
        [{}, {"progressive": True}, {"optimize": True, "quality": 100}],
        [{"subsampling": 0}, {"subsampling": 1}, {"subsampling": 2, "restart_marker_blocks": 1}, {"keep_rgb": True}],
    ),
    "MPO": (["L", "RGB"], [{"save_all": True}]),
    "PNG": (
        ["1", "L", "LA", "P", "RGB", "RGBA", "I;16"],
        [{}, {"bits": 1}, {"bits": 2}, {"bits": 4}, {"optimize": True}],
        [{}, {"transparency": 0}],
        ANIMATIONS[:2],
    ),
    "BMP": (["1", "L", "P", "RGB", "RGBA"],),
    "GIF": (
        ["1", "L", "P", "RGB", "RGBA"],
        [{"interlace": False}, {"interlace": True, "comment": "a" * 300}],
        [{}, {"transparency": 1}, {"include_color_table": True, "transparency": 0, "optimize": False}],
        ANIMATIONS,
    ),
    "WEBP": (
        ["L", "RGB", "RGBA"],
        [{}, {"lossless": True}, {"lossless": True, "exact": True}, {"alpha_quality": 10}],
        [{}, {"icc_profile": b"odd", "xmp": b"<x/>"}],
        [*ANIMATIONS[:2], {"save_all": True, "allow_mixed": True, "minimize_size": True, "background": (9, 9, 9, 0)}],
    ),
}


def whole_files(seed):
    """A name and the bytes of each combination that can be written. Sizes and pixels follow from the seed."""
    random = np.random.default_rng(seed)

    def pixels(channels, limit=256):
        return random.integers(0, limit, (*shape, channels), np.uint8 if limit == 256 else np.uint16)

    def picture(mode):
        if mode == "I;16":
            return Image.fromarray(pixels(1, 4096)[..., 0])
        rgba = pixels(4)
        rgba[: random.integers(shape[0]), :, 3] = 0  # An animation's encoder crops a frame to what is visible.
        return Image.fromarray(rgba if "A" in mode else rgba[..., :3]).convert(mode)

    for format, (modes, *groups) in CHOICES.items():
        for mode, *chosen in product(modes, *groups):
            shape = random.choice([1, 2, 7, 16, 33, 70], 2)
            options = {key: value for group in chosen for key, value in group.items()}
            if (format, mode, options.get("transparency")) == ("PNG", "RGB", 0):
                options["transparency"] = picture(mode).getpixel((0, 0))
            more = {"append_images": [picture(mode), picture(mode)]} if "save_all" in options else {}
            try:
                picture(mode).save(file := io.BytesIO(), format, **options, **more)
            except (OSError, ValueError):
                continue
            yield f"{format} {mode} {shape} {options}", file.getvalue()
    for channels, limit in product((1, 2, 3, 4), (4096, 65536)):  # Pillow writes no 16-bit colour.
        shape = random.choice([1, 7, 33], 2)
        yield f"PNG of {channels} channels below {limit}", bytes(imagecodecs.png_encode(pixels(channels, limit)))


def cut_files(file, random, count):
    """`file` cut within its header, anywhere, and within its last bytes, `count` times each."""
    for low, high in ((1, 80), (1, len(file)), (len(file) - 12, len(file))):
        yield from (file[:length] for length in random.integers(low, high, count))
