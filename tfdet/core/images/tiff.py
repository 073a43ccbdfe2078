"""TIFF files. tifffile reads their pages, bands and 16-bit colour, which Pillow refuses or cuts to 8 bits."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, BinaryIO

import numpy as np
from PIL import Image
from tifffile import COMPRESSION, EXTRASAMPLE, PHOTOMETRIC, TiffFile

from tfdet.core.errors import Error
from tfdet.core.images.formats import refusal
from tfdet.core.images.info import Remark, as_orientation, check_size, describe, first_only
from tfdet.core.images.pixels import FLOATING_POINT, from_pillow, upright
from tfdet.core.pixel_limits import USUAL_PIXELS

# Without a handler, Python would print each odd tag that tifffile meets.
logging.getLogger("tifffile").addHandler(logging.NullHandler())

_PLAIN = (PHOTOMETRIC.MINISBLACK, PHOTOMETRIC.MINISWHITE, PHOTOMETRIC.RGB)
_RAW = (PHOTOMETRIC.CFA, PHOTOMETRIC.LINEAR_RAW)
# All bands are decoded, so their values together have a limit too.
_MAX_VALUES = 16 * USUAL_PIXELS


class Tiff:
    """The first page of an open file."""

    def __init__(self, file: TiffFile, stream: BinaryIO, name: str) -> None:
        if not file.pages:
            raise ValueError("the file is damaged or truncated")
        page = file.pages.first
        # A raw file's first page is a thumbnail, which would be read in its place.
        if page.is_dng or page.photometric in _RAW or (page.is_reduced and page.subifds):
            raise Error(refusal(name, "a camera raw file"))
        if page.is_svs:
            raise Error(refusal(name, "a whole-slide image"))
        size = page.imagewidth, page.imagelength
        check_size(name, size)
        if page.size > _MAX_VALUES:
            raise Error(f"{name} has {page.size:,} values in all its bands, more than {_MAX_VALUES:,}. Keep 3 bands.")
        self._page, self._stream, self._length = page, stream, file.filehandle.size
        self.is_deep = page.bitspersample > 8
        self._bands, remarks = _bands(page) if page.photometric in _PLAIN else ([], ())
        # Overviews and masks are parts of a page.
        pages = sum(not (each.is_reduced or each.is_mask) for each in map(_whole, file.pages)) * page.imagedepth
        self.info = describe(size, as_orientation(page.tags.valueof(274)), "TIFF", *first_only(pages, "page"), *remarks)

    def pixels(self) -> np.ndarray:
        page = self._page
        if not self._bands or page.bitspersample < 8 or page.compression == COMPRESSION.OJPEG:
            self._stream.seek(0)
            return from_pillow(Image.open(self._stream, formats=["TIFF"]))  # Pillow turns these upright itself.
        if page.dtype is None or page.dtype.kind not in "iu":
            raise ValueError(FLOATING_POINT)
        ends = map(sum, zip(page.dataoffsets, page.databytecounts, strict=True))
        if page.compression != COMPRESSION.NONE and max(ends) > self._length:
            raise ValueError("the file is truncated")
        # [separate bands, depth, H, W, interleaved bands] -> [H, W, bands]
        planes = page.asarray(squeeze=False, maxworkers=1)[:, 0]
        pixels = np.moveaxis(planes, 0, 2).reshape(page.imagelength, page.imagewidth, -1)[..., self._bands]
        if page.photometric == PHOTOMETRIC.MINISWHITE:
            pixels[..., 0] = np.iinfo(pixels.dtype).max - pixels[..., 0]
        return upright(pixels, self.info.orientation)


@contextmanager
def open_tiff(stream: BinaryIO, name: str) -> Iterator[Tiff]:
    with TiffFile(stream, name="image") as file:
        yield Tiff(file, stream, name)


def _whole(page: Any) -> Any:
    """For some microscopes' files tifffile gives light pages, which have no tags."""
    return page.keyframe


def _bands(page: Any) -> tuple[list[int], tuple[Remark, ...]]:
    """The bands to use, colours and then alpha, and a remark if there are others."""
    total = page.samplesperpixel
    extras = enumerate(page.extrasamples, total - len(page.extrasamples))
    # GDAL marks any fourth 8-bit band as alpha, and in a map it is as likely to be near infrared.
    alpha = [band for band, kind in extras if kind != EXTRASAMPLE.UNSPECIFIED and not page.is_geotiff][:1]
    others = [band for band in range(total) if band not in alpha]
    colours = others[:3] if len(others) >= 3 else others[:1]
    used = "the first 3 are used, as red, green and blue" if len(colours) == 3 else "the first is used"
    remark = Remark("ignored-bands", f"It has {total} bands, and only {used}.")
    return colours + alpha, (remark,) if len(others) > len(colours) else ()
