"""Deep, transparent, many-paged and unsupported files."""

import io
import struct

import imagecodecs
import numpy as np
import pillow_heif
import pytest
import tifffile
from PIL import Image

from tfdet import Error
from tfdet.core import images

RANDOM = np.random.default_rng(0)
PIXELS = RANDOM.integers(0, 256, (24, 32, 5), np.uint8)
RGB = PIXELS[..., :3]


def saved(format, pixels=RGB, **options):
    Image.fromarray(pixels).save(file := io.BytesIO(), format, **options)
    return file.getvalue()


def tiff(pixels, **options):
    tifffile.imwrite(file := io.BytesIO(), pixels, **options)
    return file.getvalue()


def seen(file):
    """The pixels, which must be the same after encoding."""
    pixels = np.asarray(images.open_upright(file))
    np.testing.assert_array_equal(images.open_upright(images.encode(file)[0]), pixels)
    return pixels


@pytest.fixture
def remarks(tmp_path):
    """Those of `verify`, which must be those of `encode` and `remarks_on`."""

    def of(file):
        (tmp_path / "a").write_bytes(file)
        images.encode(file, on_remark=(said := []).append)
        assert tuple(said) == images.verify(tmp_path / "a").remarks == images.remarks_on(tmp_path / "a")
        return dict(said)

    return of


@pytest.mark.parametrize("suffix", ["ppm", "tga", "pcx", "sgi", "jp2", "qoi", "dds", "dib", "apng"])
def test_what_pillow_decodes_is_found_and_read(tmp_path, suffix):
    Image.fromarray(RGB).save(tmp_path / f"a.{suffix}")
    (path,) = images.find_images(tmp_path)
    assert images.verify(path).size == (32, 24)
    np.testing.assert_array_equal(seen(path), RGB)


def test_a_turned_heic_photo_is_upright(tmp_path):
    stored, exif = np.zeros((64, 128, 3), np.uint8), Image.Exif()
    stored[:, :32], exif[0x112] = 255, 6
    pillow_heif.from_bytes("RGB", (128, 64), stored.tobytes()).save(tmp_path / "IMG_1.HEIC", exif=exif.tobytes())
    (path,) = images.find_images(tmp_path)
    assert images.verify(path).size == (64, 128)
    np.testing.assert_array_equal(seen(path) > 128, np.rot90(stored, -1) > 128)


def deep_files(pixels):
    yield imagecodecs.png_encode(pixels)
    yield imagecodecs.jpeg2k_encode(pixels, reversible=True)
    yield b"P%d 3 1 65535\n" % (6 if pixels.ndim == 3 else 5) + pixels.astype(">u2").tobytes()
    photometric = "rgb" if pixels.ndim == 3 else "minisblack"
    for options in ({}, {"compression": "lzw"}, {"byteorder": ">"}, {"bigtiff": True}):
        yield tiff(pixels, photometric=photometric, **options)
    if pixels.ndim == 3:
        yield tiff(np.moveaxis(pixels, 2, 0), photometric="minisblack", planarconfig="separate")


@pytest.mark.parametrize("colour", [False, True])
@pytest.mark.parametrize(
    ("values", "expected"),
    [
        ([1200, 1600, 3200], [0, 51, 255]),
        ([29000, 29051, 29255], [0, 51, 255]),
        ([0, 5461, 16383], [0, 85, 255]),
        ([0, 5461, 16384], [0, 21, 64]),
        ([10 * 257, 99 * 257, 200 * 257], [10, 99, 200]),
        ([65535] * 3, [255] * 3),
    ],
)
def test_a_narrow_16_bit_range_is_stretched_and_said(values, expected, colour, remarks):
    pixels = np.array([values], np.uint16)
    pixels = np.dstack([pixels] * 3) if colour else pixels
    for file in deep_files(pixels):
        assert seen(file)[0].T.tolist() == [expected] * 3
        # The model's setting decides, so the graph must get all 16 bits.
        np.testing.assert_array_equal(imagecodecs.png_decode(images.encode(file)[0]), pixels)
        said = remarks(file)
        assert f"{values[0]} to {values[2]}" in said["narrow-range"] if expected[0::2] == [0, 255] else not said


def test_values_outside_16_bits_are_said(remarks):
    assert "from -1000 to 400" in remarks(tiff(np.int16([[-1000, 0, 400]])))["clipped-values"]


def test_transparency_is_laid_on_white():
    rgba = np.uint8([[[0, 0, 0, 0], [0, 100, 255, 51], [9, 9, 9, 255]]])
    expected = [[[255] * 3, [204, 224, 255], [9] * 3]]
    files = [saved(format, rgba, lossless=True) for format in ("PNG", "WEBP", "TIFF", "TGA")]
    for image in (*files, rgba, rgba.astype(np.uint16) * 257, Image.fromarray(rgba)):
        assert seen(images.encode(image)[0]).tolist() == expected
    for format in ("PNG", "GIF"):
        assert seen(saved(format, np.uint8([[0, 9]]), transparency=0))[0, :, 0].tolist() == [255, 9]


