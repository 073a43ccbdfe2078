"""Settings arrive in layers (recipe, what suits the data, `key=value`), and later layers win."""

import re
from collections.abc import Iterable, Mapping
from typing import Any

import yaml
from pydantic import ValidationError

from tfdet.config.settings import Settings
from tfdet.core.errors import Error, suggest

Layer = Mapping[str, Any]
"""Some settings, nested or under dotted keys."""


def flatten(*layers: Layer) -> dict[str, Any]:
    """All the layers as one, under dotted keys."""
    flat: dict[str, Any] = {}
    for layer in layers:
        for key, value in layer.items():
            if isinstance(value, Mapping):
                flat.update({f"{key}.{inner}": leaf for inner, leaf in flatten(value).items()})
            else:
                flat[str(key)] = value
    return flat


def as_layer(settings: Settings) -> dict[str, Any]:
    return flatten(settings.model_dump(mode="json"))


DEFAULTS = as_layer(Settings())
_ARGUMENTS = "model.backbone.arguments"
"""The one group whose keys the user names."""


def parse_overrides(words: Iterable[str]) -> dict[str, Any]:
    """`key=value` words as a layer. Values stay text, for each setting's own type to read, except lists and null."""
    layer: dict[str, Any] = {}
    for word in words:
        key, _, text = word.partition("=")
        _check_key(key)
        if key.startswith(_ARGUMENTS):
            layer[key] = _argument(key, text)
        elif isinstance(DEFAULTS[key], list):
            layer[key] = [item for item in re.split(r"[\s,]+", text.strip("[]() ")) if item]
        else:
            layer[key] = None if text.lower() in ("null", "none", "") and DEFAULTS[key] != "none" else text
    return layer


def resolve(*layers: Layer) -> Settings:
    """The defaults with the layers on top, checked."""
    nested: dict[str, Any] = {}
    for key, value in flatten(DEFAULTS, *layers).items():
        if value is None and (key == _ARGUMENTS or _members(key)):
            continue  # a section whose lines have all been commented out
        _check_key(key)
        *sections, name = key.split(".")
        home = nested
        for section in sections:
            home = home.setdefault(section, {})
        home[name] = value
    try:
        return Settings.model_validate(nested)
    except ValidationError as error:
        first = error.errors()[0]
        key = ".".join(part for part in first["loc"] if isinstance(part, str))
        given = "" if isinstance(first["input"], Mapping) else f"={first['input']}"
        fault = first["msg"].removeprefix("Value error, ")
        raise Error(f"setting {key}{given}: {fault}" if key else fault) from None


def differences(old: Settings, new: Settings) -> dict[str, str]:
    """For each key that differs, a phrase that gives both values."""
    before, after = as_layer(old), as_layer(new)
    return {
        key: f"{key}: {before.get(key)} -> {after.get(key)}"
        for key in before | after
        if before.get(key) != after.get(key)
    }


def to_yaml(settings: Settings) -> str:
    return yaml.safe_dump(settings.model_dump(mode="json"), sort_keys=False, allow_unicode=True)


def _argument(key: str, text: str) -> Any:
    """A backbone's argument has no declared type, so it is read as it would be in a recipe."""
    try:
        return yaml.safe_load(text)
    except yaml.YAMLError:
        raise Error(f"setting {key}={text} is not a YAML value. Put text in quotes.") from None


def _members(section: str) -> list[str]:
    return [key for key in DEFAULTS if key.startswith(f"{section}.")]


def _check_key(key: str) -> None:
    if key in DEFAULTS or key.startswith(f"{_ARGUMENTS}."):
        return
    if key == _ARGUMENTS:
        raise Error(f"{key!r} is a group of settings. Set each argument as {key}.NAME=VALUE.")
    if members := _members(key):
        raise Error(f"{key!r} is a group of settings. Set one of: {', '.join(members)}.")
    same_ending = [known for known in DEFAULTS if known.endswith(f".{key}")]
    raise Error(f"unknown setting {key!r}. {suggest(key, same_ending or DEFAULTS)}")
