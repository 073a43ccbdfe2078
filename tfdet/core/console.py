"""Messages and progress, on standard error. Text is printed as it is, never read as markup."""

import errno
import os
from collections.abc import Iterable, Iterator
from typing import IO, Any, TypeVar

from rich.console import Console
from rich.markup import escape
from rich.progress import track

T = TypeVar("T")


class _MessageStream:
    """Once the terminal or the pipe's reader has gone, messages are dropped, so that the work is not lost with them."""

    def __init__(self, stream: IO[str]) -> None:
        self._stream = stream

    def __getattr__(self, name: str) -> Any:
        return getattr(self._stream, name)

    def write(self, text: str) -> None:
        try:
            self._stream.write(text)
            self._stream.flush()
        except OSError as error:
            if error.errno not in (errno.EIO, errno.EPIPE):
                raise
            with open(os.devnull, "w") as nowhere:
                os.dup2(nowhere.fileno(), self._stream.fileno())


class _Console(Console):
    @property  # type: ignore[misc]
    def file(self) -> Any:
        return _MessageStream(super().file)


console = _Console(stderr=True, markup=False, highlight=False, emoji=False, soft_wrap=True)


def say(message: str) -> None:
    console.print(message)


def warn(message: str) -> None:
    console.print(f"warning: {message}", style="yellow")


def progress(items: Iterable[T], description: str, total: int | None = None) -> Iterator[T]:
    """Iterate, with a bar when there is a terminal to show it. `total` is for items that have no length."""
    yield from track(
        items, escape(description), total, console=console, transient=True, disable=not console.is_terminal
    )
