"""Scores as plain text. It is never wrapped or cut, so it can be piped."""

from collections.abc import Mapping, Sequence
from typing import Any

from rich.cells import cell_len, set_cell_size

from tfdet.core.thresholds import OPERATING_POINT
from tfdet.metrics import operating
from tfdet.metrics.bootstrap import CONFIDENCE, Interval
from tfdet.metrics.scores import format_score, table_row
from tfdet.metrics.tracks import TRACK_KEYS


def score_table(scores: Mapping[str, Any]) -> str:
    """A row for each class that has objects, then their mean, and then whatever else was asked."""
    rows = [(name, row) for name, row in scores["per_class"].items() if row["objects"]] + [("all classes", scores)]
    cells = [[name, str(row["objects"]), *map(format_score, table_row(row).values())] for name, row in rows]
    lines = _aligned(["class", " objects", *table_row(scores)], cells)
    if tracks := scores.get("tracks"):
        lines.append("Tracks: " + "  ".join(f"{key} {format_score(tracks[key])}" for key in TRACK_KEYS))
    lines += ["", *_rates(scores)]
    if point := scores.get(OPERATING_POINT):
        measure = "precision" if "min_precision" in point else "recall"
        lines += ["", f"Chosen for a {measure} of {point[f'min_{measure}']:g} or more:", *_rates(point)]
    for other in scores.get("against", ()):
        lines += ["", f"Against {other['model']}, with {CONFIDENCE:.0%} intervals:"]
        for key, difference in other["difference"].items():
            lines.append(f"{key:5}{scores[key]:.3f} against {other[key]:.3f}: {Interval(**difference)}")
    return "\n".join(lines)


def _rates(point: Mapping[str, Any]) -> list[str]:
    thresholds = {name: f"{value:g}" for name, value in point["thresholds"].items()}
    shown = {name: row for name, row in point["per_class"].items() if row["F1"] is not None or "supported" in row}
    rows = [(name, thresholds.get(name, "-"), row) for name, row in shown.items()]
    cells = [
        [name, threshold, *(format_score(row[key]) for key in operating.KEYS)]
        for name, threshold, row in (*rows, ("pooled", "", point))
    ]
    return _aligned(["class", "threshold", *operating.KEYS], cells)


def _aligned(header: Sequence[str], rows: Sequence[Sequence[str]]) -> list[str]:
    first, *others = (max(6, *map(cell_len, column)) for column in zip(header, *rows, strict=True))
    return [
        set_cell_size(name, first) + "".join(f" {it:>{width}}" for it, width in zip(values, others, strict=True))
        for name, *values in (header, *rows)
    ]
