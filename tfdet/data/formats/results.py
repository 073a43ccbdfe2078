"""tfdet's own results, as labels. They are read only when given as a path: a folder may hold anyone's predictions."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from tfdet.core.drawings import is_drawn
from tfdet.core.errors import Error
from tfdet.core.records import Record
from tfdet.core.results import Results, parse_results
from tfdet.core.words import count, some
from tfdet.data.entries import Entry, Problems, Units, Video
from tfdet.data.files.clips import Videos, check_length, into_folder_videos, place
from tfdet.data.files.pairing import entries_for
from tfdet.data.files.parsing import class_name, read_json, skipping, stated_size
from tfdet.data.files.paths import Endings, path_parts
from tfdet.data.files.sources import Files
from tfdet.data.splits.names import named_by

# Boxes under this score are kept to draw a precision curve, not because they are likely to be objects.
_LOW_SCORE = 0.05


def read(files: Files, problems: Problems) -> list[Entry]:
    entries = []
    for path in (source.given for source in files.sources if source.is_results):
        with skipping(path, problems):
            try:
                entries += _read(path, files, problems)
            except ValueError as error:
                raise Error(f"One of its boxes is not clear: {error}.") from error
    return entries


def _read(path: Path, files: Files, problems: Problems) -> list[Entry]:
    content = read_json(path, None)
    results, videos = parse_results(content, path), Videos(files, problems)
    # A frame of a video file is named VIDEO/NUMBER. One of a folder has the name of its image.
    in_files: dict[str, dict[int, Entry]] = defaultdict(dict)
    images: dict[str, Record] = {}
    for record in results.records:
        if record.video is not None and record.frame is not None and record.image.rpartition("/")[2].isdigit():
            check_length(record.frame)
            in_files[record.video][record.frame] = _filled(Entry(path, path), record)
        else:
            images[record.image] = record
    found = entries_for(images, path, files, problems, Units.CONTINUOUS, lambda name: _images(name, files))
    entries = [_filled(entry, images[name]) for name, entry in found.items()]
    into_folder_videos([entry for name, entry in found.items() if images[name].video], files, videos)
    for name, frames in in_files.items():
        for entry in place(_video(name, path, files, videos), frames, 0, problems):
            entry.join(path.parent, named_by(path))
            entries.append(entry)
    scores = [box.score for record in results.records for box in record.boxes or () if box.score is not None]
    if model := content.get("model") or ("a model" if scores else ""):
        _report(path, results, scores, problems)
    for entry in entries:
        entry.labelled_by = str(model or content.get("labelled_by") or "")
    return entries


def _filled(entry: Entry, record: Record) -> Entry:
    entry.size, entry.upright = stated_size(*record.size), True
    boxes = [replace(box, label=class_name(box.label), score=None) for box in record.boxes or ()]
    entry.boxes = None if record.boxes is None else boxes
    return entry


def _best(found: Sequence[Path], files: Files) -> list[Path]:
    """Names start at the folder that was searched, so `a.jpg` is `photos/a.jpg` rather than `photos/more/a.jpg`.

    The same command may have drawn copies under those names.
    """
    found = [picture for picture in found if not is_drawn(picture)]
    found = [picture for picture in found if picture in files.given] or found
    depth = min((len(picture.parts) for picture in found), default=0)
    return [picture for picture in found if len(picture.parts) == depth]


def _images(name: str, files: Files) -> tuple[list[Path], int]:
    found, shared = files.image_endings.find(name)
    return _best(found, files), shared


def _video(name: str, path: Path, files: Files, videos: Videos) -> Video:
    found = _best(Endings((video, video) for video in files.videos).find(name)[0], files)
    if len(found) > 1:
        raise Error(f"{name!r} could be {some(found, 4, ' or ')}. Give the folder that was predicted on.")
    return videos.open(found[0]) if found else Video(path.parent.joinpath(*path_parts(name) or ["unnamed"]))


def _report(path: Path, results: Results, scores: list[float], problems: Problems) -> None:
    if empty := [record.image for record in results.records if record.boxes == ()]:
        reason = f"The model found nothing in {count(len(empty), 'image')}, taken as background: {some(empty, 3)}."
        problems.add(path, "no-detections", f'{reason} To leave one out, make its "boxes" null.')
    if low := sum(score < _LOW_SCORE for score in scores):
        reason = f"Every box is used, and {low:,} of {len(scores):,} score under {_LOW_SCORE}."
        problems.add(path, "low-scores", f"{reason} Predict again with a higher --threshold.")
    if unfinished := [problem.file for problem in results.problems if problem.kind == "not-tried"]:
        reason = f"It was cut short before it finished {count(len(unfinished), 'input')}: {some(unfinished, 3)}."
        problems.add(path, "cut-short", f"{reason} What it lacks is unlabelled.")
    if others := [problem for problem in results.problems if problem.kind != "not-tried"]:
        reason = f"It lists {count(len(others), 'problem')} of its own, such as: {others[0].reason}"
        problems.add(path, "earlier-problems", reason)
