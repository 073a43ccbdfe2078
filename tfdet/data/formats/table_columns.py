"""What the columns of a CSV file mean, by its header or, without one, by the kinds of value in a row."""

import csv
import io
import re
from collections.abc import Sequence
from enum import Enum
from itertools import islice
from pathlib import Path
from typing import NamedTuple

from tfdet.core.errors import Error
from tfdet.core.images import is_image
from tfdet.data.entries import Corners, Units
from tfdet.data.files.pairing import as_path
from tfdet.data.files.parsing import is_numbers
from tfdet.data.formats.shapes import around, from_centre


class Form(Enum):
    """What a box's numbers are. Each value is a header that leaves no doubt of it."""

    CORNERS = "xmin, ymin, xmax, ymax"
    SIDES = "left, top, w, h"
    CENTRE = "cx, cy, w, h"
    POINTS = "x1, y1, x2, y2, x3, y3, x4, y4"

    def corners(self, values: Sequence[float]) -> Corners:
        if self is Form.POINTS:
            return around(values[::2], values[1::2])
        x, y, third, fourth = values
        if self is Form.CENTRE:
            return from_centre(x, y, third, fourth)
        return (x, y, third, fourth) if self is Form.CORNERS else (x, y, x + third, y + fourth)


class Layout(NamedTuple):
    """`start` is the number of lines before the rows. `place` names the columns of the box, which is in one of `forms`.

    `columns` has the index of each column that is used, and `unused` the heading of each other that may matter.
    """

    delimiter: str
    start: int
    header: list[str]
    columns: dict[str, int]
    place: tuple[str, ...]
    forms: tuple[Form, ...]
    units: Units
    unused: dict[int, str]
    has_header: bool = True


VIA_SHAPE = "regionshapeattributes"

# Headings have no case, spaces or punctuation here. The best comes first.
_HEADINGS = {
    "filename": "filename imagename imagepath filepath image file path imageid imagenames imagefile imagefilename "
    "imageurl img imgname imgpath imgid fname patientid",
    "class": "class classname label labelname category name categoryname classes labels classlabel objectclass "
    "classid labelid categoryid cls annotationtag regionattributes",
    "imagewidth": "imagewidth imgwidth imgw width",
    "imageheight": "imageheight imgheight imgh height",
    "difficult": "difficult ignore",
    "crowd": "iscrowd isgroupof crowd",
    "split": "split subset set mluse",
}
_FIRST_CORNERS = ("bboxx bboxy", "xmin ymin", "x1 y1", "x0 y0", "left top", "bboxleft bboxtop")
_CENTRES = ("xcenter ycenter", "centerx centery", "xcentre ycentre", "centrex centrey", "cx cy", "xc yc")
_SIDES = ("bboxwidth bboxheight", "bboxw bboxh", "boxwidth boxheight", "w h", "width height")
_PLACES: dict[str, tuple[Form, ...]] = {
    "xmin ymin xmax ymax": (Form.CORNERS,),
    **dict.fromkeys(("x1 y1 x2 y2 x3 y3 x4 y4", "x0 y0 x1 y1 x2 y2 x3 y3"), (Form.POINTS,)),
    **dict.fromkeys(("x1 y1 x2 y2", "x0 y0 x1 y1", "left top right bottom", "xtl ytl xbr ybr"), (Form.CORNERS,)),
    **dict.fromkeys(("minx miny maxx maxy", "bboxx1 bboxy1 bboxx2 bboxy2"), (Form.CORNERS,)),
    "roix1 roiy1 roix2 roiy2": (Form.CORNERS,),  # GTSRB
    "upperleftcornerx upperleftcornery lowerrightcornerx lowerrightcornery": (Form.CORNERS,),  # LISA
    VIA_SHAPE: (Form.CORNERS,),
    **{f"{corner} {sides}": (Form.SIDES,) for corner in _FIRST_CORNERS for sides in _SIDES},
    **{f"{centre} {sides}": (Form.CENTRE,) for centre in _CENTRES for sides in _SIDES},
    **{f"x y {sides}": (Form.SIDES, Form.CENTRE) for sides in _SIDES},
    "bbox": (Form.SIDES, Form.CORNERS),
}
# Tables with these headings are usually made from Pascal VOC's files, and count pixels as it does.
_FROM_VOC = ("xmin ymin xmax ymax", "x1 y1 x2 y2")
_HARMLESS = re.compile(
    r"|id|index|unnamed[0-9]*|depth|pose|area|source|notes?|comments?|(is)?(occluded|truncated|depiction|inside)|xclick.*"
    r"|file(size|attributes)|region(count|id)"
)

