import io
from contextlib import suppress

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

from tfdet import Error
from tfdet.core import images

PIXELS = np.random.default_rng(0).integers(0, 256, (6, 8, 3), np.uint8)
UPRIGHT = {
    1: lambda a: a,
    2: np.fliplr,
    3: lambda a: np.rot90(a, 2),
    4: np.flipud,
    5: lambda a: a.swapaxes(0, 1),
    6: lambda a: np.rot90(a, -1),
    7: lambda a: np.rot90(a, 2).swapaxes(0, 1),
    8: np.rot90,
}


def saved(format, pixels=PIXELS, mode=None, orientation=None, **options):
    if orientation:
        options["exif"] = Image.Exif()
        options["exif"][0x0112] = orientation
    file = io.BytesIO()
    Image.fromarray(pixels).convert(mode).save(file, format, **options)
    return file.getvalue()


def stored(file):
    return np.asarray(Image.open(io.BytesIO(file)))


@pytest.mark.parametrize("format", ["JPEG", "PNG", "BMP", "GIF", "WEBP"])
def test_ordinary_files_pass_untouched_whatever_their_name(tmp_path, format):
    file = saved(format)
    (tmp_path / "a.jpg").write_bytes(file)
    assert images.encode(file) == images.encode(tmp_path / "a.jpg") == (file, (8, 6))
    assert images.verify(tmp_path / "a.jpg") == ((8, 6), (8, 6), 1, format, ())


@pytest.mark.parametrize("orientation", UPRIGHT)
@pytest.mark.parametrize("format", ["JPEG", "PNG", "TIFF", "WEBP"])
def test_orientation(tmp_path, format, orientation):
    file = saved(format, orientation=orientation, lossless=True)
    (tmp_path / "a").write_bytes(file)
    expected = UPRIGHT[orientation](stored(file) if format == "JPEG" else PIXELS)
    size = expected.shape[1::-1]
    assert images.probe(file) == (size, (8, 6), orientation, format, ())
    np.testing.assert_array_equal(images.open_upright(tmp_path / "a"), expected)
    np.testing.assert_array_equal(stored(images.encode(Image.open(io.BytesIO(file)))[0]), expected)
    encoded, encoded_size = images.encode(file)
    assert encoded_size == size
    if format == "JPEG":
        assert encoded == file
    else:
        assert images.probe(encoded).orientation == 1
        np.testing.assert_array_equal(stored(encoded), expected)


@pytest.mark.parametrize("orientation", [1, 6])
def test_a_grey_tiff_file_is_turned_once(tmp_path, orientation):
    (tmp_path / "a.tif").write_bytes(saved("TIFF", PIXELS[..., 0], orientation=orientation))
    upright = np.asarray(images.open_upright(tmp_path / "a.tif"))
    np.testing.assert_array_equal(upright[..., 0], UPRIGHT[orientation](PIXELS[..., 0]))


@pytest.mark.parametrize("width", [5, 8])
def test_a_file_that_need_not_be_compact_is_a_bmp_that_passes_untouched(width):
    pixels = PIXELS[:, :width]
    for image in (pixels, saved("TIFF", pixels)):
        file, size = images.encode(image, compact=False)
        assert (file[:2], size) == (b"BM", (width, 6))
        assert images.encode(file)[0] == file
        np.testing.assert_array_equal(stored(file), pixels)
    assert images.encode(saved("JPEG"), compact=False)[0] == saved("JPEG")


def test_damaged_exif_means_upright():
    assert images.probe(saved("JPEG", exif=b"Exif\0\0nonsense")).orientation == 1
    assert images.probe(saved("JPEG", orientation=9)).orientation == 1


@given(st.integers(0, 700), st.integers(0, 255), st.sampled_from(["RGB", "L", "CMYK"]), st.booleans())
def test_the_quick_check_of_a_jpeg_agrees_with_pillow(tmp_path_factory, at, value, mode, progressive):
    file = bytearray(saved("JPEG", mode=mode, orientation=6, progressive=progressive))
    path = tmp_path_factory.mktemp("jpeg") / "a.jpg"
    path.write_bytes(file)
    assert images.verify(path) == ((6, 8), (8, 6), 6, "JPEG", ())
    file[at % len(file)] = value
    path.write_bytes(file)
    with suppress(Error):
        assert images.verify(path) == images.probe(path)


def test_grey_inputs_become_rgb():
    grey = PIXELS[..., 0]
    for image in (grey, grey[..., None], saved("TIFF", grey), saved("BMP", grey)):
        np.testing.assert_array_equal(stored(images.encode(image)[0]), np.dstack([grey] * 3))


@pytest.mark.parametrize(
    ("image", "message"),
    [
        (PIXELS / 255, "must be uint8"),
        (PIXELS[None], r"not \[1, 6, 8, 3\]"),
        (PIXELS[:0], "no pixels"),
        (b"", "not a JPEG"),
        ("nowhere.jpg", "nowhere.jpg cannot be read"),
        (saved("TIFF", mode="F"), "floating-point"),
        (None, "not NoneType"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_bad_input(image, message):
    with pytest.raises(Error, match=message):
        images.encode(image)


@pytest.mark.parametrize("format", ["JPEG", "PNG", "BMP", "WEBP"])
def test_a_file_cut_short_is_named(tmp_path, format):
    (tmp_path / "cut.jpg").write_bytes(saved(format)[:-30])
    for function in (images.verify, images.open_upright):
        with pytest.raises(Error, match=r"cut\.jpg"):
            function(tmp_path / "cut.jpg")


@pytest.mark.parametrize("side", [15_812, 60_000])
def test_too_many_pixels_are_refused_from_the_header(side):
    file = bytearray(saved("BMP"))
    file[18:26] = side.to_bytes(4, "little") * 2
    with pytest.raises(Error, match="250,000,000 pixels"):
        images.probe(bytes(file))


def test_a_picture_of_250_megapixels_is_within_the_limit():
    file = bytearray(saved("BMP"))
    file[18:26] = (20_000).to_bytes(4, "little") + (12_500).to_bytes(4, "little")
    assert images.probe(bytes(file)).size == (20_000, 12_500)


def test_images_are_found_in_natural_order(tmp_path):
    for name in ("f10.JPG", "f2.png", "._f2.png", ".cache/a.jpg", "notes.txt", "[sub]/a.webp", "__MACOSX/a.jpg"):
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).touch()
    (tmp_path / "[sub]/circle").symlink_to(tmp_path)
    assert images.find_images(tmp_path) == [tmp_path / name for name in ("[sub]/a.webp", "f2.png", "f10.JPG")]
