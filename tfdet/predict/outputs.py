"""Where `predict` puts each result as it comes. No result is kept."""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import AbstractContextManager, ExitStack, contextmanager
from fractions import Fraction
from pathlib import Path
from typing import NamedTuple, TextIO, TypeVar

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
from tfdet.core.words import count, some
from tfdet.draw.boxes import draw_record, enlarged
from tfdet.draw.folder import Folder
from tfdet.draw.pictures import write_picture
from tfdet.predict.clips import Clip, Input, Shot, VideoFile
from tfdet.predict.inputs import remarks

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

    def checked(self, inputs: Sequence[Path]) -> "Targets":
        """The same targets with links followed, unless one would replace what it must not."""
        json = mot = None
        if self.json is not None:
            json = check_output_file(self.json, "--json", is_written_predictions, inputs)
        if self.mot is not None:
            from tfdet.tracking.mot import is_written_tracks

            mot = check_output_file(self.mot, "--mot", is_written_tracks, inputs)
        if self.draw is not None:
            check_output_folder(self.draw)
        given = {flag: path for flag, path in self._asdict().items() if path is not None}
        for flag, file in given.items():
            for other, path in given.items():
                if flag not in ("draw", other) and path.resolve().is_relative_to(file.resolve()):
                    raise Error(f"{file} cannot be both the --{flag} file and where --{other} writes.")
        return self._replace(json=json, mot=mot)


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
        model: str,
        classes: Sequence[str],
        threshold: float,
        inputs: Iterable[Path],
        files: ExitStack,
    ) -> None:
        self.problems: list[Problem] = []
        self._remarks = 0
        self._targets, self._files = targets, files
        self._model, self._classes, self._threshold = model, classes, threshold
        self._folder = None if targets.draw is None else Folder(targets.draw, inputs)
        self._write_record: Callable[[Record], object] | None = None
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
            add_picture = None

            def add(shot: Shot, found: Detections) -> None:
                nonlocal add_picture
                record = Record(shot.image, found.size, tuple(found), None, clip.name, shot.number, shot.time)
                self._add(record, "frame")
                if isinstance(shot.picture, Path):
                    self._remark_on(Input(shot.image, shot.picture))
                self._add_tracks(shot.number, found)
                if self._folder is not None and (picture := self._picture(shot)):
                    drawn = draw_record(enlarged(picture), record, self._classes, by_track=found.tracks is not None)
                    with uninterrupted():  # The encoder cannot finish a video that has half a frame, or none.
                        add_picture = add_picture or files.enter_context(self._video(clip, self._folder, pixel_aspect))
                        add_picture(drawn, shot.number / _FOLDER_RATE if shot.time is None else shot.time)

            yield add

    def finish(self) -> None:
        """After every input was tried."""
        self._json()
        kinds = [count(self._tally[kind], kind) for kind in ("image", "frame") if self._tally[kind]]
        problems = f" {count(self.failures, 'problem')}, named above." if self.failures else ""
        seen = " and ".join(kinds) or "0 images"
        say(f"{seen} at threshold {self._threshold:g}: {_counts(self._objects)}.{problems}")
        if self._folder is not None:
            say(f"Drew {self._tally['drawing']} into {self._folder.path}.")

    def _add(self, record: Record, kind: str) -> None:
        if write := self._json():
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
            from tfdet.tracking import mot_lines

            self._mot = self._mot or self._begin(writing_text(path), path)
            self._mot.write(mot_lines(frame, found))

    def _json(self) -> Callable[[Record], object] | None:
        if self._write_record is None and (path := self._targets.json) is not None:
            writing = writing_results(path, self._classes, self.problems, model=self._model, threshold=self._threshold)
            self._write_record = self._begin(writing, path)
        return self._write_record

    def _begin(self, writing: AbstractContextManager[T], path: Path) -> T:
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
    return "\n".join([f"{record.image}{when}: {_counts(Counter(box.label for box in boxes))}", *lines])


def _counts(objects: Counter[str]) -> str:
    return some((f"{number} {label}" for label, number in objects.most_common()), 20) or "nothing found"
