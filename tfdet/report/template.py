"""What the pages share."""

import base64
import os
from collections.abc import Iterable, Mapping
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple, TextIO

from jinja2 import Environment, PackageLoader, StrictUndefined

from tfdet.core.errors import Error
from tfdet.core.outputs import check_output_file
from tfdet.metrics.scores import format_score, table_row

_MARK = '<meta name="generator" content="tfdet">'


class Heading(NamedTuple):
    """`links` are addresses by their text, and `image_links` by the name of the image that they show."""

    title: str
    facts: Mapping[str, str]
    links: Mapping[str, str] = {}
    image_links: Mapping[str, str] = {}


def fill(template: str, heading: Heading, **values: Any) -> str:
    return _environment().get_template(template).render(heading=heading, **values)


@cache
def _environment() -> Environment:
    environment = Environment(
        loader=PackageLoader(__package__, "."),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters.update(score=format_score, columns=table_row, data_url=_data_url)
    return environment


def _data_url(content: bytes, kind: str) -> str:
    return f"data:image/{kind};base64,{base64.b64encode(content).decode()}"


def check_report_file(path: Path, json_file: Path | None, inputs: Iterable[Path]) -> Path:
    """Gives the file to write for `--report`."""
    if json_file is not None and os.path.realpath(json_file) == os.path.realpath(path):
        raise Error("--report and --json need a file each.")
    return check_output_file(path, "--report", _is_written, inputs)


def _is_written(file: TextIO) -> bool:
    return _MARK in file.read(200)
