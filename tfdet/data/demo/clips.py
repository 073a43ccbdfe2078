"""Generated clips in ImageNet VID layout, in which blur and occlusion hide the shapes' classes for some frames.

A hidden shape still shows where it is, and has its full label. Only other frames can tell what it is.
"""

import colorsys
import io
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import numpy as np
from lxml import etree
from PIL import Image, ImageFilter

from tfdet.core.errors import Error
from tfdet.core.records import Box
from tfdet.data.demo.images import CLASSES, SOURCE, background, shape_mask, write_files

_SPLITS = ("train", "val", "train", "test", "train")
# Frames: each stretch of clean ones is followed by a stretch of spoilt ones.
_CLEAN, _SPOILT = (3, 7), (2, 6)
_COVERED_SHARE = 0.8
# The rest are in units of the frame's short side.
_SIDES, _SPEEDS, _PAN, _BLUR = (0.25, 0.36), (0.005, 0.025), 0.006, 0.085


class DemoFrame(NamedTuple):
    picture: Image.Image
    boxes: list[Box]
    hidden: list[bool]  # for each box


def write_clips(
    folder: Path, count: int = 100, seed: int = 0, length: int = 24, size: tuple[int, int] = (128, 96)
) -> None:
    """Write `count` clips of `length` frames, with their labels and lists.

    The lists are train, val and test, and val_clean and test_clean for those frames in which nothing is hidden.
    `folder` must be new or empty, or hold nothing but files that this call writes, unchanged.
    """
    if min(count, length) < 1 or seed < 0 or min(size) < 32:
        raise Error("A demo needs at least 1 clip of 1 frame, a seed of 0 or more, and sides of at least 32 pixels.")
    files: dict[str, bytes] = {}
    for index in range(count):
        split = _SPLITS[index % len(_SPLITS)]
        name = f"{split}/shapes_{index:04d}"
        for number, frame in enumerate(clip(index, seed, length, size)):
            jpeg = io.BytesIO()
            frame.picture.save(jpeg, "JPEG", quality=92)
            files[f"Data/VID/{name}/{number:06d}.JPEG"] = jpeg.getvalue()
            files[f"Annotations/VID/{name}/{number:06d}.xml"] = _annotation(name, number, frame)
            clean = [] if split == "train" or any(frame.hidden) else [f"{split}_clean"]
            for listing in (f"ImageSets/VID_{part}.txt" for part in (split, *clean)):
                line = f"{name} {index * length + number + 1} {number} {length}\n"
                files[listing] = files.get(listing, b"") + line.encode()
    write_files(folder, files)


