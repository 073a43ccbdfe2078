"""The TensorFlow Object Detection API's TFRecords, with their `label_map.pbtxt`. Each example holds its image."""

import os
import re
from pathlib import Path

from tfdet.core.console import progress
from tfdet.core.errors import Error
from tfdet.core.images import is_image
from tfdet.core.records import Box
from tfdet.core.words import some
from tfdet.data.entries import Entry, Problems, Units
from tfdet.data.files.examples import Example, read_examples
from tfdet.data.files.parsing import class_name, number, read_text, skipping, stated_size
from tfdet.data.files.paths import is_tfrecord, nearest, path_parts
from tfdet.data.files.sources import Files
from tfdet.data.formats.shapes import fractions
from tfdet.data.splits.names import named_by

Names = dict[object, str]
"""Each class's display name, by its id and by its name."""

_CORNERS = [f"image/object/bbox/{name}" for name in ("xmin", "ymin", "xmax", "ymax")]
_TEXT, _NUMBER = "image/object/class/text", "image/object/class/label"
_FLAGS = ("image/object/difficult", "image/object/is_crowd", "image/object/group_of", "image/object/weight")
_ESCAPE = re.compile(rb"\\(?:([0-3][0-7]{2})|(.))")
_FIELD = re.compile(r"""#.*|([{}<>])|(\w+)\s*:\s*(?:"((?:\\.|[^"\\])*)"|'((?:\\.|[^'\\])*)'|([\w.-]+))""")


def read(files: Files, problems: Problems) -> list[Entry]:
    shards: dict[Path, tuple[list[Entry], bool]] = {}
    paths = [path for path in files.unread if is_tfrecord(path)]
    maps = [path for path in files.found if path.suffix.lower() == ".pbtxt"] if paths else []
    for path in progress(paths, "Reading records"):
        with skipping(path, problems):
            shards[path] = _read(path, _label_map(nearest(maps, path), files.encoding), files, problems)
    # One shard may hold only backgrounds. Without a box in any, the images are unlabelled or for another task.
    labelled = {_whole(path) for path, (_, has_boxes) in shards.items() if has_boxes}
    for path in shards:
        if _whole(path) not in labelled:
            problems.add(path, "bad-annotation", f'Skipped. None of its examples has "{_CORNERS[0]}".')
    return [entry for path, (entries, _) in shards.items() if _whole(path) in labelled for entry in entries]


def _whole(shard: Path) -> tuple[Path, str]:
    """The same for all shards of one file."""
    return shard.parent, re.sub(r"[0-9]+(?=-of-)|(?<=[-_.])[0-9]+$", "", shard.name)


def _read(path: Path, names: Names, files: Files, problems: Problems) -> tuple[list[Entry], bool]:
    """Its images, and whether any has a list of boxes."""
    entries: list[Entry] = []
    has_boxes = False
    for index, example in enumerate(read_examples(path)):
        if not example.get("image/encoded"):
            raise Error('Its examples have no "image/encoded", so it is not for the Object Detection API.')
        image = _image(path, index, example, files)
        size = stated_size(*(next(iter(example[f"image/{side}"]), None) for side in ("width", "height")))
        entries.append(entry := Entry(image, path, size=size, boxes=[], units=Units.FRACTIONS))
        entry.join(path.parent, named_by(path))
        has_boxes |= _CORNERS[0] in example
        for at in range(max(len(example[key]) for key in _CORNERS)):
            try:
                entry.add(_box(example, at, names))
            except ValueError as error:
                problems.add(path, "bad-object", f"Skipped object {at + 1} of {image.name}: {error}.")
                entry.add(None)
    labels = {box.label for entry in entries for box in entry.boxes or ()}
    if not names and labels and all(map(str.isdigit, labels)):
        problems.add(path, "unnamed-classes", "No label_map.pbtxt names its classes, so they go by their numbers.")
    return entries, has_boxes


def _image(path: Path, index: int, example: Example, files: Files) -> Path:
    """The file that the example was made from, if that is among the pictures, or else a copy of the example's."""
    content = example["image/encoded"][0]
    stated = _text(next(iter(example["image/filename"] or example["image/source_id"]), b""))
    if not isinstance(content, bytes):
        raise Error('Its "image/encoded" is not an image file.')
    for image in nearest(files.image_endings.find(stated)[0], path):
        if os.access(image, os.R_OK) and image.stat().st_size == len(content) and image.read_bytes() == content:
            return image
    name = "".join(path_parts(stated)[-1:]) or f"{index:06d}"
    suffix = "" if is_image(Path(name)) else ".png" if content.startswith(b"\x89PNG") else ".jpg"
    return files.extract(path, name + suffix, content)


def _box(example: Example, at: int, names: Names) -> Box:
    """As in the API, a class's text comes before its number."""
    lists = [example[key] for key in (*_CORNERS, _TEXT, _NUMBER, *_FLAGS)]
    if len({len(values) for values in lists if values}) > 1:
        raise ValueError("its image's lists of corners, classes and flags differ in length")
    *corners, text, index, difficult, crowd, group, weight = (values[at] if values else None for values in lists)
    key = _text(text) if text else index
    if names and not text and key not in names:
        raise ValueError(f"the label map has no id {key}")
    x0, y0, x1, y1 = fractions([number(value, "corner") for value in corners])
    label = class_name(names.get(key, key))
    return Box(label, (x0, y0, x1, y1), difficult=bool(difficult) or weight == 0, crowd=bool(crowd or group))


def _text(value: object) -> str:
    return value.decode(errors="replace") if isinstance(value, bytes) else str(value)


def _label_map(paths: list[Path], encoding: str | None) -> Names:
    found = {}
    for path in paths:
        try:
            if names := _names(read_text(path, encoding)):
                found[path] = names
        except Error as error:
            raise Error(f"Its classes are named in {path}. {error}") from error
    first = next(iter(found.values()), {})
    if any(other != first for other in found.values()):
        raise Error(f"Its classes could be named in {some(found, between=' or ')}, which differ. Keep one beside it.")
    return first


def _names(label_map: str) -> Names:
    """Each item is as in `item { id: 1 name: "/m/01g317" display_name: "person" }`, and may hold others."""
    names: Names = {}
    depth, item = 0, dict[str, str]()
    for brace, key, *values in _FIELD.findall(label_map):
        depth += {"{": 1, "<": 1, "}": -1, ">": -1}.get(brace, 0)
        if key and depth == 1:
            item[key] = _text(_ESCAPE.sub(_unescaped, "".join(values).encode()))
        elif brace and not depth:
            name = item.get("display_name") or item.get("name")
            if name and re.fullmatch("[0-9]{1,18}", item.get("id", "")):
                names |= {int(item["id"]): name, item.get("name", name): name}
            item = {}
    return names


def _unescaped(escape: re.Match[bytes]) -> bytes:
    """Protocol buffers write what is not ASCII as bytes in octal."""
    return bytes([int(escape[1], 8)]) if escape[1] else escape[2]
