"""CSV: a row for each box. `table_columns` knows the layouts, and Open Images' is one of them."""

import csv
import io
import re
import unicodedata
from collections.abc import Iterator, Sequence
from contextlib import suppress
from functools import cache
from itertools import islice
from pathlib import Path
from typing import NamedTuple

from tfdet.core.errors import Error
from tfdet.core.images import is_image, probe
from tfdet.core.records import Box
from tfdet.core.spreadsheets import from_cell
from tfdet.core.words import some
from tfdet.data.entries import Entry, Problems, Size, Units
from tfdet.data.files.pairing import entries_for
from tfdet.data.files.parsing import (
    check_points,
    class_name,
    first_lines,
    flag,
    number,
    read_text,
    skipping,
    stated_size,
)
from tfdet.data.files.sources import Files
from tfdet.data.formats import via
from tfdet.data.formats.shapes import are_fractions, fractions
from tfdet.data.formats.table_columns import VIA_SHAPE, Form, Layout, find_layout
from tfdet.data.splits.names import stated_split

_NO_CLASS = "object"
# As R, pandas and VIA write a value that is absent.
_BLANKS = ("", "na", "n/a", "#n/a", "nan", "null", "[]", "[[]]", "{}")
_OPEN_IMAGES_CLASS = re.compile(r"/[mg]/\w+")
_DESCRIPTION = re.compile(r'\s*"?(/[mg]/\w+)"?\s*([,;\t|])')
_THOUSANDS = re.compile(r"-?[1-9][0-9]{0,2}(,[0-9]{3})+")

Row = dict[str, str]


class _Object(NamedTuple):
    line: int
    entry: Entry
    label: str
    values: list[float]
    difficult: bool
    crowd: bool


def read(files: Files, problems: Problems) -> list[Entry]:
    entries = []
    if paths := files.labels(".csv", ".tsv"):
        descriptions = [path for path in files.found if _describes_classes(path, files.encoding)]
        for path in paths:
            if path not in descriptions:
                with skipping(path, problems):
                    try:
                        entries += _read(path, descriptions, files, problems)
                    except csv.Error as error:
                        raise Error(f"It is not valid CSV: {error}.") from error
    return entries


def _read(path: Path, descriptions: Sequence[Path], files: Files, problems: Problems) -> list[Entry]:
    text = read_text(path, files.encoding)
    if (layout := find_layout(text)) is None:
        reason = f"Skipped. It has no header with the columns filename, class, {Form.CORNERS.value}, or the like."
        problems.add(path, "other-format", reason)
        return []
    if layout.delimiter == ";":
        check_points(text)
    names = (row["filename"] for _, row, _ in _rows(text, layout) if row["filename"])
    entries = entries_for(names, path, files, problems, layout.units, by_name="split" not in layout.columns)
    objects: list[_Object] = []
    filled: set[str] = set()
    for line, row, fits in _rows(text, layout):
        entry = entries.get(row["filename"])
        try:
            if entry is None:
                raise ValueError("it has no filename")
            if "split" in row:
                entry.join(path.parent, stated_split(row["split"]))
            if not fits:
                raise ValueError("it has more or fewer cells than the header; a value with a comma needs quotes")
            entry.size = entry.size or _size(row, layout)
            if any(row.get(column, "").lower() not in _BLANKS for column in ("class", *layout.place)):
                objects.append(_object(line, entry, row, layout))
            filled.update(name for index, name in layout.unused.items() if _matters(name, row[str(index)]))
        except ValueError as error:
            _skip(path, line, entry, error, problems)
    _add_boxes(path, objects, layout, _open_images_names(path, objects, descriptions, files, problems), problems)
    if objects and "class" not in layout.columns:
        problems.add(path, "unnamed-classes", f"It has no column called class, so every box is an {_NO_CLASS!r}.")
    if filled:
        problems.add(path, "unused-column", f"These columns were not used: {some(sorted(filled))}.")
    # A row of totals or a note is reported above, and is not an image.
    return [
        entry for name, entry in entries.items() if entry.boxes is not None or entry.present or is_image(Path(name))
    ]


def _rows(text: str, layout: Layout) -> Iterator[tuple[int, Row, bool]]:
    """Each row's line, cells and whether they fit the header. Blank rows and repeated headers are left out."""
    columns = layout.columns | {str(index): index for index in layout.unused}
    # Two opposite points are enough of four.
    last = max(columns.get(column, 0) for column in ("filename", "class", *layout.place[:6]))
    first = layout.place[0]
    lines = islice(io.StringIO(text, newline=None), layout.start, None)
    reader = csv.reader(lines, delimiter=layout.delimiter, skipinitialspace=True)
    for cells in reader:
        row = {column: cells[index].strip() if index < len(cells) else "" for column, index in columns.items()}
        row |= {column: from_cell(row[column]) for column in ("filename", "class") if column in row}
        if any(map(str.strip, cells)) and row[first] != layout.header[columns[first]].strip():
            line = layout.start + reader.line_num
            if "\n" in row["filename"] + row.get("class", ""):
                raise Error(f"A quotation mark before line {line} is not closed on its line.")
            yield line, row, len(cells) > last and not any(map(str.strip, cells[len(layout.header) :]))


