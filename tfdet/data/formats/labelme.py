"""Labelme: a JSON file for each image, with shapes in pixels. It may hold the image too."""

import base64
import math
from collections import defaultdict
from collections.abc import Mapping
from pathlib import Path
from typing import Any, NamedTuple

from tfdet.core.errors import Error
from tfdet.core.records import Box
from tfdet.data.entries import Corners, Entry, Problems, Size, ignored_region
from tfdet.data.files.pairing import Pairing
from tfdet.data.files.parsing import class_name, flag, number, read_json, skipping, stated_size
from tfdet.data.files.sources import Files
from tfdet.data.formats.shapes import around

_WITHOUT_AREA = ("point", "points", "line", "linestrip")
_IGNORED, _BACKGROUND = "__ignore__", "_background_"


class Annotation(NamedTuple):
    """`boxes` is None when the file has shapes and none of them could be read."""

    filename: str
    size: Size | None
    boxes: list[Box] | None
    holds_image: bool


def recognises(content: Any) -> bool:
    return isinstance(content, dict) and isinstance(content.get("shapes"), list) and "imagePath" in content


def parse(path: Path, content: dict, problems: Problems) -> Annotation:
    """Polygons with one label and one `group_id` are the parts of one object."""
    parts: dict[object, list[Box]] = defaultdict(list)
    enclosed = False
    for index, shape in enumerate(content["shapes"]):
        shape = shape if isinstance(shape, dict) else {}
        kind, group = shape.get("shape_type") or "polygon", shape.get("group_id")
        if kind in _WITHOUT_AREA or shape.get("label") == _BACKGROUND:
            what = kind if kind in _WITHOUT_AREA else "piece of background"
            problems.add(path, "not-a-box", f"Skipped shapes[{index}]: it is a {what}.")
            continue
        try:
            box = _box(shape, kind)
        except ValueError as error:
            problems.add(path, "bad-object", f"Skipped shapes[{index}]: {error}.")
            continue
        parts[index if group is None or kind == "rectangle" else (box.label, str(group))].append(box)
        enclosed |= kind != "rectangle"
    if enclosed:
        problems.add(path, "enclosed-shape", "It has shapes that are not rectangles. The boxes around them are used.")
    if any(isinstance(shape, dict) and shape.get("score") not in (None, 1) for shape in content["shapes"]):
        problems.add(path, "unused-column", 'Its "score"s were not used. These may be a model\'s predictions.')
    boxes = [_joined(own) for own in parts.values()]
    size = stated_size(content.get("imageWidth"), content.get("imageHeight"))
    known = bool(boxes) or not content["shapes"]
    return Annotation(str(content["imagePath"] or ""), size, boxes if known else None, bool(content.get("imageData")))


def read(annotations: Mapping[Path, Annotation], files: Files, problems: Problems) -> list[Entry]:
    pairing, entries = Pairing(files.images, list(annotations)), []
    for path, annotation in annotations.items():
        with skipping(path, problems):
            entry = pairing.entry_of(path, annotation.filename, files, problems)
            entry.size, entry.boxes = annotation.size, annotation.boxes
            if not entry.present and annotation.holds_image:
                entry.image, entry.present = files.extract(path, entry.image.name, _image_in(path, files)), True
            entries.append(entry)
    return entries


def _box(shape: dict, kind: str) -> Box:
    points = shape.get("points")
    if not isinstance(points, list) or len(points) < 2 or not all(isinstance(p, list) and len(p) == 2 for p in points):
        raise ValueError('its "points" are not two or more pairs of x and y')
    xs, ys = ([number(point[axis], "coordinate") for point in points] for axis in (0, 1))
    corners: Corners = around(xs, ys)
    if kind == "circle":  # Its centre, and a point on its edge.
        radius = math.hypot(xs[1] - xs[0], ys[1] - ys[0])
        corners = xs[0] - radius, ys[0] - radius, xs[0] + radius, ys[0] + radius
    label = class_name(shape.get("label"), '"label"')
    flags = shape["flags"] if isinstance(shape.get("flags"), dict) else {}
    difficult = flag(shape.get("difficult") or flags.get("difficult"), '"difficult"')
    return ignored_region(corners) if label == _IGNORED else Box(label, corners, difficult=difficult)


def _joined(parts: list[Box]) -> Box:
    corners = [value for part in parts for value in part.box]
    return Box(parts[0].label, around(corners[::2], corners[1::2]), None, parts[0].difficult, parts[0].crowd)


def _image_in(path: Path, files: Files) -> bytes:
    """Read again, so that a folder's images are never all in memory."""
    try:
        return base64.b64decode(read_json(path, files.encoding)["imageData"])
    except (ValueError, TypeError) as error:
        raise Error('Its image is not beside it, and its "imageData" is damaged.') from error
