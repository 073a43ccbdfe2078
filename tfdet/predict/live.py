"""Cameras, pipes and stream addresses, whose frames come whether or not the detector is ready for them."""

import os
import re
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import TYPE_CHECKING

from tfdet.core import stopping
from tfdet.core.addresses import SCHEME, public_name
from tfdet.core.console import say, warn
from tfdet.core.errors import Error
from tfdet.core.video import Frame

if TYPE_CHECKING:
    from av import VideoFrame
    from av.container import InputContainer

    from tfdet.core.decoding import Decoder

# Seconds without a picture after which a source is given up.
PATIENCE = 20.0
# Seconds for which one that has broken off is tried again, and between the tries.
RECONNECT, RETRY = 30.0, 1.0

_CAMERA = re.compile(r"(avfoundation|dshow):(.+)")
# AVFoundation opens a camera only at a rate that it lists, and few list FFmpeg's default, the last of these.
_MAC_RATES = ("30", "25", "24", "15", "60", "ntsc")
# How far short of its stated duration a whole recording may end, in seconds.
_SLACK = 0.5
_POLL = 0.1


def is_live(argument: str) -> bool:
    if os.path.exists(argument):
        return _is_pipe(argument) or Path(argument).is_char_device()
    return bool(SCHEME.match(argument) or _CAMERA.match(argument))


class Feed:
    """A thread decodes every frame, and iterating gives the newest with its number. The ones between are `dropped`.

    The frames end with a recording or a pipe, or at Ctrl-C. A camera that breaks off is tried again for `reconnect`
    seconds, and its numbers and times then go on. After any other end, `Error` follows the frames.
    """

    def __init__(self, source: str, reconnect: float | None = None) -> None:
        self._source, self.name = source, public_name(source)
        self._reconnect = RECONNECT if reconnect is None else reconnect
        self.dropped = self.reconnections = 0
        self._offered, self._seconds, self._offered_at = 0, 0.0, 0.0
        self._may_return = False
        self._changed = threading.Condition()
        self._newest: tuple[int, VideoFrame, float] | None = None
        self._failure: Exception | None = None
        self._stopped = False

    def __iter__(self) -> Iterator[tuple[int, Frame]]:
        from tfdet.core.decoding import Upright

        reader = threading.Thread(target=self._read, daemon=True)
        reader.start()
        upright, previous = None, -1
        try:
            with stopping.deferred() as asked_to_stop:
                while newest := self._take(reader, asked_to_stop):
                    number, frame, seconds = newest
                    self.dropped, previous = self.dropped + number - previous - 1, number
                    upright = upright or Upright(frame, self.name)
                    yield number, Frame(upright(frame), seconds)
        finally:
            self._stopped = True
            reader.join(10 * _POLL)  # Not for ever: a read from a silent source cannot be interrupted.
        if self._failure is not None:
            raise self._failure
        if upright is None:
            raise Error(f"{self.name} gave no frames.")

    def _take(
        self, reader: threading.Thread, asked_to_stop: Callable[[], bool]
    ) -> "tuple[int, VideoFrame, float] | None":
        with self._changed:
            while self._newest is None and reader.is_alive() and not asked_to_stop():
                self._changed.wait(_POLL)
            newest, self._newest = self._newest, None
        return None if asked_to_stop() else newest

    def _read(self) -> None:
        try:
            self._read_and_reconnect()
        except Exception as error:  # It is raised again in the thread that iterates.
            if not self._stopped:
                self._failure = error

    def _read_and_reconnect(self) -> None:
        while not self._stopped:
            before = self._offered
            try:
                with _opened(self._source) as decoder:
                    self._offer_frames(decoder)
                return
            except Error as error:
                if self._stopped or not (self._may_return and self._reconnect):
                    raise
                if self._offered > before:
                    first, deadline = error, time.monotonic() + self._reconnect
                    warn(f"{error} Trying again.")
                elif time.monotonic() >= deadline:
                    raise Error(f"{first} It did not come back in {self._reconnect:g} seconds.") from None
            time.sleep(RETRY)

    def _offer_frames(self, decoder: "Decoder") -> None:
        # A recording, or a stream that comes in segments, would rush by. Anything else sets its own pace.
        paced = decoder.container.duration or _is_segmented(decoder)
        start, earlier = time.monotonic(), 0.0
        for number, (frame, seconds) in enumerate(decoder.timed(decoder)):
            if not number:
                # A recording would only begin again.
                self._may_return = not (_is_pipe(self._source) or _is_recording(decoder))
                if self._offered:
                    earlier = self._seconds + time.monotonic() - self._offered_at
                    self.reconnections += 1
                    say(f"{self.name} is back.")
            while paced and not self._stopped and (early := start + seconds - time.monotonic()) > 0:
                time.sleep(min(early, _POLL))
            if self._stopped:
                return
            self._seconds, self._offered_at = earlier + seconds, time.monotonic()
            with self._changed:
                self._newest = self._offered, frame, self._seconds
                self._changed.notify()
            self._offered += 1
        if decoder.failure:
            raise Error(f"{self.name} broke off: {decoder.failure}.")
        if not (_is_pipe(self._source) or _is_complete(decoder)):
            raise Error(f"{self.name} broke off: the other end closed the stream.")


