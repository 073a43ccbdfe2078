"""COCO JSON: lists of images, annotations and categories, joined by ids."""

import re
import zlib
from dataclasses import replace
from pathlib import Path
from typing import Any

from tfdet.core.errors import Error
from tfdet.core.records import Box
from tfdet.core.words import count
from tfdet.data.entries import Corners, Entry, Problems, Units
from tfdet.data.files.clips import CVAT_FRAME, Videos
from tfdet.data.files.pairing import entries_for
from tfdet.data.files.parsing import class_name, flag, number, stated_size
from tfdet.data.files.sources import Files
from tfdet.data.formats.shapes import CENTRE, Rectangle, are_fractions, around

# COCO's other tasks cover the same images, and some have boxes of their own.
OTHER_TASKS = ("captions_", "person_keypoints_", "panoptic_", "stuff_")
# Marks an image that is known to hold nothing, in a file that tfdet wrote.
IS_EMPTY = "is_empty"
# Keys that this module adds to annotations.
_OUTLINE, _IS_MASK, _ENCLOSE = "tfdet outline", "tfdet mask", "tfdet enclose"
_RUNS = re.compile("([P-o]{0,6}[0-O])+")


class _NoBox(ValueError):
    pass


def recognises(content: Any) -> bool:
    return isinstance(content, dict) and isinstance(content.get("images"), list) and "categories" in content


def without_outline(item: dict) -> dict:
    """Outlines are most of a file, so they are dropped as it is parsed, unless there is no box."""
    if (outline := item.pop("segmentation", None)) and not item.get("bbox"):
        item[_OUTLINE] = outline
    if isinstance(outline, dict):
        item[_IS_MASK] = True
    return item


def read(path: Path, content: dict, files: Files, videos: Videos, problems: Problems) -> list[Entry]:
    return list(dict.fromkeys(read_images(path, content, files, problems).values()))


def is_frame(image: dict) -> bool:
    return image.get("video_id") not in (None, -1)


def read_images(path: Path, content: dict, files: Files, problems: Problems) -> dict[str, Entry]:
    """By the images' ids."""
    classes = _by_id(content, "categories", "name")
    images = _by_id(content, "images", "file_name", "coco_url", "path")
    by_name = entries_for((name for name, _ in images.values()), path, files, problems, Units.CONTINUOUS)
    annotations = objects(content, "annotations")
    for name, image in images.values():
        by_name[name].size = stated_size(image.get("width"), image.get("height"))
        if not annotations and not image.get(IS_EMPTY):  # A list of test images, whose labels are withheld.
            by_name[name].boxes = None
    repeats = _repeats(path, images, annotations, problems)
    _interpret(path, annotations, problems)
    for index, annotation in enumerate(annotations):
        entry = box = None
        try:
            if (image_id := as_id(annotation.get("image_id"))) not in images:
                raise ValueError(f'its image_id, {image_id}, is not among the "images"')
            if image_id in repeats:
                continue
            name, image = images[image_id]
            entry = by_name[name]
            box = _box(annotation, classes, is_frame(image) or bool(CVAT_FRAME.fullmatch(entry.image.stem)))
        except ValueError as error:
            kind = "not-a-box" if isinstance(error, _NoBox) else "bad-object"
            problems.add(
                path, kind, f"Skipped annotations[{index}]{f' of {entry.image.name}' if entry else ''}: {error}."
            )
        if entry:
            entry.add(box)
    if are_fractions([box.box for entry in by_name.values() for box in entry.boxes or ()]):
        problems.add(path, "fractional-box", "Its boxes are fractions of the image, not pixels, and were scaled to it.")
        for entry in by_name.values():
            entry.units = Units.FRACTIONS
            entry.boxes = entry.boxes and [replace(box, area=None) for box in entry.boxes]
    return {id: by_name[name] for id, (name, _) in images.items()}


def _repeats(path: Path, images: dict[str, tuple[str, dict]], annotations: list[dict], problems: Problems) -> set[str]:
    """The ids of images that were labelled before. Label Studio lists an image once for each annotation of it."""
    if len({name for name, _ in images.values()}) == len(images):
        return set()
    labelled = {as_id(annotation.get("image_id")) for annotation in annotations}
    firsts: dict[str, str] = {}
    repeats = {id: name for id, (name, _) in images.items() if id in labelled and firsts.setdefault(name, id) != id}
    for id, name in repeats.items():
        reason = f"Skipped image {id}: {name!r} is image {firsts[name]} too, whose labels are used."
        problems.add(path, "second-annotation", reason)
    return set(repeats)


def _interpret(path: Path, annotations: list[dict], problems: Problems) -> None:
    """Settle what only the whole file shows, by changing its annotations."""
    if any(_OUTLINE in one for one in annotations) and not any(one.get("bbox") for one in annotations):
        problems.add(path, "enclosed-shape", 'It has outlines and no "bbox". The boxes around them are used.')
        for one in annotations:
            one[_ENCLOSE] = _OUTLINE in one
    # CVAT, which writes "attributes", marks every mask as a crowd. No one labels crowds alone.
    masks = [one for one in annotations if _IS_MASK in one and one.get("iscrowd")]
    if masks := masks if len(masks) == len(annotations) else [one for one in masks if "attributes" in one]:
        reason = f'Took {count(len(masks), "mask")} for objects, though each has "iscrowd", as CVAT writes them.'
        problems.add(path, "mask-not-crowd", reason)
        for one in masks:
            one["iscrowd"] = isinstance(one.get("attributes"), dict) and one["attributes"].get("is_crowd")
    if any(one.get("score") not in (None, 1) for one in annotations):
        problems.add(path, "unused-column", 'Its "score"s were not used. These may be a model\'s predictions.')


