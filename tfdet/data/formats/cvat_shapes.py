"""The shapes in CVAT's XML, which images and tracks share."""

import math
from pathlib import Path

from lxml import etree

from tfdet.data.entries import Problems
from tfdet.data.files.parsing import number
from tfdet.data.formats.shapes import Rectangle

_OUTLINES = ("polygon", "ellipse", "mask")


def object_tags(path: Path, root: etree._Element, problems: Problems) -> tuple[str, ...]:
    """The shapes that are objects: boxes or, in a file without any, outlines."""
    if root.find("*/box") is not None or all(root.find(f"*/{tag}") is None for tag in _OUTLINES):
        return ("box",)
    problems.add(path, "enclosed-shape", "It has no boxes, so the box around each polygon, ellipse or mask is used.")
    return _OUTLINES


def rectangle(shape: etree._Element) -> Rectangle:
    if shape.tag == "polygon":
        pairs = (point.partition(",") for point in shape.get("points", "").split(";"))
        return Rectangle.around([(number(x, "x"), number(y, "y")) for x, _, y in pairs])
    if shape.tag == "mask":
        left, top, width, height = (number(shape.get(name), name) for name in ("left", "top", "width", "height"))
        return Rectangle(left, top, left + width, top + height)
    degrees = number(shape.get("rotation") or 0, "rotation")
    if shape.tag == "ellipse":
        cx, cy, rx, ry = (number(shape.get(name), name) for name in ("cx", "cy", "rx", "ry"))
        cos, sin = math.cos(math.radians(degrees)), math.sin(math.radians(degrees))
        dx, dy = math.hypot(rx * cos, ry * sin), math.hypot(rx * sin, ry * cos)
        return Rectangle(cx - dx, cy - dy, cx + dx, cy + dy)
    corners = (number(shape.get(name), name) for name in ("xtl", "ytl", "xbr", "ybr"))
    return Rectangle(*corners)._replace(degrees=degrees)


def report_shape(path: Path, what: str, problems: Problems) -> None:
    problems.add(path, "not-a-box", f"{what}, so it counts as background. CVAT's COCO export gives such shapes boxes.")
