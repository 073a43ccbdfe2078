"""Score thresholds by class, and `--threshold`, which is a number or a file that holds them."""

import math
import os
from argparse import ArgumentParser, ArgumentTypeError
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

from tfdet.core.errors import Error
from tfdet.core.files import read_json
from tfdet.core.words import some

if TYPE_CHECKING:
    import numpy as np
    from numpy.typing import NDArray

OPERATING_POINT = "operating_point"
Given = float | Mapping[str, float] | Path
"""Thresholds as a user gives them."""


class Thresholds(NamedTuple):
    """A class that is not in `by_class` has the `default`."""

    default: float
    by_class: Mapping[str, float] = {}

    @classmethod
    def read(cls, facts: Mapping[str, Any], prefix: str = "") -> "Thresholds":
        """From `threshold` and any `thresholds`. Raises `LookupError`, `TypeError` or `ValueError`."""
        by_class = dict(facts.get(f"{prefix}thresholds", {}))
        found = cls(facts[f"{prefix}threshold"], by_class)
        if not all(map(_is_fraction, [found.default, *by_class.values()])):
            raise ValueError("a threshold is not a number from 0 to 1")
        return cls(float(found.default), {name: float(value) for name, value in by_class.items()})

    def as_json(self, classes: Sequence[str], prefix: str = "") -> dict[str, Any]:
        return {f"{prefix}threshold": self.default, f"{prefix}thresholds": self.of_classes(classes)}

    def of(self, name: str) -> float:
        return self.by_class.get(name, self.default)

    def of_classes(self, classes: Iterable[str]) -> dict[str, float]:
        return {name: self.of(name) for name in classes}

    def of_boxes(self, labels: Iterable[str]) -> "NDArray[np.float32]":
        """In the precision of scores, so that a score of 0.9 reaches a threshold of 0.9."""
        import numpy as np

        return np.array(list(map(self.of, labels)), np.float32)

    def changed_to(self, given: Given | None, classes: Sequence[str]) -> "Thresholds":
        """A number is for all classes. A mapping or a file leaves those that it does not name as they are."""
        if not isinstance(given, Mapping | Path):
            return self if given is None else Thresholds(float(given))
        chosen, source = (_read_chosen(given), given) if isinstance(given, Path) else (given, "The mapping")
        if others := [name for name in chosen if name not in classes]:
            from tfdet.core.console import warn

            fault = f"{source} has thresholds for {some(map(repr, others))}, which the model lacks."
            if len(others) == len(chosen):
                raise Error(f"{fault} It has {some(map(repr, classes))}.")
            warn(fault)
        return self._replace(by_class={**self.by_class, **{name: float(value) for name, value in chosen.items()}})

    def common(self, classes: Sequence[str]) -> float | None:
        """The one that all of `classes` have, or None if they differ."""
        values = set(map(self.of, classes)) or {self.default}
        return values.pop() if len(values) == 1 else None

    def words(self, classes: Sequence[str]) -> str:
        """As in `threshold 0.5`."""
        if (common := self.common(classes)) is not None:
            return f"threshold {common:g}"
        return "thresholds " + some(f"{value:g} for {name}" for name, value in self.of_classes(classes).items())


def _read_chosen(path: Path) -> dict[str, float]:
    match read_json(path):
        case {"operating_point": {"thresholds": dict(chosen)}} if chosen:
            if wrong := [name for name, value in chosen.items() if not _is_fraction(value)]:
                raise Error(f"{path}: the threshold of {wrong[0]!r} is not a number from 0 to 1.")
            return chosen
    raise Error(
        f'{path} has no "{OPERATING_POINT}" with "thresholds". '
        "`tfdet evaluate --json` writes one, given --min-precision or --min-recall."
    )


def _is_fraction(value: object) -> bool:
    return isinstance(value, int | float) and not isinstance(value, bool) and 0 <= value <= 1


def fraction(text: str) -> float:
    try:
        value = float(text)
    except ValueError:
        value = math.nan
    if not _is_fraction(value):
        raise ArgumentTypeError(f"{text!r:.80} is not a number from 0 to 1, such as 0.5")
    return value


def add_threshold_flag(parser: ArgumentParser, help: str) -> None:
    parser.add_argument("--threshold", metavar="T", type=_number_or_file, help=help)


def _number_or_file(text: str) -> float | Path:
    try:
        return fraction(text)
    except ArgumentTypeError as error:
        if os.path.isfile(text):
            return Path(text)
        raise ArgumentTypeError(f"{error}, nor a file from `evaluate --json`") from None
