"""From an image file's bytes to upright RGB pixels, in stock ops. Training, prediction and exports all decode here.

Each format's size is read from its header and checked before any pixel is decoded. Of an animation, the decoder is
shown the first frame alone, since it would otherwise unpack them all.
"""

import math
from collections.abc import Callable
from contextlib import suppress
from functools import cache, partial

import numpy as np
import tensorflow as tf

from tfdet.core.errors import Error
from tfdet.core.images import open_upright, probe
from tfdet.core.images.jpeg import END_MARKER, OTHER_ENDING, SCAN_MARKER
from tfdet.core.images.pixels import NARROW_RANGE
from tfdet.core.pixel_limits import USUAL_PIXELS
from tfdet.core.refusals import DAMAGED, PLACE, reason
from tfdet.pipeline.headers import bytes_at, fields, jpeg_orientation, length_of, piece, split, walk

__all__ = ["decode_image", "decode_local", "decode_now", "reason", "require", "require_size", "with_places"]

_SIGNATURE = tf.TensorSpec([], tf.string), tf.TensorSpec([], tf.bool), tf.TensorSpec([], tf.string)
_UNKNOWN = "The file is not a JPEG, PNG, BMP, GIF or WebP image."
_WEBP_SIZES = (26, 2), (28, 2), (24, 3), (27, 3)  # Width and height of a lossy file, then of an extended one.


def require(value: tf.Tensor, condition: tf.Tensor, message: tf.Tensor | str, place: tf.Tensor | str = "") -> tf.Tensor:
    """`value`, once `condition` is known to hold. Otherwise an InvalidArgument, from which `reason` gets `message`.

    Keep quotes and square brackets out of the message: TensorFlow escapes the first, and ends it with the second.
    """
    with tf.control_dependencies([tf.raw_ops.Assert(condition=condition, data=[message, place])]):
        return tf.identity(value)


def require_size(
    value: tf.Tensor, width: tf.Tensor, height: tf.Tensor, most: int, place: tf.Tensor | str = ""
) -> tf.Tensor:
    """`value`, once an image of this size is known to be neither empty nor too large."""
    pixels = tf.cast(width, tf.float64) * tf.cast(height, tf.float64)
    message = f"The image is {{}} x {{}} pixels. It must have from 1 to {most:,} in all (input.max_pixels)."
    return require(value, (pixels > 0) & (pixels <= most), tf.strings.format(message, (width, height)), place)


def with_places(files: tf.Tensor) -> tf.Tensor:
    """string [B] -> string [B, 2]: each file of a call, and how a refusal names it. A single file needs no name."""
    before, after = PLACE.split("{}")
    names = tf.strings.join([before, tf.as_string(tf.range(tf.size(files))), after])
    return tf.stack([files, tf.where(tf.size(files) > 1, names, "")], axis=1)


def decode_image(
    file: tf.Tensor | bytes, stretch: tf.Tensor | bool = False, place: tf.Tensor | str = "", most: int = USUAL_PIXELS
) -> tf.Tensor:
    """A JPEG, PNG, BMP, GIF or WebP file -> uint8 [H, W, 3], with JPEG's EXIF orientation applied and alpha on white.

    `stretch` is the setting `input.autocontrast`, `place` comes from `with_places`, and `most` limits the pixels.
    """
    return _traced(_any_format, most)(file, stretch, place)


def decode_now(file: bytes, stretch: bool = False, most: int = USUAL_PIXELS) -> tf.Tensor:
    """The same outside a graph, where only this file's format need be traced. All five take over a second."""
    known = (decode for start, decode in _DECODERS.items() if file.startswith(start))
    return _traced(next(known, _any_format), most)(file, stretch, "")


def decode_local(file: bytes, stretch: bool) -> tf.Tensor | np.ndarray:
    """The same up to `MAX_PIXELS`. For the largest pictures TensorFlow needs too much memory, or has no decoder."""
    is_large = False
    with suppress(Error):  # The graph words the refusal, as an export does.
        is_large = math.prod(probe(file).size) > USUAL_PIXELS
    return np.asarray(open_upright(file, stretch)) if is_large else decode_now(file, stretch)


