"""Where `predict` puts each result as it comes. No result is kept."""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, ExitStack, contextmanager
from fractions import Fraction
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple, TextIO, TypeVar

from PIL import Image

from tfdet.client.errors import Unreachable
from tfdet.core.console import say, warn
from tfdet.core.detections import Detections, as_record
from tfdet.core.errors import Error
from tfdet.core.files import writing_text
from tfdet.core.images import open_upright
from tfdet.core.outputs import check_output_file, check_output_folder, show
from tfdet.core.records import Problem, Record
from tfdet.core.results import is_written_predictions, writing_results
from tfdet.core.stopping import uninterrupted
from tfdet.core.thresholds import Thresholds
from tfdet.core.words import count
from tfdet.draw.boxes import draw_record, enlarged
from tfdet.draw.folder import Folder
from tfdet.draw.pictures import write_picture
from tfdet.draw.tracks import Overlay
from tfdet.predict.clips import Clip, Input, Shot, VideoFile
from tfdet.predict.counts import Counts, by_class
from tfdet.predict.inputs import remarks
from tfdet.predict.rows import FORMATS, STANDARD_OUTPUT
from tfdet.tracking.mot import is_written_tracks, mot_lines

T = TypeVar("T")

# What ends the command at once, with the results so far kept.
STOPS = (Unreachable, KeyboardInterrupt)
# Frames a second in the drawn video of a folder, whose frames have no times.
_FOLDER_RATE = 25


class Targets(NamedTuple):
    """With none of them, the objects are printed."""

    json: Path | None = None
    draw: Path | None = None
    mot: Path | None = None
    csv: Path | None = None
    jsonl: Path | None = None

    def checked(self, inputs: Sequence[Path]) -> "Targets":
        """The same targets with links followed, unless one would replace what it must not."""
        given = {flag: path for flag, path in self._asdict().items() if path is not None}
        is_own = {"json": is_written_predictions, "mot": is_written_tracks} | {k: v.is_own for k, v in FORMATS.items()}
        files = {
            flag: check_output_file(path, f"--{flag}", is_own[flag], inputs)
            for flag, path in given.items()
            if flag in is_own and not (flag in FORMATS and path == STANDARD_OUTPUT)
        }
        if self.draw is not None:
            check_output_folder(self.draw)
        for flag, file in given.items():
            for other, path in given.items():
                if flag not in ("draw", other) and path.resolve().is_relative_to(file.resolve()):
                    raise Error(f"{file} cannot be both the --{flag} file and where --{other} writes.")
        return self._replace(**files)


@contextmanager
def kept_if_stopped() -> Iterator[ExitStack]:
    """Files on this stack are completed if the command is stopped, and dropped after any other exception."""

    def complete() -> None:
        with uninterrupted():
            files.close()

    with ExitStack() as files:
        try:
            yield files
        except STOPS:
            complete()
            raise
        complete()


