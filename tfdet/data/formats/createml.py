"""Apple's Create ML JSON: a list of images, whose boxes are a centre and sides in pixels."""

from pathlib import Path
from typing import Any

from tfdet.core.records import Box
from tfdet.data.entries import Entry, Problems, Units
from tfdet.data.files.pairing import entries_for
from tfdet.data.files.parsing import class_name, number
from tfdet.data.files.sources import Files
from tfdet.data.formats.shapes import from_centre

_NAME_KEYS = ("image", "imagefilename", "imageFilename", "image_filename", "path")


def recognises(content: Any) -> bool:
    if not isinstance(content, list) or not content or not all(isinstance(item, dict) for item in content):
        return False
    objects = [one for item in content for one in _objects(item) or ()]
    has_boxes = any(isinstance(one, dict) and "coordinates" in one for one in objects)
    return has_boxes or all(_name(item) and _objects(item) == [] for item in content)


def read(path: Path, content: list[dict], files: Files, problems: Problems) -> list[Entry]:
    entries = entries_for(filter(None, map(_name, content)), path, files, problems, Units.CONTINUOUS)
    for index, item in enumerate(content):
        if not (entry := entries.get(_name(item))):
            problems.add(path, "bad-object", f'Skipped item {index}: it names no "image".')
            continue
        if (objects := _objects(item)) is None:
            entry.add(None)
        for one in objects or ():
            try:
                entry.add(_box(one))
            except ValueError as error:
                problems.add(path, "bad-object", f"Skipped an object of {entry.image.name}: {error}.")
                entry.add(None)
    return list(entries.values())


def _name(item: dict) -> str:
    return next((name for key in _NAME_KEYS if isinstance(name := item.get(key), str)), "")


def _objects(item: dict) -> list | None:
    objects = item.get("annotations", item.get("annotation"))
    return objects if isinstance(objects, list) else None


def _box(one: Any) -> Box:
    if not isinstance(one, dict) or not isinstance(place := one.get("coordinates"), dict):
        raise ValueError('it has no "coordinates"')
    x, y, width, height = (number(place.get(key), f'"{key}"') for key in ("x", "y", "width", "height"))
    return Box(class_name(one.get("label"), '"label"'), from_centre(x, y, width, height))
