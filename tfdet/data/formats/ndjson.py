"""Ultralytics' NDJSON: a line that names the classes, then a line for each image, with YOLO's rows in it."""

from pathlib import Path
from typing import Any

from tfdet.core.errors import Error
from tfdet.data.entries import Entry, Problems, Units
from tfdet.data.files.pairing import entries_for
from tfdet.data.files.parsing import parse_json, read_lines, skipping, stated_size
from tfdet.data.files.sources import Files
from tfdet.data.formats import yolo
from tfdet.data.formats.yolo_project import Project, numbered_names
from tfdet.data.splits.names import stated_split

# The first of these that an image has is used.
_SHAPES = ("boxes", "bboxes", "pose", "obb", "segments")


def read(files: Files, problems: Problems) -> list[Entry]:
    entries = []
    for path in files.labels(".ndjson", ".jsonl"):
        with skipping(path, problems):
            entries += _read(path, files, problems)
    return entries


def _read(path: Path, files: Files, problems: Problems) -> list[Entry]:
    lines = read_lines(path, files.encoding)
    head = parse_json(lines.pop(min(lines))) if lines else None
    if not isinstance(head, dict) or head.get("type") != "dataset" or "class_names" not in head:
        problems.add(path, "other-format", 'Skipped. Its first line is not Ultralytics\', with "class_names".')
        return []
    try:
        project = Project(path, numbered_names(head["class_names"]), {})
    except ValueError as error:
        raise Error(f'Its "class_names" are not clear: {error}.') from error
    images: dict[str, tuple[int, dict]] = {}
    for line, text in lines.items():
        try:
            image = parse_json(text)
            if not isinstance(image, dict) or not isinstance(image.get("file"), str):
                raise Error('It names no "file".')
            if images.setdefault(f"{image.get('split') or ''}/{image['file']}", (line, image))[0] != line:
                raise Error(f"{image['file']!r} was labelled before it.")
        except Error as error:
            problems.add(path, "bad-object", f"Skipped line {line}. {error}")
    entries = entries_for(images, path, files, problems, Units.FRACTIONS, by_name=False)
    remarks: dict[str, str] = {}
    for name, (line, image) in images.items():
        entry = entries[name]
        entry.size = stated_size(image.get("width"), image.get("height"))
        entry.join(path.parent, stated_split(str(image.get("split") or "")))
        try:
            remarks |= _fill(entry, line, image.get("annotations") or {}, project, problems)
        except ValueError as error:
            problems.add(path, "bad-object", f"Skipped line {line}: {error}.")
            entry.add(None)
    for kind, reason in remarks.items():
        problems.add(path, kind, reason)
    return list(entries.values())


def _fill(entry: Entry, line: int, annotations: Any, project: Project, problems: Problems) -> dict[str, str]:
    if not isinstance(annotations, dict) or (annotations and annotations.keys().isdisjoint(_SHAPES)):
        raise ValueError('its "annotations" have no "boxes"')
    shape = next((shape for shape in _SHAPES if annotations.get(shape)), "")
    lists = annotations.get(shape, [])
    if not isinstance(lists, list) or not all(isinstance(row, list) for row in lists):
        raise ValueError(f'its "{shape}" are not lists of numbers')
    rows = [list(map(str, row)) for row in lists]
    reader = yolo.Rows(rows, project._replace(has_key_points=shape == "pose"))
    for row in rows:
        try:
            entry.add(reader.parse(row))
        except ValueError as error:
            problems.add(entry.source, "bad-object", f"Skipped an object on line {line}: {error}.")
            entry.add(None)
    return reader.remarks
