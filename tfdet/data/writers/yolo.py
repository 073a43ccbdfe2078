"""YOLO: a text file for each image, and Ultralytics' `data.yaml`."""

from pathlib import Path

import yaml

from tfdet.core.console import warn
from tfdet.core.files import write_text
from tfdet.core.records import Box
from tfdet.core.words import some
from tfdet.data.dataset import Dataset
from tfdet.data.splits.names import role
from tfdet.data.writers.splits import labelled, write_lists


def write(dataset: Dataset, folder: Path) -> None:
    (folder / "labels").mkdir()
    numbers = {name: number for number, name in enumerate(dataset.classes)}
    for record in labelled(dataset.records):
        rows = "".join(_row(numbers[box.label], box, record.size) for box in record.boxes or ())
        (folder / "labels" / f"{Path(record.image).stem}.txt").write_text(rows, encoding="ascii")
    names = _split_names(dataset)
    write_lists(
        {key: labelled(dataset.splits[name]) for key, name in names.items()}, folder, lambda it: f"./{it.image}"
    )
    content = {key: f"{key}.txt" for key in names} | {"names": dict(enumerate(dataset.classes))}
    write_text(folder / "data.yaml", yaml.safe_dump(content, allow_unicode=True, sort_keys=False))


def _row(number: int, box: Box, size: tuple[int, int]) -> str:
    x0, y0, x1, y1 = (at / side for at, side in zip(box.box, size * 2, strict=True))
    return f"{number} {(x0 + x1) / 2:.8f} {(y0 + y1) / 2:.8f} {x1 - x0:.8f} {y1 - y0:.8f}\n"


def _split_names(dataset: Dataset) -> dict[str, str]:
    """The split for each of the three keys that the YAML file can have."""
    splits, names = [name for name, own in dataset.splits.items() if labelled(own)], {}
    for key, roles in (("train", ("train", "trainval")), ("val", ("val",)), ("test", ("test",))):
        if fitting := [name for each in roles for name in splits if role(name) == each]:
            names[key] = key if key in fitting else fitting[0]
    changes = [f"{name} becomes {key}" for key, name in names.items() if name != key]
    if changes := changes + [f"{name} is not listed" for name in splits if name not in names.values()]:
        warn(f"data.yaml can name only train, val and test, so {some(changes)}.")
    if absent := [key for key in ("train", "val") if key not in names]:
        warn(f"The data has no {' or '.join(absent)} split. Ultralytics needs both in data.yaml, as in `val: images`.")
    return names
