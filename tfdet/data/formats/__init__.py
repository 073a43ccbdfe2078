"""One reader per format. A reader gives an `Entry` for each image or frame, or none if no file is in its format."""

from collections.abc import Callable
from functools import partial

from tfdet.core.console import progress
from tfdet.data.entries import Entry, Problems
from tfdet.data.files.clips import Videos
from tfdet.data.files.parsing import read_json, read_xml, skipping
from tfdet.data.files.sources import Files
from tfdet.data.formats import (
    coco,
    coco_video,
    createml,
    cvat,
    imagenet,
    kitti_tracking,
    label_studio,
    labelme,
    mot,
    ndjson,
    results,
    table,
    text,
    tfrecord,
    voc,
    wider,
)

Reader = Callable[[Files, Problems], list[Entry]]

NAMES = (
    "Pascal VOC, COCO, YOLO, CSV, CVAT, Label Studio, Labelme, Create ML, TFRecord, KITTI, VisDrone, Open Images, "
    "WIDER FACE, ImageNet VID and DET, COCO-VID and MOT"
)

# The first that recognises a file's content reads it.
_JSON_FORMATS = (
    ("COCO-VID", coco_video.recognises, coco_video.read),
    ("COCO", coco.recognises, coco.read),
    ("Label Studio", label_studio.recognises, label_studio.read),
)


def _as(format: str, entries: list[Entry]) -> list[Entry]:
    for entry in entries:
        entry.format = entry.format or format
    return entries


def _xml(files: Files, problems: Problems) -> list[Entry]:
    entries: list[Entry] = []
    annotations, videos = {}, Videos(files, problems)
    for path in progress(files.labels(".xml"), "Reading labels"):
        with skipping(path, problems):
            root = read_xml(path, files.encoding)
            if voc.recognises(root):
                annotations[path] = voc.parse(path, root, problems)
            elif cvat.recognises(root):
                entries += _as("CVAT", cvat.read(path, root, files, videos, problems))
            elif root.tag != "view":  # That is the form beside Label Studio's tasks.
                reason = f"Skipped. It is not Pascal VOC or CVAT: the outer element is <{root.tag}>."
                problems.add(path, "other-format", reason)
    return entries + (_as("Pascal VOC", voc.read(annotations, files, videos, problems)) if annotations else [])


def _json(files: Files, problems: Problems, later: list[Entry], later_problems: Problems) -> list[Entry]:
    """Labelme's and Create ML's are put in `later`, so that each file is parsed once."""
    entries: list[Entry] = []
    given = {source.given for source in files.sources if source.is_results}
    paths, videos = [path for path in files.labels(".json") if path not in given], Videos(files, problems)
    has_instances = any(path.name.startswith("instances_") for path in paths)
    annotations = {}
    for path in progress(paths, "Reading labels"):
        if has_instances and path.name.startswith(coco.OTHER_TASKS):
            problems.add(path, "other-format", "Skipped. It is for another of COCO's tasks.")
            continue
        with skipping(path, problems):
            content = read_json(path, files.encoding, coco.without_outline)
            if format := next((format for format in _JSON_FORMATS if format[1](content)), None):
                entries += _as(format[0], format[2](path, content, files, videos, problems))
            elif createml.recognises(content):
                later += _as("Create ML", createml.read(path, content, files, later_problems))
            elif labelme.recognises(content):
                annotations[path] = labelme.parse(path, content, later_problems)
            elif isinstance(content, dict) and {"format", "records"} <= content.keys():
                kind = "unused-results" if "model" in content else "other-format"
                problems.add(path, kind, "Skipped. tfdet's results are labels only when given as a path.")
            else:
                problems.add(path, "other-format", "Skipped. It is not COCO, Label Studio, Labelme or Create ML.")
    later += _as("Labelme", labelme.read(annotations, files, later_problems)) if annotations else []
    return entries


def _named(format: str, read: Reader) -> Reader:
    return lambda files, problems: _as(format, read(files, problems))


def readers() -> list[Reader]:
    """For one data set. Where an image has labels in several formats, the earliest wins.

    YOLO files beside Labelme's or Create ML's were converted from them for training, often with other classes.
    """
    later: list[Entry] = []
    later_problems = Problems()

    def rest_of_json(files: Files, problems: Problems) -> list[Entry]:
        problems += later_problems
        return later

    return [
        _named("tfdet results", results.read),
        _named("ImageNet", imagenet.read),
        _xml,
        partial(_json, later=later, later_problems=later_problems),
        _named("KITTI tracking", kitti_tracking.read),
        _named("CSV", table.read),
        _named("WIDER FACE", wider.read),
        text.read,
        rest_of_json,
        _named("Ultralytics NDJSON", ndjson.read),
        _named("TFRecord", tfrecord.read),
        _named("MOT", mot.read),
    ]
