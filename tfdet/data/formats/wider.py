"""WIDER FACE: one text file with each image's path, its number of faces, and then a row for each face.

A row is left, top, width, height, then blur, expression, illumination, whether it is invalid, occlusion and pose.
"""

from collections.abc import Sequence
from itertools import pairwise
from pathlib import Path

from tfdet.core.images import is_image
from tfdet.core.records import Box
from tfdet.core.words import count
from tfdet.data.entries import Entry, Problems, Units
from tfdet.data.files.pairing import entries_for
from tfdet.data.files.parsing import cells, first_lines, flag, is_numbers, number, read_lines, skipping
from tfdet.data.files.sources import Files

_INVALID = 7
# The benchmark ignores faces of this height or less.
_TINY = 10


def read(files: Files, problems: Problems) -> list[Entry]:
    entries = []
    for path in files.labels(".txt"):
        start = [line for line in map(_bare, first_lines(path, files.encoding)) if line]
        if any(_is_name(name) and total.isdigit() for name, total in pairwise(start)):
            with skipping(path, problems):
                entries += _read(path, files, problems)
    return entries


def _read(path: Path, files: Files, problems: Problems) -> list[Entry]:
    blocks: dict[str, dict[int, list[str]]] = {}
    rows: dict[int, list[str]] = {}
    for line, text in read_lines(path, files.encoding).items():
        if _is_name(name := _bare(text)):
            rows = {}
            if blocks.setdefault(name, rows) is not rows:
                problems.add(path, "second-annotation", f"Skipped line {line}: {name!r} was labelled before it.")
        elif row := cells(text):
            rows[line] = row
    entries = entries_for(blocks, path, files, problems, Units.CONTINUOUS)
    for name, rows in blocks.items():
        total = "".join(rows.pop(min(rows))) if rows else ""
        # An image without faces has one row of zeros.
        if total == "0" and not any(value.strip("0") for row in rows.values() for value in row):
            continue
        if total != str(len(rows)):
            reason = f"Skipped {name!r}: it has {count(len(rows), 'row')}, and its number of faces is {total[:20]!r}."
            problems.add(path, "bad-object", reason)
            entries[name].add(None)
            continue
        for line, row in rows.items():
            try:
                entries[name].add(_box(row))
            except ValueError as error:
                problems.add(path, "bad-object", f"Skipped line {line}: {error}.")
                entries[name].add(None)
    return list(entries.values())


def _bare(line: str) -> str:
    """A spreadsheet fills each line out to the longest."""
    return line.strip(' \t,;"')


def _is_name(line: str) -> bool:
    return not is_numbers(line[-1:]) and is_image(Path(line))


def _box(row: Sequence[str]) -> Box:
    if len(row) not in (4, 10):
        raise ValueError("it is not left, top, width and height, with or without six attributes")
    x, y, width, height = (number(value, "coordinate") for value in row[:4])
    invalid = len(row) > 4 and flag(row[_INVALID], "invalid")
    return Box("face", (x, y, x + width, y + height), difficult=invalid or height <= _TINY)
