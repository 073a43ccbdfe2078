"""The graph's decoder against Pillow."""

import io
import struct
import zlib

import numpy as np
import pytest
import tensorflow as tf
from hypothesis import given, settings
from hypothesis import strategies as st
from PIL import Image, ImageOps

from tests.image_variants import whole_files
from tfdet.core import images
from tfdet.core.refusals import DAMAGED
from tfdet.pipeline.decode import decode_image, decode_now, reason, with_places

PIXELS = np.random.default_rng(0).integers(0, 256, (21, 30, 4), np.uint8)
PICTURE = Image.fromarray(PIXELS).convert("RGB")
FORMATS = ["JPEG", "PNG", "BMP", "GIF", "WEBP"]


def saved(format, picture=PICTURE, **options):
    file = io.BytesIO()
    picture.save(file, format, **options)
    return file.getvalue()


def decoded(file):
    pixels = decode_image(file).numpy()
    np.testing.assert_array_equal(decode_now(file), pixels, strict=True)
    return pixels


def by_pillow(file):
    return np.asarray(ImageOps.exif_transpose(Image.open(io.BytesIO(file))).convert("RGB"))


def refusal(file):
    reasons = set()
    for decode in (decode_image, decode_now):
        with pytest.raises(tf.errors.InvalidArgumentError) as caught:
            decode(file)
        reasons.add(reason(caught.value))
    (same,) = reasons
    return same


def segment(marker, body):
    return struct.pack(">BBH", 0xFF, marker, len(body) + 2) + body


def tiff(orientation, order="<", kind=3, make_at=38):
    """A directory of two entries: the camera's make, which lies at an offset, and the orientation."""
    value = struct.pack(order + "HH", orientation, 0) if kind == 3 else struct.pack(order + "I", orientation)
    head = (b"II" if order == "<" else b"MM") + struct.pack(order + "HIH", 42, 8, 2)
    entries = struct.pack(order + "HHII", 0x10F, 2, 6, make_at) + struct.pack(order + "HHI", 0x112, kind, 1) + value
    return head + entries + bytes(4) + b"Maker\0"


def with_exif(data, before=b""):
    plain = saved("JPEG")
    return plain[:2] + before + segment(0xE1, b"Exif\0\0" + data) + plain[2:]


def patched(file, at, replacement):
    return file[:at] + replacement + file[at + len(replacement) :]


def test_pixels_are_those_that_python_reads():
    wrong = [
        name
        for name, file in whole_files(0)
        if not name.startswith("BMP 1 ") and not np.array_equal(decode_now(file, True), images.open_upright(file))
    ]
    assert wrong == []


def test_sixteen_bits_are_stretched_only_by_the_setting_and_only_if_narrow():
    narrow, wide = (saved("PNG", Image.fromarray(np.uint16([[1200, 1600, top]]))) for top in (3200, 0xFFFF))
    assert decoded(narrow)[0, :, 0].tolist() == [4, 6, 12]
    assert decode_image(narrow, True).numpy()[0, :, 0].tolist() == [0, 51, 255]
    assert decode_image(wide, True).numpy()[0, :, 0].tolist() == [4, 6, 255]


def test_a_bmp_with_an_alpha_mask_is_laid_on_white():
    header = struct.pack("<IiiHHI20x4I", 56, 2, 1, 1, 32, 3, 0xFF0000, 0xFF00, 0xFF, 0xFF000000)
    file = b"BM" + struct.pack("<I4xI", 78, 70) + header + bytes([0, 0, 0, 0, 255, 100, 0, 51])
    assert decoded(file).tolist() == np.asarray(images.open_upright(file)).tolist() == [[[255] * 3, [204, 224, 255]]]


@pytest.mark.parametrize("options", [{}, {"progressive": True}, {"restart_marker_blocks": 1}])
def test_a_jpeg_may_lack_its_end_marker_but_no_pixels(options):
    file = saved("JPEG", **options)
    for same in (file[:-1], file[:-2], file + b"a trailer \xff\xda"):
        np.testing.assert_array_equal(decoded(same), by_pillow(file))
    assert refusal(file[:-8]) == DAMAGED


