"""The page of suspected label mistakes, each with a close-up."""

from collections import defaultdict
from collections.abc import Sequence

from tfdet.metrics.audit import Suspect
from tfdet.report.pictures import close_up, picture_of
from tfdet.report.template import Heading, fill

MOST_SHOWN = 100
_SIDE = 260


def render_suspects(heading: Heading, suspects: Sequence[Suspect], classes: Sequence[str]) -> str:
    shown, by_image, pictures = suspects[:MOST_SHOWN], defaultdict(list), {}
    for place, suspect in enumerate(shown):
        by_image[suspect.record.image].append(place)
    for places in by_image.values():
        if (picture := picture_of(record := shown[places[0]].record)) is not None:
            for place in places:
                boxes = [box for box in (shown[place].label, shown[place].suggestion) if box is not None]
                pictures[place] = close_up(picture, record, classes, boxes, shown[place].kind, _SIDE)
    rows = [(suspect, str(suspect), pictures.get(place)) for place, suspect in enumerate(shown)]
    return fill("suspects.html", heading, shown=rows, total=len(suspects))
