"""From an image file's bytes to upright RGB pixels, in stock ops. Training, prediction and exports all decode here.

Each format's size is read from its header and checked before any pixel is decoded. Of an animation, the decoder is
shown the first frame alone, since it would otherwise unpack them all.
"""

from collections.abc import Callable
from functools import cache

import numpy as np
import tensorflow as tf

from tfdet.core.images import MAX_PIXELS
from tfdet.core.refusals import DAMAGED, reason
from tfdet.pipeline.headers import bytes_at, fields, jpeg_orientation, length_of, piece, walk

__all__ = ["decode_image", "decode_now", "reason", "require", "require_size"]

_UNKNOWN = "The file is not a JPEG, PNG, BMP, GIF or WebP image."
_WEBP_SIZES = (26, 2), (28, 2), (24, 3), (27, 3)  # Width and height of a lossy file, then of an extended one.
# A GIF frame comes in blocks of up to 255 bytes, and takes at most 12 bits a pixel.
_MAX_GIF_BLOCKS = 2 * MAX_PIXELS // 255


def require(value: tf.Tensor, condition: tf.Tensor, message: tf.Tensor | str) -> tf.Tensor:
    """`value`, once `condition` is known to hold. Otherwise an InvalidArgument, from which `reason` gets `message`.

    Keep quotes and square brackets out of the message: TensorFlow escapes the first, and ends it with the second.
    """
    with tf.control_dependencies([tf.raw_ops.Assert(condition=condition, data=[message])]):
        return tf.identity(value)


def require_size(value: tf.Tensor, width: tf.Tensor, height: tf.Tensor) -> tf.Tensor:
    """`value`, once an image of this size is known to be neither empty nor too large."""
    pixels = tf.cast(width, tf.float64) * tf.cast(height, tf.float64)
    message = f"The image is {{}} x {{}} pixels. It must have from 1 to {MAX_PIXELS:,} in all."
    return require(value, (pixels > 0) & (pixels <= MAX_PIXELS), tf.strings.format(message, (width, height)))


@cache
def _traced(decode: Callable[[tf.Tensor], tf.Tensor]) -> Callable[[tf.Tensor | bytes], tf.Tensor]:
    return tf.function(decode, input_signature=[tf.TensorSpec([], tf.string)], autograph=False)


@_traced
def decode_image(file: tf.Tensor) -> tf.Tensor:
    """A JPEG, PNG, BMP, GIF or WebP file -> uint8 [H, W, 3]. JPEG's EXIF orientation is applied, and alpha dropped."""
    starts = tf.strings.substr(file, [0] * len(_DECODERS), [len(start) for start in _DECODERS])
    matches = tf.equal(starts, list(_DECODERS))
    unknown = tf.where(tf.equal(file, b""), "The image file is empty.", _UNKNOWN)
    index = require(tf.argmax(matches, output_type=tf.int32), tf.reduce_any(matches), unknown)
    image = tf.switch_case(index, [lambda decode=decode: decode(file) for decode in _DECODERS.values()])
    return tf.ensure_shape(image, [None, None, 3])


def decode_now(file: bytes) -> tf.Tensor:
    """The same outside a graph, where only this file's format need be traced. All five take over a second."""
    known = (_traced(decode) for start, decode in _DECODERS.items() if file.startswith(start))
    return next(known, decode_image)(file)


def _jpeg(file: tf.Tensor) -> tf.Tensor:
    height, width, _ = tf.unstack(tf.image.extract_jpeg_shape(file))
    image = tf.io.decode_jpeg(require_size(file, width, height), channels=3, dct_method="INTEGER_ACCURATE")
    orientation = jpeg_orientation(file)

    def turn() -> tf.Tensor:
        turned = tf.transpose(image, tf.where(orientation >= 5, [1, 0, 2], [0, 1, 2]))
        # Whether rows and columns run backwards: orientations 5 to 8 are 1 to 4 of the transposed picture.
        backwards = tf.gather([[False, False], [False, True], [True, True], [True, False]], (orientation - 1) % 4)
        return tf.reverse(turned, tf.reshape(tf.where(backwards), [-1]))

    return tf.cond(orientation > 1, turn, lambda: image)


def _png(file: tf.Tensor) -> tf.Tensor:
    chunk, width, height = fields(file, 0, (12, 4), (16, 4), (20, 4), big_endian=True)
    file = require(file, tf.equal(chunk, int.from_bytes(b"IHDR")), DAMAGED)
    return tf.io.decode_png(require_size(file, width, height), channels=3)