class Outputs:
    """A file is begun with its first result, so a command that is stopped before that leaves an older file alone."""

    def __init__(
        self,
        targets: Targets,
        about: Mapping[str, Any],
        classes: Sequence[str],
        thresholds: Thresholds,
        inputs: Iterable[Path],
        files: ExitStack,
        counts: Counts | None,
    ) -> None:
        """`about` are the JSON's keys for the model. Boxes that are linked have `counts`."""
        self.problems: list[Problem] = []
        self._remarks = 0
        self._targets, self._files, self._counts = targets, files, counts
        self._about, self._classes, self._thresholds = about, classes, thresholds
        self._folder = None if targets.draw is None else Folder(targets.draw, inputs)
        self._mot: TextIO | None = None
        self._tally: Counter[str] = Counter()
        self._objects: Counter[str] = Counter()

    @property
    def failures(self) -> int:
        """The number of problems that are more than remarks."""
        return len(self.problems) - self._remarks

    def remark(self, problems: Sequence[Problem]) -> None:
        """For the JSON alone. They leave the exit status at 0."""
        self.problems += problems
        self._remarks += len(problems)

    def report(self, problem: Problem) -> None:
        self.problems.append(problem)
        warn(problem.reason)

    def add_image(self, image: Input, found: Detections) -> None:
        record = as_record(found, image.name, image.path)
        self._add(record, "image")
        self._remark_on(image)
        if self._folder is not None:
            try:
                write_picture(record, self._folder, self._classes)
                self._tally["drawing"] += 1
            except Error as error:
                self.report(Problem(image.name, "not-drawn", str(error)))

    @contextmanager
    def clip(self, clip: Clip, pixel_aspect: Fraction) -> Iterator[Callable[[Shot, Detections], None]]:
        """A function that takes the clip's results in order. Shots need their pictures only for drawing."""
        with kept_if_stopped() as files:
            add_picture, overlay = None, Overlay(self._counts.tallies if self._counts else {})

            def add(shot: Shot, found: Detections) -> None:
                nonlocal add_picture
                record = Record(shot.image, found.size, tuple(found), None, clip.name, shot.number, shot.time)
                time = shot.number / _FOLDER_RATE if shot.time is None else shot.time
                self._add(record, "frame")
                if self._counts is not None:
                    self._counts.add(record, time)
                if isinstance(shot.picture, Path):
                    self._remark_on(Input(shot.image, shot.picture))
                self._add_tracks(shot.number, found)
                if self._folder is not None and (picture := self._picture(shot)):
                    drawn = draw_record(enlarged(picture), record, self._classes, by_track=found.tracks is not None)
                    overlay.draw(drawn, record)
                    with uninterrupted():  # The encoder cannot finish a video that has half a frame, or none.
                        add_picture = add_picture or files.enter_context(self._video(clip, self._folder, pixel_aspect))
                        add_picture(drawn, time)

            yield add

    def finish(self) -> None:
        """After every input was tried."""
        _ = self._writers  # Even with no result, the files are made.
        kinds = [count(self._tally[kind], kind) for kind in ("image", "frame") if self._tally[kind]]
        problems = f" {count(self.failures, 'problem')}, named above." if self.failures else ""
        seen = " and ".join(kinds) or "0 images"
        say(f"{seen} at {self._thresholds.words(self._classes)}: {by_class(self._objects)}.{problems}")
        for line in self._counts.summary() if self._counts else ():
            say(line)
        if self._folder is not None:
            say(f"Drew {self._tally['drawing']} into {self._folder.path}.")

    def _add(self, record: Record, kind: str) -> None:
        for write in self._writers:
            write(record)
        self._tally[kind] += 1
        self._objects.update(box.label for box in record.boxes or ())
        if not any(self._targets):
            show(_listing(record))

    def _remark_on(self, image: Input) -> None:
        if self._targets.json is not None:
            self.remark(remarks(image))

    def _add_tracks(self, frame: int, found: Detections) -> None:
        if (path := self._targets.mot) is not None:
            self._mot = self._mot or self._begin(writing_text(path), path)
            self._mot.write(mot_lines(frame, found))

    @cached_property
    def _writers(self) -> list[Callable[[Record], object]]:
        about = {**self._about, **self._thresholds.as_json(self._classes)}
        ending = self._counts.as_json if self._counts else dict
        writings: dict[str, Callable[[Path], AbstractContextManager]] = {
            "json": lambda path: writing_results(path, self._classes, self.problems, ending, **about),
            **{flag: format.writing for flag, format in FORMATS.items()},
        }
        paths = self._targets._asdict()
        return [self._begin(writing(paths[flag]), paths[flag]) for flag, writing in writings.items() if paths[flag]]

    def _begin(self, writing: AbstractContextManager[T], path: Path) -> T:
        if path != STANDARD_OUTPUT:
            self._files.push(lambda failure, _error, _trace: None if failure else say(f"Wrote {path}."))
        return self._files.enter_context(writing)

    def _picture(self, shot: Shot) -> Image.Image | None:
        try:
            if shot.picture is None:
                raise Error(f"{shot.image} could not be read a second time, to draw on.")
            return open_upright(shot.picture) if isinstance(shot.picture, Path) else Image.fromarray(shot.picture)
        except Error as error:
            self.report(Problem(shot.image, "not-drawn", str(error)))
            return None

    @contextmanager
    def _video(
        self, clip: Clip, folder: Folder, pixel_aspect: Fraction
    ) -> Iterator[Callable[[Image.Image, float], None]]:
        from tfdet.draw.videos import writing_video

        # Only a file's name ends in a suffix. A folder's or an address's last dot must stay.
        target = folder.claim(clip.name if isinstance(clip, VideoFile) else f"{clip.name}.mp4", ".mp4")
        try:
            with writing_video(target, pixel_aspect) as add_picture:
                yield add_picture
            self._tally["drawing"] += 1
        except Error as error:
            self.report(Problem(clip.name, "not-drawn", str(error)))


def _listing(record: Record) -> str:
    boxes = record.boxes or ()
    names = [box.label if box.track is None else f"{box.label} #{box.track}" for box in boxes]
    width = max(map(len, names), default=0)
    lines = [
        f"  {name:{width}}  {box.score:.2f} " + "".join(f" {x:7.1f}" for x in box.box)
        for name, box in zip(names, boxes, strict=True)
    ]
    when = "" if record.time is None else f" at {record.time:.3f} s"
    return "\n".join([f"{record.image}{when}: {by_class(Counter(box.label for box in boxes))}", *lines])
