"""Which labelled images a command is to look at."""

from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

from tfdet import config, data, runs
from tfdet.core.classes import class_ids
from tfdet.core.console import warn
from tfdet.core.errors import Error
from tfdet.core.records import Record
from tfdet.core.words import some
from tfdet.evaluate.speeds import with_speeds


class Request(NamedTuple):
    """The flags that say what to detect in, and how."""

    data: Sequence[Path]
    split: str | None
    overrides: Mapping[str, Any]
    online: bool = False
    link: bool = False
    motion_iou: Path | None = None
    classes: Sequence[str] | None = None


class Labels(NamedTuple):
    dataset: data.Dataset
    records: Sequence[Record]
    description: str
    settings: config.Settings


def read_labels(request: Request, run: runs.StoredModel | None, *, need_images: bool) -> Labels:
    """`run` gives the defaults."""
    settings = config.resolve(run.settings.model_dump(mode="json") if run else {}, request.overrides)
    split, recorded = request.split, run.validation_images() if run else None
    dataset = data.read(request.data, settings.data.encoding, stored_pixels=settings.data.stored_pixels)
    data.summarise(dataset)
    if split is None and settings.data.val_split is not None:
        with suppress(Error):  # The run's own split, unless this is other data that has none of that name.
            dataset.split(settings.data.val_split)
            split = settings.data.val_split
    labels, description = data.evaluation_split(
        dataset,
        split,
        recorded,
        seed=settings.seed,
        val_fraction=settings.data.val_fraction,
        need_images=need_images,
    )
    if all(record.video is None for record in labels):
        for flag, given in {
            "--online": request.online,
            "--link": request.link,
            "--motion-iou": request.motion_iou,
        }.items():
            if given:
                raise Error(f"{flag} is for the frames of videos, and {description} has none.")
    scored = with_speeds(labels, dataset.records, request.motion_iou)
    records = only(scored, _in_data(request.classes, dataset)) if request.classes else scored
    return Labels(dataset, records, description, settings)


def _in_data(names: Sequence[str], dataset: data.Dataset) -> list[str]:
    """Those of `names` that the data has, in its spelling. A model may be asked for others, which get no score."""
    known, faults = [], []
    for name in names:
        try:
            known += [dataset.classes[place] for place in class_ids([name], dataset.classes, "The data")]
        except Error as error:
            faults.append(error)
    if not known:
        raise faults[0]
    if faults:
        warn(some(faults, 3, " "))
    return known


def only(records: Iterable[Record], classes: Iterable[str]) -> tuple[Record, ...]:
    kept = set(classes)
    return tuple(replace(it, boxes=it.boxes and tuple(box for box in it.boxes if box.label in kept)) for it in records)
