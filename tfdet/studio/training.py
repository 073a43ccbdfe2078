"""What each round asks of `tfdet train`."""

from collections.abc import Sequence
from pathlib import Path

from tfdet.config import flatten, load_recipe, parse_overrides, resolve
from tfdet.core.errors import Error
from tfdet.runs import Run


class Training:
    def __init__(self, recipe: str | None, overrides: Sequence[str]) -> None:
        """`overrides` are `key=value` words."""
        self._recipe, self._overrides, layer = recipe, overrides, parse_overrides(overrides)
        suggested, asked = load_recipe(recipe, layer.get("model.type"))
        self.settings = resolve(suggested, asked, layer)
        if self.settings.model.is_video:
            raise Error("tfdet studio trains on images, so model.type cannot be a video detector.")
        for key in flatten(asked, layer):
            if key.startswith("data.") and key != "data.val_fraction":
                raise Error(f"{key} cannot be set: the data and its splits come from Label Studio.")

    def can_start_from(self, run: Path) -> bool:
        """An earlier round may have had another recipe."""
        return Run.open(run).settings.model.type in (self.settings.model.type, self.settings.train.rival)

    def words(self, flags: Sequence[object], init: Path | None) -> list[object]:
        words = ["train", *filter(None, [self._recipe]), *flags]
        if init is None:
            return [*words, *self._overrides]
        return [*words, "--init", init, *(w for w in self._overrides if not w.startswith("model.backbone.weights="))]
