"""Searching folders for files."""

import os
import re
from collections.abc import Callable, Iterator
from pathlib import Path

from tfdet.core.console import warn
from tfdet.core.errors import Error
from tfdet.core.images.formats import SUFFIXES, why_unsupported


def find_images(folder: str | os.PathLike) -> list[Path]:
    """The images in and below `folder`, in natural order. One warning covers those of unsupported formats."""
    files = find_files(folder)
    if refusals := list(filter(None, map(why_unsupported, files))):
        warn(f"{refusals[0]} Unsupported files left out: {len(refusals):,}.")
    return [path for path in files if path.suffix.lower() in SUFFIXES]


def find_files(folder: str | os.PathLike, skip: Callable[[Path], bool] = lambda _: False) -> list[Path]:
    """The files in and below `folder` that are not hidden, in natural order, without the folders to `skip`.

    Links are followed, but not in circles.
    """
    return list(_walk(Path(folder), frozenset(), skip))


def natural_order(name: str) -> tuple[list[str | int], str]:
    """A sorting key that puts frame2 before frame10."""
    pieces = re.split(r"([0-9]+)", name.casefold())
    return [int(piece) if index % 2 else piece for index, piece in enumerate(pieces)], name


def _walk(folder: Path, above: frozenset[Path], skip: Callable[[Path], bool]) -> Iterator[Path]:
    real = folder.resolve()
    if real in above:
        return
    try:
        children = sorted(os.scandir(folder), key=lambda child: natural_order(child.name))
    except OSError as error:
        raise Error(f"{folder}: {error.strerror}") from error
    for child in children:
        if child.name.startswith(".") or child.name in ("__MACOSX", "@eaDir", "lost+found"):
            continue
        if not child.is_dir():
            yield folder / child.name
        elif not skip(folder / child.name):
            yield from _walk(folder / child.name, above | {real}, skip)
