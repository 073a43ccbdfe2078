"""Telling tfdet's drawings from a user's own pictures and videos, by the comment that each carries."""

import os
import re
from pathlib import Path

from tfdet.core import video
from tfdet.core.errors import Error

MARK = "Drawn by tfdet"
"""Release 0.1.0 wrote this alone, for either command."""
PREDICT_MARK, CHECK_MARK = f"{MARK} predict", f"{MARK} data check"


def is_drawn(path: Path) -> bool:
    return mark_of(path) is not None


def mark_of(path: Path) -> str | None:
    """Which of the marks the picture or video has, if any."""
    if path.is_symlink() or not path.is_file() or not os.access(path, os.R_OK):
        return None
    if video.is_video(path):
        try:
            with video.opened(path) as decoder:
                comment = decoder.container.metadata.get("comment")
        except Error:
            return None
        return comment if comment in (MARK, PREDICT_MARK) else None
    with path.open("rb") as file:
        found = re.search(f"{PREDICT_MARK}|{CHECK_MARK}|{MARK}".encode(), file.read(64))
    return found[0].decode() if found else None
