"""Drawn videos, as H.264 in MP4, which browsers and phones play."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from fractions import Fraction
from pathlib import Path

import av
import numpy as np
from av.video.reformatter import ColorPrimaries, ColorRange, Colorspace, ColorTrc, VideoReformatter
from PIL import Image

from tfdet.core.decoding import USUAL_RATE, why
from tfdet.core.drawings import PREDICT_MARK
from tfdet.core.errors import Error
from tfdet.core.files import replacing

_TICK = Fraction(1, 90_000)


@contextmanager
def writing_video(path: Path, pixel_aspect: Fraction) -> Iterator[Callable[[Image.Image, float], None]]:
    """A function that adds an RGB picture, to be shown at a time in seconds. Give it at least one, all of one size.

    If the encoder fails, the `Error` comes when the block ends, so that the work around it is not cut short.
    """
    try:
        with (
            replacing(path) as temporary,
            av.open(f"file:{temporary}", "w", "mp4", container_options={"movflags": "faststart"}) as container,
        ):
            container.metadata["comment"] = PREDICT_MARK
            encoder = _Encoder(container, pixel_aspect)
            yield encoder.add
            encoder.finish()
    except av.FFmpegError as error:
        raise Error(f"{path} cannot be written: {why(error)}.") from error


class _Encoder:
    def __init__(self, container: av.container.OutputContainer, pixel_aspect: Fraction) -> None:
        self._container = container
        self._stream = container.add_stream("h264", USUAL_RATE, {"preset": "veryfast", "crf": "20"})
        codec = self._stream.codec_context
        codec.pix_fmt, codec.time_base, codec.sample_aspect_ratio = "yuv420p", _TICK, pixel_aspect
        codec.colorspace, codec.color_range = Colorspace.ITU709, ColorRange.MPEG
        codec.color_primaries, codec.color_trc = ColorPrimaries.BT709, ColorTrc.BT709
        self._reformatter = VideoReformatter()
        self._stamp = -1
        self._failure: av.FFmpegError | None = None

    def add(self, picture: Image.Image, time: float) -> None:
        if self._failure is None:
            try:
                self._container.mux(self._stream.encode(self._frame(picture, time)))
            except av.FFmpegError as error:
                self._failure = error

    def finish(self) -> None:
        if self._failure is not None:
            raise self._failure
        self._container.mux(self._stream.encode(None))

    def _frame(self, picture: Image.Image, time: float) -> av.VideoFrame:
        # Colour is stored for squares of four pixels, so an odd side gets its last row or column again.
        pixels = np.pad(np.asarray(picture), ((0, picture.height % 2), (0, picture.width % 2), (0, 0)), "edge")
        if self._stamp < 0:
            self._stream.height, self._stream.width = pixels.shape[:2]
        frame = self._reformatter.reformat(
            av.VideoFrame.from_ndarray(pixels),
            format="yuv420p",
            dst_colorspace=Colorspace.ITU709,
            dst_color_range=ColorRange.MPEG,
        )
        self._stamp = max(self._stamp + 1, round(time / _TICK))
        frame.pts, frame.time_base = self._stamp, _TICK
        return frame