def clip(index: int, seed: int, length: int, size: tuple[int, int]) -> Iterator[DemoFrame]:
    """Two or three shapes, drifting over a background that pans. Colour and motion have nothing to do with class."""
    random = np.random.default_rng([seed, index])
    unit, frame = min(size), np.array(size)
    scenery = background(random, *(frame + unit // 2))
    pan = _Drift(random, np.array([unit // 2] * 2), _PAN * unit)
    # The classes take turns to come first, so that even a few clips hold them all.
    labels = [CLASSES[index % len(CLASSES)], *random.choice(CLASSES, random.integers(1, 3)).tolist()]
    shapes = [_Shape(random, label, frame) for label in labels]
    for _ in range(50):
        if not any(one.touches(other) for one in shapes for other in shapes if one is not other):
            break
        shapes = [_Shape(random, label, frame) for label in labels]

    for _, spoilt in zip(range(length), _stretches(random, len(shapes)), strict=False):
        x, y = pan.advance().tolist()
        picture = scenery.crop((x, y, x + size[0], y + size[1]))
        boxes = []
        for track, (shape, covered) in enumerate(zip(shapes, spoilt.covered, strict=True)):
            shape.move([other for other in shapes if other is not shape])
            x0, y0, x1, y1 = shape.box
            picture.paste(shape.colour, (x0, y0), shape.mask)
            if covered:
                picture.paste(_cover(random, shape), (x0, y0))
            boxes.append(Box(shape.label, (x0, y0, x1, y1), track=track))
        if spoilt.blurred:
            picture = picture.filter(ImageFilter.GaussianBlur(_BLUR * unit))
        # Grain comes after the blur, as a sensor's does, and buries what little the blur has left.
        noisy = np.asarray(picture) + random.normal(0, 8, (size[1], size[0], 3))
        hidden = [spoilt.blurred or covered for covered in spoilt.covered]
        yield DemoFrame(Image.fromarray(noisy.clip(0, 255).astype(np.uint8)), boxes, hidden)


class _Drift:
    """A point that moves steadily within `room`, and bounces off its edges."""

    def __init__(self, random: np.random.Generator, room: np.ndarray, speed: float) -> None:
        angle = random.uniform(0, 2 * np.pi)
        self.room, self.place = room, random.uniform(0, room)
        self.velocity = speed * np.array([np.cos(angle), np.sin(angle)])

    def advance(self) -> np.ndarray:
        ahead = self.place + self.velocity
        self.velocity = np.where((ahead < 0) | (ahead > self.room), -self.velocity, self.velocity)
        self.place = np.clip(self.place + self.velocity, 0, self.room)
        return self.place.round().astype(int)


class _Shape:
    def __init__(self, random: np.random.Generator, label: str, frame: np.ndarray) -> None:
        self.label = label
        self.extent = (frame.min() * random.uniform(*_SIDES) * random.uniform(0.9, 1.1, 2)).round().astype(int)
        self.mask = shape_mask(label, int(self.extent[0]), int(self.extent[1]), apex=random.uniform(0.3, 0.7))
        colour = colorsys.hsv_to_rgb(*random.uniform((0, 0.2, 0.85), (1, 0.8, 1)))
        self.colour = tuple(round(255 * channel) for channel in colour)
        self.drift = _Drift(random, frame - self.extent, frame.min() * random.uniform(*_SPEEDS))

    @property
    def centre(self) -> np.ndarray:
        return self.drift.place + self.extent / 2

    @property
    def box(self) -> list[int]:
        corner = self.drift.place.round().astype(int)
        return [*corner.tolist(), *(corner + self.extent).tolist()]

    def touches(self, other: "_Shape") -> bool:
        return bool(np.all(np.abs(self.centre - other.centre) < (self.extent + other.extent) / 2))

    def move(self, others: list["_Shape"]) -> None:
        """Shapes turn back when they meet, so that only what `hidden` records hides a class."""
        if any(self.touches(other) and self.drift.velocity @ (other.centre - self.centre) > 0 for other in others):
            self.drift.velocity = -self.drift.velocity
        self.drift.advance()


class _Spoilt(NamedTuple):
    blurred: bool
    covered: list[bool]  # for each shape


def _stretches(random: np.random.Generator, shapes: int) -> Iterator[_Spoilt]:
    """What spoils each frame. The first stretches are cut at random, so a clip may begin either way."""
    skipped = int(random.integers(0, _CLEAN[1] + _SPOILT[0]))
    while True:
        blurred = bool(random.random() < 0.5)
        covered = ((random.random(shapes) < _COVERED_SHARE) & (not blurred)).tolist()
        frames = [_Spoilt(False, [False] * shapes)] * random.integers(_CLEAN[0], _CLEAN[1] + 1)
        frames += [_Spoilt(blurred, covered)] * random.integers(_SPOILT[0], _SPOILT[1] + 1)
        yield from frames[skipped:]
        skipped = 0


def _cover(random: np.random.Generator, shape: _Shape) -> Image.Image:
    """Frosted glass: blotches of the shape's colour, with nothing of its outline."""
    light = random.uniform(0.35, 0.9, (5, 5, 1)) * shape.colour
    return Image.fromarray(light.astype(np.uint8)).resize(tuple(shape.extent.tolist()), Image.Resampling.BILINEAR)


def add_fields(parent: etree._Element, **fields: object) -> None:
    for tag, value in fields.items():
        etree.SubElement(parent, tag).text = str(value)


def _annotation(name: str, number: int, frame: DemoFrame) -> bytes:
    root = etree.Element("annotation")
    add_fields(root, folder=name, filename=f"{number:06d}")
    add_fields(etree.SubElement(root, "source"), database=SOURCE)
    add_fields(etree.SubElement(root, "size"), width=frame.picture.width, height=frame.picture.height)
    for box, hidden in zip(frame.boxes, frame.hidden, strict=True):
        x0, y0, x1, y1 = box.box
        element = etree.SubElement(root, "object")
        add_fields(element, trackid=box.track, name=box.label, occluded=int(hidden))
        add_fields(etree.SubElement(element, "bndbox"), xmax=x1 - 1, xmin=x0, ymax=y1 - 1, ymin=y0)
    return etree.tostring(root, pretty_print=True)