@pytest.mark.parametrize("format", FORMATS)
def test_a_refusal_names_the_files_place_in_the_call(format):
    assert with_places(tf.constant([b"a"])).numpy().tolist() == [[b"a", b""]]
    with pytest.raises(tf.errors.InvalidArgumentError) as caught:
        decode_image(saved(format)[:-60], False, with_places(tf.constant([b""] * 3))[2, 1])
    assert reason(caught.value) == f"Image 2 of the call (from 0): {DAMAGED}"


@pytest.mark.parametrize("format", FORMATS)
def test_bytes_after_the_picture_are_ignored(format):
    np.testing.assert_array_equal(decoded(saved(format) + b"\0\0"), by_pillow(saved(format)))


def test_bmp_may_start_with_its_top_row():
    file = patched(saved("BMP"), 22, struct.pack("<i", -21))
    np.testing.assert_array_equal(decoded(file), PIXELS[::-1, :, :3])


@pytest.mark.parametrize("format", ["GIF", "WEBP", "PNG"])
def test_an_animation_is_its_first_frame(format):
    file = saved(format, save_all=True, append_images=[PICTURE.rotate(30), PICTURE.rotate(60)])
    np.testing.assert_array_equal(decoded(file), by_pillow(file))


@pytest.mark.parametrize("format", ["GIF", "WEBP"])
def test_later_frames_are_never_read(format):
    file = saved(format, save_all=True, append_images=[PICTURE.rotate(30)])
    np.testing.assert_array_equal(decoded(file[:-40]), by_pillow(file))


def test_a_gif_frame_keeps_its_place_on_a_larger_screen():
    small = saved("GIF")
    frame = small.index(b",\0\0\0\0\x1e\0\x15\0")
    file = patched(patched(small, 6, struct.pack("<HH", 40, 30)), frame + 1, struct.pack("<HH", 4, 2))
    assert decoded(file).shape == by_pillow(file).shape == (30, 40, 3)
    np.testing.assert_array_equal(decoded(file)[2:23, 4:34], by_pillow(small))


@pytest.mark.parametrize("order", "<>")
@pytest.mark.parametrize("orientation", range(1, 9))
def test_exif_orientation_is_applied(orientation, order):
    for kind in (3, 4):
        file = with_exif(tiff(orientation, order, kind))
        assert decoded(file).shape == ((30, 21, 3) if orientation >= 5 else (21, 30, 3))
        np.testing.assert_array_equal(decoded(file), by_pillow(file))


@pytest.mark.parametrize(
    "before",
    [
        segment(0xE0, b"JFIF\0\1\1\0\0\1\0\1\0\0"),
        segment(0xE1, b"http://ns.adobe.com/xap/1.0/\0<x/>"),
        segment(0xE5, bytes(65000)) * 3,
        segment(0xFE, segment(0xE1, b"Exif\0\0" + tiff(3))),
        segment(0xFE, b"") + b"\xff\xff\xff",
        segment(0xFE, b"") + b"stray",
    ],
    ids=["jfif", "xmp", "large", "decoy", "fill", "stray"],
)
def test_exif_is_found_behind_other_segments(before):
    np.testing.assert_array_equal(decoded(with_exif(tiff(6), before)), np.rot90(by_pillow(saved("JPEG")), -1))


@pytest.mark.parametrize(
    "data",
    [b"", b"II", tiff(0), tiff(9), tiff(6)[:30], tiff(6, make_at=999), b"XX" + tiff(6)[2:], b"II*\0\xff\xff\xff\xff"],
)
def test_damaged_exif_is_ignored(data):
    np.testing.assert_array_equal(decoded(with_exif(data)), by_pillow(saved("JPEG")))


