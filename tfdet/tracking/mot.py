"""Tracks as MOTChallenge text."""

import re
from typing import TextIO

from tfdet.core.detections import Detections

_LINE = re.compile(r"\d+,\d+,(-?\d+\.\d\d,){4}\d\.\d{4},-1,-1,-1\n")
_LONGEST_LINE = 200


def mot_lines(frame: int, detections: Detections) -> str:
    """A line for each box that has a track. `frame` counts from 0, and the text counts frames and pixels from 1."""
    lines = []
    for box in detections:
        if box.track is not None:
            x0, y0, x1, y1 = box.box
            place = ",".join(f"{value:.2f}" for value in (x0 + 1, y0 + 1, x1 - x0, y1 - y0))
            lines.append(f"{frame + 1},{box.track},{place},{box.score:.4f},-1,-1,-1\n")
    return "".join(lines)


def is_written_tracks(file: TextIO) -> bool:
    """Whether every line is as `mot_lines` writes it. A det.txt has -1 for the track, and a gt.txt has no score."""
    return all(map(_LINE.fullmatch, iter(lambda: file.readline(_LONGEST_LINE), "")))
