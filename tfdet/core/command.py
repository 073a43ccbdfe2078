"""What every command does around its own work: `key=value` settings, and one message for a mistake."""

import argparse
import atexit
import gc
import os
import re
import sys
from collections.abc import Callable, Sequence

from tfdet.core import class_flag
from tfdet.core.errors import Error
from tfdet.core.stopping import interruptible

_SETTING = re.compile(r"[A-Za-z_][\w-]*(\.[\w-]+)*=")
INTERRUPTED = 130


def new_parser(verb: str, description: str, *, settings: bool = True) -> argparse.ArgumentParser:
    epilog = "An argument key=value overrides a setting; see docs/reference/settings.md." if settings else None
    parser = argparse.ArgumentParser(prog=f"tfdet {verb}", description=description, epilog=epilog, allow_abbrev=False)
    if settings:
        parser.set_defaults(overrides=[])
    return parser


def run(
    parser: argparse.ArgumentParser, argv: Sequence[str] | None, work: Callable[[argparse.Namespace], int | None]
) -> int:
    """Parse `argv`, call `work`, and give the exit status. The settings arrive as `arguments.overrides`."""
    words = list(sys.argv[1:] if argv is None else argv)
    overrides: list[str] = []
    if parser.get_default("overrides") is not None:
        words, overrides = _take_settings(parser, words)
    if is_model := parser.get_default("is_model"):
        words = class_flag.separate(parser, words, is_model)
    arguments = parser.parse_args(words)
    arguments.overrides = overrides
    # Otherwise Python ends by taking TensorFlow's modules apart, for over a second.
    atexit.register(gc.freeze)
    from tfdet.core.console import say  # Not at the top, so that --help does not wait for rich.

    with interruptible():
        try:
            return work(arguments) or 0
        except Error as error:
            say(f"error: {error}")
        except OSError as error:
            name = error.filename2 or error.filename
            say(f"error: {name}: {error.strerror}" if name else f"error: {error}")
        except KeyboardInterrupt:
            say("interrupted")
            return INTERRUPTED
    return 1


def _take_settings(parser: argparse.ArgumentParser, words: list[str]) -> tuple[list[str], list[str]]:
    """Separate settings from the rest. A flag's value and a file that exists are not settings, whatever their names."""
    switches = {flag for action in parser._actions if action.nargs == 0 for flag in action.option_strings}
    rest: list[str] = []
    settings: list[str] = []
    for previous, word in zip(["", *words], words, strict=False):
        is_value = previous.startswith("--") and "=" not in previous and previous not in switches
        is_setting = _SETTING.match(word) and not is_value and not os.path.exists(word)
        (settings if is_setting else rest).append(word)
    return rest, settings