@settings(max_examples=200)
@given(st.sampled_from("<>"), st.integers(0, 43), st.integers(0, 12) | st.integers(0, 255), st.integers(20, 60))
def test_the_graph_and_the_labels_agree_on_any_damaged_exif(order, at, value, length):
    file = with_exif(patched(tiff(6, order), at, bytes([value]))[:length])
    np.testing.assert_array_equal(decoded(file), np.asarray(images.open_upright(file)))


def test_it_runs_in_a_dataset():
    files = [saved(format) for format in FORMATS] + [with_exif(tiff(8))]
    for file, pixels in zip(files, tf.data.Dataset.from_tensor_slices(files).map(decode_image), strict=True):
        np.testing.assert_array_equal(pixels, by_pillow(file))


def test_an_empty_file_is_refused():
    assert refusal(b"") == "The image file is empty."


@pytest.mark.parametrize("file", [b"x", b"<html>Not found</html>", b"RIFF\0\0\0\0WAVEfmt ", saved("TIFF")])
def test_other_files_are_refused(file):
    assert refusal(file) == "The file is not a JPEG, PNG, BMP, GIF or WebP image."


def test_a_bmp_that_tensorflow_would_misread_is_refused():
    assert "Save this one as PNG" in refusal(saved("BMP", PICTURE.convert("1")))
    assert "Save this one as PNG" in refusal(patched(saved("BMP", PICTURE.convert("P")), 30, b"\1"))


@pytest.mark.parametrize("format", FORMATS)
def test_a_file_cut_short_is_refused(format):
    file = saved(format)
    assert refusal(file[: len(file) * 2 // 3]) == DAMAGED
    for length in range(1, 60):
        assert refusal(file[:length]).startswith(("The image", "The file", "Only uncompressed"))


def claiming(kind, width, height):
    """A small file whose header claims this size. Decoding it would fail with another message."""
    if kind == "JPEG":
        return patched(saved(kind), saved(kind).index(b"\xff\xc0") + 5, struct.pack(">HH", height, width))
    if kind == "PNG":
        file = patched(saved(kind), 16, struct.pack(">II", width, height))
        return patched(file, 29, struct.pack(">I", zlib.crc32(file[12:29])))
    canvas = (width - 1).to_bytes(3, "little") + (height - 1).to_bytes(3, "little")
    file, at, size = {
        "BMP": (saved("BMP"), 18, struct.pack("<ii", width, -height)),
        "GIF screen": (saved("GIF"), 6, struct.pack("<HH", width, height)),
        "GIF frame": (saved("GIF"), saved("GIF").index(b",\0\0\0\0\x1e") + 5, struct.pack("<HH", width, height)),
        "lossy": (saved("WEBP"), 26, struct.pack("<HH", width, height)),
        "lossless": (saved("WEBP", lossless=True), 21, struct.pack("<I", (width - 1) | (height - 1) << 14)),
        "animated": (saved("WEBP", save_all=True, append_images=[PICTURE.rotate(30)]), 24, canvas),
    }[kind]
    return patched(file, at, size)


@pytest.mark.parametrize("kind", ["JPEG", "PNG", "BMP", "GIF screen", "GIF frame", "lossy", "lossless", "animated"])
def test_too_many_pixels_are_refused_from_the_header(kind):
    expected = "The image is 8001 x 8000 pixels. It must have from 1 to 64,000,000 in all (input.max_pixels)."
    assert refusal(claiming(kind, 8001, 8000)) == expected


def test_the_limit_itself_passes_the_size_check():
    assert refusal(claiming("BMP", 8000, 8000)) == DAMAGED


def test_a_size_too_large_for_an_integer_is_refused():
    assert "4294967295 x 4294967295" in refusal(claiming("PNG", 2**32 - 1, 2**32 - 1))


def test_the_reason_is_found_in_a_servers_text():
    text = "{{function_node f}} assertion failed: [The image file is empty.]\n\t [[{{node Assert}}]]"
    assert reason(text) == "The image file is empty."
    assert reason("{{function_node f}} Out of memory\n\t [[{{node conv}}]]") == "Out of memory"
    assert reason("Op type not registered 'DecodeWebP'") == "Op type not registered 'DecodeWebP'"
