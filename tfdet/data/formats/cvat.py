"""CVAT's own XML: "CVAT for images" lists shapes by image, and "CVAT for video" by track."""

from pathlib import Path

from lxml import etree

from tfdet.core.records import Box
from tfdet.data.entries import Entry, Problems, Units
from tfdet.data.files.clips import Videos
from tfdet.data.files.pairing import entries_for
from tfdet.data.files.parsing import class_name, stated_size
from tfdet.data.files.sources import Files
from tfdet.data.formats import cvat_tracks
from tfdet.data.formats.cvat_shapes import object_tags, rectangle, report_shape
from tfdet.data.formats.shapes import CENTRE


def recognises(root: etree._Element) -> bool:
    return root.tag == "annotations" and any(root.find(tag) is not None for tag in ("meta", "image", "track"))


def read(path: Path, root: etree._Element, files: Files, videos: Videos, problems: Problems) -> list[Entry]:
    if root.find("image") is None:
        return cvat_tracks.read(path, root, videos, problems)
    if root.find("track") is not None:
        problems.add(path, "bad-object", "Skipped its tracks, because it lists images too. Export it again.")
    return _images(path, root, files, problems)


def _images(path: Path, root: etree._Element, files: Files, problems: Problems) -> list[Entry]:
    # A project keeps each subset's images in a folder of that name.
    images = [(f"{image.get('subset', '')}/{image.get('name', '')}", image) for image in root.iterchildren("image")]
    entries = entries_for((name for name, _ in images), path, files, problems, Units.CONTINUOUS)
    has_subsets = len({image.get("subset") for _, image in images}) > 1
    tags = object_tags(path, root, problems)
    for name, image in images:
        entry = entries[name]
        entry.size = stated_size(image.get("width"), image.get("height"))
        if has_subsets:
            entry.join(path.parent, image.get("subset", "default").replace("/", "-"))
        for shape in image.iterchildren(*tags):
            try:
                entry.add(Box(class_name(shape.get("label"), "label"), rectangle(shape).enclosed(CENTRE)))
            except ValueError as error:
                problems.add(path, "bad-object", f"Skipped the {shape.tag} on line {shape.sourceline}: {error}.")
                entry.add(None)
        for shape in image:
            if shape.tag not in (*tags, "tag"):
                report_shape(path, f"{entry.image.name}: Skipped a {shape.tag} of {shape.get('label')!r}", problems)
    return list(entries.values())
