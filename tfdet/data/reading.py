"""From paths to a `Dataset`: find the files, have the formats' readers list them, then repair and name the records."""

import gc
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from functools import cache
from pathlib import Path

from tfdet.core.console import progress
from tfdet.core.errors import Error
from tfdet.core.images import is_image, natural_order
from tfdet.core.records import Problem, Record
from tfdet.core.words import count
from tfdet.data import merging
from tfdet.data.checks import consistency
from tfdet.data.checks.repair import orient_video, to_record
from tfdet.data.dataset import Dataset
from tfdet.data.entries import EVERY_CLASS, Entry, Problems, Video
from tfdet.data.files.clips import join_frames
from tfdet.data.files.paths import name_entries
from tfdet.data.files.sources import Files
from tfdet.data.splits import folders, lists, sequences


def read(paths: Sequence[Path], encoding: str | None = None, *, stored_pixels: bool = False) -> Dataset:
    """Read folders, label files and archives as one data set. `encoding` is that of the label files and lists.

    `stored_pixels` says that labels ignore their image's EXIF orientation, where they do not show whether they do.
    """
    _check_encoding(encoding)
    with _without_collecting():
        files, problems = Files(paths, encoding), Problems()
        try:
            entries = _entries(files, problems)
        except Error as error:
            raise Error(files.shown(str(error))) from error
        return _assemble(entries, files, problems, stored_pixels)


@contextmanager
def _without_collecting() -> Iterator[None]:
    """Millions of boxes are made and none is garbage, so Python would search them again and again for nothing."""
    collecting = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if collecting:
            gc.enable()


def _check_encoding(encoding: str | None) -> None:
    try:
        "a".encode(encoding or "utf-8")
    except (LookupError, ValueError):
        raise Error(f"data.encoding={encoding} is not a known encoding. Examples: utf-8, gbk, cp1252.") from None


def _entries(files: Files, problems: Problems) -> list[Entry]:
    entries, spare = merging.gather(files, problems)
    for folder in (folder for source in files.sources for folder in source.runs):
        problems.add(folder, "unused-results", "Skipped. Ultralytics saves its plots and predictions there.")
    listed = {entry.image for entry in entries}
    for picture in merging.without_labels(files, entries):
        if not is_image(picture):
            problems.add(picture, "unlabelled", "No labels were found for this video, so it is left out.")
        elif picture not in listed:
            entries.append(Entry(picture, picture))
    by_folders = folders.by_folders(entries, [source.root for source in files.sources])
    lists.assign(files, entries, problems)
    folders.assign(by_folders)
    entries = _one_per_image(entries, problems)
    merging.use_spare(entries, spare, problems)
    join_frames(entries, problems)
    return entries


def _one_per_image(entries: Sequence[Entry], problems: Problems) -> list[Entry]:
    """An image may have two label files, or be reached twice through a linked folder."""
    real = cache(lambda folder: Path(*folder).resolve().parts)
    kept: dict[tuple[str, ...], Entry] = {}
    for entry in sorted(entries, key=lambda entry: entry.standing, reverse=True):
        parts = entry.image.parts
        first = kept.setdefault((*real(parts[:-1]), parts[-1]) if entry.present else parts, entry)
        if first is not entry:
            first.splits = entry.splits | first.splits
            if entry.boxes is not None and entry.boxes != first.boxes:
                reason = f"Skipped its labels for {entry.image.name}, which {first.source} labels too."
                problems.add(entry.source, "second-annotation", reason)
    return list(kept.values())


def _check_videos(entries: Sequence[Entry], problems: Problems, stored_pixels: bool) -> None:
    frames: dict[Video, list[Entry]] = defaultdict(list)
    for entry in entries:
        if entry.video:
            frames[entry.video].append(entry)
    for video, own in frames.items():
        orient_video(video, own, problems, stored_pixels)
        if not video.clip:
            reason = f"The pictures of {video.home.name!r} were not found, so it is not trained on."
            problems.add(own[0].source, "missing-video", reason)
        # A list picks its key frames on purpose.
        elif (spare := len(video.clip.frames) - len(own)) and not any(any(entry.splits.values()) for entry in own):
            reason = f"It has {count(spare, 'frame')} without labels, which serve only as support for the others."
            problems.add(video.home, "unlabelled-frames", reason)


def _spread_ignored_regions(entries: Sequence[Entry]) -> None:
    labels = {box.label for entry in entries for box in entry.boxes or ()}
    if EVERY_CLASS in labels:
        classes = sorted(labels - {EVERY_CLASS})
        for entry in entries:
            if entry.boxes:
                regions = [box for box in entry.boxes if box.label == EVERY_CLASS]
                entry.boxes = [box for box in entry.boxes if box.label != EVERY_CLASS]
                entry.boxes += [replace(region, label=label) for region in regions for label in classes]


def _assemble(entries: Sequence[Entry], files: Files, problems: Problems, stored_pixels: bool) -> Dataset:
    _check_videos(entries, problems, stored_pixels)
    _spread_ignored_regions(entries)
    names, videos = name_entries(entries)
    records: list[Record] = []
    members: dict[str, list[tuple[int, Record]]] = defaultdict(list)
    for entry in progress(sorted(entries, key=lambda entry: natural_order(names[entry])), "Checking images"):
        if record := to_record(entry, names[entry], videos.get(entry.video), problems, stored_pixels):
            records.append(record)
            places = {name: at for (folder, plain), at in entry.splits.items() for name in (plain, f"{folder}/{plain}")}
            for name, place in places.items():
                members[name].append((place, record))
        entry.boxes = None  # A large data set is not held twice.
    splits = {
        name: tuple(record for _, record in sorted(members[name], key=lambda member: member[0]))
        for name in sorted(members)
    }
    plain = {name: split for name, split in splits.items() if "/" not in name}
    problems += consistency.alike_classes(records) + consistency.never_learnt(records)
    problems += consistency.leaks(plain) + sequences.interleaved(plain)
    shown = (Problem(files.shown(problem.file), problem.kind, files.shown(problem.reason)) for problem in problems)
    return Dataset(
        classes=tuple(sorted({box.label for record in records for box in record.boxes or ()})),
        records=tuple(records),
        splits=plain,
        qualified={name: split for name, split in splits.items() if "/" in name},
        formats=tuple(sorted({entry.format for entry in entries} - {""})),
        labelled_by=tuple(sorted({entry.labelled_by for entry in entries} - {""})),
        label_files=frozenset(entry.source for entry in entries),
        problems=tuple(sorted(shown, key=lambda problem: natural_order(problem.file))),
    )
