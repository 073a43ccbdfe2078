"""What a drawn clip shows besides its boxes: each track's trail, and the lines and zones with their counts so far."""

from collections import deque
from collections.abc import Mapping

import numpy as np
from PIL import Image, ImageDraw

from tfdet.core.records import Record
from tfdet.draw.boxes import caption_height, draw_caption
from tfdet.draw.colours import track_colour
from tfdet.draw.fonts import caption_font
from tfdet.metrics.overlap import Floats
from tfdet.tracking.counting import Tally, Zone, foot, in_words

_TRAIL = 30  # frames
_COLOUR = (255, 235, 60)


class Overlay:
    """For one clip. `tallies` are by name."""

    def __init__(self, tallies: Mapping[str, Tally]) -> None:
        self._tallies = tallies
        self._recent: deque[dict[int, Floats]] = deque(maxlen=_TRAIL)

    def draw(self, picture: Image.Image, record: Record) -> None:
        """Onto the clip's next picture, which may be a resized one."""
        pen, scale, size = ImageDraw.Draw(picture), np.divide(picture.size, record.size), caption_height(picture.size)

        def stroke(points: Floats, colour: tuple[int, int, int]) -> None:
            pen.line(points.ravel().tolist(), colour, max(1, size // 7), "curve")

        self._recent.append({box.track: foot(box) * scale for box in record.boxes or () if box.track is not None})
        for track in self._recent[-1]:
            stroke(np.array([feet[track] for feet in self._recent if track in feet]), track_colour(track))
        for tally in self._tallies.values():
            # Pillow visits every pixel of a line, also those outside the picture.
            points = np.clip(tally.shape.points * scale, -1e5, 1e5)
            if isinstance(tally.shape, Zone):
                stroke(np.vstack([points, points[:1]]), _COLOUR)
            else:
                stroke(points, _COLOUR)
                stroke(_arrow(points[0], points[1], size), _COLOUR)
        for row, (name, tally) in enumerate(self._tallies.items()):
            text, font = caption_font(f"{name}: {in_words(tally.totals(video=record.video))}", size)
            draw_caption(pen, picture.size, text, font, (0, 0, 0, round(1.5 * size * row) - 1), _COLOUR)
            x, y = np.clip(tally.shape.points[0] * scale, 0, picture.size).astype(int).tolist()
            draw_caption(pen, picture.size, name, font, (x, y, x, y), _COLOUR)


def _arrow(start: Floats, end: Floats, size: int) -> Floats:
    """An arrowhead on the middle of a line, pointing inwards."""
    along = (end - start) * size / np.maximum(np.linalg.norm(end - start), 1e-9)
    return (start + end) / 2 + np.array([-along / 2, (-along[1], along[0]), along / 2])
