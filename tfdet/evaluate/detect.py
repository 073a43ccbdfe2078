"""Running a detector over labelled images and frames, for `evaluate` and for validation during training."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import chain, compress

from tfdet.api.detector import Detector, detect_each, or_raise
from tfdet.core.console import progress
from tfdet.core.detections import Detections
from tfdet.core.errors import Error
from tfdet.core.records import Clip, Record
from tfdet.core.video import clip_frames


def detect_records(
    detector: Detector, records: Sequence[Record], *, online: bool = False, link: bool = False
) -> list[Record]:
    """Every detection above the score floor, for each record in turn."""
    results = {result.image: result for result in iter_records(detector, records, online=online, link=link)}
    return [results[record.image] for record in records]


def iter_records(
    detector: Detector, records: Sequence[Record], *, online: bool = False, link: bool = False
) -> Iterator[Record]:
    """The same lazily: the stills, and then one clip after another. A clip's unlabelled frames are seen too.

    An image that can't be read is an error, since scores without it would not be comparable.
    """
    stills, clips = [], defaultdict(list)
    for record in records:
        if record.clip is not None:
            clips[record.clip].append(record)
        elif record.path is None or record.video is not None:
            raise Error(f"The {'image' if record.video is None else 'frame'} {record.image} has labels but no file.")
        else:
            stills.append((record, record.path))
    for frames in clips.values():
        frames.sort(key=lambda record: record.frame or 0)
    ordered = [*(record for record, _ in stills), *chain.from_iterable(clips.values())]
    found = chain(
        map(or_raise, detect_each(detector, (path for _, path in stills), 0)),
        chain.from_iterable(_detect_clip(detector, clip, frames, online, link) for clip, frames in clips.items()),
    )
    for record, detections in zip(progress(ordered, "Detecting"), found, strict=True):
        yield replace(record, size=detections.size, boxes=tuple(detections))


def _detect_clip(
    detector: Detector, clip: Clip, records: Sequence[Record], online: bool, link: bool
) -> Iterator[Detections]:
    """For each of `records`, which are frames of `clip` in order."""
    numbers: Sequence[int] = clip.frames
    pictures = clip_frames(clip)
    if not (detector.is_video or link):  # No frame's result depends on another frame.
        wanted = {record.frame for record in records}
        numbers = [number for number in clip.frames if number in wanted]
        pictures = compress(pictures, (number in wanted for number in clip.frames))
    found = zip(numbers, detector.iter_video(pictures, 0.0, online=online, link=link), strict=False)
    number = None
    for record in records:
        while number != record.frame:
            try:
                number, detections = next(found)
            except StopIteration:
                raise Error(f"{clip.path} ends before frame {record.frame}, which has labels.") from None
        yield detections
