"""A generated fine-grained set: six kinds of beetle, at any rotation, on cluttered ground, as a VOC folder.

Only the marks on a beetle's back tell its kind: colour, size and shape are drawn alike for all. Each picture depends
only on its split and its number.
"""

import colorsys
import io
import math

import numpy as np
from PIL import Image, ImageDraw, ImageFilter

from tfdet.core.records import Box
from tfdet.data.demo.images import voc_annotation, write_files

SIZE = (512, 384)
SPLITS = {"train": 240, "val": 60, "test": 100}
CONTRAST = 0.5
# The marks of one wing case: a shape, and its place along and across a body that reaches from -1 to 1 both ways.
MARKS = {
    "four_spot": [("spot", -0.42, 0.42), ("spot", 0.32, 0.45)],
    "six_spot": [("spot", -0.55, 0.36), ("spot", -0.08, 0.52), ("spot", 0.42, 0.4)],
    "ringed": [("ring", -0.42, 0.42), ("ring", 0.32, 0.45)],
    "barred": [("bar", -0.42, 0.42), ("bar", 0.32, 0.45)],
    "dashed": [("dash", -0.42, 0.42), ("dash", 0.32, 0.45)],
    "bar_and_spot": [("spot", -0.42, 0.42), ("bar", 0.32, 0.45)],
}
_HALF_SIDES = {"spot": (0.12, 0.17), "ring": (0.17, 0.25), "bar": (0.07, 0.3), "dash": (0.22, 0.1)}
_LENGTHS = (64, 128)
_SPRITE = 192


def _colour(random, hues=(0, 1), saturations=(0.2, 0.8), values=(0.3, 0.9)):
    return 255 * np.array(colorsys.hsv_to_rgb(*(random.uniform(*span) for span in (hues, saturations, values))))


def _ink(colour):
    return tuple(int(value) for value in np.clip(colour, 0, 255))


def _clouds(random, size, cells):
    """Smooth noise [H, W, 1] of about unit spread, with detail of each number of `cells` across."""
    layers = (Image.fromarray(random.standard_normal((count, count), np.float32)) for count in cells)
    return sum(np.asarray(layer.resize(size, Image.BICUBIC)) for layer in layers)[..., None] / math.sqrt(len(cells))


def _oval(x, y, long, wide, angle=0.0):
    turn = np.linspace(0, 2 * math.pi, 28, endpoint=False)
    points = complex(x, y) + (long * np.cos(turn) + 1j * wide * np.sin(turn)) * np.exp(1j * angle)
    return [(point.real, point.imag) for point in points]


def _ground(random):
    """Soil, with twigs, leaves and speckled pebbles of about a beetle's size."""
    soil = _colour(random, (0.03, 0.35), (0.1, 0.6), (0.35, 0.8)) * (1 + 0.2 * _clouds(random, SIZE, (4, 16, 96)))
    image = Image.fromarray(np.clip(soil, 0, 255).astype(np.uint8))
    draw = ImageDraw.Draw(image, "RGBA")
    for _ in range(random.integers(25, 70)):
        (x, y), angle, kind = random.uniform(0, SIZE), random.uniform(0, math.pi), random.integers(3)
        long = random.uniform(*[(30, 120), (20, 60), (8, 36)][kind])
        wide = [random.uniform(1, 3), long * random.uniform(0.25, 0.5), long * random.uniform(0.6, 0.9)][kind]
        colour = _colour(random, (0.02, 0.4) if kind < 2 else (0, 1))
        draw.polygon(_oval(x + 2, y + 3, long, wide, angle), (0, 0, 0, 70))
        draw.polygon(_oval(x, y, long, wide, angle), _ink(colour))
        if kind == 1:
            draw.polygon(_oval(x, y, long, 0.7, angle), _ink(0.6 * colour))
        for _ in range(random.integers(8) if kind else 0):
            draw.polygon(_oval(*random.normal((x, y), wide / 3), *random.uniform(1, 4, 2)), _ink(0.5 * colour))
    return image


