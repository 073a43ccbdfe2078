"""From any image that a user has to a file that the graph decodes."""

import io
import os
from collections.abc import Callable
from typing import IO, Any

import numpy as np
from numpy.typing import ArrayLike
from PIL import Image

from tfdet.core.errors import Error
from tfdet.core.images import jpeg
from tfdet.core.images.info import Remark, check_size, exif_orientation
from tfdet.core.images.pixels import as_uint16, from_pillow, range_remarks, to_rgb, upright
from tfdet.core.images.reading import UNNAMED, ImageFile, Opened, naming, opened

ImageInput = ImageFile | IO[bytes] | Image.Image | ArrayLike


def encode(
    image: ImageInput, *, compact: bool = True, on_remark: Callable[[Remark], object] | None = None
) -> tuple[bytes, tuple[int, int]]:
    """A file that the graph decodes to the upright RGB picture, and that picture's size. Raises only `Error`.

    Files that the graph reads correctly pass untouched. Everything else becomes a PNG or, if it need not be
    `compact` because it stays in this process, an uncompressed BMP, which is far quicker to write and to read.
    16-bit values stay as they are, in a PNG, since what becomes of them is the model's setting.
    """
    name = name_of(image) or UNNAMED
    with naming(name):
        given = _unwrap(image)
        remarks: tuple[Remark, ...] = ()
        file = pixels = None
        if isinstance(given, np.ndarray):
            pixels = _from_array(given)
        elif isinstance(given, Image.Image):
            check_size(name, given.size)
            orientation = 1 if given.format == "TIFF" else exif_orientation(given.info.get("exif", b""))
            pixels = upright(from_pillow(given), orientation)
        else:
            with opened(given, name) as source:
                remarks, size, file = source.info.remarks, source.info.size, _as_it_is(source)
                if file is None or (source.is_deep and on_remark):
                    pixels = source.pixels()
        if file is None:
            assert pixels is not None
            file, size = _lossless(pixels, compact), (pixels.shape[1], pixels.shape[0])
    if on_remark:
        for remark in remarks + (() if pixels is None else range_remarks(pixels)):
            on_remark(remark)
    return file, size


def name_of(image: object) -> str | None:
    """The path of a file or of an open file."""
    path = getattr(image, "name", None) if hasattr(image, "read") else image
    return os.fsdecode(path) if isinstance(path, str | os.PathLike) else None


def _unwrap(image: Any) -> ImageFile | Image.Image | np.ndarray:
    """The content of a file object, a buffer or a tensor. No tensor library is imported for it."""
    if isinstance(image, ImageFile | Image.Image):
        return image
    if isinstance(image, io.TextIOBase):
        raise Error(f"{name_of(image) or 'The file'} is open as text. Open it with 'rb'.")
    if hasattr(image, "read"):
        if getattr(image, "seekable", bool)():  # A buffer that was just written to is at its end.
            image.seek(0)
        image = image.read()
    if isinstance(image, bytes | bytearray | memoryview):
        return bytes(image)
    if hasattr(image, "permute"):  # PyTorch's images have their channels first.
        image = image.detach().cpu()
        image = image.permute(1, 2, 0) if image.ndim == 3 and image.shape[0] <= 4 < image.shape[2] else image
    if not hasattr(image, "__array__"):
        kinds = "a path, a file's bytes, an open file, an array, a tensor or a Pillow image"
        raise Error(f"An image is {kinds}, not {type(image).__name__}.")
    array = np.asarray(image)
    return _unwrap(array.item()) if array.ndim == 0 and isinstance(array.item(), bytes | str) else array


def _from_array(array: np.ndarray) -> np.ndarray:
    if array.ndim not in (2, 3) or (array.ndim == 3 and array.shape[2] not in (1, 3, 4)):
        raise Error(f"An image array must be [height, width] or [height, width, 1, 3 or 4], not {list(array.shape)}.")
    check_size(UNNAMED, (array.shape[1], array.shape[0]))
    if array.dtype.kind == "u" and array.itemsize <= 2:
        return np.atleast_3d(array.astype(f"u{array.itemsize}", copy=False))
    # Whole numbers that reach above 1 leave no doubt about the scale.
    if array.dtype.kind in "iuf" and array.min() >= 0 and 1 < array.max() <= 255 and not (array % 1).any():
        return np.atleast_3d(array.astype(np.uint8))
    raise Error(
        f"An image array must be uint8, from 0 to 255, not {array.dtype}. Cast it, after multiplying by 255 if it "
        "runs from 0 to 1."
    )


def _as_it_is(source: Opened) -> bytes | None:
    """The file itself, if the graph reads it correctly."""
    info, image = source.info, source.image
    if info.format == "JPEG":
        return jpeg.with_end_marker(source.stream)
    if image is None or info.orientation != 1 or info.remarks or info.format not in ("PNG", "WEBP", "BMP", "GIF"):
        return None
    if info.format == "GIF" and image.has_transparency_data:
        return None
    # TensorFlow knows neither palettes nor packed pixels.
    if info.format == "BMP" and not (image.mode == "RGB" and image.tile[0].args[0] == "BGR"):  # type: ignore[index]
        return None
    source.stream.seek(0)
    file = source.stream.read()
    # A WebP animation, even of one frame, can abort a server that holds an export of release 0.1.0.
    return None if file[12:16] == b"VP8X" and file[20] & 2 else file


def _lossless(pixels: np.ndarray, compact: bool) -> bytes:
    if pixels.dtype != np.uint8:
        import imagecodecs

        return bytes(imagecodecs.png_encode(as_uint16(pixels), level=int(compact)))
    file = io.BytesIO()
    if compact:
        to_rgb(pixels).save(file, "PNG", compress_level=1)
    else:
        to_rgb(pixels).save(file, "BMP")
    return file.getvalue()
