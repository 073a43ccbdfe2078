"""A project's labelling form: where its tasks keep their picture, and how a box is written for it."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

from tfdet.core.errors import Error
from tfdet.core.records import Box
from tfdet.data.files.parsing import class_name
from tfdet.data.writers.label_studio import form, region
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

    def classes_in(self, results: Iterable[Any] | None) -> list[str]:
        """Those of an annotation's or a prediction's boxes, as far as the form still has them."""
        values = (result.get("value") for result in results or () if isinstance(result, dict) and self.holds(result))
        spellings = ((value.get("rectanglelabels") or [None])[0] for value in values if isinstance(value, dict))
        names = {spelling: name for name, spelling in self.labels.items()}
        return [names[spelling] for spelling in spellings if isinstance(spelling, str) and spelling in names]

    def regions(self, boxes: Iterable[Box], size: tuple[int, int]) -> list[dict[str, Any]]:
        """As editable boxes. A class that the form no longer has is left out."""
        return [
            region(replace(box, label=self.labels[box.label]), size, f"box{index}", (self.boxes_tag, self.image_tag))
            for index, box in enumerate(boxes)
            if box.label in self.labels
        ]


def form_for(classes: Sequence[str]) -> str:
    """The form of a new project. The colours are those of the reports."""
    return form(classes, {name: "#" + bytes(class_colour(name, sorted(classes))).hex() for name in classes})
