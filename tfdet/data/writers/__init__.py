"""`tfdet data convert`: a data set and copies of its pictures, in a format that other tools read."""

import os
import shutil
from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from tfdet.core.console import say, warn
from tfdet.core.errors import Error
from tfdet.core.files import making_folder, needing_room
from tfdet.core.outputs import check_output_folder
from tfdet.core.records import Record
from tfdet.core.words import count, some
from tfdet.data.dataset import Dataset
from tfdet.data.writers import coco, label_studio, pictures, voc, yolo

_UNLABELLED = "unlabelled"


class _Format(NamedTuple):
    """`write` gets records whose `image` is their picture's path within the folder."""

    name: str
    write: Callable[[Dataset, Path], None]
    images: str = "images"
    holds: tuple[str, ...] = ()
    is_relative: bool = False


FORMATS = {
    "coco": _Format("COCO", coco.write, holds=("crowd", "difficult", "video")),
    "yolo": _Format("YOLO", yolo.write, is_relative=True),
    "voc": _Format("Pascal VOC", voc.write, "JPEGImages", ("difficult",)),
    "label-studio": _Format("Label Studio tasks", label_studio.write, holds=(_UNLABELLED,), is_relative=True),
}


def check_target(folder: Path) -> None:
    check_output_folder(target := Path(os.path.realpath(folder)))
    if target.is_dir() and (held := next(target.iterdir(), None)):
        raise Error(f"{folder} already holds {held.name}. Name a new or empty folder.")


def convert(dataset: Dataset, format_name: str, folder: Path) -> None:
    """`folder` appears whole or not at all. Whatever the format cannot hold is said."""
    format, target = FORMATS[format_name], Path(os.path.realpath(folder))
    records = _fitted(dataset.records, format)
    if not (labelled := sum(record.boxes is not None for record in records)):
        raise Error("No labels are left to write.")
    placed = {}
    for record, name in zip(records, pictures.file_names(records), strict=True):
        # Among the others, many tools would take an unlabelled picture for a background.
        home = _UNLABELLED if record.boxes is None and _UNLABELLED not in format.holds else format.images
        placed[record.image] = replace(record, image=f"{home}/{name}")
    splits = {name: tuple(placed[it.image] for it in own if it.image in placed) for name, own in dataset.splits.items()}
    # A folder that is there stays, since it may be a mount point, or a shell may be in it.
    draft = (target if target.exists() else target.parent) / f".{target.name}.{os.getpid()}.tmp"
    with making_folder(draft), needing_room(folder):
        try:
            format.write(replace(dataset, records=tuple(placed.values()), splits=splits), draft)
            pictures.copy_all(list(placed.values()), draft)
            if not target.exists():
                draft.rename(target)
            for part in list(draft.glob("*")):
                part.rename(target / part.name)
        finally:
            shutil.rmtree(draft, ignore_errors=True)
    boxes = count(sum(len(record.boxes or ()) for record in records), "box", "es")
    say(f"Wrote {count(labelled, 'labelled image')} with {boxes} to {folder}, as {format.name}.")
    say(f"Its classes are those that have boxes, in this order: {some(dataset.classes, 10) or 'none'}.")
    if dataset.labelled_by:
        say(f"They are model-labelled, by {some(dataset.labelled_by)}, which the new files do not show.")


def _fitted(records: Sequence[Record], format: _Format) -> list[Record]:
    """Without what the format has no place for."""
    records = [record for record in records if record.boxes is not None or record.path]
    if absent := [record for record in records if record.path is None]:
        names = some((record.image for record in absent), 3)
        needs = " YOLO's labels mean nothing without them." * (format.write is yolo.write)
        warn(f"These have labels but no picture: {names}. To copy the pictures, give their folder too.{needs}")
    if format.is_relative and (unsized := [record.image for record in records if not min(record.size)]):
        warn(f"{count(len(unsized), 'image')} of unknown size are left out: {some(unsized, 3)}.")
        records = [record for record in records if min(record.size)]
    boxes = [box for record in records for box in record.boxes or ()]
    if "video" not in format.holds and any(record.video is not None for record in records):
        warn(f"In {format.name}, frames become separate images, without track ids. COCO keeps clips and tracks.")
    if "difficult" not in format.holds and (difficult := sum(box.difficult and not box.crowd for box in boxes)):
        warn(f"Nothing marks difficult objects in {format.name}, so {difficult:,} are written as ordinary ones.")
    if "crowd" in format.holds or not (crowds := sum(box.crowd for box in boxes)):
        return records
    is_kept = "difficult" in format.holds
    warn(f"Nothing marks crowds in {format.name}, so {crowds:,} are {'marked difficult' if is_kept else 'left out'}.")
    return [
        replace(it, boxes=it.boxes and tuple(box for box in it.boxes if is_kept or not box.crowd)) for it in records
    ]
