"""How much a model can take in from one picture, and the warnings for a picture that holds more."""

from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

# Each object takes several proposals. On mosaics, a tenth or more of the objects were lost below this many for each.
_PROPOSALS_PER_OBJECT = 4
# Three times as wide and as high.
_FAR_LARGER = 9


class Capacity(NamedTuple):
    """An export's description has each under its name. None means that it does not apply, or is not known."""

    max_proposals: int | None = None
    """For a picture, or for each of its tiles."""
    max_tile_detections: int | None = None
    usual_pixels: int | None = None
    """The size of the pictures that an image model without tiles is meant for."""

    @classmethod
    def read(cls, description: Mapping[str, Any]) -> "Capacity":
        return cls(*(int(description.get(name) or 0) or None for name in cls._fields))

    def warnings(
        self, size: tuple[int, int], objects: int, rows: int, busiest_tile: int | None
    ) -> Iterator[tuple[str, str]]:
        """Each with its kind. The picture has `objects` above the threshold, in a reply with room for `rows`."""
        if self.usual_pixels and size[0] * size[1] > _FAR_LARGER * self.usual_pixels:
            yield (
                "large-picture",
                f"An image of {size[0]}x{size[1]} is shrunk a great deal for this model. If its objects are small, "
                "load or export the model with input.tile=auto, or with a tile's side in pixels.",
            )
        part = "An image"
        if busiest_tile is not None:
            if objects == rows:
                yield "max-merged", _reached(part, rows, "detect.max_merged")
            part, objects, rows = "A tile", busiest_tile, self.max_tile_detections or 0
        if objects == rows > 1:
            yield "max-detections", _reached(part, rows, "detect.max_detections")
        elif self.max_proposals and objects * _PROPOSALS_PER_OBJECT > self.max_proposals:
            yield (
                "max-proposals",
                f"{part} reached the limit of {self.max_proposals} proposals, which are too few for its {objects} "
                "objects or more. Raise detect.proposals and detect.candidates to get the rest.",
            )


def _reached(part: str, limit: int, setting: str) -> str:
    return f"{part} reached the limit of {limit} objects. Raise {setting} to get the rest."
