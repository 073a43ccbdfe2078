"""Saying which image a model has refused."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from tfdet.core.errors import Error
from tfdet.core.image_inputs import is_batch
from tfdet.core.images import name_of


@contextmanager
def naming(source: object) -> Iterator[None]:
    """Put the file's name, if `source` is one, before a model's refusal of it."""
    try:
        yield
    except Error as error:
        if type(error) is Error and (name := name_of(source)):
            raise Error(f"{name}: {error}") from error
        raise


@contextmanager
def numbering(noun: str, index: int, given: Any) -> Iterator[None]:
    """Say which of several images was refused. A server that cannot be reached is no image's fault."""
    try:
        yield
    except Error as error:
        if type(error) is Error and is_batch(given) and not (isinstance(given, list | tuple) and len(given) == 1):
            raise Error(f"{noun} {index} (from 0): {error}") from error
        raise