@pytest.mark.parametrize(("format", "kind"), [("TIFF", "page"), ("GIF", "frame"), ("PNG", "frame"), ("WEBP", "frame")])
def test_ignored_pages_and_frames_are_said(format, kind, remarks):
    others = [Image.fromarray(RGB // 2), Image.fromarray(RGB // 3)]
    file = saved(format, save_all=True, append_images=others, lossless=True)
    assert f"3 {kind}s, and only the first is used: 2 ignored" in remarks(file)[f"ignored-{kind}s"]
    np.testing.assert_array_equal(seen(file), seen(saved(format, lossless=True)))
    assert not remarks(saved(format))


def test_overviews_and_a_phones_extra_pictures_are_not_pages(remarks):
    with tifffile.TiffWriter(file := io.BytesIO()) as writer:
        writer.write(RGB)
        writer.write(RGB[::2, ::2], subfiletype=1)
    assert not remarks(file.getvalue())
    assert not remarks(saved("MPO", save_all=True, append_images=[Image.fromarray(RGB)]))


@pytest.mark.parametrize(
    ("bands", "options"),
    [
        (2, {"photometric": "minisblack"}),
        (3, {"photometric": "minisblack"}),
        (5, {"photometric": "minisblack", "compression": "lzw"}),
        (4, {"photometric": "rgb", "extrasamples": [0]}),
        (4, {"photometric": "rgb", "extrasamples": [2], "extratags": [(34735, "H", 4, (1, 1, 0, 0))]}),
    ],
)
def test_the_first_bands_are_used_and_the_rest_are_said(bands, options, remarks):
    file = tiff(PIXELS[..., :bands], planarconfig="contig", **options)
    np.testing.assert_array_equal(seen(file), RGB if bands > 2 else RGB[..., [0, 0, 0]])
    assert not remarks(file) if bands == 3 else f"{bands} bands" in remarks(file)["ignored-bands"]


@pytest.mark.parametrize("mode", ["1", "L", "P", "CMYK", "YCbCr", "LAB"])
@pytest.mark.parametrize("compression", [None, "tiff_lzw", "packbits"])
def test_other_tiff_files_are_as_pillow_shows_them(mode, compression):
    Image.fromarray(RGB).convert(mode).save(file := io.BytesIO(), "TIFF", compression=compression)
    np.testing.assert_array_equal(seen(file.getvalue()), Image.open(file).convert("RGB"))


@pytest.mark.parametrize("options", [{}, {"progressive": True}, {"restart_marker_blocks": 1}])
def test_a_jpeg_may_lack_its_end_marker_but_no_pixels(tmp_path, options):
    whole = saved("JPEG", **options)
    for length in (-1, -2):
        (tmp_path / "a.jpg").write_bytes(whole[:length])
        assert images.verify(tmp_path / "a.jpg").size == (32, 24)
        np.testing.assert_array_equal(seen(whole[:length]), seen(whole))
    restart = whole.rfind(b"\xff\xd1")
    for length in (
        -8,
        -40,
        len(whole) * 3 // 4,
        whole.find(b"\xff\xda") + 30,
        *([restart, restart + 2] if restart > 0 else []),
    ):
        with pytest.raises(Error, match="cannot be read"):
            images.encode(whole[:length])
    np.testing.assert_array_equal(seen(whole + b"a trailer \xff\xda"), seen(whole))


@pytest.mark.parametrize(
    ("name", "content", "what"),
    [
        ("a.dcm", bytes(128) + b"DICM" + bytes(40), "a DICOM file"),
        ("IM0001", bytes(128) + b"DICM" + bytes(40), "a DICOM file"),
        ("a.nii.gz", b"\x1f\x8b" + bytes(40), "a NIfTI volume"),
        ("a.nii", struct.pack("<i", 348) + bytes(340) + b"n+1\0", "a NIfTI volume"),
        ("a.NEF", tiff(RGB), "a camera raw file"),
        ("a.svs", tiff(RGB), "a whole-slide image"),
        ("a.pdf", saved("PDF"), "a PDF document"),
        ("a.eps", saved("EPS"), "a vector drawing"),
        ("a.svg", b"<svg/>", "an SVG drawing"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_unsupported_formats_are_refused_by_name(tmp_path, name, content, what, capsys):
    (path := tmp_path / name).write_bytes(content)
    with pytest.raises(Error, match=f"{name} is {what}, .* Convert it") as caught:
        images.verify(path)
    assert images.why_unsupported(path) == str(caught.value)
    assert images.find_images(tmp_path) == [] and what in capsys.readouterr().err


def test_an_unsupported_format_is_known_without_a_name():
    dng = tiff(RGB, extratags=[(50706, "B", 4, (1, 4, 0, 0))])
    for file, what in [(dng, "camera raw"), (saved("PDF"), "PDF"), (b'<?xml version="1.0"?>\n<svg/>', "SVG")]:
        with pytest.raises(Error, match=what):
            images.encode(file)


@pytest.mark.parametrize("compression", [None, "lzw", "zlib", "packbits"])
def test_a_tiff_that_is_cut_short_is_refused(compression):
    file = tiff(RGB, compression=compression)
    for length in (4, 9, 60, len(file) // 2, len(file) - 9):
        with pytest.raises(Error, match="the image cannot be read"):
            images.encode(file[:length])
