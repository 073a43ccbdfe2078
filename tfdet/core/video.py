"""Measuring and reading video files, and the frames of a clip. PyAV is imported only when a video is opened.

Frames are numbered from 0 in the order in which they are shown.
"""

import os
import re
from array import array
from collections.abc import Generator, Iterator, Sequence
from contextlib import closing, contextmanager
from fractions import Fraction
from functools import lru_cache
from itertools import chain, islice, pairwise
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from tfdet.core.console import warn
from tfdet.core.errors import Error
from tfdet.core.images import ImageInfo, open_upright
from tfdet.core.records import Clip, Record

if TYPE_CHECKING:
    from av import VideoFrame

    from tfdet.core.decoding import Decoder

SUFFIXES = frozenset(
    {".mp4", ".m4v", ".mov", ".3gp", ".mkv", ".webm", ".avi", ".wmv", ".asf", ".flv", ".ogv", ".mxf", ".y4m"}
    | {".mpg", ".mpeg", ".vob", ".ts", ".mts", ".m2ts", ".h264", ".264", ".h265", ".hevc", ".mjpg", ".mjpeg"}
)
TILTED = (
    "Its rotation is {} degrees off a quarter turn. Only the quarter turn is applied, and boxes are in those pixels."
)

# Named, because FFmpeg's other readers include playlists, which open whatever files and addresses they list.
_READERS = "mov,matroska,avi,asf,flv,ogg,mxf,yuv4mpegpipe,mpeg,mpegts,mpegvideo,m4v,h264,hevc,mjpeg,jpeg_pipe"
_ADDRESS = re.compile(r"[A-Za-z][A-Za-z0-9+]+:/")
_MATROSKA_SEGMENT = re.compile(rb"\x1a\x45\xdf\xa3.+?\x18\x53\x80\x67\x01(?!\xff)(.{7})", re.DOTALL)


class Frame(NamedTuple):
    """`pixels` is upright uint8 RGB [height, width, 3], and `time` is in seconds since the first frame."""

    pixels: NDArray[np.uint8]
    time: float


class VideoInfo(NamedTuple):
    """`picture` describes every frame as if it were an image with that EXIF orientation.

    `times` has the second at which a player shows each frame. The first is 0, unless the sound begins earlier.
    `tilt` is the part of the file's rotation that is not applied, in degrees.
    """

    picture: ImageInfo
    times: Sequence[float]
    tilt: int

    @property
    def length(self) -> int:
        return len(self.times)


class Header(NamedTuple):
    """`length` is an estimate, where there is one. `pixel_aspect` is an upright pixel's width over its height."""

    length: int | None
    pixel_aspect: Fraction = Fraction(1)


class _Scan(NamedTuple):
    """`stamps` has each frame's timestamp, if those are distinct and in order, so that one can seek to a frame."""

    info: VideoInfo
    stamps: "array[int] | None"


def is_video(path: Path) -> bool:
    return path.suffix.lower() in SUFFIXES


def probe_video(path: str | os.PathLike[str]) -> VideoInfo:
    """Decodes the whole file, once in a process, since headers miscount. A cut or damaged file is refused."""
    return _scanned(path).info


def read_header(path: str | os.PathLike[str]) -> Header:
    """What can be known from the start of the file."""
    from tfdet.core.decoding import Upright

    with opened(path) as decoder:
        turn = Upright(next(_checked(decoder)), decoder.name).turn
        length = decoder.stream.frames or round((decoder.container.duration or 0) / 1e6 * decoder.rate)
        aspect = decoder.stream.sample_aspect_ratio or Fraction(1)
    if turn.tilt:
        warn(f"{os.fspath(path)}: {TILTED.format(turn.tilt)}")
    return Header(length or None, 1 / aspect if turn.swap else aspect)


def read_frames(path: str | os.PathLike[str]) -> Generator[Frame, None, None]:
    """Every frame in turn. A cut or damaged file gives the frames that it still has, and then raises `Error`."""
    from tfdet.core.decoding import Upright

    with opened(path) as decoder:
        upright = None
        for frame, time in decoder.timed(_checked(decoder)):
            upright = upright or Upright(frame, decoder.name)
            yield Frame(upright(frame), time)


def clip_frames(clip: Clip) -> Iterator[Path | NDArray[np.uint8]]:
    """The pictures of `clip.frames`, in order."""
    if clip.files is not None:
        return map(clip.files.__getitem__, clip.frames)
    return _pixels(clip.path, clip.frames)


def is_in_video_file(record: Record) -> bool:
    """Whether it is a frame that has no file of its own."""
    if record.frame is None or record.path is None:
        return False
    return record.clip.files is None if record.clip else is_video(record.path)


def open_record(record: Record) -> Image.Image:
    """The upright RGB picture of an image or a frame."""
    if record.path is None:
        raise Error(f"The picture of {record.image} is missing.")
    if record.frame is None or not is_in_video_file(record):
        return open_upright(record.path)
    (pixels,) = _pixels(record.path, range(record.frame, record.frame + 1))
    return Image.fromarray(pixels)


