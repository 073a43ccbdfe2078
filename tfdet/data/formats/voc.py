"""One XML file per image, beside the images or parallel to them: Pascal VOC, and clips labelled as in ImageNet VID."""

from collections import defaultdict
from collections.abc import Mapping
from pathlib import Path
from typing import NamedTuple

from lxml import etree

from tfdet.core.errors import Error
from tfdet.core.records import Box
from tfdet.data.entries import Entry, Problems, Size, Units
from tfdet.data.files.clips import Videos, into_folder_videos, number_in, place
from tfdet.data.files.pairing import Pairing
from tfdet.data.files.parsing import class_name, flag, number, skipping, stated_size, whole
from tfdet.data.files.paths import KINDS
from tfdet.data.files.sources import Files
from tfdet.data.formats.shapes import CENTRE, Rectangle, around
from tfdet.data.formats.wordnet import with_names

_CORNERS = {tag: f"<{tag}>" for tag in ("xmin", "ymin", "xmax", "ymax")}


class Annotation(NamedTuple):
    """`boxes` is None when the file lists objects and none of them could be read."""

    filename: str
    size: Size | None
    boxes: list[Box] | None
    tracked: bool
    """Whether it has a `<trackid>`, as a frame in ImageNet VID's form does."""
    units: Units = Units.FROM_ONE


def recognises(root: etree._Element) -> bool:
    return root.tag == "annotation"


def parse(path: Path, root: etree._Element, problems: Problems) -> Annotation:
    objects = [
        *root.iterchildren("object"),
        *(o for group in root.iterchildren("objects") for o in group.iter("object")),
    ]
    objects = [element for element in objects if element.findtext("deleted") != "1"]
    outlines = root.find(".//bndbox") is None and root.find(".//polygon") is not None
    boxes = []
    for index, element in enumerate(objects, 1):
        try:
            boxes.append(_enclosed(element) if outlines else _box(element))
        except ValueError as error:
            kind = "not-a-box" if element.find("polygon") is not None else "bad-object"
            problems.add(path, kind, f"Skipped object {index}, on line {element.sourceline}: {error}.")
    if outlines and boxes:
        problems.add(path, "enclosed-shape", "It has polygons and no boxes. The boxes around them are used.")
    sides = _texts(next(root.iterchildren("size", "imagesize"), None))
    size = stated_size(sides.get("width") or sides.get("ncols"), sides.get("height") or sides.get("nrows"))
    if size is None and boxes:
        problems.add(path, "wrong-size", "The size is missing or zero. The image's own is used, if it is there.")
    filename = _texts(root).get("filename") or ""
    tracked = next(root.iter("trackid"), None) is not None
    units = Units.CONTINUOUS if outlines or _is_cvats(root) else Units.FROM_ONE
    return Annotation(filename.strip(), size, None if objects and not boxes else boxes, tracked, units)


def _is_cvats(root: etree._Element) -> bool:
    """CVAT writes its own continuous pixels, with decimals, and fills all of `<source>` with one word."""
    source = _texts(next(root.iterchildren("source"), None))
    if source.get("annotation") == source.get("image") == "Unknown":
        return True
    return root.find("object/attributes/attribute") is not None and "." in root.findtext("object/bndbox/xmin", "")


def _enclosed(element: etree._Element) -> Box:
    """A polygon's points are `<x1>`, `<y1>` and on, or `<pt>`s of `<x>` and `<y>`, as MIT's LabelMe writes them."""
    fields = _texts(element)
    values = [(child.tag.rstrip("0123456789"), child.text) for child in element.iterfind("polygon//*")]
    xs, ys = ([number(text, f"<{axis}>") for tag, text in values if tag == axis] for axis in "xy")
    if len(xs) != len(ys):
        raise ValueError("its polygon is not pairs of x and y")
    label = class_name(fields.get("name"), "<name>")
    return Box(label, around(xs, ys), difficult=flag(fields.get("difficult"), "<difficult>"))


def _box(element: etree._Element) -> Box:
    fields = _texts(element)
    label = class_name(fields.get("name"), "<name>")
    if len(found := list(element.iterchildren("bndbox"))) != 1:
        raise ValueError(f"it has {len(found) or 'no'} <bndbox> elements")
    corners = _texts(found[0])
    x0, y0, x1, y1 = (number(corners.get(tag), name) for tag, name in _CORNERS.items())
    if "attributes" in fields and (degrees := element.findtext("attributes/attribute[name='rotation']/value")):
        x0, y0, x1, y1 = Rectangle(x0, y0, x1, y1, number(degrees, "its rotation")).enclosed(CENTRE)
    track = whole(text, "<trackid>") if (text := (fields.get("trackid") or "").strip()) else -1
    difficult = flag(fields.get("difficult"), "<difficult>")
    return Box(label, (x0, y0, x1, y1), difficult=difficult, track=track if track >= 0 else None)


def _texts(parent: etree._Element | None) -> dict[str, str | None]:
    """Of the first child with each tag."""
    return {} if parent is None else {child.tag: child.text for child in parent.iterchildren(reversed=True)}


def read(annotations: Mapping[Path, Annotation], files: Files, videos: Videos, problems: Problems) -> list[Entry]:
    """A folder of annotations is a clip if any of them has a track id."""
    pairing = Pairing(files.images, list(annotations))
    clips = {label.parts[:-1] for label, annotation in annotations.items() if annotation.tracked}
    entries: list[Entry] = []
    frames: dict[Path, list[Entry]] = defaultdict(list)
    for label, annotation in annotations.items():
        with skipping(label, problems):
            entry = pairing.entry_of(label, annotation.filename, files, problems)
            entry.size, entry.boxes, entry.units = annotation.size, annotation.boxes, annotation.units
            (frames[label.parent] if label.parts[:-1] in clips else entries).append(entry)
    for folder, own in frames.items():
        for entry in own:
            entry.format, entry.units, entry.boxes = "VID XML", Units.FROM_ZERO, with_names(entry.boxes)
        with skipping(folder, problems):
            if any(entry.present for entry in own):
                into_folder_videos(own, files, videos)
                entries += own
            else:
                entries += _in_video(own, videos, problems)
    return entries


def _in_video(entries: list[Entry], videos: Videos, problems: Problems) -> list[Entry]:
    """Each annotation is named for its frame's number."""
    folder = entries[0].source.parent
    home = folder.parent if folder.name.lower() in KINDS else folder
    video = videos.find(entries[0].source, [home.name], home)
    numbered = {number: entry for entry in entries if (number := number_in(entry.source.name)) is not None}
    if len(numbered) < len(entries):
        raise Error("Its files have track ids but no images, and their names do not each end in a frame's number.")
    first = int(video.clip is not None and (min(numbered), max(numbered)) == (1, len(video.clip.frames)))
    return place(video, numbered, first, problems)
