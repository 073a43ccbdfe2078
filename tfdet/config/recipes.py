"""Recipes: YAML files of settings, shipped or the user's own."""

from collections.abc import Container, Hashable
from pathlib import Path
from typing import Any, NamedTuple

import yaml

from tfdet.config.layers import flatten, resolve
from tfdet.config.parts import DETECTORS
from tfdet.config.training import for_optimizer
from tfdet.core.errors import Error, suggest

DEFAULT_RECIPE = "faster_rcnn"
DEFAULT_VIDEO_RECIPE = "mega"

_PACKAGE = Path(__file__).resolve().parents[1]
# The wheel has the recipes inside the package, and a checkout has them beside it.
_SHIPPED = _PACKAGE / "configs" if (_PACKAGE / "configs").is_dir() else _PACKAGE.parent / "configs"


class Recipe(NamedTuple):
    """Two layers. Each detector has a small default recipe of its own name, and what those say is only suggested."""

    suggested: dict[str, Any]
    asked: dict[str, Any]


class _Loader(yaml.SafeLoader):
    """Refuses a key given twice, which YAML readers otherwise settle silently in favour of the last."""

    def construct_mapping(self, node: yaml.MappingNode, deep: bool = False) -> dict[Hashable, Any]:
        seen = set()
        for key, _ in node.value:
            if str(key.value) in seen:
                raise yaml.MarkedYAMLError(problem=f"{key.value!r} is given twice", problem_mark=key.start_mark)
            seen.add(str(key.value))
        return super().construct_mapping(node, deep)


def shipped_recipes() -> dict[str, Path]:
    return {path.stem: path for path in sorted(_SHIPPED.glob("*.yaml"))}


def read_yaml(path: Path) -> dict[str, Any]:
    """A file of settings under dotted keys, not yet checked."""
    try:
        with path.open("rb") as file:
            content = yaml.load(file, _Loader)
        if not isinstance(content, dict | None):
            raise Error(f"{path} should hold settings as `key: value` lines")
        return flatten(content or {})
    except (yaml.YAMLError, ValueError, RecursionError) as error:
        raise Error(f"{path} is not valid YAML: {' '.join(str(error).split())}") from None


def load_recipe(recipe: str | None, kind: str | None = None, default: str = DEFAULT_RECIPE) -> Recipe:
    """A recipe with its bases. `kind` is a `model.type` that overrides its own, and `default` one for lack of both.

    `base` names the recipe that this one changes, or with `null`, none. Without the key, and for a `recipe` of None,
    that is the small default of the detector.
    """
    asked, base = _follow(recipe, stops=DETECTORS)
    suggested: dict[str, Any] = {}
    if base is not None:
        kind = kind or asked.get("model.type") or base or default
        asked = asked | {"model.type": kind} if base else asked
        suggested = _follow(kind if kind in DETECTORS else DEFAULT_VIDEO_RECIPE)[0] | {"model.type": kind}
    try:
        resolve(suggested, asked)
    except Error as error:
        raise Error(f"{recipe}: {error}" if recipe else str(error)) from None
    return Recipe(suggested, asked)


def _follow(recipe: str | None, stops: Container[str] = ()) -> tuple[dict[str, Any], str | None]:
    """A recipe on top of its bases, and the base at which they ended: one of `stops`, None, or "" for unnamed."""
    layers: dict[str, Any] = {}
    seen: list[Path] = []
    name, folder = recipe or "", Path()
    while name and name not in stops:
        path = _find(name, folder)
        if path.resolve() in seen:
            raise Error(f"{path} is its own base")
        seen.append(path.resolve())
        layer = read_yaml(path)
        base = layer.pop("base", "")
        layers = for_optimizer(layer, layers.get("train.optimizer")) | layers
        if base is None:
            return layers, None
        name, folder = str(base), path.parent
    return layers, name


def _find(name: str, folder: Path) -> Path:
    shipped = shipped_recipes()
    if name in shipped:
        return shipped[name]
    if (folder / name).is_file():
        return folder / name
    raise Error(f"recipe {name!r} is neither a file nor a shipped name. {suggest(Path(name).stem, shipped)}")
