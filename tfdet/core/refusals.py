"""Finding the one sentence that matters in an error from a TensorFlow graph, whether it ran here or on a server."""

import re

_ASSERTION = re.compile(r"assertion failed: \[(.*?)\]")
_NODE = re.compile(r"\{\{.*?\}\}|\[\[.*?\]\]|\[Op:.*")
_FROM_DECODER = re.compile(
    r"jpeg::|Invalid (JPEG|PNG|GIF)|Failed to decode WebP|\[\[\{\{node \S*Decode(Jpeg|Png|Gif|Bmp|WebP)"
)
DAMAGED = "The image file is damaged or cut short."
FOREIGN_STATE = (
    "The state comes from another version of the model. "
    "Keep a stream on one version, or send an empty state to begin again on this one."
)
PLACE = "Image {} of the call (from 0)"
"""Which of several files was refused. In an error it stands in square brackets, after the reason."""
_PLACE = re.compile(re.escape(f"[{PLACE}]").replace(r"\{\}", r"\d+"))


def reason(error: Exception | str) -> str:
    """Why a graph refused its input. Takes a `tf.errors.OpError`, or the text of a server's error."""
    text = str(getattr(error, "message", error))
    place = place_in(text)
    return f"{place}: {_cause(text, error)}" if place else _cause(text, error)


def place_in(text: str) -> str | None:
    found = _PLACE.search(text)
    return found[0][1:-1] if found else None


def _cause(text: str, error: Exception | str) -> str:
    if assertion := _ASSERTION.search(text):
        return assertion[1]
    if _FROM_DECODER.search(text):
        return DAMAGED
    lines = (line.strip() for line in _NODE.sub("", _PLACE.sub("", text)).splitlines())
    return next((line for line in lines if line), type(error).__name__)
