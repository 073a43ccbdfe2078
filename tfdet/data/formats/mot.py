"""MOTChallenge text: a row for each box, of frame, track, left, top, width, height, then flag, class and more.

VisDrone's videos have such rows too, with classes of their own.
"""

import math
import re
from collections import Counter
from collections.abc import Sequence
from itertools import pairwise
from pathlib import Path
from typing import NamedTuple

from tfdet.core.errors import Error
from tfdet.core.images import is_image
from tfdet.core.records import Box
from tfdet.core.words import count, some
from tfdet.data.entries import Corners, Entry, Problems, Size, Units
from tfdet.data.files.clips import Videos, blank_frames, check_length, place
from tfdet.data.files.parsing import (
    cells,
    check_points,
    first_lines,
    is_numbers,
    number,
    numbered_lines,
    read_names,
    read_text,
    skipping,
    stated_size,
    whole,
)
from tfdet.data.files.paths import fold
from tfdet.data.files.sources import Files
from tfdet.data.formats import visdrone

_PEDESTRIAN = 1
# TrackEval neither rewards nor punishes finding a person on a vehicle, a static person, a distractor or a reflection.
_DISTRACTORS = (2, 7, 8, 12)
# In MOT20, nor a vehicle without a motor, such as a pram.
_MOT20_DISTRACTORS = (*_DISTRACTORS, 6)
_BENCHMARK = re.compile(r"(?<![a-z])MOT(16|17|20)-[0-9]{2}(?![0-9])", re.IGNORECASE)
_COLUMNS = ("the frame", "the id", "left", "top", "width", "height")
_DETECTOR = re.compile("-(DPM|FRCNN|SDP)$")


class _Row(NamedTuple):
    line: int
    frame: int
    track: int | None
    corners: Corners
    flag: float
    category: float
    columns: int
    is_like_visdrones: bool

    @property
    def counts(self) -> bool:
        return self.flag != 0


def read(files: Files, problems: Problems) -> list[Entry]:
    texts = [path for path in files.labels(".txt", ".csv") if path.name.lower() not in ("labels.txt", "det.txt")]
    # Beside the ground truth, other files of this form are a tracker's results or a share of the same rows.
    paths = [path for path in texts if path.stem.lower() == "gt"]
    if not paths:
        # A file that is named after an image labels that image, unless a video has the name too.
        stills = {fold(image.stem) for image in files.images}
        stills -= {fold(path.stem) for path in (*files.videos, *files.images_by_folder)}
        paths = [path for path in texts if fold(path.stem) not in stills and _has_rows(path, files.encoding)]
    entries: list[Entry] = []
    if paths:
        videos, found = Videos(files, problems), set(files.found)
        neighbours = Counter(path.parent for path in paths)
        for path in paths:
            with skipping(path, problems):
                entries += _sequence(path, neighbours[path.parent] == 1, videos, found, files.encoding, problems)
    _report_repeats(paths, problems)
    return entries


def _report_repeats(paths: Sequence[Path], problems: Problems) -> None:
    """MOT17 holds each video three times, once for each of its detectors."""
    firsts: dict[tuple[Path, str], Path] = {}
    for home in (path.parent.parent for path in paths if _DETECTOR.search(path.parent.parent.name)):
        if (first := firsts.setdefault((home.parent, _DETECTOR.sub("", home.name)), home)) != home:
            reason = f"It is the same video as {first.name}, so a generated split may validate on what it trains on."
            problems.add(home, "repeated-video", f"{reason} Give one of each, as in {home.parent}/*-FRCNN.")


def _has_rows(path: Path, encoding: str | None) -> bool:
    """WIDER FACE has such rows too, under each image's name and its number of faces."""
    lines = first_lines(path, encoding)
    return any(map(_looks_like_row, lines)) and not any(is_image(Path(line.strip())) for line in lines)


def _looks_like_row(line: str) -> bool:
    values = cells(line)
    return 6 <= len(values) <= 10 and is_numbers(values) and float(values[0]).is_integer() and float(values[4]) > 1


def _sequence(
    path: Path, alone: bool, videos: Videos, found: set[Path], encoding: str | None, problems: Problems
) -> list[Entry]:
    """A file that is not `alone` in its folder takes only the video that it is named after."""
    home = path.parent.parent if path.parent.name.lower() == "gt" else path.parent
    rows, spoilt = _rows(path, encoding, problems)
    numbers = sorted({row.frame for row in rows})
    check_length(max(numbers[-1], -numbers[0]))
    # Labels on every tenth frame say nothing of those between.
    step = math.gcd(*(after - before for before, after in pairwise(numbers))) if len(numbers) > 2 else 1
    info, names_file = home / "seqinfo.ini", path.with_name("labels.txt")
    seqinfo = read_text(info, encoding) if info in found else ""
    entries = blank_frames(range(numbers[0], numbers[-1] + 1, step), path, _size(seqinfo), Units.CONTINUOUS)
    try:
        names = read_names(names_file, encoding) if names_file in found else None
    except Error as error:
        raise Error(f"Its classes are named in {names_file}. {error}") from error
    is_visdrone = path.parent.name.lower() == "annotations" or path.stem.lower().startswith("uav")
    if is_visdrone and names is None and all(row.is_like_visdrones for row in rows):
        for entry in entries.values():
            entry.format = "VisDrone"
        for row in rows:
            entries[row.frame].add(visdrone.to_box(row.corners, int(row.category), row.counts, row.track))
    else:
        benchmark = _BENCHMARK.search(f"{home.name} {path.stem} {seqinfo}")
        _fill(entries, path, _without_places(rows), names, benchmark[1] if benchmark else "", problems)
    for frame in spoilt & entries.keys():
        entries[frame].add(None)
    if silent := len(entries.keys() - {*numbers, *spoilt}):
        problems.add(path, "empty-frames", f"It has no row for {count(silent, 'frame')}, taken to hold no object.")
    if numbers[0] == 0:
        problems.add(path, "frames-from-zero", "It has a frame 0, so its frames were taken to count from 0, not 1.")
    titles = [home.name] if path.stem.lower() == "gt" else [path.stem, home.name]
    video = videos.find(path, titles, home) if alone else videos.find(path, titles[:1])
    return place(video, entries, int(numbers[0] != 0), problems)


