"""One record drawn on its picture."""

from collections.abc import Mapping, Sequence

from PIL import Image, ImageDraw
from PIL.ImageFont import FreeTypeFont

from tfdet.core.records import Box, Record
from tfdet.draw.colours import Colour, class_colour, ink_on, track_colour
from tfdet.draw.fonts import caption_font

_SMALLEST_TEXT = 11
# A caption's height as a share of its object's size, and an outline's width as a share of that.
_TEXT, _LINE = 0.3, 0.15
# A picture whose longer side is below this is enlarged, or the captions would hide it.
_SMALLEST_SIDE = 320


def draw_record(
    image: Image.Image,
    record: Record,
    classes: Sequence[str],
    remarks: Mapping[Box, str] | None = None,
    *,
    by_track: bool = False,
) -> Image.Image:
    """An RGB copy of the upright `image` with the boxes on it. It may be a resized one: the boxes follow.

    A box with a remark has it in its caption, and a heavier outline. With `by_track`, a box has its track's
    colour in place of its class's, and its track's number in its caption. In a picture that has been shrunk, a box
    that is smaller than any caption has none.
    """
    remarks = remarks or {}
    picture = image.convert("RGB")
    pen = ImageDraw.Draw(picture)
    # The best detection is drawn last, and every caption after every outline, so that they stay on top.
    boxes = sorted(record.boxes or (), key=lambda box: (box in remarks, box.score or 0.0))
    colours = [track_colour(box.track) if by_track else class_colour(box.label, classes) for box in boxes]
    placed = [
        (box, _corners(box, record.size, picture.size), colour) for box, colour in zip(boxes, colours, strict=True)
    ]
    for box, (x0, y0, x1, y1), colour in placed:
        line = max(1, round(_scale((x0, y0, x1, y1), picture.size) * _LINE))
        width = min(2 * line if box in remarks else line, max(1, min(x1 - x0, y1 - y0) // 4))
        pen.rectangle((x0, y0, x1, y1), outline=colour, width=width)
    for box, corners, colour in placed:
        if picture.width < record.size[0] and max(corners[2] - corners[0], corners[3] - corners[1]) < _SMALLEST_TEXT:
            continue
        name, font = caption_font(box.label, max(_SMALLEST_TEXT, round(_scale(corners, picture.size))))
        if by_track and box.track is not None:
            name = f"#{box.track}" if len(classes) == 1 else f"#{box.track} {name}"  # Short, for crowds.
        draw_caption(pen, picture.size, name + _details(box, remarks.get(box)), font, corners, colour)
    return picture


def enlarged(image: Image.Image) -> Image.Image:
    """By a whole factor, if it is too small to draw on."""
    factor = -(-_SMALLEST_SIDE // max(image.size))
    return image.resize((image.width * factor, image.height * factor), Image.Resampling.NEAREST)


def caption_height(size: tuple[int, int]) -> int:
    """For a caption about the whole picture."""
    return max(_SMALLEST_TEXT, round(_scale((0, 0, *size), size)))


def _scale(corners: Sequence[int], size: tuple[int, int]) -> float:
    """A caption's height. It follows the object's size, up to what suits a picture of `size`."""
    x0, y0, x1, y1 = corners
    return min(_TEXT * ((x1 - x0) * (y1 - y0)) ** 0.5, (size[0] * size[1]) ** 0.5 / 45)


def _details(box: Box, remark: str | None) -> str:
    remark = remark or ("crowd" if box.crowd else "difficult" if box.difficult else None)
    return ("" if box.score is None else f" {box.score:.2f}") + (f" ({remark})" if remark else "")


def _corners(box: Box, size: tuple[int, int], picture_size: tuple[int, int]) -> tuple[int, int, int, int]:
    """The first and last pixel that the box covers in the picture, as (x0, y0, x1, y1)."""
    spans = []
    for start, end, side, pixels in zip(box.box[:2], box.box[2:], size, picture_size, strict=True):
        first = min(max(round(start * pixels / side), 0), pixels - 1)
        spans.append((first, min(max(round(end * pixels / side) - 1, first), pixels - 1)))
    (x0, x1), (y0, y1) = spans
    return x0, y0, x1, y1


def draw_caption(
    pen: ImageDraw.ImageDraw,
    size: tuple[int, int],
    text: str,
    font: FreeTypeFont,
    corners: Sequence[int],
    colour: Colour,
) -> None:
    """Above the box, where it hides least of a small object; below or inside it at the picture's top edge."""
    text_size = int(font.size)
    margin = text_size // 5
    width, height = round(font.getlength(text)) + 2 * margin, text_size + 2 * margin
    x0, y0, _, y1 = corners
    left = max(0, min(x0, size[0] - width))
    if y0 >= height:
        top = y0 - height
    elif y1 - y0 < 2 * height and y1 + height < size[1]:
        top = y1 + 1
    else:
        top = max(0, min(y0, size[1] - height))
    pen.rectangle((left, top, left + width - 1, top + height - 1), fill=colour)
    pen.text((left + margin, top + height / 2), text, fill=ink_on(colour), font=font, anchor="lm")
