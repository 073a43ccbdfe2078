"""Reading image files' headers inside a graph. A file is a string scalar; numbers are int64, so none overflows."""

from collections.abc import Callable

import numpy as np
import tensorflow as tf

Field = tuple[int, int]  # Its offset and its width, in bytes.

# Far more than any real file has, yet few enough to walk through in a moment.
_MAX_SEGMENTS = 10_000
_ORIENTATION_TAG = 0x0112
_EXIF = int.from_bytes(b"Exif\0\0")
# Bytes in one value of each TIFF type, from type 0. Unknown types have none.
_TYPE_SIZES = (0, 1, 1, 2, 4, 8, 1, 1, 2, 4, 8, 4, 8, 4, 0, 0, 8, 0)


def length_of(file: tf.Tensor) -> tf.Tensor:
    return tf.cast(tf.strings.length(file), tf.int64)


def piece(file: tf.Tensor, start: tf.Tensor | int, count: tf.Tensor | int) -> tf.Tensor:
    """`count` bytes from `start`, or as many of them as there are. A count of -1 means all."""
    first = np.int64(0) if isinstance(start, int) and start == 0 else tf.minimum(length_of(file), start)
    return tf.strings.substr(file, first, np.int64(count) if isinstance(count, int) else count)


def split(file: tf.Tensor, separator: bytes) -> tf.Tensor:
    """string [N]: the parts between the separators. TensorFlow's regular expressions cannot search binary data."""
    return tf.raw_ops.StringSplitV2(input=[file], sep=separator).values


def bytes_at(file: tf.Tensor, start: tf.Tensor | int, count: int) -> tf.Tensor:
    """The same as uint8 [count], with zeros beyond the end."""
    return tf.io.decode_raw(piece(file, start, count), tf.uint8, fixed_length=count)


def fields(
    file: tf.Tensor, start: tf.Tensor | int, *layout: Field, big_endian: tf.Tensor | bool = False
) -> list[tf.Tensor]:
    """Unsigned numbers, whose offsets count from `start`."""
    return _numbers(bytes_at(file, start, max(map(sum, layout))), layout, big_endian)


def _numbers(digits: tf.Tensor, layout: tuple[Field, ...], big_endian: tf.Tensor | bool) -> list[tf.Tensor]:
    """uint8 [..., n] -> a number [...] for each field. One product reads them all, which keeps the graph small."""
    rising, falling = np.zeros((2, len(layout), digits.shape[-1]), np.int64)
    for row, (offset, width) in enumerate(layout):
        rising[row, offset : offset + width] = 256 ** np.arange(width)
        falling[row, offset : offset + width] = 256 ** np.arange(width)[::-1]
    places = (rising, falling)[big_endian] if isinstance(big_endian, bool) else tf.where(big_endian, falling, rising)
    return tf.unstack(tf.reduce_sum(tf.cast(digits, tf.int64) * places, axis=-1), len(layout), axis=-1)


def walk(
    file: tf.Tensor, start: tf.Tensor | int, stride: Callable[[tf.Tensor], tf.Tensor], limit: int = _MAX_SEGMENTS
) -> tf.Tensor:
    """Hop from segment to segment until `stride(position)` is 0, and give that position.

    If the file ends first, or `limit` segments have gone by, the result is the file's length.
    """
    end = length_of(file)

    def hop(position: tf.Tensor, _: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
        step = stride(position)
        return position + step, step > 0

    position, lost = tf.while_loop(
        lambda position, lost: lost & (position < end),
        hop,
        (tf.convert_to_tensor(start, tf.int64), True),
        maximum_iterations=limit,
    )
    return tf.where(lost, end, position)


def jpeg_orientation(file: tf.Tensor) -> tf.Tensor:
    """The EXIF orientation, from 1 to 8. It is 1 if there is none or it cannot be read."""

    def segment(position: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor, tf.Tensor]:
        marker, length, name = fields(file, position, (0, 2), (2, 2), (4, 6), big_endian=True)
        return marker, length, tf.equal(marker, 0xFFE1) & tf.equal(name, _EXIF)

    def stride(position: tf.Tensor) -> tf.Tensor:
        marker, length, is_exif = segment(position)
        # Fill bytes, stray bytes and restart markers have no length, and decoders step over them.
        has_length = ((marker >= 0xFFC0) & (marker < 0xFFD0)) | ((marker >= 0xFFDA) & (marker < 0xFFFF))
        at_scan = tf.equal(marker, 0xFFDA)
        return tf.where(at_scan | is_exif, np.int64(0), tf.where(has_length, length + 2, 1))

    found = walk(file, 2, stride)
    _, length, is_exif = segment(found)
    return tf.cond(is_exif, lambda: _tiff_orientation(piece(file, found + 10, length - 8)), lambda: np.int64(1))


def _tiff_orientation(tiff: tf.Tensor) -> tf.Tensor:
    """The orientation in a TIFF structure's first directory. Damage is treated as Pillow treats it."""
    length = length_of(tiff)
    is_tiff = tf.reduce_any(tf.equal(piece(tiff, 0, 4), [b"II*\0", b"MM\0*", b"II\0*", b"MM*\0"]))
    big_endian = tf.equal(piece(tiff, 0, 2), b"MM")
    (directory,) = fields(tiff, 0, (4, 4), big_endian=big_endian)
    (count,) = fields(tiff, directory, (0, 2), big_endian=big_endian)
    count = tf.maximum(tf.minimum(count, (length - directory - 2) // 12), 0)
    entries = tf.reshape(tf.io.decode_raw(piece(tiff, directory + 2, 12 * count), tf.uint8), [-1, 1, 12])
    layout = (0, 2), (2, 2), (4, 4), (8, 1), (8, 2), (8, 4)
    tag, kind, values, byte, short, long = _numbers(entries, layout, big_endian)
    width = tf.gather(np.array(_TYPE_SIZES, np.int64), tf.minimum(kind, len(_TYPE_SIZES) - 1))
    size = values * width
    # Values of more than four bytes lie at an offset. They are skipped once they add up to more than there is.
    # Until then, one that is not where it should be ends the reading.
    fetched = (size > 4) & (tf.cumsum(tf.where(size > 4, size, 0)) <= length)
    reached = tf.equal(tf.cumsum(tf.cast(fetched & (long + size > length), tf.int32)), 0)
    is_integer = tf.reduce_any(tf.equal(kind, [[3], [4], [6], [8], [9], [13]]), axis=0)
    usable = is_tiff & reached & tf.equal(tag, _ORIENTATION_TAG) & is_integer & (size > 0) & (size <= 4)
    candidates = tf.gather_nd(tf.where(width > 2, long, tf.where(width > 1, short, byte)), tf.where(usable))
    orientation = tf.concat([candidates, [1]], axis=0)[0]
    return tf.where((orientation >= 1) & (orientation <= 8), orientation, 1)
