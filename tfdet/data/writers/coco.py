"""COCO: a file for each split. Frames have COCO-VID's keys."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from tfdet.core.files import write_json
from tfdet.core.records import Box, Record
from tfdet.data.dataset import Dataset
from tfdet.data.formats.coco import IS_EMPTY
from tfdet.data.writers.splits import by_file, labelled


def write(dataset: Dataset, folder: Path) -> None:
    """Ids are from 1, and mean the same in every file."""
    classes, images = _numbered(dataset.classes), _numbered([record.image for record in dataset.records])
    videos = _numbered([record.video for record in dataset.records if record.video is not None])
    for stem, own in by_file(dataset, "instances", folder).items():
        if records := labelled(own):
            boxes = ((record, box) for record in records for box in record.boxes or ())
            content = {
                "info": {},
                "licenses": [],
                "categories": [{"id": id, "name": name} for name, id in classes.items()],
                "images": [_image(record, images[record.image], videos) for record in records],
                "annotations": [
                    {"id": id, "image_id": images[record.image], "category_id": classes[box.label], **_object(box)}
                    for id, (record, box) in enumerate(boxes, 1)
                ],
            }
            if names := dict.fromkeys(record.video for record in records if record.video is not None):
                content["videos"] = [{"id": videos[name], "name": name} for name in names]
            write_json(folder / "annotations" / f"{stem}.json", content, indent=None)


def _numbered(names: Sequence[str]) -> dict[str, int]:
    return {name: number for number, name in enumerate(dict.fromkeys(names), 1)}


def _image(record: Record, id: int, videos: dict[str, int]) -> dict[str, Any]:
    image = {"id": id, "file_name": Path(record.image).name, "width": record.size[0], "height": record.size[1]}
    if record.video is not None:
        image |= {"video_id": videos[record.video], "frame_id": record.frame}
    return image if record.boxes else image | {IS_EMPTY: True}


def _object(box: Box) -> dict[str, Any]:
    x0, y0, x1, y1 = box.box
    fields = {"bbox": [x0, y0, x1 - x0, y1 - y0], "area": box.area or (x1 - x0) * (y1 - y0), "iscrowd": int(box.crowd)}
    return (
        fields | ({"difficult": 1} if box.difficult else {}) | ({} if box.track is None else {"instance_id": box.track})
    )