# By a row's cells: F for an image file, N for a number, T for other text, and - for none.
_WITHOUT_HEADER = {
    "FNNNN": "filename xtl ytl xbr ybr",
    "FNNNNT": "filename xtl ytl xbr ybr class",  # keras-retinanet
    "FNNNNTNN": "filename xtl ytl xbr ybr class width height",  # SKU-110K
    "FTNNNN": "filename class xmin ymin xmax ymax",
    "FNNTNNNN": "filename width height class xmin ymin xmax ymax",  # the TensorFlow tutorials
    "TNNNNFNN": "class left top w h filename width height",  # makesense.ai
    "[T-]FTNN(--NN|N{6})": "split filename class x1 y1 x2 y2 x3 y3 x4 y4",  # AutoML and TFLite Model Maker
    "FTNN(--NN|N{6})": "filename class x1 y1 x2 y2 x3 y3 x4 y4",
}
# A title may come first.
_HEADER_WITHIN = 20


def find_layout(text: str) -> Layout | None:
    lines = list(islice(io.StringIO(text[:100_000], newline=None), _HEADER_WITHIN))
    readings = {
        delimiter: [next(csv.reader([line], delimiter=delimiter, skipinitialspace=True), []) for line in lines]
        for delimiter in ",;\t|"
    }
    for find in (_by_header, _by_values):
        for delimiter, rows in readings.items():
            if layout := find(delimiter, rows):
                return layout
    return None


def _by_header(delimiter: str, rows: list[list[str]]) -> Layout | None:
    for index, header in enumerate(rows):
        example = next((_kinds(row) for row in rows[index + 1 :] if any(row)), "")
        if layout := _layout(delimiter, index + 1, header, example):
            return layout
    return None


def _by_values(delimiter: str, rows: list[list[str]]) -> Layout | None:
    kinds = [_kinds(row) for row in rows]
    start = next((index for index, row in enumerate(kinds) if "F" in row), 0)
    if any(row.count("T") > 3 for row in kinds[:start]):  # A header that is not understood may give another order.
        return None
    names = (header for row in kinds for pattern, header in _WITHOUT_HEADER.items() if re.fullmatch(pattern, row))
    layout = _layout(delimiter, start, next(names, "").split(), "")
    return layout and layout._replace(has_header=False)


def _kinds(row: list[str]) -> str:
    def kind(cell: str) -> str:
        if is_numbers([cell.replace(",", ".")]):
            return "N"
        return "-" if not cell else "F" if is_image(Path(as_path(cell))) else "T"

    return "".join(kind(cell.strip()) for cell in row).rstrip("-")


def _layout(delimiter: str, start: int, header: list[str], example: str) -> Layout | None:
    plain = [re.sub(r"\(.*\)|[\W_]", "", cell.lower()) for cell in header]
    if not (place := next((place for place in _PLACES if set(place.split()) <= set(plain)), None)):
        return None
    headings = {name: name for name in place.split()}
    for column, names in _HEADINGS.items():
        if name := next((name for name in names.split() if name in plain and name not in headings), None):
            headings[column] = name
    if twice := [name for name in headings.values() if plain.count(name) > 1]:
        raise Error(f"It has two columns called {twice[0]}. Remove or rename one.")
    columns = {column: plain.index(name) for column, name in headings.items()}
    if "filename" not in columns:
        if example.count("F") != 1:
            return None
        if columns.get("class") == example.index("F"):  # Headed "name".
            del columns["class"]
        columns["filename"] = example.index("F")
    unused = {
        index: header[index].strip()
        for index, name in enumerate(plain)
        if index not in columns.values() and not _HARMLESS.fullmatch(name)
    }
    units = Units.FROM_ONE if place in _FROM_VOC else Units.CONTINUOUS
    return Layout(delimiter, start, header, columns, tuple(place.split()), _PLACES[place], units, unused)
