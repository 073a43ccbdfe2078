"""`--against`: other models on the same images."""

from collections.abc import Sequence
from typing import Any

from tfdet.core.console import warn
from tfdet.core.errors import Error
from tfdet.core.words import count
from tfdet.evaluate.labels import Labels
from tfdet.evaluate.sources import Found
from tfdet.metrics.bootstrap import ENOUGH_UNITS, KEYS, compare, units_of
from tfdet.metrics.matching import is_required
from tfdet.metrics.scores import Scored, scored
from tfdet.runs import Run, StoredModel


def check_comparable(models: Sequence[StoredModel | None], labels: Labels) -> None:
    if not any(is_required(box) for record in labels.records for box in record.boxes or ()):
        raise Error(f"--against needs objects to find, and {labels.description} has none.")
    if len(set(units_of(labels.records).values())) < ENOUGH_UNITS:
        warn(f"Intervals from fewer than {ENOUGH_UNITS} images come out too narrow.")
    images = {record.image for record in labels.records}
    for run in models:
        # Two runs with different seeds hold out different images.
        if isinstance(run, Run) and (split := run.generated_split()) and (seen := images.intersection(split[0])):
            trained_on = f"{run.path} was trained on {count(len(seen), 'image')} of these"
            warn(f"{trained_on}, which flatters it. Give a --split that no model has seen.")


def against(own: Scored, found: Found, labels: Labels) -> dict[str, Any]:
    """The differences are `own` less the other."""
    other = scored(labels.records, found.results, found.classes)
    intervals = compare(own, other, units_of(labels.records), labels.settings.seed)
    differences = {key: interval._asdict() for key, interval in intervals.items()}
    return {"model": found.name, **{key: other.scores[key] for key in KEYS}, "difference": differences}
