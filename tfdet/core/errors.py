"""The one exception that users see."""

import difflib
from collections.abc import Iterable

from tfdet.core.words import some


class Error(Exception):
    """A mistake that the user can put right. The message names the cause and, where there is one, the file."""


def suggest(word: str, choices: Iterable[str]) -> str:
    """A sentence to append to an error: the choice that `word` most resembles, or else a list of them."""
    known = sorted(choices)
    close = difflib.get_close_matches(word, known, n=1)
    return f"Did you mean {close[0]!r}?" if close else f"Choose from: {some(known, 20)}."