@contextmanager
def _opened(source: str) -> Iterator["Decoder"]:
    import av

    from tfdet.core.decoding import Decoder, why

    place, format = source, None
    if os.path.exists(source):
        place, format = (source, "v4l2") if Path(source).is_char_device() else (f"file:{source}", None)
    elif camera := _CAMERA.match(source):
        format, place = camera.groups()
    name = public_name(source)
    if format is not None and not any(format in names.split(",") for names in av.formats_available):
        raise Error(f"{name} cannot be opened: PyAV has no {format} cameras on this system.")
    # FFmpeg's exceptions hold the whole address, so they are kept out of tracebacks.
    try:
        container = _open(place, format)
    except av.FFmpegError as error:
        raise Error(f"{name} cannot be opened: {why(error)}.") from None
    try:
        with container:
            yield Decoder(container, name, PATIENCE)
    except av.FFmpegError as error:
        raise Error(f"{name} broke off: {why(error)}.") from None


def _open(place: str, format: str | None) -> "InputContainer":
    import av

    def open_with(**more: str) -> "InputContainer":
        # Making up missing timestamps would mean waiting for later frames.
        options = {"fflags": "-genpts", "rtsp_flags": "prefer_tcp", **more}
        return av.open(place, "r", format, container_options=options, metadata_errors="replace", timeout=PATIENCE)

    if format != "avfoundation":
        return open_with()
    for rate in _MAC_RATES[:-1]:
        with suppress(av.FFmpegError):
            return open_with(framerate=rate)
    return open_with(framerate=_MAC_RATES[-1])


def _is_pipe(source: str) -> bool:
    return os.path.exists(source) and Path(source).is_fifo()


def _is_segmented(decoder: "Decoder") -> bool:
    return decoder.container.format.name in ("hls", "dash")


def _has_size(decoder: "Decoder") -> bool:
    return bool(decoder.container.size) and not _is_segmented(decoder)


def _is_recording(decoder: "Decoder") -> bool:
    """Whether the source states a size or a duration. A camera states neither."""
    # A camera's MP4 lists no frames, and its duration is that of the fragments that had come when it was opened.
    is_open_ended = "mp4" in decoder.container.format.name and not decoder.stream.frames
    return _has_size(decoder) or (bool(decoder.container.duration) and not is_open_ended)


def _is_complete(decoder: "Decoder") -> bool:
    if _has_size(decoder):
        return not decoder.cut
    return _is_recording(decoder) and decoder.reached >= (decoder.container.duration or 0) / 1e6 - _SLACK
