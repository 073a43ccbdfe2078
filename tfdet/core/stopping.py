"""Signals that ask a command to stop: Ctrl-C, SIGTERM, and SIGHUP from a terminal that has closed."""

import signal
import sys
import threading
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, contextmanager
from types import FrameType

_HANGUP = getattr(signal, "SIGHUP", None)  # Windows has none.
_TERMINATING = (signal.SIGTERM, _HANGUP) if _HANGUP else (signal.SIGTERM,)


@contextmanager
def interruptible() -> Iterator[None]:
    """SIGTERM and SIGHUP raise `KeyboardInterrupt`, as Ctrl-C does. By default they would skip all cleaning up."""

    def interrupt(_number: int, _frame: FrameType | None) -> None:
        # A closing terminal and `timeout` both send their signal twice, and the second must not abort the cleanup.
        error = sys.exc_info()[1]
        while error is not None and not isinstance(error, KeyboardInterrupt):
            error = error.__context__
        if error is None:
            raise KeyboardInterrupt

    with _handling(_TERMINATING, interrupt):
        yield


@contextmanager
def deferred() -> Iterator[Callable[[], bool]]:
    """For a loop that stops itself: gives a function that says whether a signal has come."""
    with _recording() as received:
        yield lambda: bool(received)


@contextmanager
def uninterrupted() -> Iterator[None]:
    """A signal that comes during the block takes effect after it."""
    with _recording() as received:
        yield
    if received:
        signal.raise_signal(received[0])


@contextmanager
def _recording() -> Iterator[list[int]]:
    """Signals are only added to the list, except that a second Ctrl-C interrupts at once."""
    received: list[int] = []

    def record(number: int, _frame: FrameType | None) -> None:
        if number == signal.SIGINT and number in received:
            raise KeyboardInterrupt
        received.append(number)

    with _handling((signal.SIGINT, *_TERMINATING), record):
        yield received


@contextmanager
def _handling(numbers: Iterable[int], handler: Callable[[int, FrameType | None], None]) -> Iterator[None]:
    """Under nohup, SIGHUP stays ignored. Outside the main thread, which gets all signals, nothing changes."""
    with ExitStack() as stack:
        for number in numbers if threading.current_thread() is threading.main_thread() else ():
            if number != _HANGUP or signal.getsignal(number) != signal.SIG_IGN:
                stack.callback(signal.signal, number, signal.signal(number, handler))
        yield
