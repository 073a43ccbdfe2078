"""A region of the VGG Image Annotator (VIA), whose CSV has two cells of JSON: a shape in pixels, and attributes."""

import json

from tfdet.data.entries import Corners
from tfdet.data.files.parsing import class_name, number
from tfdet.data.formats.shapes import around

_CLASS_KEYS = ("class", "label", "name", "type", "category", "object")


def region(shape: str, attributes: str) -> tuple[str | None, Corners]:
    """Its class, if it has one, and its box."""
    return _label(_cell(attributes)), _corners(_cell(shape))


def _cell(text: str) -> dict:
    try:
        if isinstance(content := json.loads(text), dict):
            return content
    except (ValueError, RecursionError):
        pass
    raise ValueError("its region is not JSON, as VIA writes it")


def _label(attributes: dict) -> str | None:
    """Users name their own attributes. A check box's value has the options that are ticked."""
    filled = {key.lower(): value for key, value in attributes.items() if value not in ("", {})}
    key = next((key for key in _CLASS_KEYS if key in filled), None)
    if key is None and len(filled) > 1:
        raise ValueError('it has several attributes, and none is called "class"')
    value = filled.get(key or next(iter(filled), ""))
    if isinstance(value, dict):
        if len(ticked := [option for option, on in value.items() if on]) != 1:
            raise ValueError("it does not have exactly one class ticked")
        value = ticked[0]
    return None if value is None else class_name(value)


def _corners(shape: dict) -> Corners:
    if shape.get("name") != "rect":
        raise ValueError(f"its shape is {str(shape.get('name'))[:20]!r}, not a rectangle")
    x, y, width, height = (number(shape.get(key), key) for key in ("x", "y", "width", "height"))
    return around((x, x + width), (y, y + height))
