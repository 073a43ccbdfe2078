"""Writing which images are in which split."""

from collections.abc import Callable, Mapping, Sequence
from pathlib import Path

from tfdet.core.files import write_text
from tfdet.core.records import Record
from tfdet.data.dataset import Dataset
from tfdet.data.splits.names import named_by


def labelled(records: Sequence[Record]) -> list[Record]:
    return [record for record in records if record.boxes is not None]


def write_lists(splits: Mapping[str, Sequence[Record]], folder: Path, line: Callable[[Record], str]) -> None:
    for name, records in splits.items():
        if records:
            write_text(folder / f"{name}.txt", "".join(f"{line(record)}\n" for record in records))


def by_file(dataset: Dataset, stem: str, folder: Path) -> dict[str, Sequence[Record]]:
    """The records of each label file: `STEM_SPLIT` for a split, and `STEM` for the rest.

    A split whose name a file's name would not show, or that overlaps a smaller one, is written as a list in `folder`.
    """
    usual, held = {}, set[str]()
    for name, own in sorted(dataset.splits.items(), key=lambda split: len(split[1])):
        if named_by(Path(f"{stem}_{name}.json")) == name and held.isdisjoint(images := [it.image for it in own]):
            usual[name] = own
            held.update(images)
    others = {name: own for name, own in dataset.splits.items() if name not in usual}
    write_lists(others, folder / "ImageSets", lambda record: record.image)
    files: dict[str, Sequence[Record]] = {f"{stem}_{name}": own for name, own in usual.items()}
    files[stem] = [record for record in dataset.records if record.image not in held]
    return {name: own for name, own in files.items() if own}
