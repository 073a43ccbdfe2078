"""From a model and some images, videos or a stream to JSON, drawings, tracks or a listing."""

from collections import deque
from collections.abc import Generator, Iterable, Iterator, Mapping, Sequence
from contextlib import closing
from itertools import groupby
from pathlib import Path
from typing import Any, TypeVar

from tfdet import api
from tfdet.api.detector import detect_each, thresholds_of, with_thresholds
from tfdet.client.errors import Unreachable
from tfdet.core.addresses import public_name
from tfdet.core.console import progress, say, warn
from tfdet.core.detections import Detections
from tfdet.core.errors import Error
from tfdet.core.records import Problem
from tfdet.core.results import OF_MODEL
from tfdet.core.words import some
from tfdet.predict.clips import EVERY_FRAME, Clip, Input, NotAClip, Shot, VideoFile, only
from tfdet.predict.counts import Counts, Points
from tfdet.predict.inputs import collect
from tfdet.predict.outputs import STOPS, Outputs, Targets, kept_if_stopped

T = TypeVar("T")


def predict(
    model: str,
    arguments: Sequence[str],
    targets: Targets,
    *,
    classes: Sequence[str] | None,
    threshold: float | Path | None,
    online: bool,
    link: bool,
    lines: Sequence[Points],
    zones: Sequence[Points],
    frames: range,
    reconnect: float | None,
    overrides: Mapping[str, Any],
) -> bool:
    """Write the outputs that were asked for, or else print the objects. Gives whether nothing went wrong."""
    targets = targets.checked([Path(argument) for argument in arguments])
    inputs, problems = collect(arguments, targets.draw, online, reconnect)
    if not inputs.files and inputs.stream is None:
        raise Error(some((problem.reason for problem in problems), 3, " "))
    link = link or targets.mot is not None or bool(lines or zones)
    if needs_clips := link or frames != EVERY_FRAME:
        _check_clips(inputs.arranged(folders_are_clips=True), targets, "Linking" if link else "Choosing frames")
    for problem in problems:
        warn(problem.reason)
    detector = api.open_detector(model, overrides, classes)
    suggested = thresholds_of(detector)
    thresholds = suggested.changed_to(threshold, detector.classes)
    # They are fixed for the whole job, even if a served model changes. A number is for each call to apply.
    number = None if isinstance(threshold, Path) else threshold
    detector = with_thresholds(detector, thresholds if number is None else suggested)
    items = inputs.arranged(folders_are_clips=needs_clips or detector.is_video)
    if detector.is_video and sum(isinstance(item, Input) for item in items) > 1:
        say("Images that are named one by one are each taken alone. To take them as a clip, name their folder.")

    with kept_if_stopped() as files:
        paths = (file.path for file in inputs.files)
        counts = Counts(lines, zones) if link else None
        about: dict[str, Any] = {"model": public_name(model), **suggested.as_json(detector.classes, OF_MODEL)}
        about |= {} if (version := detector.version) is None else {"model_version": version}
        outputs = Outputs(targets, about, detector.classes, thresholds, paths, files, counts)
        outputs.problems += problems
        _Job(detector, number, online, link, frames, targets, outputs).run(items)
        outputs.finish()
        for remark in inputs.stream.remarks() if inputs.stream is not None else ():
            outputs.remark([remark])
            say(remark.reason)
    return not outputs.failures


def _check_clips(items: Sequence[Input | Clip], targets: Targets, purpose: str) -> None:
    clips = [item.name for item in items if not isinstance(item, Input)]
    if not clips:
        raise Error(f"{purpose} needs a video or a folder of frames. If these images are a clip, name their folder.")
    if targets.mot is not None and len(clips) > 1:
        raise Error(
            f"A MOT file holds one clip, and the inputs have {len(clips)}, beginning with {clips[0]} and {clips[1]}. "
            "Run a command for each, or use --link with --json."
        )


class _Job:
    def __init__(
        self,
        detector: api.Detector,
        threshold: float | None,
        online: bool,
        link: bool,
        frames: range,
        targets: Targets,
        outputs: Outputs,
    ) -> None:
        self._detector, self._threshold, self._online, self._link = detector, threshold, online, link
        self._frames, self._targets, self._outputs = frames, targets, outputs

    def run(self, items: Sequence[Input | Clip]) -> None:
        done = 0
        try:
            for are_images, group in groupby(items, lambda item: isinstance(item, Input)):
                same: list[Any] = list(group)
                for _ in self._images(same, "Detecting") if are_images else map(self._clip, same):
                    done += 1
        except STOPS:
            reason = "The command stopped before it had finished this."
            self._outputs.problems += [Problem(item.name, "not-tried", reason) for item in items[done:]]
            raise

    def _images(self, images: Sequence[Input], description: str) -> Iterator[Input]:
        """Gives each once it is done."""
        results = detect_each(self._detector, (image.path for image in images), self._threshold)
        for image, result in zip(self._progress(images, description), results, strict=True):
            if isinstance(result, Error):
                self._outputs.report(Problem(image.name, "bad-image", str(result)))
            else:
                self._outputs.add_image(image, result)
            yield image

    def _clip(self, clip: Clip) -> None:
        try:
            header = clip.begin(self._outputs.report)
        except NotAClip as error:
            self._outputs.report(Problem(clip.name, "not-a-clip", str(error)))
            list(self._images(error.images, clip.name))
            return
        except Error as error:
            self._outputs.report(Problem(clip.name, "bad-video", str(error)))
            return
        with self._outputs.clip(clip, header.pixel_aspect) as add, closing(self._results(clip)) as results:
            shot, failures, frames = None, self._outputs.failures, self._frames
            length = header.length and len(range(header.length)[frames.start : frames.stop : frames.step])
            for shot, found in self._progress(results, clip.name, length):
                add(shot, found)
            if shot is None and frames.start and self._outputs.failures == failures:
                self._outputs.report(Problem(clip.name, "no-frames", f"{clip.name} ends before frame {frames.start}."))

    def _results(self, clip: Clip) -> Generator[tuple[Shot, Detections], None, None]:
        """Offline results lag far behind the reading, so a file's frames are not held: drawing decodes it again."""
        holds = self._online or not isinstance(clip, VideoFile)
        waiting: deque[Shot] = deque()

        def pictures(shots: Iterable[Shot]) -> Iterator[Any]:
            for shot in shots:
                waiting.append(shot if holds else shot._replace(picture=None))
                yield shot.picture

        shots, again = (only(self._frames, clip.shots(report)) for report in (self._outputs.report, lambda _: None))
        with closing(shots), closing(again):
            try:
                for found in self._detector.iter_video(
                    pictures(shots), self._threshold, online=self._online, link=self._link
                ):
                    shot = waiting.popleft()
                    yield (shot if holds or self._targets.draw is None else next(again, shot)), found
            except Unreachable:
                raise
            except Error as error:
                self._outputs.report(Problem(clip.name, "bad-video", f"{clip.name}: {error}"))

    def _progress(self, items: Iterable[T], description: str, total: int | None = None) -> Iterable[T]:
        return progress(items, description, total) if any(self._targets) else items
