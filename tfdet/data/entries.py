"""What a format's reader hands over: labels as the files state them, before any check or repair."""

from dataclasses import dataclass, field
from enum import Enum, auto
from pathlib import Path

from tfdet.core.records import Box, Clip, Problem
from tfdet.core.video import VideoInfo

Size = tuple[int, int]
Corners = tuple[float, float, float, float]

# The class of a box that is neither object nor background for any class. No real class has an empty name.
EVERY_CLASS = ""


def ignored_region(corners: Corners) -> Box:
    """Such as KITTI's DontCare. It becomes a crowd of each class, once those are known."""
    return Box(EVERY_CLASS, corners, crowd=True)


class Units(Enum):
    """What a box's four corners count."""

    CONTINUOUS = auto()  # pixels from 0, as everywhere in tfdet
    FROM_ONE = auto()  # whole pixels from 1, both ends included
    FROM_ZERO = auto()  # whole pixels from 0, both ends included
    FRACTIONS = auto()  # of the width and height


@dataclass(eq=False, slots=True)
class Video:
    """`home` is the file or folder that it is named after. `clip` is None if its pictures are absent.

    A video file has `info`. Frames in a folder are measured one by one.
    It is `inferred` if its labels call its frames images. Those keep the names of images.
    Its labels are `on_stored_pixels` if they ignore the file's rotation.
    """

    home: Path
    clip: Clip | None = None
    info: VideoInfo | None = None
    inferred: bool = False
    on_stored_pixels: bool = False

    @property
    def size(self) -> Size | None:
        return self.info.picture.size if self.info else None


@dataclass(eq=False, slots=True)
class Entry:
    """One image or frame.

    image    where the image is or, when it is not `present`, where it was expected; `VIDEO/000012` for a video file
    source   the file that holds its labels, which problems name
    size     the width and height that the labels were made for, if they say
    boxes    None if unlabelled; the corners may be in any order, and outside the image
    splits   the splits that hold it, as (folder's name, split's name), each with its place if their order matters
    format   what the user is told that the labels were read as
    settled  its splits are final, and lists and folders' names do not add to them
    upright  its labels are known to allow for the picture's orientation
    labelled_by  the model whose results its labels are
    """

    image: Path
    source: Path
    present: bool = True
    size: Size | None = None
    boxes: list[Box] | None = None
    units: Units = Units.CONTINUOUS
    splits: dict[tuple[str, str], int] = field(default_factory=dict)
    video: Video | None = None
    frame: int | None = None
    format: str = ""
    settled: bool = False
    upright: bool = False
    labelled_by: str = ""

    @property
    def standing(self) -> tuple[bool, bool]:
        """When entries compete for a name, the greater wins: stray copies of images or labels must not matter."""
        return self.boxes is not None, self.present

    def join(self, folder: Path, split: str | None, place: int = 0) -> None:
        if split is not None:
            self.splits.setdefault((folder.name, split), place)

    def add(self, box: Box | None) -> None:
        """None stands for an object that could not be read. An image that has only those is not known to be empty."""
        if box is not None:
            self.boxes = self.boxes or []
            self.boxes.append(box)
        elif not self.boxes:
            self.boxes = None


class Problems(list[Problem]):
    def add(self, file: Path, kind: str, reason: str) -> None:
        self.append(Problem(str(file), kind, reason))