def _corners(annotation: dict) -> Corners:
    if annotation.get(_ENCLOSE):
        return _around_outline(annotation[_OUTLINE])
    if not (bbox := annotation.get("bbox")):
        raise _NoBox('it has no "bbox"')
    if not isinstance(bbox, list) or len(bbox) != 4:
        raise ValueError('its "bbox" is not [x, y, width, height]')
    x, y, third, fourth = (number(value, "bbox value") for value in bbox)
    # detectron2's BoxMode: 0 is two corners, and 1 is COCO's own.
    if (mode := annotation.get("bbox_mode", 1)) not in (0, 1):
        raise ValueError(f'its "bbox_mode" is {str(mode)[:40]}, not 0 or 1')
    corners = (x, y, x + third, y + fourth) if mode else (x, y, third, fourth)
    if isinstance(attributes := annotation.get("attributes"), dict) and attributes.get("rotation"):
        return Rectangle(*corners, number(attributes["rotation"], '"rotation"')).enclosed(CENTRE)
    return corners


def _around_outline(outline: Any) -> Corners:
    """Polygons are lists of x and y in turn. A mask is the lengths of its runs, down each column, in two spellings."""
    if isinstance(outline, list):
        polygons = outline if all(isinstance(polygon, list) for polygon in outline) else [outline]
        if any(len(polygon) % 2 for polygon in polygons):
            raise ValueError('its "segmentation" is not pairs of x and y')
        values = [number(value, "a point") for polygon in polygons for value in polygon]
        return around(values[::2], values[1::2])
    from pycocotools import mask

    match outline:
        # Checked here, because pycocotools trusts what it is given.
        case {"size": [int(height), int(width)], "counts": runs} if 0 < height < 2**16 and 0 < width < 2**16:
            if isinstance(runs, list) and all(type(run) is int and 0 <= run < 2**32 for run in runs):
                outline = mask.frPyObjects(outline, height, width)
            elif not isinstance(runs, str) or not _RUNS.fullmatch(runs):
                raise ValueError('the "counts" of its mask are damaged')
            x, y, across, down = map(float, mask.toBbox(outline))
            return x, y, x + across, y + down
    raise ValueError('its "segmentation" is neither polygons nor a mask')


def _box(annotation: dict, classes: dict[str, tuple[str, dict]], tracked: bool) -> Box:
    if (category := as_id(annotation.get("category_id"))) not in classes:
        raise ValueError(f'its category_id, {category}, is not among the "categories"')
    corners = _corners(annotation)
    area = 0.0 if annotation.get("area") in (None, "") else number(annotation["area"], '"area"')
    return Box(
        class_name(classes[category][0]),
        corners,
        difficult=flag(annotation.get("difficult"), '"difficult"') or flag(annotation.get("ignore"), '"ignore"'),
        crowd=flag(annotation.get("iscrowd"), '"iscrowd"'),
        area=area if area > 0 else None,
        track=_track(annotation) if tracked else None,
    )


def _track(annotation: dict) -> int | None:
    """CVAT keeps the id among the attributes. One that is not a number becomes its checksum."""
    attributes = annotation.get("attributes")
    ids = [
        annotation.get("instance_id"),
        annotation.get("track_id"),
        isinstance(attributes, dict) and attributes.get("track_id"),
    ]
    id = next((as_id(id) for id in ids if id is not None and id is not False), "")
    return None if id in ("", "-1") else int(id) if id.isdecimal() and len(id) < 10 else zlib.crc32(ascii(id).encode())


def as_id(value: Any) -> str:
    """The same for 7, 7.0 and "7"."""
    return str(int(value) if isinstance(value, float) and value.is_integer() else value).strip()[:200]


def objects(content: dict, key: str) -> list[dict]:
    items = content.get(key) or []
    if not isinstance(items, list) or not all(isinstance(item, dict) for item in items):
        raise Error(f'Its "{key}" are not a list of objects.')
    return items


def _by_id(content: dict, key: str, *name_keys: str) -> dict[str, tuple[str, dict]]:
    """Each item, after its name."""
    found: dict[str, tuple[str, dict]] = {}
    for index, item in enumerate(objects(content, key)):
        name = next(
            (str(value) for k in name_keys if isinstance(value := item.get(k), str | int) and value != ""), None
        )
        if name is None or item.get("id") is None:
            raise Error(f'{key}[{index}] needs an "id" and a "{name_keys[0]}".')
        if (first := found.setdefault(as_id(item["id"]), (name, item))[0]) != name:
            raise Error(
                f"The id {as_id(item['id'])} is given to both {first!r} and {name!r}, so its labels are ambiguous."
            )
    return found
