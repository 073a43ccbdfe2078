"""The three kinds of clip that `predict` takes. Each reports its own faults, and gives the frames that it can."""

import sys
from collections.abc import Callable, Generator
from contextlib import closing
from pathlib import Path
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from tfdet.core.errors import Error
from tfdet.core.images import verify
from tfdet.core.records import Problem
from tfdet.core.video import Header, read_frames, read_header
from tfdet.core.words import count
from tfdet.predict.live import Feed

Report = Callable[[Problem], None]


class Input(NamedTuple):
    name: str
    path: Path


class Shot(NamedTuple):
    """A frame on its way to the detector. `image` is its name in the results."""

    image: str
    number: int
    time: float | None
    picture: Path | NDArray[np.uint8] | None


Shots = Generator[Shot, None, None]


EVERY_FRAME = range(sys.maxsize)


def only(frames: range, shots: Shots) -> Shots:
    """Where one of those frames is missing, as a camera's often are, the next takes its place."""
    due = frames.start
    with closing(shots):
        for shot in shots:
            if due <= shot.number < frames.stop:
                yield shot
                due = shot.number + frames.step
            if max(due, shot.number) >= frames.stop:
                return


class NotAClip(Error):
    """A folder's images differ in size, so they are no video's frames. `images` are the readable ones."""

    def __init__(self, message: str, images: list[Input]) -> None:
        super().__init__(message)
        self.images = images


class VideoFile:
    def __init__(self, name: str, path: Path) -> None:
        self.name, self.path = name, path

    def begin(self, report: Report) -> Header:
        return read_header(self.path)

    def shots(self, report: Report) -> Shots:
        try:
            for number, frame in enumerate(read_frames(self.path)):
                yield Shot(_frame_name(self.name, number), number, frame.time, frame.pixels)
        except Error as error:
            report(Problem(self.name, "bad-video", str(error)))


class FrameFolder:
    def __init__(self, name: str, files: list[Input]) -> None:
        self.name, self._files = name, files
        self._readable: dict[int, Input] = {}

    def begin(self, report: Report) -> Header:
        """A bad frame is left out, and the others keep their numbers."""
        examples: dict[tuple[int, int], Path] = {}
        for number, file in enumerate(self._files):
            try:
                examples.setdefault(verify(file.path).size, file.path)
                self._readable[number] = file
            except Error as error:
                report(Problem(file.name, "bad-image", str(error)))
        if len(examples) > 1:
            first, second, *_ = (f"{path} is {width}x{height}" for (width, height), path in examples.items())
            message = f"{first} and {second}, so their folder is not a clip. Each image is taken alone."
            raise NotAClip(message, list(self._readable.values()))
        return Header(len(self._readable))

    def shots(self, report: Report) -> Shots:
        return (Shot(file.name, number, None, file.path) for number, file in self._readable.items())


class LiveStream:
    def __init__(self, source: str, reconnect: float | None) -> None:
        self.feed = Feed(source, reconnect)
        self.name = self.feed.name

    def begin(self, report: Report) -> Header:
        return Header(None)

    def shots(self, report: Report) -> Shots:
        try:
            for number, frame in self.feed:
                yield Shot(_frame_name(self.name, number), number, frame.time, frame.pixels)
        except Error as error:
            report(Problem(self.name, "bad-video", str(error)))

    def remarks(self) -> list[Problem]:
        """What was missed, though the stream went on."""
        late = f"Dropped {count(self.feed.dropped, 'frame')} of {self.name} that came while the model was busy."
        broken = f"Reconnected to {self.name} {count(self.feed.reconnections, 'time')}."
        remarks = {"late-frames": late * bool(self.feed.dropped), "reconnected": broken * bool(self.feed.reconnections)}
        return [Problem(self.name, kind, reason) for kind, reason in remarks.items() if reason]


Clip = VideoFile | FrameFolder | LiveStream


def _frame_name(video: str, number: int) -> str:
    return f"{video}/{number:06d}"
