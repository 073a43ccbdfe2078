"""The detections for labelled images, from a model or from a file."""

import os
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from difflib import get_close_matches
from pathlib import Path
from typing import Any, NamedTuple

from tfdet import api, pretrained, runs
from tfdet.api.detector import thresholds_of, with_thresholds
from tfdet.core.addresses import public_name
from tfdet.core.classes import class_ids
from tfdet.core.console import say, warn
from tfdet.core.errors import Error
from tfdet.core.files import read_json
from tfdet.core.records import Record
from tfdet.core.results import OF_MODEL, parse_results
from tfdet.core.thresholds import Given, Thresholds
from tfdet.core.words import some
from tfdet.evaluate.detect import iter_records
from tfdet.evaluate.labels import Labels, Request, only
from tfdet.evaluate.linking import link_pairs
from tfdet.evaluate.pairing import pair
from tfdet.metrics.threshold import FALLBACK_THRESHOLD

_NAMES_SHOWN = 8
# Models drop what scores less than this, so a file that was cut here has lost nothing.
_USUAL_FLOOR = 0.05


class Found(NamedTuple):
    """`results` have the labels' names. They are made as they are read, once. None lies under the `floor`."""

    name: str
    classes: Sequence[str]
    thresholds: Thresholds
    results: Iterable[Record]
    floor: Thresholds = Thresholds(0)


def as_source(word: str) -> str | Path:
    """A model's name stays text, and a file of detections becomes a path."""
    return Path(word) if word.lower().endswith(".json") and os.path.isfile(word) else word


def run_of(source: str | Path) -> runs.StoredModel | None:
    path = Path(source)
    return runs.open_model(path) if runs.is_run(path) or runs.is_keras_file(path) else None


def find(source: str | Path, labels: Labels, request: Request, threshold: Given | None = None) -> Found:
    if isinstance(source, Path):
        return _from_file(source, labels, request, threshold)
    default = labels.dataset.classes if pretrained.is_open_vocabulary(source) else None
    detector = api.open_detector(source, request.overrides, request.classes or default)
    return from_detector(detector, public_name(source), labels, request, threshold)


def from_detector(
    detector: api.Detector, name: str, labels: Labels, request: Request, threshold: Given | None
) -> Found:
    _check_classes(labels.records, detector.classes, name)
    thresholds = thresholds_of(detector).changed_to(threshold, detector.classes)
    detector = with_thresholds(detector, thresholds)
    results = iter_records(detector, labels.records, online=request.online, link=request.link)
    results = _checking_room(labels.records, results, labels.settings.detect.max_detections)
    return Found(name, detector.classes, thresholds, results)


def _from_file(file: Path, labels: Labels, request: Request, threshold: Given | None) -> Found:
    content = read_json(file)
    classes, records, _ = parse_results(content, file)
    thresholds, floor = _thresholds_in(content, file, classes, threshold)
    del content  # It is larger than the records, and scoring needs the room.
    records = _with_scores(records, file)
    if request.classes:
        classes = tuple(classes[place] for place in class_ids(request.classes, classes, file))
        records = only(records, classes)
    pairs = pair(labels.records, records, file)
    if classes:
        _check_classes(labels.records, classes, str(file))
    if request.online and not request.link:
        warn("--online cannot change a file of detections. Give it to the `tfdet predict` that writes the file.")
    if request.link:
        pairs = link_pairs(labels.records, pairs, records, classes, file, thresholds, request.online)
    return Found(str(file), classes, thresholds, (replace(it, image=name) for name, it in pairs.items()), floor)


def _thresholds_in(
    content: Any, file: Path, classes: Sequence[str], given: Given | None
) -> tuple[Thresholds, Thresholds]:
    """Those to go by, and those at which the file was cut."""

    def stated(prefix: str) -> Thresholds | None:
        with suppress(LookupError, TypeError, ValueError):
            return Thresholds.read(content, prefix)
        return None

    suggested, floor = stated(OF_MODEL), stated("") or Thresholds(0)
    if suggested is None and given is None:
        say(f'{file} has no "{OF_MODEL}threshold", so {FALLBACK_THRESHOLD} is used.')
    if max(floor.of_classes(classes).values(), default=0) > _USUAL_FLOOR:
        warn(f"{file} was cut at {floor.words(classes)}, which lowers AP and recall. Predict with --threshold 0.")
    wanted = (suggested or Thresholds(FALLBACK_THRESHOLD)).changed_to(given, classes)
    by_class = {name: max(wanted.of(name), floor.of(name)) for name in classes}
    return Thresholds(max(wanted.default, floor.default), by_class), floor


def only_data_settings(overrides: Mapping[str, Any], what: str) -> None:
    if unused := sorted(api.model_settings(overrides)):
        raise Error(f"{unused[0]} cannot change {what}. Only seed and data.* apply.")


def _check_classes(labels: Sequence[Record], classes: Sequence[str], source: str) -> None:
    labelled = sorted({box.label for record in labels for box in record.boxes or ()})
    unknown = sorted(set(labelled) - set(classes))
    if not unknown:
        return
    spare = {name.casefold(): name for name in sorted(set(classes) - set(labelled))}
    shown = unknown[:_NAMES_SHOWN]
    alike = [(name, spare[close]) for name in shown for close in get_close_matches(name.casefold(), spare, 1, 0.8)]
    hint = " Names must match exactly: is {!r} its {!r}?".format(*alike[0]) if alike else ""
    if unknown == labelled:
        raise Error(f"{source} has none of the data's classes ({_some(labelled)}). It has {_some(classes)}.{hint}")
    warn(f"{source} lacks the classes {_some(unknown)}. They score 0, which lowers the mean.{hint}")


def _some(names: Sequence[str]) -> str:
    return some(map(repr, names), _NAMES_SHOWN)


def _checking_room(labels: Sequence[Record], results: Iterable[Record], limit: int) -> Iterator[Record]:
    """The results, and then a warning if the limit on detections cost objects.

    An export's own limit may be higher than the default `limit`.
    """
    counts = {}
    for result in results:
        counts[result.image] = len(result.boxes or ())
        yield result
    most = max(counts.values(), default=0)
    full = [label for label in labels if counts[label.image] == most < len(label.boxes or ())]
    if full and most >= limit:
        warn(
            f"The model gave at most {most} detections an image, and {len(full)} of the images hold more objects, "
            f"such as {full[0].image!r}. If that is its limit, raise detect.max_detections, or for an export "
            "with tiles, detect.max_merged."
        )


def _with_scores(results: tuple[Record, ...], file: Path) -> tuple[Record, ...]:
    """A file of labels can be scored too, to compare two sets of labels. A mixture is a mistake."""
    unscored = [result.image for result in results for box in result.boxes or () if box.score is None]
    if not unscored:
        return results
    if len(unscored) < sum(len(result.boxes or ()) for result in results):
        raise Error(f'{file}, {unscored[0]!r}: a box has no "score", though others have.')
    warn(f"The boxes in {file} have no scores, so each is given 1.")
    return tuple(replace(it, boxes=it.boxes and tuple(replace(box, score=1.0) for box in it.boxes)) for it in results)
