"""`--classes NAME...`, which may stand before, between or after a command's other arguments."""

import argparse
import math
import os
from collections.abc import Callable
from itertools import takewhile

FLAG = "--classes"


def add_flag(parser: argparse.ArgumentParser, help: str, is_model: Callable[[str], bool] = lambda _: False) -> None:
    """A command whose arguments vary in number needs `is_model`, to find its MODEL among the names."""
    parser.add_argument(FLAG, metavar="NAME", nargs="+", action="extend", help=help)
    parser.set_defaults(is_model=is_model)  # for `command.run`


def separate(parser: argparse.ArgumentParser, words: list[str], is_model: Callable[[str], bool]) -> list[str]:
    """The same arguments, with each name as `--classes=NAME` at the front.

    argparse would take every word up to the next flag as a name. Here the names end where a model or paths begin,
    and leave enough words for the positional arguments.
    """
    options = list(takewhile(lambda word: word != "--", words))
    if FLAG not in options:
        return words
    start = words.index(FLAG)
    given = list(takewhile(lambda word: not word.startswith("-"), words[start + 1 :]))
    before, after = words[:start], words[start + 1 + len(given) :]
    if not given:
        return words
    needed = sum(action.nargs in (None, "+") for action in parser._actions if not action.option_strings)
    earlier = _count_positionals(parser, before)
    missing = needed - earlier - _count_positionals(parser, after)
    names, taken = given, 0
    while len(names) > 1 and (
        # The first positional argument, a model, may be a name that is no file.
        _is_path(names[-1]) or (taken < missing and (not earlier or os.path.exists(names[-1])))
    ):
        names, taken = names[:-1], taken + 1
    if not earlier and not any(map(is_model, after)):
        models = [place for place in range(1, len(given)) if is_model(given[place])]
        names = given[: models[-1]] if models else names
    if taken and earlier and missing > 0 and len(names) > 1 and os.path.isdir(names[-1]):
        parser.error(f"{names[-1]} could be a class or an input folder. Put the inputs before {FLAG}.")
    rest = separate(parser, [*before, *given[len(names) :], *after], is_model)
    return [*(f"{FLAG}={name}" for name in names), *rest]


def _is_path(word: str) -> bool:
    """A plain word is a name, even if a folder is called that too."""
    return "://" in word or (os.path.exists(word) and any(mark in word for mark in (".", "/", os.sep)))


def _count_positionals(parser: argparse.ArgumentParser, words: list[str]) -> int:
    nargs = {flag: action.nargs for action in parser._actions for flag in action.option_strings}
    count, values_left = 0, 0.0
    for word in words:
        if word.startswith("-"):
            takes = nargs.get(word, 0)
            values_left = math.inf if takes == "+" else takes != 0
        elif values_left:
            values_left -= 1
        else:
            count += 1
    return count
