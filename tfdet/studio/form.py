"""A project's labelling form: where its tasks keep their picture, and how a box is written for it."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any, NamedTuple

from lxml import etree

from tfdet.core.errors import Error
from tfdet.core.records import Box
from tfdet.data.files.parsing import class_name
from tfdet.draw import class_colour


class Form(NamedTuple):
    """The names of the two tags and of the key in a task's data. `labels` has the form's spelling of each class."""

    boxes_tag: str
    image_tag: str
    key: str
    labels: Mapping[str, str]

    @classmethod
    def of(cls, project: Mapping[str, Any]) -> "Form":
        forms = [
            cls(name, tag["to_name"][0], source["value"], {class_name(label): label for label in tag["labels"]})
            for name, tag in (project.get("parsed_label_config") or {}).items()
            for source in tag["inputs"][:1]
            if tag["type"] == "RectangleLabels" and source["type"] == "Image" and source.get("value")
        ]
        if len(forms) != 1:
            raise Error(
                f"The labelling form of {project['title']!r} needs exactly one RectangleLabels on an Image, as in the "
                "template 'Object Detection with Bounding Boxes'."
            )
        return forms[0]

    def image(self, task: Mapping[str, Any]) -> object:
        # Label Studio uses the second key for files that were uploaded before the form was chosen.
        return task["data"].get(self.key) or task["data"].get("$undefined$")

    def holds(self, result: Mapping[str, Any]) -> bool:
        """Whether part of an annotation is a labelled box. Imported ones may name other tags than the form's."""
        return result.get("from_name") == self.boxes_tag or result.get("type") == "rectanglelabels"

    def regions(self, boxes: Iterable[Box], size: tuple[int, int]) -> list[dict[str, Any]]:
        """As editable boxes, in percentages. A class that the form no longer has is left out."""
        width, height = size
        return [
            {
                "id": f"box{index}",
                "type": "rectanglelabels",
                "from_name": self.boxes_tag,
                "to_name": self.image_tag,
                "original_width": width,
                "original_height": height,
                "image_rotation": 0,
                "score": box.score,
                "value": _percentages(box.box, width, height) | {"rectanglelabels": [self.labels[box.label]]},
            }
            for index, box in enumerate(boxes)
            if box.label in self.labels
        ]


def _percentages(box: Sequence[float], width: int, height: int) -> dict[str, Any]:
    x0, y0, x1, y1 = (min(max(100 * at / side, 0), 100) for at, side in zip(box, (width, height) * 2, strict=True))
    return {"x": x0, "y": y0, "width": x1 - x0, "height": y1 - y0, "rotation": 0}


def form_for(classes: Sequence[str]) -> str:
    """The form of a new project. The colours are those of the reports."""
    view = etree.Element("View")
    etree.SubElement(view, "Image", name="image", value="$image", zoom="true", zoomControl="true")
    boxes = etree.SubElement(view, "RectangleLabels", name="label", toName="image")
    for name in dict.fromkeys(classes):
        # In a form, $ names a task's field.
        if not name.strip() or not name.isprintable() or "$" in name:
            raise Error(f"--classes: {name!r} cannot be a label in Label Studio.")
        etree.SubElement(boxes, "Label", value=name, background="#" + bytes(class_colour(name, sorted(classes))).hex())
    return etree.tostring(view, encoding="unicode", pretty_print=True)
