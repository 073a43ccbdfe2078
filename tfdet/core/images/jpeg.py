"""JPEG files: measuring them quickly, and telling one that lacks only its end marker from one that is cut short."""

import io
import os
import struct
from contextlib import suppress
from pathlib import Path
from typing import BinaryIO

from PIL import Image

from tfdet.core.images.info import ImageInfo, describe, exif_orientation
from tfdet.core.pixel_limits import MAX_PIXELS

SCAN_MARKER, END_MARKER = b"\xff\xda", b"\xff\xd9"
OTHER_ENDING = b"".join(b"\xff\0\xa5\x3c\xe7\x96\x5a\xdb\xff" + bytes([0xD0 + n]) for n in range(8)) + END_MARKER
"""Arbitrary data around each restart marker. If a file decodes the same with this ending, it lacks no pixels."""

_START_OF_IMAGE, _START_OF_SCAN, _APP1, _FRAME_HEADERS = 0xD8, 0xDA, 0xE1, (0xC0, 0xC1, 0xC2)


def measure(path: Path) -> ImageInfo | None:
    """A JPEG with a plain header and its end marker, measured far faster than Pillow does it. Otherwise None."""
    size, exif = (0, 0), []
    with suppress(OSError, ValueError, IndexError, struct.error), open(path, "rb") as file:
        marker = file.read(2)
        while marker[0] == 0xFF and marker[1] != _START_OF_SCAN:
            if marker[1] in _FRAME_HEADERS:
                length, bits, height, width, layers = struct.unpack(">HBHHB", file.read(8))
                size = (width, height) if bits == 8 and layers in (1, 3, 4) else (0, 0)
                file.read(max(0, length - 8))
            elif file.tell() > 2:
                segment = file.read(max(0, int.from_bytes(file.read(2), "big") - 2))
                exif += [segment] if marker[1] == _APP1 and segment.startswith(b"Exif\0\0") else []
            elif marker[1] != _START_OF_IMAGE:
                return None
            marker = file.read(2)
        file.seek(-2, os.SEEK_END)
        if marker[0] == 0xFF and file.read() == END_MARKER and 0 < size[0] * size[1] <= MAX_PIXELS and len(exif) < 2:
            return describe(size, exif_orientation(exif[0]) if exif else 1, "JPEG")
    return None


def with_end_marker(stream: BinaryIO) -> bytes:
    """The file, with its end marker added if that is all it lacks. Raises ValueError or OSError if it is cut short."""
    stream.seek(0)
    file = stream.read()
    scan = file.rfind(SCAN_MARKER)
    if file.rfind(END_MARKER) > scan:
        return file
    # A last scan's header ends by saying that it reaches coefficient 63 and bit 0. With any other, the file is either
    # progressive and cut short, or whole and followed by data that happens to hold the marker.
    header = file[scan + 2 : scan + 2 + int.from_bytes(file[scan + 2 : scan + 4])]
    is_last = header[-2:-1] == b"\x3f" and header[-1] % 16 == 0
    endings = (END_MARKER, OTHER_ENDING) if is_last else (b"",)
    if len({Image.open(io.BytesIO(file + ending), formats=["JPEG"]).tobytes() for ending in endings}) > 1:
        raise ValueError("the file is truncated")
    return file + endings[0]
