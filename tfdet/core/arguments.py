"""Checking the arguments of the Python API, so that a mistake is a `tfdet.Error` that names the argument."""

import os
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from tfdet.core.errors import Error

PathLike = str | os.PathLike[str]
Paths = PathLike | Iterable[PathLike]


def as_list(one_or_many: Any) -> list[Any]:
    is_many = isinstance(one_or_many, Iterable) and not isinstance(one_or_many, str | bytes | Mapping)
    return list(one_or_many) if is_many else [one_or_many]


def as_path(argument: str, value: object) -> Path:
    """There is no shell to expand `~`."""
    text = os.fspath(value) if isinstance(value, os.PathLike) else value
    if not isinstance(text, str) or not text or "\0" in text:
        raise Error(f"{argument} must be a path, and is {value!r:.80}.")
    return Path(os.path.expanduser(text))


def as_paths(argument: str, one_or_many: object) -> list[Path]:
    if not (paths := [as_path(argument, each) for each in as_list(one_or_many)]):
        raise Error(f"{argument} is empty. Give the path of labelled images or clips.")
    return paths


def as_settings(settings: object) -> dict[str, Any]:
    """Nested or under dotted keys, as they were given, with paths as text."""
    if not isinstance(settings, Mapping | None):
        raise Error(f'settings must be a mapping, as in {{"input.min_size": 640}}, and is {settings!r:.80}.')

    def plain(value: Any) -> Any:
        if isinstance(value, Mapping):
            return as_settings(value)
        return os.fspath(value) if isinstance(value, os.PathLike) else value

    return {key: plain(value) for key, value in (settings or {}).items()}


@contextmanager
def naming_files() -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise Error(f"{error.filename}: {error.strerror}" if error.filename else str(error)) from error
