"""Which record in a file of detections belongs to which labelled image or frame.

`predict` names an image from the folder it was given, and a data set from its own root, so one name is often the end
of the other.
"""

import os
import unicodedata
from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path

from tfdet.core.console import say, warn
from tfdet.core.errors import Error
from tfdet.core.images import is_image
from tfdet.core.records import Record
from tfdet.core.video import is_video
from tfdet.data.files.clips import folder_video
from tfdet.data.splits.cuts import by_video

_SAME_NAME = 1_000_000  # a closer fit than any number of shared folders


def pair(labels: Sequence[Record], results: Sequence[Record], file: Path) -> dict[str, Record]:
    """The results that belong to `labels`, by the label's name. Says what was left over on either side."""
    results = [result for result in results if result.boxes is not None]
    pairs = _pair_frames(labels, results, file)
    pairs |= _find_pairs(*_left_over(labels, results, pairs), file, _parts)
    if not pairs:
        theirs = f"names such as {results[0].image!r}" if results else "no images"
        raise Error(
            f"{file} has none of the images to be scored, such as {labels[0].image!r}; it has {theirs}. "
            "Is it for another --split?"
        )
    if absent := [label.image for label in labels if label.image not in pairs]:
        warn(
            f"{file} lacks {len(absent)} of the {len(labels)} images, such as {absent[0]!r}. "
            "Their objects count as missed."
        )
    if len(results) > len(pairs):
        say(f"Left out {len(results) - len(pairs)} of the {len(results)} images in {file}, as not in this split.")
    if resized := [label for label in labels if label.image in pairs and pairs[label.image].size != label.size]:
        first = resized[0]
        warn(
            f"{file} and the data disagree on the size of {len(resized)} of the images: {first.image!r} is "
            f"{list(pairs[first.image].size)} there and {list(first.size)} here. Boxes must be in the original pixels."
        )
    return pairs


def _pair_frames(labels: Sequence[Record], results: Sequence[Record], file: Path) -> dict[str, Record]:
    """Videos pair by name, as images do. Their frames pair by file name if they share any, and otherwise by number."""
    ours, theirs = by_video(labels), by_video(results)
    our_videos, their_videos = (
        [Record(name, (0, 0), None, first.clip.path if first.clip else None) for name, (first, *_) in videos.items()]
        for videos in (ours, theirs)
    )
    videos = _find_pairs(our_videos, their_videos, file, _parts)
    videos |= _find_pairs(*_left_over(our_videos, their_videos, videos), file, _bare_parts)
    pairs: dict[str, Record] = {}
    for name, video in videos.items():
        frames, found = ours[name], theirs[video.image]
        key = _file_name if set(map(_file_name, frames)) & set(map(_file_name, found)) - {None} else _number
        by_key: dict[object, Record] = {}
        for result in found:
            if key(result) is not None and (other := by_key.setdefault(key(result), result)) is not result:
                raise Error(f"{file}: {other.image!r} and {result.image!r} are the same frame of {video.image!r}.")
        pairs |= {label.image: by_key[key(label)] for label in frames if key(label) in by_key}
    return pairs


def _file_name(frame: Record) -> str | None:
    """A frame of a video file has none."""
    return next((name for name in _parts(frame.image)[-1:] if is_image(Path(name))), None)


def _number(frame: Record) -> int | None:
    return frame.frame


def _left_over(
    labels: Sequence[Record], results: Sequence[Record], pairs: Mapping[str, Record]
) -> tuple[list[Record], list[Record]]:
    used = {result.image for result in pairs.values()}
    return [it for it in labels if it.image not in pairs], [it for it in results if it.image not in used]


def _find_pairs(
    labels: Sequence[Record], results: Sequence[Record], file: Path, split: Callable[[str], tuple[str, ...]]
) -> dict[str, Record]:
    """By label name. The closest fits are paired first, and a tie is refused rather than guessed."""
    whole: defaultdict[tuple[str, ...], list[Record]] = defaultdict(list)
    ending: defaultdict[tuple[str, ...], list[Record]] = defaultdict(list)
    for result in results:
        parts = split(result.image)
        whole[parts].append(result)
        for start in range(1, len(parts)):
            ending[parts[start:]].append(result)

    fits: defaultdict[float, list[tuple[Record, Record]]] = defaultdict(list)
    for label in labels:
        name = split(label.image)
        path = split(os.path.abspath(label.path)) if label.path else ()
        # Ends of the name or path that are a result's whole name; then results that only end in the label's name.
        for end in dict.fromkeys(parts[start:] for parts in (name, path) for start in range(len(parts))):
            fits[_SAME_NAME if end == name else len(end)] += [(label, result) for result in whole.get(end, ())]
        fits[len(name) - 0.5] += [(label, result) for result in ending.get(name, ())]

    pairs: dict[str, Record] = {}
    used: dict[str, Record] = {}
    for closeness in sorted(fits, reverse=True):
        free = [(ours, theirs) for ours, theirs in fits[closeness] if not (ours.image in pairs or theirs.image in used)]
        for label, result in free:
            if label.image in pairs:
                raise _ambiguous(file, label, pairs[label.image], result)
            if result.image in used:
                raise _ambiguous(file, result, used[result.image], label)
            pairs[label.image], used[result.image] = result, label
    return pairs


def _ambiguous(file: Path, image: Record, first: Record, second: Record) -> Error:
    return Error(
        f"{file}: {image.image!r} could be {first.image!r} or {second.image!r}. "
        "Run predict on the data set's own folder, so that the names agree."
    )


def _parts(name: str) -> tuple[str, ...]:
    """The same wherever the file was written: Windows has its own separator, and macOS its own Unicode form."""
    parts = unicodedata.normalize("NFC", name).replace("\\", "/").split("/")
    return tuple(part for part in parts if part not in ("", ".", ".."))


def _bare_parts(video: str) -> tuple[str, ...]:
    """The same for `walk.mp4`, the folder `walk` and MOT's `walk/img1`."""
    path = Path(*_parts(video))
    return (path.with_suffix("") if is_video(path) else folder_video(path, ()).home).parts