def _bmp(file: tf.Tensor) -> tf.Tensor:
    layout = (10, 4), (14, 4), (18, 4), (22, 4), (28, 2), (30, 4), (54, 4), (58, 4), (62, 4)
    first_row, header, width, height, depth, compression, *masks = fields(file, 0, *layout)
    height = tf.minimum(height, 2**32 - height)  # Negative when the top row comes first.
    usual_masks = tf.reduce_all(tf.equal(masks, [0xFF0000, 0xFF00, 0xFF]))
    plain = tf.equal(compression, 0) | (tf.equal(compression, 3) & usual_masks)
    supported = (header >= 40) & plain & tf.reduce_any(tf.equal(depth, [8, 24, 32]))
    file = require(file, supported, "Only uncompressed BMP files of 8, 24 or 32 bits are read. Save this one as PNG.")
    # TensorFlow refuses anything after the last row, where some programs put padding or a colour profile.
    end = first_row + (width * depth + 31) // 32 * 4 * height
    with tf.control_dependencies([require_size(file, width, height)]):
        file = require(piece(file, 0, end), end <= length_of(file), DAMAGED)
    image = tf.io.decode_bmp(file, channels=3)

    def look_up() -> tf.Tensor:
        """TensorFlow takes palette indices for shades of grey."""
        palette = tf.reshape(bytes_at(file, 14 + header, 1024), [256, 4])[:, 2::-1]
        return tf.gather(palette, tf.cast(image[..., 0], tf.int32))

    return tf.cond(tf.equal(depth, 8), look_up, lambda: image)


def _gif(file: tf.Tensor) -> tf.Tensor:
    def palette_length(flags: tf.Tensor) -> tf.Tensor:
        return tf.gather(np.array([value // 128 * 6 * 2 ** (value % 8) for value in range(256)], np.int64), flags)

    def after_blocks(start: tf.Tensor) -> tf.Tensor:
        def stride(position: tf.Tensor) -> tf.Tensor:
            (size,) = fields(file, position, (0, 1))
            return size + tf.sign(size)

        return walk(file, start, stride, _MAX_GIF_BLOCKS) + 1

    def over_extension(position: tf.Tensor) -> tf.Tensor:
        at_frame = tf.equal(piece(file, position, 1), b",")
        return tf.where(at_frame, np.int64(0), after_blocks(tf.where(at_frame, length, position + 2)) - position)

    length = length_of(file)
    screen_width, screen_height, flags = fields(file, 0, (6, 2), (8, 2), (10, 1))
    extensions = 13 + palette_length(flags)
    frame = walk(file, extensions, over_extension)
    left, top, width, height, flags = fields(file, frame, (1, 2), (3, 2), (5, 2), (7, 2), (9, 1))
    right, bottom = tf.maximum(screen_width - left - width, 0), tf.maximum(screen_height - top - height, 0)
    end = after_blocks(require_size(frame, left + width + right, top + height + bottom) + 11 + palette_length(flags))
    end = require(end, (end <= length) & (width * height > 0), DAMAGED)
    # Leaving out the extensions also leaves out transparency, so such pixels keep their colour, as in other formats.
    still = tf.strings.join([piece(file, 0, extensions), b",\0\0\0\0", piece(file, frame + 5, end - frame - 5), b";"])
    return tf.pad(tf.squeeze(tf.io.decode_gif(still), 0), [[top, bottom], [left, right], [0, 0]])


def _webp(file: tf.Tensor) -> tf.Tensor:
    # Each of the three kinds of first chunk gives the size in its own way.
    form, kind, flags, packed, *sizes = fields(file, 0, (8, 4), (12, 4), (20, 1), (21, 4), *_WEBP_SIZES)
    file = require(file, tf.equal(form, _four(b"WEBP")), _UNKNOWN)
    extended = tf.equal(kind, _four(b"VP8X"))
    simple = tf.where(tf.equal(kind, _four(b"VP8L")), packed // [1, 2**14] % 2**14 + 1, tf.stack(sizes[:2]) % 2**14)
    file = require_size(file, *tf.unstack(tf.where(extended, tf.stack(sizes[2:]) + 1, simple)))

    def stride(position: tf.Tensor) -> tf.Tensor:
        name, size = fields(file, position, (0, 4), (4, 4))
        return tf.where(tf.equal(name, _four(b"ANMF")), np.int64(0), 8 + size + size % 2)

    def first_frame() -> tf.Tensor:
        frame = walk(file, 12, stride)
        (size,) = fields(file, frame, (4, 4))
        rest = frame + size + size % 2
        every_byte = [bytes([value]) for value in range(256)]
        spelt = tf.strings.reduce_join(tf.gather(every_byte, rest // [1, 2**8, 2**16, 2**24] % 256))
        return tf.strings.join([b"RIFF", spelt, piece(file, 8, rest)])

    animated = extended & (flags % 4 >= 2)
    return tf.raw_ops.DecodeWebP(contents=tf.cond(animated, first_frame, lambda: file))[0, :, :, :3]


def _four(name: bytes) -> int:
    return int.from_bytes(name, "little")


# By the bytes that a file starts with.
_DECODERS = {b"\xff\xd8\xff": _jpeg, b"\x89PNG\r\n\x1a\n": _png, b"BM": _bmp, b"GIF8": _gif, b"RIFF": _webp}
