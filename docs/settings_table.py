"""Rewrites the table in reference/settings.md from the settings' descriptions: `python docs/settings_table.py`."""

import json
from collections.abc import Iterator
from pathlib import Path
from typing import Literal, get_args, get_origin

from pydantic import BaseModel

from tfdet.config import DEFAULT_RECIPE, DEFAULT_VIDEO_RECIPE, Settings, as_layer, load_recipe, resolve
from tfdet.core.records import Box, Record
from tfdet.train.adapt import adapt

PAGE = Path(__file__).parent / "reference/settings.md"
VIDEO_ONLY = ("video.", "model.relation.", "model.flow.", "train.flow_", "train.supports.")
HEADER = "| Setting | Small default | Standard | Meaning |\n| --- | --- | --- | --- |\n"


def meanings(section: type[BaseModel], prefix: str = "") -> Iterator[tuple[str, str]]:
    for name, field in section.model_fields.items():
        if isinstance(field.default, BaseModel):
            yield from meanings(type(field.default), f"{prefix}{name}.")
        else:
            choices = get_args(field.annotation) if get_origin(field.annotation) is Literal else ()
            listed = f" One of {', '.join(f'`{choice}`' for choice in choices)}." if choices else ""
            yield prefix + name, f"{field.description}{listed}"


def shown(value: object) -> str:
    rounded = json.loads(json.dumps(value), parse_float=lambda text: round(float(text), 4))
    return "`" + json.dumps(rounded).replace('"', "") + "`"


def page() -> str:
    recipe = load_recipe(DEFAULT_RECIPE).suggested
    small, standard = as_layer(resolve(recipe)), as_layer(Settings())
    adapted = adapt(recipe, [Record("any", (640, 480), (Box("any", (0, 0, 50, 50)),))])
    used = {key: "from the data" if key in adapted else shown(value) for key, value in small.items()}
    for_clips = as_layer(resolve(*load_recipe(DEFAULT_VIDEO_RECIPE)))
    for key, value in for_clips.items():
        if key.startswith(VIDEO_ONLY):
            used[key] = shown(value)
        elif value != small[key]:
            used[key] += f"; for clips {shown(value)}"
    # An empty group has no key of its own.
    used["model.backbone.arguments"], standard["model.backbone.arguments"] = shown({}), {}
    rows = [f"| `{key}` | {used[key]} | {shown(standard[key])} | {meaning} |\n" for key, meaning in meanings(Settings)]
    return PAGE.read_text(encoding="utf-8").partition(HEADER)[0] + HEADER + "".join(rows)


if __name__ == "__main__":
    PAGE.write_text(page(), encoding="utf-8")
