"""Saying what a data set holds and what was wrong with it."""

import math
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from pathlib import Path
from statistics import median

from rich.console import Console
from rich.table import Table

from tfdet.core.console import say, warn
from tfdet.core.outputs import show
from tfdet.core.records import Problem, Record
from tfdet.core.words import count, some
from tfdet.data.dataset import EVERYTHING, UNLISTED, Dataset
from tfdet.data.splits.choosing import amount

_EXAMPLES = 5


def summarise(dataset: Dataset) -> None:
    """One line of totals, and one for each kind of problem, on standard error."""
    say(_totals(dataset))
    for kind, (first, *others) in _by_kind(dataset.problems).items():
        more = f" ({len(others):,} more of the kind {kind}; see `tfdet data check`)" if others else ""
        warn(f"{first.file}: {first.reason}{more}")


def print_check(dataset: Dataset) -> None:
    """The whole account, on standard output."""
    folders = {name.rpartition("/")[0] for name in dataset.qualified}
    splits = dataset.qualified if len(folders) > 1 else dataset.splits
    if splits and dataset.unlisted:
        splits = {**splits, UNLISTED: dataset.unlisted}
    # Wide enough that no name or number is ever cut short.
    page = Console(markup=False, highlight=False, emoji=False, width=10_000)
    with page.capture() as tables:
        page.print(_split_table({**splits, EVERYTHING: dataset.records}))
        page.print()
        page.print(_class_table(dataset, splits))
    lines = [_totals(dataset), "", tables.get(), count(len(dataset.problems), "problem")]
    for kind, problems in _by_kind(dataset.problems).items():
        lines.append(f"{kind} ({len(problems):,})")
        lines.extend(f"  {problem.file}: {problem.reason}" for problem in problems[:_EXAMPLES])
        if len(problems) > _EXAMPLES:
            lines.append(f"  and {len(problems) - _EXAMPLES:,} more, which --json lists")
    show("\n".join(lines))


def why_no_boxes(dataset: Dataset) -> str:
    if any(record.boxes for record in dataset.records):
        return "No usable box is left: every one is difficult or a crowd."
    kinds = _by_kind(problem for problem in dataset.problems if problem.kind != "unlabelled").values()
    if not kinds:
        return "No usable box is left: every image is empty or unlabelled."
    first = max(kinds, key=lambda problems: (problems[0].kind == "bad-image", len(problems)))[0]
    return f"No usable box is left. {first.file}: {first.reason}"


def sample(dataset: Dataset, most: int) -> list[Record]:
    """Pictures worth a look: one of each class, some that a problem names, and the rest evenly spread."""
    present = [record for record in dataset.records if record.path]
    by_class = {box.label: record for record in reversed(present) for box in record.boxes or ()}
    named = {Path(problem.file).stem for problem in dataset.problems} | {
        Path(problem.reason.partition(": ")[0]).stem for problem in dataset.problems
    }
    doubtful = [record for record in present if record.boxes and Path(record.image).stem in named]
    chosen = {record.image for record in [*by_class.values()][:most]}
    for records, share in ((doubtful, 0.5), (present, 1)):
        rest = [record.image for record in records if record.image not in chosen]
        room = min(len(rest), int((most - len(chosen)) * share))
        chosen |= {rest[(2 * index + 1) * len(rest) // (2 * room)] for index in range(room)}
    return list(dataset.select(chosen))


def _totals(dataset: Dataset) -> str:
    boxes = sum(len(record.boxes or ()) for record in dataset.records)
    parts = amount(dataset.records), count(boxes, "box", "es"), count(len(dataset.classes), "class", "es")
    totals = "Read {} with {} in {}, as {}.".format(*parts, " and ".join(dataset.formats))
    return f"{totals} They are model-labelled, by {some(dataset.labelled_by)}." if dataset.labelled_by else totals


def _by_kind(problems: Iterable[Problem]) -> dict[str, list[Problem]]:
    kinds = defaultdict(list)
    for problem in problems:
        kinds[problem.kind].append(problem)
    return kinds


def _table(heading: str, columns: Sequence[str], rows: dict[str, list[int]]) -> Table:
    table = Table(box=None, pad_edge=False)
    table.add_column(heading)
    for column in columns:
        table.add_column(column, justify="right")
    for name, numbers in rows.items():
        table.add_row(name, *(f"{number:,}" for number in numbers))
    return table


def _split_table(splits: dict[str, tuple[Record, ...]]) -> Table:
    rows = {
        name: [
            len(records),
            sum(len(record.boxes or ()) for record in records),
            sum(record.boxes == () for record in records),
            sum(record.boxes is None for record in records),
            sum(record.path is None for record in records),
        ]
        for name, records in splits.items()
    }
    return _table("split", ["images", "boxes", "empty", "unlabelled", "missing"], rows)


def _class_table(dataset: Dataset, splits: dict[str, tuple[Record, ...]]) -> Table:
    tallies = [Counter(box.label for record in records for box in record.boxes or ()) for records in splits.values()]
    boxes = defaultdict(list)
    for record in dataset.records:
        for box in record.boxes or ():
            boxes[box.label].append(box)
    rows = {}
    for label in dataset.classes:
        sides = [math.sqrt((x1 - x0) * (y1 - y0)) for x0, y0, x1, y1 in (box.box for box in boxes[label])]
        rows[label] = [
            len(sides),
            sum(box.difficult for box in boxes[label]),
            sum(box.crowd for box in boxes[label]),
            *(tally[label] for tally in tallies),
            *(round(pick(sides)) for pick in (min, median, max)),
        ]
    return _table("class", ["boxes", "difficult", "crowd", *splits, "min side", "median side", "max side"], rows)
