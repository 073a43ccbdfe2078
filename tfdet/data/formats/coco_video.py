"""COCO-VID, as in MMTracking, ByteTrack and TAO: COCO whose images have a `video_id` and a frame number."""

from collections import defaultdict
from itertools import pairwise
from pathlib import Path
from typing import Any

from tfdet.core.errors import Error
from tfdet.core.images import natural_order
from tfdet.data.entries import Entry, Problems
from tfdet.data.files.clips import Videos, listed_video, place
from tfdet.data.files.parsing import whole
from tfdet.data.files.paths import path_parts
from tfdet.data.files.sources import Files
from tfdet.data.formats import coco

_FRAME_KEYS = ("frame_id", "frame_index", "frame_number", "frame", "fid")


def recognises(content: Any) -> bool:
    return coco.recognises(content) and any(
        isinstance(image, dict) and coco.is_frame(image) for image in content["images"]
    )


def read(path: Path, content: dict, files: Files, videos: Videos, problems: Problems) -> list[Entry]:
    by_image = coco.read_images(path, content, files, problems)
    titles = {
        coco.as_id(video.get("id")): video.get("name") or video.get("file_name")
        for video in coco.objects(content, "videos")
    }
    numbered: dict[str, dict[int, Entry]] = defaultdict(dict)
    stills = []
    # Without any frame number, the names give the order.
    has_numbers = any(key in image for image in content["images"] for key in _FRAME_KEYS)
    in_order = () if has_numbers else sorted(by_image.values(), key=lambda entry: natural_order(str(entry.image)))
    ranks = {entry: rank for rank, entry in enumerate(in_order)}
    for index, image in enumerate(content["images"]):
        entry = by_image[coco.as_id(image["id"])]
        if not coco.is_frame(image):
            stills.append(entry)
            continue
        frames = numbered[coco.as_id(image["video_id"])]
        try:
            number = whole(next((image[key] for key in _FRAME_KEYS if key in image), ranks.get(entry)), '"frame_id"')
        except ValueError as error:
            raise Error(f'images[{index}] has a "video_id", but {error}.') from error
        if frames.setdefault(number, entry) is not entry:
            raise Error(f"Both {frames[number].image.name} and {entry.image.name} are frame {number} of one video.")
    entries = stills
    for id, frames in numbered.items():
        if not has_numbers and not any(entry.present for entry in frames.values()):
            entries += frames.values()  # Nothing places them in a video file.
            continue
        title = str(titles.get(id) or f"{path.stem}-{id}")
        entries += _video(path, title, dict(sorted(frames.items())), files, videos, problems)
    return list(dict.fromkeys(entries))


def _video(
    path: Path, title: str, numbered: dict[int, Entry], files: Files, videos: Videos, problems: Problems
) -> list[Entry]:
    """Frames whose pictures are missing, while others' are here, are left as missing images."""
    frames = [entry for entry in numbered.values() if entry.present]
    if not frames:
        video = videos.find(path, [title])
        first = int(min(numbered) == 1 and (video.clip is None or max(numbered) == len(video.clip.frames)))
        return place(video, numbered, first, problems)
    folder, name = frames[0].image.parent, "".join(path_parts(title)[-1:]) or path.stem
    places = {image: frame for frame, image in enumerate(files.images_by_folder[folder])}
    order = [places.get(entry.image, -1) for entry in frames]
    # A folder of its own is the whole clip, so that frames which this file leaves out can support the others.
    is_own = len(frames) == len(places) or name in (folder.name, folder.parent.name)
    if is_own and all(before < after for before, after in pairwise([-1, *order])):
        video = videos.open(folder)
    else:
        home = folder if name == folder.name else folder / "-".join(path_parts(title) or [name])
        video, order = listed_video(home, [entry.image for entry in frames]), list(range(len(frames)))
    for entry, frame in zip(frames, order, strict=True):
        entry.video, entry.frame = video, frame
    return list(numbered.values())
