"""The class and the place of one Label Studio region, which images and videos share."""

from tfdet.core.words import some
from tfdet.data.entries import Corners, Size
from tfdet.data.files.parsing import class_name, number
from tfdet.data.formats.shapes import Rectangle


def label(region: dict) -> str:
    return class_name(next(iter(_labels(region)), None), "label")


def spare_labels(region: dict) -> str:
    """Those after the first, for a message."""
    return some(map(repr, _labels(region)[1:]))


def _labels(region: dict) -> list:
    names = region.get("rectanglelabels") or region.get("polygonlabels") or region.get("labels")
    return names if isinstance(names, list) else []


def is_outline(region: dict) -> bool:
    return "points" in region and bool(_labels(region))


def outline(region: dict) -> Rectangle:
    points = region["points"]
    if not isinstance(points, list) or not all(isinstance(point, list) and len(point) == 2 for point in points):
        raise ValueError("its points are not pairs of x and y")
    return Rectangle.around([(number(x, "x") / 100, number(y, "y") / 100) for x, y in points])


def rectangle(value: dict) -> Rectangle:
    x, y, width, height = (number(value.get(key), key) / 100 for key in ("x", "y", "width", "height"))
    return Rectangle(x, y, x + width, y + height, number(value.get("rotation") or 0, "rotation"))


def corners(shape: Rectangle, size: Size | None) -> Corners:
    """As fractions. The turn is made in pixels, where it keeps right angles."""
    if not shape.degrees:
        return shape[:4]
    if size is None:
        raise ValueError("it is rotated, and has no original_width and original_height")
    stretch = size[0] / size[1]
    x0, y0, x1, y1 = shape._replace(x0=shape.x0 * stretch, x1=shape.x1 * stretch).enclosed(0)
    return x0 / stretch, y0, x1 / stretch, y1
