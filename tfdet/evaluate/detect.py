"""Running a detector over labelled images and frames, for `evaluate` and for validation during training."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import chain, compress

from tfdet.api.detector import Detector, detect_each, or_raise
from tfdet.core.console import progress
from tfdet.core.detections import Detections
from tfdet.core.errors import Error
from tfdet.core.images import ImageInput
from tfdet.core.records import Record
from tfdet.core.video import clip_frames


def detect_records(detector: Detector, records: Sequence[Record], **options: bool) -> list[Record]:
    """Every detection above the score floor, for each record in turn."""
    results = {result.image: result for result in iter_records(detector, records, **options)}
    return [results[record.image] for record in records]


def iter_records(
    detector: Detector, records: Sequence[Record], *, online: bool = False, link: bool = False, join: bool = False
) -> Iterator[Record]:
    """The same lazily: the stills, and then one clip after another. A clip's unlabelled frames are seen too.

    With `join`, the clips that were cut from one video are detected as one.
    An image that can't be read is an error, since scores without it would not be comparable.
    """
    stills, clips = [], defaultdict(list)
    for record in records:
        if record.clip is not None:
            clips[record.video if join else record.clip].append(record)
        elif record.path is None or record.video is not None:
            raise Error(f"The {'image' if record.video is None else 'frame'} {record.image} has labels but no file.")
        else:
            stills.append((record, record.path))
    for frames in clips.values():
        frames.sort(key=lambda record: record.frame or 0)
    ordered = [*(record for record, _ in stills), *chain.from_iterable(clips.values())]
    found = chain(
        map(or_raise, detect_each(detector, (path for _, path in stills), 0)),
        chain.from_iterable(_detect_clip(detector, frames, online, link) for frames in clips.values()),
    )
    for record, detections in zip(progress(ordered, "Detecting"), found, strict=True):
        yield replace(record, size=detections.size, boxes=tuple(detections))


def _detect_clip(detector: Detector, records: Sequence[Record], online: bool, link: bool) -> Iterator[Detections]:
    """For each of `records`, which are frames of one video in order."""
    parts = list(dict.fromkeys(record.clip for record in records if record.clip))
    numbers = [number for part in parts for number in part.frames]
    pictures: Iterator[ImageInput] = chain.from_iterable(map(clip_frames, parts))
    if not (detector.is_video or link):  # No frame's result depends on another frame.
        wanted = {record.frame for record in records}
        pictures = compress(pictures, [number in wanted for number in numbers])
        numbers = [number for number in numbers if number in wanted]
    found = zip(numbers, detector.iter_video(pictures, 0.0, online=online, link=link), strict=False)
    number = None
    for record in records:
        while number != record.frame:
            try:
                number, detections = next(found)
            except StopIteration:
                raise Error(f"{parts[0].path} ends before frame {record.frame}, which has labels.") from None
        yield detections
