"""Frames of video files as image files. Training reads them in any order, which a video file cannot do quickly."""

import io
import shutil
import tempfile
from collections.abc import Collection, Mapping, Sequence
from contextlib import closing
from itertools import islice
from pathlib import Path

from PIL import Image
from rich.filesize import decimal

from tfdet.core.console import say
from tfdet.core.errors import Error
from tfdet.core.records import Record
from tfdet.core.video import Frame, read_frames
from tfdet.core.words import count

_QUALITY = 95


def check_room(wanted: Mapping[Path, Collection[int]], records: Sequence[Record], says: bool) -> None:
    """Estimate, from the first frame of each video, how much disk the `wanted` frames will take."""
    frames, size, folder = sum(map(len, wanted.values())), 0, tempfile.gettempdir()
    for video, numbers in wanted.items():
        with closing(read_frames(video)) as pictures:
            size += sum(len(_jpeg(first)) for first in islice(pictures, 1)) * len(numbers)
    clips = {record.clip for record in records if record.clip is not None and record.clip.files is None}
    amount = f"{frames:,} of the {count(sum(len(clip.frames) for clip in clips), 'frame')}, about {decimal(size)}"
    if size > (free := shutil.disk_usage(folder).free):
        raise Error(
            f"Training needs to unpack {amount}, and {folder} has only {decimal(free)} free. "
            "Set TMPDIR, or lower train.steps."
        )
    if says:
        say(f"Unpacking {amount}, into {folder} until training ends.")


def unpack(video: Path, numbers: Collection[int], folder: Path) -> dict[int, Path]:
    """Write those frames into the new `folder`, and give each one's file."""
    folder.mkdir()
    files = {}
    with closing(read_frames(video)) as frames:
        for number, frame in enumerate(islice(frames, max(numbers) + 1)):
            if number in numbers:
                files[number] = folder / f"{number}.jpg"
                files[number].write_bytes(_jpeg(frame))
    if len(files) < len(numbers):
        raise Error(f"{video} ends before frame {min(set(numbers) - set(files))}.")
    return files


def _jpeg(frame: Frame) -> bytes:
    Image.fromarray(frame.pixels).save(file := io.BytesIO(), "JPEG", quality=_QUALITY, subsampling=0)
    return file.getvalue()