def _object(line: int, entry: Entry, row: Row, layout: Layout) -> _Object:
    if layout.place == (VIA_SHAPE,):
        label, corners = via.region(row[VIA_SHAPE], row.get("class") or "{}")
        return _Object(line, entry, label or _NO_CLASS, list(corners), False, False)
    if len(layout.place) == 1:
        cells = [("bbox value", cell) for cell in re.split(r"[\s,]+", row[layout.place[0]].strip("[]() "))]
        if len(cells) != 4:
            raise ValueError("its bbox is not four numbers, as in [10, 20, 30, 40]")
    else:
        cells = [(column, _with_point(row[column], layout)) for column in layout.place]
        if len(cells) == 8 and not any(cell for _, cell in cells[2:4] + cells[6:]):
            cells = cells[:2] + cells[4:6]
    label = class_name(row.get("class", _NO_CLASS))
    # Open Images has -1 for unknown.
    flags = (flag(row.get(column, "").replace("-1", ""), column) for column in ("difficult", "crowd"))
    return _Object(line, entry, label, [number(cell, column) for column, cell in cells], *flags)


def _size(row: Row, layout: Layout) -> Size | None:
    return stated_size(*(_with_point(row.get(side, ""), layout) for side in ("imagewidth", "imageheight")))


def _with_point(cell: str, layout: Layout) -> str:
    """A decimal comma becomes a point. One that may separate thousands stays, to be refused."""
    cell = unicodedata.normalize("NFKC", cell)
    return (
        cell.replace(",", ".") if "," in cell and (layout.delimiter == ";" or not _THOUSANDS.fullmatch(cell)) else cell
    )


def _matters(heading: str, cell: str) -> bool:
    return bool(cell) and not (heading.lower() == "confidence" and cell in ("1", "1.0"))


def _skip(path: Path, line: int, entry: Entry | None, error: ValueError, problems: Problems) -> None:
    problems.add(path, "bad-object", f"Skipped line {line}: {error}.")
    if entry:
        entry.add(None)


def _add_boxes(path: Path, objects: list[_Object], layout: Layout, names: dict[str, str], problems: Problems) -> None:
    relative = bool(names) or are_fractions([item.values for item in objects])
    form = _form(path, objects, layout, relative, problems)
    for item in objects:
        try:
            corners = form.corners(fractions(item.values) if relative else item.values)
        except ValueError as error:
            _skip(path, item.line, item.entry, error, problems)
            continue
        item.entry.units = Units.FRACTIONS if relative else layout.units
        item.entry.add(Box(names.get(item.label, item.label), corners, difficult=item.difficult, crowd=item.crowd))


def _form(path: Path, objects: list[_Object], layout: Layout, relative: bool, problems: Problems) -> Form:
    """Where the headings allow two, the one that puts the boxes inside their images."""

    @cache
    def measured(entry: Entry) -> Size | None:
        with suppress(Error):
            return probe(entry.image).size if entry.present and len(layout.forms) > 1 else None
        return None

    def share_that_fits(form: Form) -> float:
        slack, fitting = 0.01 if relative else 2, 0
        for item in objects:
            x0, y0, x1, y1 = form.corners(item.values)
            width, height = (1, 1) if relative else item.entry.size or measured(item.entry) or (x1, y1)
            fitting += -slack <= x0 < x1 <= width + slack and -slack <= y0 < y1 <= height + slack
        return fitting / len(objects)

    first, *others = layout.forms
    if not objects or (layout.has_header and not others):
        return first
    if not others:
        if first is Form.CORNERS and share_that_fits(first) < 0.7 <= share_that_fits(Form.SIDES):
            raise Error(f"Its numbers are not {first.value}. Add a header that says so, as in {Form.SIDES.value}.")
        return first
    # Fractions usually come from YOLO.
    forms = layout.forms[::-1] if relative and Form.CENTRE in others else layout.forms
    shares = {form: share_that_fits(form) for form in forms}
    best, other = sorted(forms, key=lambda form: -shares[form])
    if shares[best] - shares[other] < 0.1:
        best, other = forms
        reason = f"Its boxes were taken as {best.value}, but could be {other.value}. Name its columns so, to be sure."
        problems.add(path, "unsure-columns", reason)
    return best


def _describes_classes(path: Path, encoding: str | None) -> bool:
    return path.suffix.lower() in (".csv", ".tsv") and any(map(_DESCRIPTION.match, first_lines(path, encoding)))


def _open_images_names(
    path: Path, objects: list[_Object], descriptions: Sequence[Path], files: Files, problems: Problems
) -> dict[str, str]:
    """The name of each class that is an id such as /m/01g317. Empty for other tables."""
    ids = {label for label in {item.label for item in objects} if _OPEN_IMAGES_CLASS.fullmatch(label)}
    names = {}
    for description in descriptions if ids else ():
        for line in read_text(description, files.encoding).splitlines():
            if (match := _DESCRIPTION.match(line)) and match[1] in ids:
                name = next(csv.reader([line], delimiter=match[2], skipinitialspace=True))[1:2]
                names[match[1]] = class_name("".join(name).strip() or match[1])
    if unnamed := sorted(ids - names.keys()):
        reason = f"No class-descriptions CSV beside it names {some(unnamed)}, so those classes go by their ids."
        problems.add(path, "unnamed-classes", reason)
    return {label: names.get(label, label) for label in ids}
