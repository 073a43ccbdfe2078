"""The public commands, flags, settings, recipes, routes and Python API: a line for each thing that users rely on.

    python -m tests.promises.surface

This adds the lines of what is new to surface.txt. Only --unreleased takes any out.
"""

import argparse
import dataclasses
import inspect
import json
import re
from importlib import import_module
from pathlib import Path
from typing import Literal, get_args, get_origin
from unittest import mock

from pydantic import BaseModel

import tfdet
from tfdet import studio
from tfdet.__main__ import VERBS
from tfdet.config import Settings
from tfdet.config.parts import BACKBONES, DETECTORS, ROI_HEADS
from tfdet.core import command
from tfdet.core.records import Box
from tfdet.studio.history import History
from tfdet.studio.web import application

PINNED = Path(__file__).with_suffix(".txt")
RECIPES = Path(__file__).parents[2] / "configs"
# Users are handed detectors and streams, and never make one. The rest serves the shipped heads.
INTERNAL = {"Detector.__init__", "Stream.__init__", "Rows.by_frame", "Rows.cut", "Rows.having", "Rows.then"}
_SPECIAL = ("__init__", "__len__", "__iter__")


def of_parser(parser):
    """An argument that becomes necessary changes the `needs` line, so only optional ones can be added."""
    name, needed, place = parser.prog, [], 0
    if parser.get_default("overrides") is not None:
        yield f"{name} takes settings"
    for action in parser._actions:
        if isinstance(action, argparse._SubParsersAction):
            needed += ["an action"] * action.required
            for inner in action.choices.values():
                yield from of_parser(inner)
        elif action.default is not argparse.SUPPRESS:
            place += not action.option_strings
            names = action.option_strings or [f"argument {place}"]
            needed += names[:1] * (action.required and action.nargs != "*")
            kind = type(action).__name__.strip("_").removesuffix("Action").lower()
            count = 1 if action.nargs is None else action.nargs
            for each in names:
                yield f"{name} {each}: {kind}, takes {count}, default {action.default}"
                yield from (f"{name} {each} may be {choice}" for choice in action.choices or ())
    yield f"{name} needs {', '.join(sorted(needed)) or 'nothing'}"


def of_function(name, function):
    parameters = [each for each in inspect.signature(function).parameters.values() if each.name != "self"]
    parameters = [each for each in parameters if not each.name.startswith("_")]
    needed = []
    for place, each in enumerate(parameters, 1):
        parts = [each.kind.description + f" {place}" * (each.kind < each.VAR_POSITIONAL)]
        if each.default is not each.empty:
            parts.append(f"default {each.default!r}")
        elif each.kind not in (each.VAR_POSITIONAL, each.VAR_KEYWORD):
            needed.append(each.name)
        yield f"{name}({each.name}): {', '.join(parts)}"
    yield f"{name}() needs {', '.join(sorted(needed)) or 'nothing'}"


def of_class(name, kind):
    yield f"{name} is a class" + " of exception" * issubclass(kind, Exception)
    fields = [field.name for field in dataclasses.fields(kind)] if dataclasses.is_dataclass(kind) else []
    if hasattr(kind, "_fields"):
        yield f"{name} unpacks as {', '.join(kind._fields)}"
    for member in {*vars(kind), *inspect.get_annotations(kind), *fields}:
        if (member.startswith("_") and member not in _SPECIAL) or f"{kind.__name__}.{member}" in INTERNAL:
            continue
        value = vars(kind).get(member)
        if inspect.isfunction(value):
            yield from of_function(f"{name}.{member}", value)
        else:
            yield f"{name}.{member} is an attribute" + f", default {value!r}" * isinstance(value, str | tuple)


def of_settings(section, prefix=""):
    """A default is a promise, because a stored run that lacks the key gets it."""
    defaults = section.model_dump(mode="json", warnings=False)
    for key, field in type(section).model_fields.items():
        if isinstance(getattr(section, key), BaseModel):
            yield from of_settings(getattr(section, key), f"{prefix}{key}.")
            continue
        yield f"setting {prefix}{key}: default {json.dumps(defaults[key])}"
        if get_origin(field.annotation) is Literal:
            yield from (f"setting {prefix}{key} may be {choice}" for choice in get_args(field.annotation))


def of_studio():
    """A route's placeholders are not named, since no caller sees their names."""
    for route in application(mock.Mock()).routes:
        path = re.sub(r"\{\w+", "{", route.path)
        yield from (f"tfdet studio answers {method} {path}" for method in route.methods - {"HEAD"})
    yield from (f"tfdet studio reads ${value}" for name, value in vars(studio).items() if name.endswith("_VARIABLE"))
    schema = History.model_json_schema()
    for shape in (schema, *schema["$defs"].values()):
        name = f"tfdet studio history.json, {shape['title']}"
        yield from (f"{name} has {key}" for key in shape["properties"])
        yield f"{name} needs {', '.join(sorted(shape.get('required', ()))) or 'nothing'}"


def current():
    lines = {*of_settings(Settings()), *of_studio()}
    for key, names in (
        ("model.type", DETECTORS),
        ("model.backbone.name", BACKBONES),
        ("model.roi.type", ROI_HEADS),
    ):
        lines.update(f"setting {key} may be {name}" for name in names)
    lines.update(f"recipe {path.stem}" for path in RECIPES.glob("*.yaml"))
    with mock.patch.object(command, "run", lambda parser, argv, work: parser):
        for verb in VERBS:
            lines.update(of_parser(import_module(f"tfdet.{verb}.__main__").main([])))
    for module in (tfdet, import_module("tfdet.extend")):
        for name in module.__all__:
            value = getattr(module, name)
            lines.update((of_class if inspect.isclass(value) else of_function)(f"{module.__name__}.{name}", value))
    shown = {"label", "box", "score", "track"} & {field.name for field in dataclasses.fields(Box)}
    lines.update(f"tfdet.Detections yields objects with {name}" for name in shown)
    return lines


def pinned():
    return set(PINNED.read_text(encoding="utf-8").splitlines())


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--unreleased", action="store_true", help="also drop what has gone, which was never released")
    before = pinned()
    after = current() if parser.parse_args().unreleased else before | current()
    PINNED.write_text("".join(f"{line}\n" for line in sorted(after)), encoding="utf-8")
    print(f"{PINNED}: {len(after - before)} lines added, {len(before - after)} dropped")


if __name__ == "__main__":
    main()