@cache
def _traced(decode: Callable[..., tf.Tensor], most: int) -> Callable[..., tf.Tensor]:
    # An export finds the decoders by this name.
    def decode_image(file: tf.Tensor, stretch: tf.Tensor, place: tf.Tensor) -> tf.Tensor:
        return decode(file, stretch, place, most)

    return tf.function(decode_image, input_signature=_SIGNATURE, autograph=False)


def _any_format(file: tf.Tensor, stretch: tf.Tensor, place: tf.Tensor, most: int) -> tf.Tensor:
    starts = tf.strings.substr(file, [0] * len(_DECODERS), [len(start) for start in _DECODERS])
    matches = tf.equal(starts, list(_DECODERS))
    unknown = tf.where(tf.equal(file, b""), "The image file is empty.", _UNKNOWN)
    index = require(tf.argmax(matches, output_type=tf.int32), tf.reduce_any(matches), unknown, place)
    image = tf.switch_case(index, [partial(decode, file, stretch, place, most) for decode in _DECODERS.values()])
    return tf.ensure_shape(image, [None, None, 3])


def _on_white(image: tf.Tensor) -> tf.Tensor:
    """uint8 RGB or RGBA -> RGB, rounded as Pillow rounds."""
    colours, alpha = image[..., :3], image[..., 3:]

    def blend() -> tf.Tensor:
        darkness = tf.cast(255 - colours, tf.int32) * tf.cast(alpha, tf.int32)
        return 255 - tf.cast((darkness + 127) // 255, tf.uint8)

    return tf.cond(tf.reduce_all(tf.equal(alpha, 255)), lambda: colours, blend)


def _jpeg(file: tf.Tensor, stretch: tf.Tensor, place: tf.Tensor, most: int) -> tf.Tensor:
    def decode(ending: bytes) -> tf.Tensor:
        return tf.io.decode_jpeg(file + ending if ending else file, channels=3, dct_method="INTEGER_ACCURATE")

    def without_end_marker() -> tf.Tensor:
        image = decode(END_MARKER)
        return require(image, tf.reduce_all(tf.equal(image, decode(OTHER_ENDING))), DAMAGED, place)

    height, width, _ = tf.unstack(tf.image.extract_jpeg_shape(file))
    file = require_size(file, width, height, most, place)
    # The test of `jpeg.with_end_marker`. Most files end with the marker, and need no search.
    to_search = tf.where(tf.equal(tf.strings.substr(file, -2, 2), END_MARKER), b"", file)
    scans = split(split(to_search, END_MARKER)[-1], SCAN_MARKER)
    (header,) = fields(scans[-1], 0, (0, 2), big_endian=True)
    coefficient, bits = fields(scans[-1], tf.maximum(header - 2, 0), (0, 1), (1, 1))
    is_open = (tf.size(scans) > 1) & tf.equal(coefficient, 63) & tf.equal(bits % 16, 0)
    image = tf.cond(is_open, without_end_marker, lambda: decode(b""))
    orientation = jpeg_orientation(file)

    def turn() -> tf.Tensor:
        turned = tf.transpose(image, tf.where(orientation >= 5, [1, 0, 2], [0, 1, 2]))
        # Whether rows and columns run backwards: orientations 5 to 8 are 1 to 4 of the transposed picture.
        backwards = tf.gather([[False, False], [False, True], [True, True], [True, False]], (orientation - 1) % 4)
        return tf.reverse(turned, tf.reshape(tf.where(backwards), [-1]))

    return tf.cond(orientation > 1, turn, lambda: image)


def _png(file: tf.Tensor, stretch: tf.Tensor, place: tf.Tensor, most: int) -> tf.Tensor:
    def stride(position: tf.Tensor) -> tf.Tensor:
        (size,) = fields(file, position, (0, 4), big_endian=True)
        return tf.where(
            tf.reduce_any(tf.equal(piece(file, position + 4, 4), [b"tRNS", b"IDAT"])), np.int64(0), size + 12
        )

    def deep() -> tf.Tensor:
        image = tf.cast(tf.io.decode_png(file, channels=4, dtype=tf.uint16), tf.int32)
        colours = image[..., :3]
        low = tf.reduce_min(colours)
        span = tf.reduce_max(colours) - low
        is_narrow = stretch & (span > 0) & (span < NARROW_RANGE)
        colours = (colours - tf.where(is_narrow, low, 0)) * 255 // tf.where(is_narrow, span, 255 * 256)
        return _on_white(tf.cast(tf.concat([colours, image[..., 3:] // 256], axis=-1), tf.uint8))

    layout = (12, 4), (16, 4), (20, 4), (24, 1), (25, 1)
    chunk, width, height, depth, colour_type = fields(file, 0, *layout, big_endian=True)
    file = require(file, tf.equal(chunk, int.from_bytes(b"IHDR")), DAMAGED, place)
    file = require_size(file, width, height, most, place)
    # The decoder would refuse it too, but could not say which image it is.
    to_search = tf.where(tf.equal(tf.strings.substr(file, -8, 4), b"IEND"), b"IEND", file)
    file = require(file, tf.size(split(to_search, b"IEND")) > 1, DAMAGED, place)
    # Asked for alpha that a file of under 8 bits lacks, TensorFlow makes it transparent.
    has_alpha = (colour_type >= 4) | tf.equal(piece(file, walk(file, 8, stride) + 4, 4), b"tRNS")
    branches = [lambda: tf.io.decode_png(file, channels=3), lambda: _on_white(tf.io.decode_png(file, channels=4)), deep]
    return tf.switch_case(tf.where(tf.equal(depth, 16), 2, tf.cast(has_alpha, tf.int32)), branches)


def _bmp(file: tf.Tensor, stretch: tf.Tensor, place: tf.Tensor, most: int) -> tf.Tensor:
    layout = (10, 4), (14, 4), (18, 4), (22, 4), (28, 2), (30, 4), (54, 4), (58, 4), (62, 4), (66, 4)
    first_row, header, width, height, depth, compression, *masks, alpha_mask = fields(file, 0, *layout)
    height = tf.minimum(height, 2**32 - height)  # Negative when the top row comes first.
    usual_masks = tf.reduce_all(tf.equal(masks, [0xFF0000, 0xFF00, 0xFF]))
    plain = tf.equal(compression, 0) | (tf.equal(compression, 3) & usual_masks)
    supported = (header >= 40) & plain & tf.reduce_any(tf.equal(depth, [8, 24, 32]))
    message = "Only uncompressed BMP files of 8, 24 or 32 bits are read. Save this one as PNG."
    file = require(file, supported, message, place)
    # TensorFlow refuses anything after the last row, where some programs put padding or a colour profile.
    end = first_row + (width * depth + 31) // 32 * 4 * height
    with tf.control_dependencies([require_size(file, width, height, most, place)]):
        file = require(piece(file, 0, end), end <= length_of(file), DAMAGED, place)
    has_alpha = tf.equal(depth, 32) & tf.equal(compression, 3) & (header >= 56) & tf.equal(alpha_mask, 0xFF000000)
    image = tf.cond(has_alpha, lambda: _on_white(tf.io.decode_bmp(file, 4)), lambda: tf.io.decode_bmp(file, 3))

    def look_up() -> tf.Tensor:
        """TensorFlow takes palette indices for shades of grey."""
        palette = tf.reshape(bytes_at(file, 14 + header, 1024), [256, 4])[:, 2::-1]
        return tf.gather(palette, tf.cast(image[..., 0], tf.int32))

    return tf.cond(tf.equal(depth, 8), look_up, lambda: image)


def _gif(file: tf.Tensor, stretch: tf.Tensor, place: tf.Tensor, most: int) -> tf.Tensor:
    def palette_length(flags: tf.Tensor) -> tf.Tensor:
        return tf.gather(np.array([value // 128 * 6 * 2 ** (value % 8) for value in range(256)], np.int64), flags)

    def after_blocks(start: tf.Tensor) -> tf.Tensor:
        def stride(position: tf.Tensor) -> tf.Tensor:
            (size,) = fields(file, position, (0, 1))
            return size + tf.sign(size)

        # A frame comes in blocks of up to 255 bytes, and takes at most 12 bits a pixel.
        return walk(file, start, stride, 2 * max(most, USUAL_PIXELS) // 255) + 1

    def over_extension(position: tf.Tensor, or_control: tf.Tensor) -> tf.Tensor:
        start = piece(file, position, 2)
        stop = tf.equal(piece(start, 0, 1), b",") | (or_control & tf.equal(start, b"!\xf9"))
        return tf.where(stop, np.int64(0), after_blocks(tf.where(stop, length, position + 2)) - position)

    length = length_of(file)
    screen_width, screen_height, screen_flags = fields(file, 0, (6, 2), (8, 2), (10, 1))
    extensions = 13 + palette_length(screen_flags)
    # The graphic control extension, if the first frame has one, names the transparent colour.
    control = walk(file, extensions, partial(over_extension, or_control=True))
    frame = walk(file, control, partial(over_extension, or_control=False))
    left, top, width, height, flags = fields(file, frame, (1, 2), (3, 2), (5, 2), (7, 2), (9, 1))
    right, bottom = tf.maximum(screen_width - left - width, 0), tf.maximum(screen_height - top - height, 0)
    frame = require_size(frame, left + width + right, top + height + bottom, most, place)
    end = after_blocks(frame + 11 + palette_length(flags))
    end = require(end, (end <= length) & (width * height > 0), DAMAGED, place)
    still = tf.strings.join([piece(file, 0, extensions), b",\0\0\0\0", piece(file, frame + 5, end - frame - 5), b";"])
    # The decoder is shown no extension. The transparent colour becomes white in the palette that the frame uses.
    control_flags, index = fields(file, control, (3, 1), (6, 1))
    is_transparent, is_local = (control < frame) & tf.equal(control_flags % 2, 1), flags >= 128
    entry = tf.where(is_local, extensions + 10, 13) + 3 * index
    in_palette = 3 * index < palette_length(tf.where(is_local, flags, screen_flags))
    still = tf.where(is_transparent & in_palette, _overwrite(still, entry, b"\xff" * 3), still)
    margins, fill = [[top, bottom], [left, right], [0, 0]], tf.cast(is_transparent, tf.uint8) * 255
    return tf.pad(tf.squeeze(tf.io.decode_gif(still), 0), margins, constant_values=fill)


def _webp(file: tf.Tensor, stretch: tf.Tensor, place: tf.Tensor, most: int) -> tf.Tensor:
    # Each of the three kinds of first chunk gives the size in its own way.
    form, kind, flags, packed, *sizes = fields(file, 0, (8, 4), (12, 4), (20, 1), (21, 4), *_WEBP_SIZES)
    file = require(file, tf.equal(form, _four(b"WEBP")), _UNKNOWN, place)
    extended = tf.equal(kind, _four(b"VP8X"))
    simple = tf.where(tf.equal(kind, _four(b"VP8L")), packed // [1, 2**14] % 2**14 + 1, tf.stack(sizes[:2]) % 2**14)
    width, height = tf.unstack(tf.where(extended, tf.stack(sizes[2:]) + 1, simple))
    file = require_size(file, width, height, most, place)

    def stride(position: tf.Tensor) -> tf.Tensor:
        name, size = fields(file, position, (0, 4), (4, 4))
        return tf.where(tf.equal(name, _four(b"ANMF")), np.int64(0), 8 + size + size % 2)

    def first_frame() -> tf.Tensor:
        frame = walk(file, 12, stride)
        (size,) = fields(file, frame, (4, 4))
        rest = frame + size + size % 2
        every_byte = [bytes([value]) for value in range(256)]
        spelt = tf.strings.reduce_join(tf.gather(every_byte, rest // [1, 2**8, 2**16, 2**24] % 256))
        # An animation always decodes to 4 channels. Without the alpha flag, TensorFlow 2.20 allocates only 3,
        # and writing past them aborts the server.
        return _overwrite(tf.strings.join([b"RIFF", spelt, piece(file, 8, rest)]), 20, b"\x12")

    animated = extended & (flags % 4 >= 2)
    still = tf.cond(animated, first_frame, lambda: file)
    still = require(still, fields(still, 0, (4, 4))[0] + 8 <= length_of(still), DAMAGED, place)
    return _on_white(tf.raw_ops.DecodeWebP(contents=still)[0])


def _overwrite(file: tf.Tensor, start: tf.Tensor | int, new: bytes) -> tf.Tensor:
    return tf.strings.join([piece(file, 0, start), new, piece(file, start + len(new), -1)])


def _four(name: bytes) -> int:
    return int.from_bytes(name, "little")


# By the bytes that a file starts with.
_DECODERS = {b"\xff\xd8\xff": _jpeg, b"\x89PNG\r\n\x1a\n": _png, b"BM": _bmp, b"GIF8": _gif, b"RIFF": _webp}
