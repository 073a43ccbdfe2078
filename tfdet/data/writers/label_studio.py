"""Label Studio: tasks to import, whose pictures are in local storage, and a labelling form that suits them."""

import re
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any
from urllib.parse import quote

from lxml import etree

from tfdet.core.console import say
from tfdet.core.errors import Error
from tfdet.core.files import write_json, write_text
from tfdet.core.records import Box, Record
from tfdet.data.dataset import Dataset
from tfdet.data.writers.splits import by_file

BOXES_TAG, IMAGE_TAG = "label", "image"
# Controls and what else XML cannot hold, and $, which names a task's field.
_UNFIT = re.compile("[$\x00-\x1f\ud800-\udfff\ufffe\uffff]")
_FORM = "label_config.xml"


def write(dataset: Dataset, folder: Path) -> None:
    write_text(folder / _FORM, form(dataset.classes))
    for stem, records in by_file(dataset, "tasks", folder).items():
        write_json(folder / f"{stem}.json", list(map(_task, records)), indent=None)
    say(
        f"Make a project with the form in {_FORM}, and import the tasks. For the pictures, Label Studio needs "
        "LOCAL_FILES_SERVING_ENABLED=true, LOCAL_FILES_DOCUMENT_ROOT set to the new folder, and its images/ added "
        "as the project's local storage."
    )


def _task(record: Record) -> dict[str, Any]:
    regions = [region(box, record.size, f"box{index}") for index, box in enumerate(record.boxes or ())]
    annotations = [] if record.boxes is None else [{"result": regions}]
    return {"data": {IMAGE_TAG: f"/data/local-files/?d={quote(record.image)}"}, "annotations": annotations}


def region(box: Box, size: tuple[int, int], id: str, tags: Sequence[str] = (BOXES_TAG, IMAGE_TAG)) -> dict[str, Any]:
    """An editable box, in percentages."""
    x0, y0, x1, y1 = (min(max(100 * at / side, 0), 100) for at, side in zip(box.box, size * 2, strict=True))
    return {
        "id": id,
        "type": "rectanglelabels",
        "from_name": tags[0],
        "to_name": tags[1],
        "original_width": size[0],
        "original_height": size[1],
        "image_rotation": 0,
        **({} if box.score is None else {"score": box.score}),
        "value": {"x": x0, "y": y0, "width": x1 - x0, "height": y1 - y0, "rotation": 0, "rectanglelabels": [box.label]},
    }


def form(classes: Sequence[str], colours: Mapping[str, str] | None = None) -> str:
    view = etree.Element("View")
    etree.SubElement(view, "Image", name=IMAGE_TAG, value=f"${IMAGE_TAG}", zoom="true", zoomControl="true")
    boxes = etree.SubElement(view, "RectangleLabels", name=BOXES_TAG, toName=IMAGE_TAG)
    for name in dict.fromkeys(classes):
        if not name.strip() or _UNFIT.search(name):
            raise Error(f"The class {name!r} cannot be a label in Label Studio.")
        etree.SubElement(boxes, "Label", value=name, attrib={"background": colours[name]} if colours else {})
    return etree.tostring(view, encoding="unicode", pretty_print=True)