@contextmanager
def opened(path: str | os.PathLike[str]) -> Iterator["Decoder"]:
    import av

    from tfdet.core.decoding import Decoder, why

    name = os.fspath(path)
    if _ADDRESS.match(name) and not os.path.exists(name):  # It may hold a password, so the message leaves it out.
        raise Error("A video must be a file. Give a stream's address to `tfdet predict --online`.")
    try:
        # Without the prefix, a name such as 12:30.mp4 would be taken for an address.
        options = {"format_whitelist": _READERS}
        container = av.open(f"file:{name}", container_options=options, metadata_errors="replace")
    except av.FFmpegError as error:
        if isinstance(error, FileNotFoundError | PermissionError | IsADirectoryError | NotADirectoryError):
            raise Error(f"{name} cannot be read: {why(error)}.") from error
        raise Error(f"{name} is not a video, or it is damaged or cut short.") from error
    with container:
        yield Decoder(container, name)


def _checked(decoder: "Decoder") -> Iterator["VideoFrame"]:
    """The frames, and then an `Error` if some were missing."""
    name, count = decoder.name, 0
    for frame in decoder:
        yield frame
        count += 1
    if decoder.cut or _promised_bytes(decoder) > os.path.getsize(name):
        raise Error(f"{name} is cut short. Frames that could be read: {count}.")
    if decoder.failure or decoder.lost:
        raise Error(f"{name} is damaged. Frames that could be read: {count}.")
    if not count:
        raise Error(f"{name} has no frames that can be decoded.")


def _promised_bytes(decoder: "Decoder") -> int:
    """How long the file's header or index says that it is. FFmpeg takes many a cut for an ordinary end."""
    with open(decoder.name, "rb") as file:
        head = file.read(128)
    if head.startswith(b"RIFF") and head[4:8] != b"\xff" * 4:
        return 8 + int.from_bytes(head[4:8], "little")
    if segment := _MATROSKA_SEGMENT.match(head):
        return segment.end() + int.from_bytes(segment[1], "big")
    index = decoder.stream.index_entries
    return index[-1].pos + index[-1].size if "mov" in decoder.container.format.name and len(index) else 0


def _scanned(path: str | os.PathLike[str]) -> _Scan:
    try:
        status = os.stat(path)
    except OSError as error:
        raise Error(f"{os.fspath(path)} cannot be read: {error.strerror}.") from error
    return _scan(os.fspath(path), (status.st_ino, status.st_size, status.st_mtime_ns))


@lru_cache(maxsize=4096)
def _scan(path: str, _version: tuple[int, ...]) -> _Scan:
    from tfdet.core.decoding import Upright

    stamps, times, upright, delay = array("q"), array("d"), None, 0.0
    with opened(path) as decoder:
        for frame, time in decoder.timed(_checked(decoder)):
            if upright is None:
                upright = Upright(frame, decoder.name)
                if decoder.container.streams.audio and frame.time:
                    delay = max(0, frame.time - max(0, decoder.container.start_time or 0) / 1e6)
            stamps.append(frame.pts or 0)
            times.append(delay + time)
    assert upright is not None
    picture = ImageInfo(upright.size, upright.stored_size, upright.turn.orientation, "video")
    info = VideoInfo(picture, times, upright.turn.tilt)
    return _Scan(info, stamps if all(first < second for first, second in pairwise(stamps)) else None)


def _pixels(path: Path, numbers: range) -> Iterator[NDArray[np.uint8]]:
    if not numbers:
        return
    count = 0
    with closing(_pixels_from(path, numbers.start)) as frames:
        for pixels in islice(frames, 0, numbers[-1] + 1 - numbers.start, numbers.step):
            yield pixels
            count += 1
    if count < len(numbers):
        raise Error(f"{path} has no frame {numbers[count]}.")


def _pixels_from(path: Path, start: int) -> Generator[NDArray[np.uint8], None, None]:
    from tfdet.core.decoding import Upright

    stamps = _scanned(path).stamps if start else None
    with opened(path) as decoder:
        upright = Upright(next(_checked(decoder)), decoder.name)
        if stamps is not None and start < len(stamps) and (found := _seek(decoder, stamps[start])):
            yield from map(upright, found)
            return
    with opened(path) as decoder:
        yield from map(upright, islice(_checked(decoder), start, None))


def _seek(decoder: "Decoder", stamp: int) -> Iterator["VideoFrame"] | None:
    """The frames from the one with this timestamp on, or None if seeking does not land on a key frame before it."""
    import av

    try:
        decoder.container.seek(stamp, stream=decoder.stream)
    except av.FFmpegError:
        return None
    frames, whole = iter(decoder), False
    for frame in frames:
        whole = whole or frame.key_frame
        if frame.pts is None or frame.pts >= stamp:
            return chain([frame], frames) if whole and frame.pts == stamp else None
    return None
