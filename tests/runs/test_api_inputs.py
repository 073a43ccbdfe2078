"""What `detect` takes and how it refuses, on toy backends."""

import io
from contextlib import suppress

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra import numpy as arrays
from PIL import Image

import tfdet
from tests.videos import ImageSquares, VideoSquares, picture, write_video

BOTH = pytest.mark.parametrize("backend", [ImageSquares, VideoSquares])
PIXELS = picture(3)


def png(pixels=PIXELS):
    Image.fromarray(pixels).save(file := io.BytesIO(), "PNG")
    return file


class TorchLike:
    def __init__(self, array):
        self.array, self.shape, self.ndim = array, array.shape, array.ndim
        self.detach = self.cpu = lambda: self

    def permute(self, *axes):
        return TorchLike(self.array.transpose(axes))

    def __array__(self, dtype=None, copy=None):
        return self.array


def lefts(images):
    return [found.boxes[0, 0] for found in tfdet.Detector(ImageSquares()).detect(images)]


def test_files_buffers_and_arrays_are_one_image_each(tmp_path):
    content = png().getvalue()
    (tmp_path / "a.png").write_bytes(content)
    with open(tmp_path / "a.png", "rb") as file:
        others = [PIXELS.astype(np.float32), PIXELS.astype(int), TorchLike(PIXELS.transpose(2, 0, 1))]
        for image in (file, png(), bytearray(content), memoryview(content), *others):
            assert lefts(image) == [6] and lefts([image, image]) == [6, 6]
    assert lefts(np.array([str(tmp_path / "a.png")] * 2)) == [6, 6]


def test_tensorflows_tensors():
    import tensorflow as tf

    content = png().getvalue()
    for one in (tf.constant(PIXELS), tf.constant(content)):
        assert lefts(one) == [6]
        assert lefts(tf.stack([one, one])) == lefts(tf.data.Dataset.from_tensors(one).repeat(2)) == [6, 6]
    assert lefts(tf.Variable(PIXELS)) == [6]
    with pytest.raises(tfdet.Error):
        tf.function(lefts, autograph=False)(tf.constant(PIXELS))


@BOTH
def test_the_bad_image_of_a_batch_is_named(backend, tmp_path):
    detector, green = tfdet.Detector(backend()), Image.new("RGB", (96, 64), "lime")
    for bad, message in [(b"words", "the image is not"), (green, "Green"), (tmp_path / "no.jpg", ".*no.jpg")]:
        with pytest.raises(tfdet.Error, match=rf"^Image 2 \(from 0\): {message}"):
            detector.detect(iter([PIXELS, PIXELS, bad]))
        with pytest.raises(tfdet.Error, match=f"^{message}"):
            detector.detect([bad])
    with pytest.raises(tfdet.Error, match=r"^Frame 1 \(from 0\)"):
        detector.stream().detect([PIXELS, b"words"])


@pytest.mark.parametrize("suffix", ["mp4", "mkv", "avi"])
def test_a_video_is_pointed_to_detect_video(tmp_path, suffix):
    path = write_video(tmp_path / f"a.{suffix}")
    for video in (path, [str(path)], path.read_bytes(), tmp_path):
        with pytest.raises(tfdet.Error, match="`detect_video`"):
            lefts(video)


ANYTHING = st.recursive(
    st.none()
    | st.floats()
    | st.text()
    | st.binary()
    | st.builds(object)
    | st.builds(io.StringIO)
    | st.builds(lambda: (1 / 0 for _ in "a"))
    | arrays.arrays(arrays.scalar_dtypes(), arrays.array_shapes(min_dims=0, max_dims=5, min_side=0, max_side=3)),
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(st.integers(), inner, max_size=1),
    max_leaves=3,
)


@given(ANYTHING, ANYTHING)
def test_nothing_but_our_error_is_raised(images, threshold):
    detector = tfdet.Detector(ImageSquares())
    for call in (lambda: detector.detect(images), lambda: detector.detect(PIXELS, threshold)):
        with suppress(tfdet.Error):
            assert all(isinstance(found, tfdet.Detections) for found in call())


def test_ignored_pages_are_said_once(capsys):
    Image.fromarray(PIXELS).save(file := io.BytesIO(), "TIFF", save_all=True, append_images=[Image.new("L", (4, 4))])
    assert lefts([file, file]) == [6, 6]
    assert capsys.readouterr().err.count("It has 2 pages") == 1
