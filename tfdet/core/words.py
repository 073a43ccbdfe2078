"""Small helpers for the wording of messages."""

from collections import Counter
from collections.abc import Iterable

_LONGEST_ITEM = 200


def count(number: int, noun: str, plural: str = "s") -> str:
    """`1 image`, `2,000 images`. `plural` is the ending, as in count(2, "box", "es")."""
    return f"{number:,} {noun}{'' if number == 1 else plural}"


def tally(counts: Counter[str], most: int = 20) -> str:
    """`3 cat, 1 dog`, the commonest first."""
    return some((f"{number} {name}" for name, number in counts.most_common()), most)


def some(items: Iterable[object], most: int = 5, between: str = ", ") -> str:
    """`a, b, c`, or `a, b and 998 more`. Every message that lists the user's things does it through this."""
    texts = [str(item) for item in items]
    shown = between.join(text if len(text) <= _LONGEST_ITEM else f"{text[:80]}...{text[-80:]}" for text in texts[:most])
    return shown if len(texts) <= most else f"{shown} and {len(texts) - most:,} more"
