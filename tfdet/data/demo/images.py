"""A generated data set in Pascal VOC layout: shapes of any colour on textured backgrounds."""

import colorsys
import io
from pathlib import Path

import numpy as np
from lxml import etree
from PIL import Image, ImageDraw

from tfdet.core.errors import Error
from tfdet.core.files import replacing
from tfdet.core.records import Box

CLASSES = ("cross", "disc", "triangle")

_STRETCHES = ((1.0, 1.0), (1.0, 1.0), (0.875, 1.0), (1.0, 0.875), (1.125, 1.0))
_SPLITS = ("train", "train", "val", "train", "train", "test", "train", "train")
# Not a multiple of the splits' period, so that each split gets empty images.
_EMPTY_EVERY = 13
_OVERSAMPLING = 4
_CROSS = np.array([(1, 0), (2, 0), (2, 1), (3, 1), (3, 2), (2, 2), (2, 3), (1, 3), (1, 2), (0, 2), (0, 1), (1, 1)]) / 3


def write_images(folder: Path, count: int = 160, seed: int = 0, size: tuple[int, int] = (256, 192)) -> None:
    """Write `count` images of about `size`, with their labels and train, val and test lists.

    `folder` must be new or empty, or hold nothing but files that this call writes, unchanged.
    """
    if count < 1 or seed < 0 or min(size) < 16:
        raise Error("A demo needs at least 1 image, a seed of 0 or more, and sides of at least 16 pixels.")
    write_files(folder, _generate(count, seed, size))


def write_files(folder: Path, files: dict[str, bytes]) -> None:
    """Fill `folder`, unless it holds anything else."""
    folder = Path(folder)
    if folder.exists() and not folder.is_dir():
        raise Error(f"{folder} is a file. Name a new or empty folder.")
    folders = {parent.as_posix() for name in files for parent in Path(name).parents}
    for path in folder.rglob("*"):
        name = path.relative_to(folder).as_posix()
        if path.is_dir() and not path.is_symlink() and name in folders:
            continue
        if path.name != ".DS_Store" and (name not in files or path.read_bytes() != files[name]):
            raise Error(f"{folder} already holds {name}, which is not part of this demo. Name a new or empty folder.")
    for name, content in files.items():
        if not (folder / name).exists():
            with replacing(folder / name) as temporary:
                temporary.write_bytes(content)


def _generate(count: int, seed: int, size: tuple[int, int]) -> dict[str, bytes]:
    files: dict[str, bytes] = {}
    for index in range(count):
        random = np.random.default_rng([seed, index])
        width, height = (round(side * by) for side, by in zip(size, _STRETCHES[index % len(_STRETCHES)], strict=True))
        picture = background(random, width, height)
        wanted = 0 if (index + 1) % _EMPTY_EVERY == 0 else int(random.integers(2, 5))
        # The classes take turns to come first, so that even a few images hold them all.
        labels = [CLASSES[index % len(CLASSES)], *random.choice(CLASSES, 3).tolist()]
        boxes = _add_shapes(picture, random, labels[:wanted])
        stem, jpeg = f"shapes_{index:04d}", io.BytesIO()
        picture.save(jpeg, "JPEG", quality=92)
        files[f"JPEGImages/{stem}.jpg"] = jpeg.getvalue()
        files[f"Annotations/{stem}.xml"] = voc_annotation(f"{stem}.jpg", picture.size, boxes)
        split = f"ImageSets/Main/{_SPLITS[index % len(_SPLITS)]}.txt"
        files[split] = files.get(split, b"") + f"{stem}\n".encode()
    return files


def background(random: np.random.Generator, width: int, height: int) -> Image.Image:
    """Dark blotches at two scales, with grain."""
    pixels = random.uniform(45, 85, 3) + random.normal(0, 5, (height, width, 1))
    for cells, strength in ((4, 45), (24, 30)):
        noise = Image.fromarray(random.integers(0, 256, (cells, cells, 3), np.uint8))
        pixels += (np.asarray(noise.resize((width, height), Image.Resampling.BICUBIC)) / 255 - 0.5) * strength
    return Image.fromarray(pixels.clip(0, 255).astype(np.uint8))


def _add_shapes(picture: Image.Image, random: np.random.Generator, labels: list[str]) -> list[Box]:
    """Paint each shape where it touches no other, or leave it out. Its colour has nothing to do with its class."""
    boxes: list[Box] = []
    for label in labels:
        for _ in range(20):
            extent = (min(picture.size) * random.uniform(0.2, 0.4) * random.uniform(0.88, 1.12, 2)).round().astype(int)
            x0, y0 = random.integers(0, np.array(picture.size) - extent + 1).tolist()
            width, height = extent.tolist()
            x1, y1 = x0 + width, y0 + height
            if all(x0 > b.box[2] or x1 < b.box[0] or y0 > b.box[3] or y1 < b.box[1] for b in boxes):
                colour = colorsys.hsv_to_rgb(*random.uniform((0, 0.2, 0.85), (1, 0.8, 1)))
                mask = shape_mask(label, width, height, apex=random.uniform(0.3, 0.7))
                picture.paste(tuple(round(255 * channel) for channel in colour), (x0, y0), mask)
                boxes.append(Box(label, (x0, y0, x1, y1)))
                break
    return boxes


def shape_mask(label: str, width: int, height: int, apex: float) -> Image.Image:
    mask = Image.new("L", (width * _OVERSAMPLING, height * _OVERSAMPLING))
    far = np.array(mask.size) - 1
    if label == "disc":
        ImageDraw.Draw(mask).ellipse([0, 0, *far.tolist()], fill=255)
    else:
        outline = _CROSS if label == "cross" else np.array([(apex, 0), (1, 1), (0, 1)])
        ImageDraw.Draw(mask).polygon((outline * far).ravel().tolist(), fill=255)
    return mask.reduce(_OVERSAMPLING)


def add_fields(parent: etree._Element, **fields: object) -> None:
    for tag, value in fields.items():
        etree.SubElement(parent, tag).text = str(value)


def voc_annotation(filename: str, size: tuple[int, int], boxes: list[Box]) -> bytes:
    root = etree.Element("annotation")
    add_fields(root, filename=filename)
    add_fields(etree.SubElement(root, "source"), database="generated by tfdet data demo")
    add_fields(etree.SubElement(root, "size"), width=size[0], height=size[1], depth=3)
    for box in boxes:
        x0, y0, x1, y1 = box.box
        element = etree.SubElement(root, "object")
        add_fields(element, name=box.label, difficult=0)
        add_fields(etree.SubElement(element, "bndbox"), xmin=x0 + 1, ymin=y0 + 1, xmax=x1, ymax=y1)
    return etree.tostring(root, pretty_print=True)
