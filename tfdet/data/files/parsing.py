"""From a label file's bytes to text, JSON, YAML or XML, within limits; and the values that all formats share.

The errors here do not name the file, because they become the reason of a problem that does.
"""

import json
import math
import os
import re
import unicodedata
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from functools import lru_cache
from pathlib import Path
from typing import Any

import yaml
from lxml import etree

from tfdet.core.errors import Error
from tfdet.data.entries import Problems, Size

MAX_BYTES = 2_000_000_000
MAX_YAML_BYTES = 2_000_000
# Far beyond any picture, and small enough that sums and products stay finite.
_LARGEST = 1e18
_NUMBER = re.compile(r"[-+]?([0-9]+(\.[0-9]*)?|\.[0-9]+)([eE][-+]?[0-9]+)?")
_INVISIBLE = re.compile("[\x00-\x1f\x7f\u200b\ufeff\ud800-\udfff]")
_FLAGS = dict.fromkeys(("", "0", "false", "no", "unspecified"), False) | dict.fromkeys(("1", "true", "yes"), True)


@contextmanager
def skipping(path: Path, problems: Problems) -> Iterator[None]:
    """An `Error` in the block costs this one file."""
    try:
        yield
    except Error as error:
        problems.add(path, "bad-annotation", f"Skipped. {error}")


def read_text(path: Path, encoding: str | None) -> str:
    return _decode(_bytes(path), encoding)


def read_lines(path: Path, encoding: str | None) -> dict[int, str]:
    """The lines that hold anything, stripped, by their numbers."""
    return numbered_lines(read_text(path, encoding))


def numbered_lines(text: str) -> dict[int, str]:
    return {number: line for number, line in enumerate(map(str.strip, text.splitlines()), 1) if line}


def first_lines(path: Path, encoding: str | None) -> list[str]:
    """A few, to tell a file's format by. None if it cannot be read."""
    try:
        return _decode(_bytes(path, most=2048), encoding, "replace").splitlines()[:10]
    except Error:
        return []


def read_names(path: Path, encoding: str | None) -> list[str]:
    """Class names, which are numbered by their lines."""
    lines = read_lines(path, encoding)
    if gap := next((number + 1 for number in list(lines)[:-1] if number + 1 not in lines), None):
        raise Error(f"Line {gap} is blank, so the numbers of the classes after it are in doubt. Remove it or fill it.")
    return [_tidy(line) for line in lines.values()]


def cells(line: str) -> list[str]:
    """A row of numbers. A comma is a decimal point where something else separates them."""
    line = line.rstrip(",; \t")
    if ";" in line:
        found = line.replace(",", ".").split(";")
    elif "," not in line or (len(line.split()) > 4 and not re.search(r",\s|\s,", line)):
        found = line.replace(",", ".").split()
    else:
        found = re.split(r',(?![^",]*"(?:,|$))', line) if '"' in line else line.split(",")
    found = [cell.strip().strip('"') for cell in found]
    while found and not found[-1]:
        found.pop()
    return found


def check_points(text: str) -> None:
    """Where semicolons separate cells, 1.234 is often 1234. Only another number can show that it is not."""
    cell = r';"?(-?{})"?(?=[;\r\n]|$)'
    doubtful = re.search(cell.format(r"[1-9][0-9]{0,2}\.[0-9]{3}(,[0-9]+)?"), text)
    if doubtful and not re.search(cell.format(r"(0\.[0-9]+|[0-9]+\.([0-9]{1,2}|[0-9]{4,}))"), text):
        line = len(text[: doubtful.end()].splitlines())
        raise Error(f"On line {line}, the point in {doubtful[1]} may separate thousands. Save it without those.")


def is_numbers(values: Iterable[str]) -> bool:
    return all(map(_NUMBER.fullmatch, values))


def read_json(path: Path, encoding: str | None, each_object: Callable[[dict], dict] | None = None) -> Any:
    return parse_json(read_text(path, encoding), each_object)


def parse_json(text: str, each_object: Callable[[dict], dict] | None = None) -> Any:
    try:
        return json.loads(text, object_hook=each_object)
    except RecursionError:
        raise Error("It is nested too deeply to be labels.") from None
    except ValueError as error:
        raise Error(f"It is not valid JSON: {error}.") from error


