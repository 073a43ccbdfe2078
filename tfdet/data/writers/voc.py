"""Pascal VOC: an XML file for each image, and a list for each split."""

from pathlib import Path

from lxml import etree
from lxml.builder import E  # type: ignore[import-not-found]

from tfdet.core.errors import Error
from tfdet.core.records import Box, Record
from tfdet.data.dataset import Dataset
from tfdet.data.writers.splits import labelled, write_lists


def write(dataset: Dataset, folder: Path) -> None:
    (folder / "Annotations").mkdir()
    for record in labelled(dataset.records):
        (folder / "Annotations" / f"{Path(record.image).stem}.xml").write_bytes(annotation(record))
    splits = {name: labelled(own) for name, own in dataset.splits.items()}
    write_lists(splits, folder / "ImageSets" / "Main", lambda record: Path(record.image).stem)


def annotation(record: Record, source: str | None = None) -> bytes:
    size = E.size(E.width(str(record.size[0])), E.height(str(record.size[1])), E.depth("3"))
    origin = [E.source(E.database(source))] if source else []
    try:
        root = E.annotation(E.filename(Path(record.image).name), *origin, size, *map(_object, record.boxes or ()))
    except ValueError:
        raise Error(f"A class name in {record.image} has a character that XML cannot hold.") from None
    return etree.tostring(root, encoding="utf-8", pretty_print=True)


def _object(box: Box) -> etree._Element:
    """Pixels count from 1, and both ends are included, so no box is less than one pixel across."""
    x0, y0, x1, y1 = box.box
    corners = {"xmin": x0 + 1, "ymin": y0 + 1, "xmax": max(x1, x0 + 1), "ymax": max(y1, y0 + 1)}
    bndbox = E.bndbox(*(E(tag, f"{value:.10g}") for tag, value in corners.items()))
    return E.object(E.name(box.label), E.difficult(str(int(box.difficult or box.crowd))), bndbox)
