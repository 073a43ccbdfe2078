"""A text file for each image, with a row for each object. The rows tell whether it is YOLO, KITTI or VisDrone."""

from collections.abc import Callable, Sequence
from itertools import islice
from pathlib import Path

from tfdet.core.console import progress
from tfdet.core.records import Box
from tfdet.data.entries import Entry, Problems, Units
from tfdet.data.files.clips import CVAT_FRAME
from tfdet.data.files.pairing import Pairing
from tfdet.data.files.parsing import cells, first_lines, read_lines, skipping
from tfdet.data.files.sources import Files
from tfdet.data.formats import kitti, visdrone, yolo, yolo_splits
from tfdet.data.formats.yolo_project import Projects, is_names_file

# A header may come before the first row.
_SNIFFED = 3


def read(files: Files, problems: Problems) -> list[Entry]:
    texts = [p for p in files.labels(".txt") if not is_names_file(p) and p.parts[-2] not in kitti.OTHER_FOLDERS]
    if not texts:
        return []
    pairing, projects = Pairing(files.images, texts), Projects(files, problems)
    entries, unreadable = [], set(texts)
    for path in progress(texts, "Reading labels"):
        with skipping(path, problems):
            image = pairing.image_of(path) or pairing.image_of(path, files.original_name(path.stem))
            if image or CVAT_FRAME.fullmatch(path.stem) or _looks_like_labels(path, files.encoding):
                entry = Entry(image or path.with_suffix(".jpg"), path, image is not None, boxes=[])
                _fill(entry, read_lines(path, files.encoding), projects, problems)
                entries.append(entry)
            unreadable.remove(path)
    # Of two files for one image the first is used, and Ultralytics converts KITTI and VisDrone beside their own labels.
    entries.sort(key=lambda entry: entry.format != "YOLO")
    if not (format := next((entry.format for entry in entries if entry.boxes), None)):
        return []
    paired = {entry.image for entry in entries}
    entries += [Entry(image, image) for image in files.own_images if image not in paired]
    for entry in entries:
        entry.format = entry.format if entry.boxes else format
    yolo_splits.assign(projects.all, entries, files, problems)
    yolo_splits.mark_backgrounds(entries, unreadable, problems)
    return entries


def _looks_like_labels(path: Path, encoding: str | None) -> bool:
    """A file without an image may be anything, such as a licence."""
    first = cells(next(filter(str.strip, first_lines(path, encoding)), ""))
    return any(format.recognises(first) for format in (yolo, kitti, visdrone))


def _fill(entry: Entry, lines: dict[int, str], projects: Projects, problems: Problems) -> None:
    path = entry.source
    rows = {line: row for line, text in lines.items() if not text.startswith("#") and (row := cells(text))}
    first = list(islice(rows.values(), _SNIFFED))
    parse: Callable[[Sequence[str]], Box]
    if not rows:
        return
    if any(map(kitti.recognises, first)):
        entry.format, parse, remarks = "KITTI", kitti.parse, kitti.remarks(rows.values())
    elif any(map(visdrone.recognises, first)):
        entry.format, parse, remarks = "VisDrone", visdrone.parse, {}
    else:
        reader = yolo.Rows(list(rows.values()), projects.nearest_to(path))
        entry.format, entry.units, parse, remarks = "YOLO", Units.FRACTIONS, reader.parse, reader.remarks
    for line, row in rows.items():
        try:
            entry.add(parse(row))
        except ValueError as error:
            problems.add(path, "bad-object", f"Skipped line {line}: {error}.")
            entry.add(None)
    for kind, reason in remarks.items() if entry.boxes else ():
        problems.add(path, kind, reason)
