"""`--csv` and `--jsonl`. Each result is there to be read as soon as it is found."""

import csv
import io
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext
from pathlib import Path
from typing import NamedTuple, TextIO

from tfdet.core.files import needing_room
from tfdet.core.records import Record
from tfdet.core.results import is_prediction_line, record_json, record_line
from tfdet.core.spreadsheets import as_cell

STANDARD_OUTPUT = Path("-")
_PLACE = ("image", "video", "frame", "time")
_HEADER = ",".join((*_PLACE, "label", "score", "x0", "y0", "x1", "y1", "track")) + "\r\n"


def _csv_rows(record: Record) -> str:
    fields, text = record_json(record), io.StringIO()
    for box in fields["boxes"]:
        row = [*map(fields.get, _PLACE), box["label"], box["score"], *box["box"], box.get("track")]
        csv.writer(text).writerow(as_cell(cell) if isinstance(cell, str) else cell for cell in row)
    return text.getvalue()


class RowFormat(NamedTuple):
    header: str
    text_of: Callable[[Record], str]
    is_own: Callable[[TextIO], bool]

    @contextmanager
    def writing(self, path: Path) -> Iterator[Callable[[Record], None]]:
        def write(text: str) -> None:
            with needing_room(path):
                file.write(text.encode(errors="backslashreplace"))
                file.flush()

        path.parent.mkdir(parents=True, exist_ok=True)
        with nullcontext(sys.stdout.buffer) if path == STANDARD_OUTPUT else path.open("wb") as file:
            write(self.header)
            yield lambda record: write(self.text_of(record))


FORMATS = {
    "csv": RowFormat(_HEADER, _csv_rows, lambda file: file.readline(len(_HEADER)).strip() == _HEADER.strip()),
    "jsonl": RowFormat("", lambda record: record_line(record) + "\n", lambda file: all(map(is_prediction_line, file))),
}