def _rows(path: Path, encoding: str | None, problems: Problems) -> tuple[list[_Row], set[int]]:
    """Also the frames that have a row which could not be read."""
    rows: list[_Row] = []
    spoilt: set[int] = set()
    check_points(content := read_text(path, encoding))
    for line, text in numbered_lines(content).items():
        values = cells(text)
        is_header = not rows and not is_numbers(values[:1]) and not (len(values) > 5 and is_numbers(values[1:]))
        if not values or is_header or text.startswith("#"):
            continue
        try:
            rows.append(_row(line, values))
        except ValueError as error:
            problems.add(path, "bad-object", f"Skipped line {line}: {error}.")
            spoilt |= {int(values[0])} if re.fullmatch("[0-9]{1,9}", values[0]) else set()
    if not rows:
        raise Error(f"It has no row of {', '.join(_COLUMNS)}.")
    if path.stem.lower().endswith("_gt_whole"):
        raise Error("UAVDT's _gt_whole files have other columns than MOT. Give its _gt.txt files.")
    if scores := [row for row in rows if row.flag not in (-1, 0, 1)]:
        reason = f"Its seventh column is {scores[0].flag:g} on line {scores[0].line}, where labels have 0 or 1."
        problems.add(path, "scored-rows", f"{reason} If these are a tracker's results, they were taken for labels.")
    return rows, spoilt


def _without_places(rows: list[_Row]) -> list[_Row]:
    """Of ten columns, the last three are a place in the world, unless the eighth is a class."""
    tens = [row for row in rows if row.columns == 10]
    eighths = {row.category for row in tens}
    is_class = len(eighths) > 1 or (eighths != {0} and all(row.is_like_visdrones for row in tens))
    if tens and (not is_class or any(eighth % 1 or eighth < 0 for eighth in eighths)):
        return [row._replace(category=_PEDESTRIAN) for row in rows]
    return rows


def _row(line: int, values: Sequence[str]) -> _Row:
    if not 6 <= len(values) <= 10:
        raise ValueError(f"it has {count(len(values), 'column')}, and MOT has 6 to 10")
    frame, track = whole(values[0], _COLUMNS[0]), whole(values[1], _COLUMNS[1])
    x, y, width, height = map(number, values[2:6], _COLUMNS[2:])
    flag = number(values[6], "the flag") if len(values) > 6 else 1
    category = (number if len(values) == 10 else whole)(values[7], "the class") if len(values) > 7 else -1
    category = _PEDESTRIAN if category == -1 else category
    corners = x, y, x + width, y + height
    return _Row(
        line, frame, track if track >= 0 else None, corners, flag, category, len(values), _is_like_visdrones(values)
    )


def _is_like_visdrones(values: Sequence[str]) -> bool:
    if len(values) != 10 or not is_numbers(values):
        return False
    return visdrone.recognises(["0"] * 4 + [f"{float(value):g}" for value in values[6:]])


def _fill(
    entries: dict[int, Entry],
    path: Path,
    rows: Sequence[_Row],
    names: list[str] | None,
    benchmark: str,
    problems: Problems,
) -> None:
    """A row with flag 0 becomes a difficult box, unless its class is never looked for.

    `benchmark` is the year, for a sequence of MOTChallenge's own. There only pedestrians count, whatever the flags say.
    """
    if benchmark and names is None:
        rows = [row if row.category == _PEDESTRIAN else row._replace(flag=0) for row in rows]
    wanted = {row.category for row in rows if row.counts}
    lists_distractors = names is not None and [name.lower() for name in names[7:8]] == ["distractor"]
    labels: dict[float, str]
    if wanted <= {_PEDESTRIAN} and (names is None or lists_distractors):
        distractors = _MOT20_DISTRACTORS if benchmark == "20" else _DISTRACTORS
        labels = dict.fromkeys((_PEDESTRIAN, *distractors), names[0] if names else "pedestrian")
    elif names is not None:
        labels = dict(enumerate(names, 1))
    else:
        labels = {category: f"{category:.0f}" for category in wanted}
        problems.add(path, "unnamed-classes", "There is no labels.txt beside it, so its classes go by their numbers.")
    # MOTChallenge counts pixels from 1. CVAT, which writes labels.txt, counts from 0.
    shift = names is None
    others: Counter[float] = Counter()
    for row in rows:
        if row.category in labels:
            x0, y0, x1, y1 = (round(value - shift, 6) for value in row.corners)
            entries[row.frame].add(Box(labels[row.category], (x0, y0, x1, y1), None, not row.counts, track=row.track))
        elif row.counts:
            reason = (
                f"Skipped line {row.line}: labels.txt has no class {row.category:.0f}; its first class is number 1."
            )
            problems.add(path, "bad-object", reason)
            entries[row.frame].add(None)
        else:
            others[row.category] += 1
    if others:
        kinds = some((f"{category:.0f}" for category in sorted(others)), 12)
        problems.add(
            path, "other-class", f"Skipped {count(others.total(), 'row')} not to be scored, of classes {kinds}."
        )


def _size(seqinfo: str) -> Size | None:
    stated = dict(re.findall(r"(?m)^\s*im(width|height)\s*=\s*(\S+)", seqinfo.lower()))
    return stated_size(stated.get("width"), stated.get("height"))
