"""From anything that PyAV has opened, a file or a stream, to upright RGB frames with their times."""

import math
import time
from collections.abc import Iterable, Iterator
from fractions import Fraction
from typing import Any, NamedTuple

import av
import numpy as np
from av.container import InputContainer
from av.video.reformatter import VideoReformatter
from numpy.typing import NDArray

from tfdet.core.errors import Error
from tfdet.core.pixel_limits import USUAL_PIXELS

USUAL_RATE = Fraction(25)
# Seconds between two reads from a camera that has no frame ready.
_RETRY = 0.005
# EXIF's number for each turn, from 1.
_ORIENTATIONS = [(False, 1, 1), (False, -1, 1), (False, -1, -1), (False, 1, -1)]
_ORIENTATIONS += [(True, 1, 1), (True, -1, 1), (True, -1, -1), (True, 1, -1)]


class Decoder:
    """Gives every frame of `container` that can be decoded, and notes what could not be.

    lost     the packets after the first frame that the codec refused
    cut      whether the last packet was incomplete
    failure  why reading stopped early, if it did
    reached  the latest time in any track, in seconds on the container's clock

    Reading stops after `patience` seconds in which the source gave everything but a frame.
    """

    def __init__(self, container: InputContainer, name: str, patience: float = math.inf) -> None:
        stream = container.streams.best("video")
        if not isinstance(stream, av.VideoStream) or stream.disposition & av.stream.Disposition.attached_pic:
            raise Error(f"{name} holds no video, or it is damaged or cut short.")
        if stream.codec_context is None:
            raise Error(f"{name} uses a codec that PyAV cannot decode. Convert it to H.264.")
        if stream.width * stream.height > USUAL_PIXELS:
            raise Error(f"{name} is {stream.width}x{stream.height}, more than {USUAL_PIXELS:,} pixels. Shrink it.")
        self.container, self.stream, self.name = container, stream, name
        self.rate = stream.guessed_rate or stream.average_rate or USUAL_RATE
        self.lost, self.cut, self.reached = 0, False, 0.0
        self._patience, self._deadline = patience, math.inf
        self.failure: str | None = None

    def __iter__(self) -> Iterator[av.VideoFrame]:
        started = False
        for packet in self._packets():
            try:
                frames = self.stream.decode(packet)
            except av.FFmpegError:
                self.lost += started  # A recording may well begin between two key frames.
                continue
            if frames:
                started, self._deadline = True, math.inf
            yield from frames

    def _packets(self) -> Iterator[av.Packet | None]:
        """The video's packets, and then None, which makes the codec give up the frames that it holds back."""
        try:
            for packet in self._demux():
                self._deadline = min(self._deadline, time.monotonic() + self._patience)
                if packet is not None and packet.size:
                    self.cut = packet.is_corrupt
                    if packet.pts is not None and packet.time_base:
                        self.reached = max(
                            self.reached, (packet.pts + (packet.duration or 0)) * float(packet.time_base)
                        )
                    if packet.stream.index == self.stream.index:
                        yield packet
                if time.monotonic() > self._deadline:
                    self.failure = f"no picture arrived for {self._patience:g} seconds"
                    break
        except av.FFmpegError as error:
            self.failure = why(error)
        except IndexError:
            pass  # PyAV raises it at the very end, if a sound or data track began after the file was opened.
        yield None

    def _demux(self) -> Iterator[av.Packet | None]:
        """The packets of every track, and None whenever a camera answers EAGAIN because its next frame is not ready."""
        while True:
            try:
                yield from self.container.demux()
                return
            except BlockingIOError:
                time.sleep(_RETRY)
                yield None

    def timed(self, frames: Iterable[av.VideoFrame]) -> Iterator[tuple[av.VideoFrame, float]]:
        """Each frame with its seconds since the first. Where stamps are missing or go back, time keeps to `rate`."""
        seconds, previous = Fraction(0), None
        # AVI stores no presentation times, and the ones that FFmpeg makes up for it are out of order with B-frames.
        is_avi = self.container.format.name == "avi"
        for number, frame in enumerate(frames):
            stamp = frame.dts if is_avi else frame.best_effort_timestamp
            if stamp is not None and previous is not None and stamp > previous and self.stream.time_base:
                seconds += (stamp - previous) * self.stream.time_base
            elif number:
                seconds += 1 / self.rate
            previous = stamp
            yield frame, float(seconds)


class Turn(NamedTuple):
    """What makes stored pixels upright: swapping the axes, and then a step of 1 or -1 along each.

    `tilt` is the rest of a rotation that is no multiple of 90 degrees. It is not applied.
    """

    swap: bool = False
    across: int = 1
    down: int = 1
    tilt: int = 0

    @property
    def orientation(self) -> int:
        """As EXIF numbers it."""
        return _ORIENTATIONS.index((self.swap, self.across, self.down)) + 1


class Upright:
    """Converts frames to RGB as a player shows them. The first frame sets the turn and the size for all."""

    def __init__(self, first: av.VideoFrame, name: str) -> None:
        self._name = name
        self.stored_size = first.width, first.height
        self._reformatter = VideoReformatter()
        self.turn = _turn(first.side_data.get("DISPLAYMATRIX"))
        self.size = self.stored_size[::-1] if self.turn.swap else self.stored_size

    def __call__(self, frame: av.VideoFrame) -> NDArray[np.uint8]:
        try:
            pixels = self._reformatter.reformat(frame, *self.stored_size, "rgb24", threads=1).to_ndarray()
        except av.FFmpegError as error:
            raise Error(f"{self._name} has colours that cannot be converted to RGB: {why(error)}.") from error
        if self.turn.swap:
            pixels = pixels.swapaxes(0, 1)
        return np.ascontiguousarray(pixels[:: self.turn.down, :: self.turn.across], np.uint8)


def _turn(matrix: Any) -> Turn:
    """A display matrix sends the stored point (x, y) to (a x + c y, b x + d y). The nearest quarter turn is taken."""
    if matrix is None:
        return Turn()
    a, b, _, c, d = np.frombuffer(matrix, np.int32)[:5].tolist()
    swap = abs(b) > abs(a)
    across, down = (c, b) if swap else (a, d)
    tilt = round(math.degrees(math.atan2(*sorted((abs(a), abs(b))))))
    return Turn(swap, -1 if across < 0 else 1, -1 if down < 0 else 1, tilt)


def why(error: av.FFmpegError) -> str:
    """FFmpeg's reason without the address, which may hold a password."""
    return "nothing arrived in time" if isinstance(error, av.ExitError) else str(error.strerror)
