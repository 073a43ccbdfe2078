"""Scores as plain text."""

from collections.abc import Mapping
from typing import Any

from rich.cells import cell_len, set_cell_size

from tfdet.metrics.scores import format_score, table_row
from tfdet.metrics.tracks import TRACK_KEYS


def score_table(scores: Mapping[str, Any]) -> str:
    """A row for each class that has objects, then their mean. Never wrapped or cut, so it can be piped."""
    rows = [(name, row) for name, row in scores["per_class"].items() if row["objects"]] + [("all classes", scores)]
    width = max(cell_len(name) for name, _ in rows)
    cells = [["class", "objects", *table_row(scores)]]
    cells += [[name, str(row["objects"]), *map(format_score, table_row(row).values())] for name, row in rows]
    lines = [
        f"{set_cell_size(name, width)} {objects:>8}" + "".join(f"{value:>7}" for value in values)
        for name, objects, *values in cells
    ]
    if tracks := scores.get("tracks"):
        lines.append("Tracks: " + "  ".join(f"{key} {format_score(tracks[key])}" for key in TRACK_KEYS))
    return "\n".join(lines)
