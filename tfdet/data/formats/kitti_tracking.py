"""KITTI's tracking labels: a text file for each video, whose rows are a frame from 0, a track and an object label."""

from dataclasses import replace
from pathlib import Path

from tfdet.core.errors import Error
from tfdet.core.records import Box
from tfdet.data.entries import Entry, Problems, Units
from tfdet.data.files.clips import Videos, blank_frames, check_length, place
from tfdet.data.files.parsing import cells, first_lines, is_numbers, read_lines, skipping, whole
from tfdet.data.files.sources import Files
from tfdet.data.formats import kitti


def read(files: Files, problems: Problems) -> list[Entry]:
    paths = [path for path in files.labels(".txt") if any(map(_is_row, first_lines(path, files.encoding)))]
    entries: list[Entry] = []
    if paths:
        videos = Videos(files, problems)
        for path in paths:
            with skipping(path, problems):
                entries += _sequence(path, files, videos, problems)
    return entries


def _is_row(line: str) -> bool:
    row = cells(line)
    return is_numbers(row[:2]) and kitti.recognises(row[2:])


def _sequence(path: Path, files: Files, videos: Videos, problems: Problems) -> list[Entry]:
    boxes: list[tuple[int, Box | None]] = []
    for line, text in read_lines(path, files.encoding).items():
        row = cells(text)
        if kitti.has_score(row[2:]):
            raise Error("Its rows end in a score, so they are a tracker's results and not labels.")
        try:
            frame, track = whole("".join(row[:1]), "the frame"), whole("".join(row[1:2]), "the track")
            boxes.append((frame, replace(kitti.parse(row[2:]), track=track if track >= 0 else None)))
        except ValueError as error:
            problems.add(path, "bad-object", f"Skipped line {line}: {error}.")
            boxes += [(int(row[0]), None)] if row and row[0].isdecimal() and len(row[0]) < 10 else []
    # label_02 is for the left camera, whose frames are in image_02.
    twin = path.parent.parent / path.parent.name.replace("label", "image") / path.stem
    video = videos.open(twin) if twin in files.images_by_folder else videos.find(path, [path.stem])
    numbers = [0, *(frame for frame, _ in boxes), len(video.clip.frames) - 1 if video.clip else 0]
    check_length(max(map(abs, numbers)))
    entries = blank_frames(range(min(numbers), max(numbers) + 1), path, None, Units.CONTINUOUS)
    for frame, box in boxes:
        entries[frame].add(box)
    return place(video, entries, 0, problems)
