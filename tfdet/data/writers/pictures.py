"""Copying a data set's pictures into one folder, where each needs a name that every tool and system takes."""

import re
import shutil
from collections.abc import Iterator, Sequence
from itertools import count
from pathlib import Path

from PIL import Image

from tfdet.core.console import progress, say
from tfdet.core.images import is_image
from tfdet.core.records import Clip, Record
from tfdet.core.video import clip_frames, is_in_video_file
from tfdet.core.words import some
from tfdet.data.files.paths import fold
from tfdet.data.formats.yolo_project import is_names_file
from tfdet.data.splits.names import USUAL_NAMES

_FRAME_SUFFIX, _FRAME_QUALITY = ".jpg", 95
_LONGEST_STEM = 200  # bytes
# Separators, controls, what Windows forbids, and what would hide a file or begin a comment in a list.
_UNSAFE = re.compile(r'[/\\<>:"|?*\x00-\x1f\x7f-\x9f\u2028\u2029\ud800-\udfff\ufffe\uffff]|^[.#\s]|\s$')


def file_names(records: Sequence[Record]) -> list[str]:
    """Their stems differ in more than case, since a label file is named after one. Folders become part of the name."""
    wanted = [_plain(record) for record in records]
    taken, given, names = {fold(stem) for stem, _ in wanted}, set(), []
    for stem, suffix in wanted:
        if fold(stem) in given or stem.lower() in USUAL_NAMES or is_names_file(Path(f"{stem}.txt")):
            stem = next(other for number in count(2) if fold(other := f"{stem}-{number}") not in taken)
            taken.add(fold(stem))
        given.add(fold(stem))
        names.append(stem + suffix)
    if changed := [(record.image, name) for record, name in zip(records, names, strict=True) if record.image != name]:
        say(f"Some pictures get other names: {some((f'{old!r} becomes {new!r}' for old, new in changed), 1)}.")
    return names


def _plain(record: Record) -> tuple[str, str]:
    is_file = not is_in_video_file(record) and is_image(Path(record.image))
    suffix = Path(record.image).suffix if is_file else _FRAME_SUFFIX
    stem = _UNSAFE.sub("_", record.image.removesuffix(suffix * is_file))
    return _UNSAFE.sub("_", stem.encode()[-_LONGEST_STEM:].decode(errors="ignore")) or "_", suffix


def copy_all(records: Sequence[Record], folder: Path) -> None:
    """Each to its `image` within `folder`. A video file is decoded once."""
    for _ in progress(_copy(records, folder), "Copying pictures", sum(record.path is not None for record in records)):
        pass


def _copy(records: Sequence[Record], folder: Path) -> Iterator[None]:
    frames: dict[Path, dict[int, Path]] = {}
    for record in records:
        if record.path is None:
            continue
        (target := folder / record.image).parent.mkdir(exist_ok=True)
        if is_in_video_file(record):
            frames.setdefault(record.path, {})[record.frame or 0] = target
        else:
            shutil.copyfile(record.path, target)
            yield
    for video, targets in frames.items():
        numbers = range(min(targets), max(targets) + 1)
        for number, pixels in zip(numbers, clip_frames(Clip(video, numbers)), strict=True):
            if number in targets:
                Image.fromarray(pixels).save(targets[number], quality=_FRAME_QUALITY, subsampling=0)  # type: ignore[arg-type]
                yield
