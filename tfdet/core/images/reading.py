"""Measuring and opening image files. A file's content decides how it is read; its name can only explain a refusal."""

import io
import os
import re
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO, NamedTuple

import numpy as np
from PIL import Image, UnidentifiedImageError
from PIL.ImageFile import ImageFile as PillowFile

from tfdet.core.errors import Error
from tfdet.core.images import jpeg
from tfdet.core.images.formats import HEAD_BYTES, pillow_formats, refusal_by_content, refusal_by_suffix
from tfdet.core.images.info import ImageInfo, Remark, check_size, describe, exif_orientation, first_only
from tfdet.core.images.pixels import from_pillow, range_remarks, to_rgb, upright
from tfdet.core.pixel_limits import MAX_PIXELS

ImageFile = str | os.PathLike | bytes

UNNAMED = "the image"
_TIFF_STARTS = (b"II*\0", b"MM\0*", b"II+\0", b"MM\0+")
_VIDEO_START = re.compile(rb".{4}ftyp(isom|iso\d|mp4|M4V|qt|3gp|avc1)|\x1a\x45\xdf\xa3|RIFF.{4}AVI ", re.DOTALL)


class Opened(NamedTuple):
    """An open file. `pixels` decodes it, upright. `image` is None for TIFF, and `is_deep` means over 8 bits."""

    info: ImageInfo
    pixels: Callable[[], np.ndarray]
    stream: BinaryIO
    image: PillowFile | None = None
    is_deep: bool = False


def probe(file: ImageFile) -> ImageInfo:
    """Measure an image from its header. Its remarks are those that need no pixels."""
    with opened(file) as source:
        return source.info


def verify(path: Path) -> ImageInfo:
    """Like `probe`, with every remark, and refusing a file that was cut short. It decodes only where it must."""
    if info := jpeg.measure(path):
        return info
    with opened(path) as source:
        info = source.info
        if source.image is not None and info.format == "PNG" and not source.is_deep:
            source.image.verify()
            return info
        return info._replace(remarks=info.remarks + range_remarks(source.pixels()))


def remarks_on(path: Path) -> tuple[Remark, ...]:
    """Those of `verify`, for a file that is known to be readable. Only one of over 8 bits is decoded."""
    with opened(path) as source:
        return source.info.remarks + (range_remarks(source.pixels()) if source.is_deep else ())


def open_upright(file: ImageFile, stretch: bool = True) -> Image.Image:
    """The 8-bit RGB picture, as a viewer shows it. `stretch` is the setting `input.autocontrast`."""
    with opened(file) as source:
        return to_rgb(source.pixels(), stretch)


@contextmanager
def opened(file: ImageFile, name: str | None = None) -> Iterator[Opened]:
    """Whatever goes wrong in the block becomes an `Error` about `name`, which is by default the file's own."""
    name = name or (UNNAMED if isinstance(file, bytes) else os.fsdecode(file))
    with naming(name), io.BytesIO(file) if isinstance(file, bytes) else open(file, "rb") as stream:
        head = stream.read(HEAD_BYTES)
        stream.seek(0)
        if head.startswith(_TIFF_STARTS):
            # Several unsupported formats are TIFF inside, with something else than the image on their first page.
            if refusal := refusal_by_content(name, head) or refusal_by_suffix(name):
                raise Error(refusal)
            from tfdet.core.images.tiff import open_tiff

            with open_tiff(stream, name) as tiff:
                yield Opened(tiff.info, tiff.pixels, stream, None, tiff.is_deep)
        else:
            with _identify(stream, name, head) as image:
                yield _with_pillow(image, stream, name, head)


@contextmanager
def naming(name: str) -> Iterator[None]:
    """Turn whatever a decoder raises into an `Error` about `name`. Between them, they raise almost every type."""
    try:
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", module="PIL|tifffile")
            yield
    except Error:
        raise
    except Image.DecompressionBombError as error:
        raise Error(f"{name} has more than {MAX_PIXELS:,} pixels. Shrink it or cut it up.") from error
    except Exception as error:
        cause = "its layout is not supported" if isinstance(error, UnidentifiedImageError) else str(error)
        cause = " ".join((getattr(error, "strerror", None) or cause or "it is damaged").split())
        raise Error(f"{name} cannot be read: {cause[:200].rstrip('.')}.") from error


def _identify(stream: BinaryIO, name: str, head: bytes) -> PillowFile:
    try:
        # Loading every plug-in takes a tenth of a second, which a JPEG or a PNG can do without.
        return Image.open(stream, formats=("JPEG", "PNG") if head[:1] in (b"\xff", b"\x89") else pillow_formats())
    except UnidentifiedImageError as error:
        if _VIDEO_START.match(head):
            raise Error(f"{name} is a video, not an image. Give its path to `detect_video`.") from error
        unknown = f"{name} is not a JPEG, PNG, TIFF or other image file that Pillow knows, or it is damaged."
        raise Error(refusal_by_content(name, head) or refusal_by_suffix(name) or unknown) from error


def _with_pillow(image: PillowFile, stream: BinaryIO, name: str, head: bytes) -> Opened:
    check_size(name, image.size)
    orientation = exif_orientation(image.info.get("exif", b""))
    # Phones write MPO: a JPEG with previews or depth maps appended. A PSD's frames are the layers of its one image.
    format = "JPEG" if image.format == "MPO" else str(image.format)
    frames = 1 if format in ("JPEG", "PSD") else _count_frames(image)
    read_deep = _deep_reader(image, head)

    def pixels() -> np.ndarray:
        if format == "JPEG":
            whole = Image.open(io.BytesIO(jpeg.with_end_marker(stream)), formats=["JPEG"])
            return upright(from_pillow(whole), orientation)
        if read_deep is None:
            return upright(from_pillow(image), orientation)
        stream.seek(0)
        return upright(np.atleast_3d(read_deep(stream.read())), orientation)

    info = describe(image.size, orientation, format, *first_only(frames, "frame"))
    return Opened(info, pixels, stream, image, read_deep is not None or image.mode.startswith("I"))


def _count_frames(image: Image.Image) -> int:
    try:
        return int(getattr(image, "n_frames", 1))
    except Exception:  # Counting a GIF's frames reads them all, and damage in a later one does not matter.
        image.seek(0)
        return 2


def _deep_reader(image: PillowFile, head: bytes) -> Callable[[bytes], np.ndarray] | None:
    """For 16-bit files, whose colours Pillow would cut to 8 bits: a function from the file to uint16 pixels."""
    if head.startswith(b"P6") and image.tile[0].args == ("RGB", 65535):
        shape, offset = (image.height, image.width, 3), image.tile[0].offset
        return lambda file: np.frombuffer(file, ">u2", np.prod(shape), offset).reshape(shape).astype(np.uint16)
    is_png = image.format == "PNG" and head[24] == 16
    # The depth, less one, follows the sizes in the header of a JPEG 2000 code stream.
    is_jpeg2000 = image.format == "JPEG2000" and re.search(rb"\xff\x4f\xff\x51.{38}\x0f", head, re.DOTALL)
    if not is_png and not is_jpeg2000:
        return None
    import imagecodecs

    return imagecodecs.png_decode if is_png else imagecodecs.jpeg2k_decode