def _beetle(random, kind):
    """An RGBA picture of one beetle, cut to its outline."""
    image, middle = Image.new("RGBA", (_SPRITE, _SPRITE)), _SPRITE / 2
    draw, long = ImageDraw.Draw(image), 0.36 * _SPRITE
    wide, shell, dark = long * random.uniform(0.6, 0.78), _colour(random, values=(0.5, 0.95)), random.uniform(20, 60)
    limbs = _ink([dark] * 3)
    for side in (-1, 1):
        for along in (-0.5, 0, 0.5):
            knee = (middle + long * (1.2 * along + random.normal(0, 0.06)), middle + side * wide * 1.12)
            foot = (knee[0] + long * (0.4 * along + random.normal(0, 0.08)), knee[1] + side * wide * 0.18)
            draw.line([(middle + long * along, middle), knee, foot], limbs, 4)
    draw.polygon(_oval(middle + 0.95 * long, middle, 0.28 * long, 0.45 * wide), limbs)
    draw.polygon(_oval(middle, middle, long, wide), _ink(shell))
    draw.line([(middle - long, middle), (middle + long, middle)], _ink(0.6 * shell), 2)
    strength = CONTRAST * random.uniform(0.7, 1.3)
    marks = _ink(shell * (1 - strength) if random.random() < 0.6 else shell + strength * (300 - shell))
    for shape, along, across in MARKS[kind]:
        for side in (-1, 1):
            x, y = middle + random.normal((along, side * across), 0.04) * (long, wide)
            half = np.array(_HALF_SIDES[shape]) * (long, wide) * random.uniform(0.85, 1.15)
            draw.polygon(_oval(x, y, *half, random.normal(0, 0.15)), marks)
            if shape == "ring":
                draw.polygon(_oval(x, y, *half * 0.55), _ink(shell))
    # The light falls on the beetle as it lies, so it is added after the turn.
    pixels = np.asarray(image.rotate(random.uniform(0, 360), Image.BILINEAR), np.float32).copy()
    rows, columns = (np.mgrid[:_SPRITE, :_SPRITE, :1][:2] - middle) / long
    glint = np.exp(-((rows - random.normal(0, 0.25)) ** 2 + (columns - random.normal(0, 0.25)) ** 2) / 0.03)
    shade = 1.05 - 0.3 * (rows**2 + columns**2) + 0.08 * _clouds(random, image.size, (6, 24))
    pixels[..., :3] = pixels[..., :3] * shade + random.uniform(20, 110) * glint
    side = round(math.exp(random.uniform(*np.log(_LENGTHS))))
    image = Image.fromarray(np.clip(pixels, 0, 255).astype(np.uint8)).resize((side, side), Image.LANCZOS)
    return image.crop(image.getchannel("A").point(lambda alpha: 255 * (alpha > 64)).getbbox())


def _crowds(box, other):
    sides = np.minimum(box[2:], other[2:]) - np.maximum(box[:2], other[:2])
    return sides.min() > 15


def picture(split, number):
    """One picture, and its objects."""
    random = np.random.default_rng([0, list(SPLITS).index(split), number])
    image, objects = _ground(random), []
    for kind in random.choice(list(MARKS), random.integers(1, 5)):
        beetle = _beetle(random, kind)
        x, y = (int(random.integers(room - side)) for room, side in zip(SIZE, beetle.size, strict=True))
        box = (x, y, x + beetle.width, y + beetle.height)
        if not any(_crowds(box, other.box) for other in objects):
            image.paste((0, 0, 0), (x + 3, y + 4), beetle.getchannel("A").point(lambda alpha: alpha // 3))
            image.paste(beetle, (x, y), beetle)
            objects.append(Box(str(kind), box))
    pixels = np.asarray(image.filter(ImageFilter.GaussianBlur(random.uniform(0.3, 1.1))), np.float32)
    light = random.uniform(0.7, 1.15) * random.uniform(0.9, 1.1, 3) * (1 + 0.12 * _clouds(random, SIZE, (3, 7)))
    pixels = pixels * light + random.uniform(2, 7) * random.standard_normal(pixels.shape, np.float32)
    return Image.fromarray(np.clip(pixels, 0, 255).astype(np.uint8)), objects


def write(folder):
    files = {}
    for split, count in SPLITS.items():
        names = [f"{split}_{number:04}" for number in range(count)]
        for number, name in enumerate(names):
            (image, objects), jpeg = picture(split, number), io.BytesIO()
            image.save(jpeg, "JPEG", quality=85)
            files[f"JPEGImages/{name}.jpg"] = jpeg.getvalue()
            files[f"Annotations/{name}.xml"] = voc_annotation(f"{name}.jpg", SIZE, objects)
        files[f"ImageSets/Main/{split}.txt"] = "".join(f"{name}\n" for name in names).encode()
    write_files(folder, files)