def read_yaml(path: Path, encoding: str | None) -> Any:
    """Every value stays text, so that a class may be called `no` or `007`."""
    text = _decode(_bytes(path, MAX_YAML_BYTES), encoding)
    try:
        return yaml.load(text, yaml.BaseLoader)
    except RecursionError:
        raise Error("It is nested too deeply to be a list of classes.") from None
    except yaml.YAMLError as error:
        if isinstance(error, yaml.MarkedYAMLError) and error.problem_mark:
            hint = " Write a Windows path without double quotes." if "escape" in str(error.problem) else ""
            raise Error(f"It is not valid YAML: line {error.problem_mark.line + 1}: {error.problem}.{hint}") from error
        raise Error(f"It is not valid YAML: {' '.join(str(error).split())}.") from error


def read_xml(path: Path, encoding: str | None) -> etree._Element:
    """The outer element. Tags are in lower case, and have no namespace."""
    parser = _xml_parser(bool(encoding))
    try:
        root = etree.fromstring(
            read_text(path, encoding).strip().encode() if encoding else _bytes(path).lstrip(), parser
        )
    except etree.XMLSyntaxError as error:
        if any(fault.type_name == "ERR_INVALID_ENCODING" for fault in parser.error_log):
            raise _not_text(encoding) from error
        if "depth" in error.msg:
            raise Error("It is nested too deeply to be labels.") from error
        raise Error(f"It is not well-formed XML: {error.msg}.") from error
    for element in root.iter():
        if not isinstance(tag := element.tag, str):
            raise Error("It uses XML entities of its own, which are never expanded. Write the text out.")
        if not tag.islower() or tag[0] == "{":
            element.tag = tag.rpartition("}")[2].lower()
    return root


def number(value: object, name: str) -> float:
    """Raises `ValueError` with half a sentence, like the others below. Some tools quote their numbers."""
    try:
        if abs(result := float(value)) < _LARGEST and not isinstance(value, bool):  # type: ignore[arg-type]
            return result
    except (TypeError, ValueError, OverflowError):
        pass
    if value is None or not str(value).strip():
        raise ValueError(f"it has no {name}")
    raise ValueError(f"{name} is {str(value).strip()[:40]!r}, not a number such as 12 or 12.5")


def whole(value: object, name: str) -> int:
    if (result := number(value, name)) != math.floor(result):
        raise ValueError(f"{name} is {result:g}, not a whole number")
    return int(result)


def flag(value: object, name: str) -> bool:
    if (text := "" if value is None else str(value).strip().lower().removesuffix(".0")) not in _FLAGS:
        raise ValueError(f"{name} is {text[:40]!r}, not 0 or 1")
    return _FLAGS[text]


def class_name(value: object, name: str = "class name") -> str:
    if not isinstance(value, str | int) or not (label := _tidy(str(value))):
        raise ValueError(f"it has no {name}")
    return label


def stated_size(width: object, height: object) -> Size | None:
    try:
        size = round(number(width, "width")), round(number(height, "height"))
    except ValueError:
        return None
    return size if min(size) > 0 else None


@lru_cache(4096)
def _tidy(label: str) -> str:
    return unicodedata.normalize("NFC", " ".join(_INVISIBLE.sub(" ", label).split()))


@lru_cache
def _xml_parser(decoded: bool) -> etree.XMLParser:
    return etree.XMLParser(
        encoding="utf-8" if decoded else None,
        resolve_entities=False,
        no_network=True,
        remove_comments=True,
        remove_pis=True,
    )


def _bytes(path: Path, limit: int = MAX_BYTES, most: int = -1) -> bytes:
    try:
        with open(path, "rb", buffering=0) as file:
            if most < 0 and os.fstat(file.fileno()).st_size > limit:
                raise Error(f"It is larger than the limit of {limit:,} bytes. Divide it into several files.")
            return file.read(most)
    except OSError as error:
        raise Error(f"It cannot be read: {error.strerror}.") from error


def _decode(content: bytes, encoding: str | None, errors: str = "strict") -> str:
    try:
        return content.decode(encoding or json.detect_encoding(content), errors).removeprefix("\ufeff")
    except UnicodeError as error:
        raise _not_text(encoding) from error


def _not_text(encoding: str | None) -> Error:
    if encoding:
        return Error(f"It is not {encoding} text, as data.encoding says.")
    return Error(
        "It is not UTF-8 text. Save it as UTF-8, or give its encoding, as in data.encoding=gbk or data.encoding=cp1252."
    )
