"""From a model or a file of detections, and a data set, to scores."""

import os
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from difflib import get_close_matches
from pathlib import Path
from typing import Any, NamedTuple

from tfdet import api, config, data, pretrained, runs
from tfdet.core.classes import class_ids
from tfdet.core.console import say, warn
from tfdet.core.errors import Error
from tfdet.core.files import read_json
from tfdet.core.records import Record
from tfdet.core.results import MODEL_THRESHOLD, parse_results
from tfdet.core.words import some
from tfdet.evaluate.detect import iter_records
from tfdet.evaluate.linking import link_pairs, linker
from tfdet.evaluate.pairing import pair
from tfdet.evaluate.speeds import with_speeds
from tfdet.evaluate.tracks import TrackScorer
from tfdet.metrics import score
from tfdet.metrics.coco import STANDARD_LIMIT
from tfdet.metrics.sample import MOST_DETECTIONS

_NAMES_SHOWN = 8


class Request(NamedTuple):
    """The command's flags."""

    data: Sequence[Path]
    split: str | None
    overrides: Mapping[str, Any]
    online: bool = False
    link: bool = False
    motion_iou: Path | None = None
    classes: Sequence[str] | None = None


def evaluate_model(model: str, request: Request) -> dict[str, Any]:
    """The data is read first, so that a mistake in it costs no wait for the model."""
    path = Path(model)
    run = runs.open_model(path) if runs.is_run(path) or runs.is_keras_file(path) else None

    def open_detector(dataset: data.Dataset) -> api.Detector:
        default = dataset.classes if pretrained.is_open_vocabulary(model) else None
        return api.open_detector(model, request.overrides, request.classes or default)

    return _evaluate(open_detector, model, run, request)


def evaluate_detector(
    detector: api.Detector,
    paths: Sequence[str | os.PathLike[str]],
    split: str | None = None,
    settings: Mapping[str, Any] | None = None,
    *,
    run: runs.StoredModel | None = None,
    online: bool = False,
    link: bool = False,
    classes: Sequence[str] | None = None,
) -> dict[str, Any]:
    """The mapping that `evaluate --json` writes, for a detector that is open already.

    `settings` may hold `seed` and `data.*`. `run` is the detector's run or `.keras` file, which gives the defaults.
    """
    overrides = config.flatten(settings or {})
    _only_data_settings(overrides, "a detector that is open")
    request = Request(list(map(Path, paths)), split, overrides, online, link, classes=classes)
    return _evaluate(lambda _: detector, "The model", run, request)


def _evaluate(
    open_detector: Callable[[data.Dataset], api.Detector], name: str, run: runs.StoredModel | None, request: Request
) -> dict[str, Any]:
    settings = config.resolve(run.settings.model_dump(mode="json") if run else {}, request.overrides)
    dataset, labels = _read_labels(request, settings, run.validation_images() if run else None, need_images=True)
    detector = open_detector(dataset)
    _check_classes(labels, detector.classes, name)
    results = iter_records(detector, labels, online=request.online, link=request.link)
    results = _checking_room(labels, results, settings.detect.max_detections)
    return _score(dataset, labels, results, detector.classes, request.link)


def evaluate_file(file: Path, request: Request) -> dict[str, Any]:
    settings = config.resolve(request.overrides)
    _only_data_settings(request.overrides, "a file of detections")
    content = read_json(file)
    (classes, records, _), threshold = parse_results(content, file), content.get(MODEL_THRESHOLD)
    del content  # It is larger than the records, and scoring needs the room.
    dataset, labels = _read_labels(request, settings, None, need_images=False)
    records = _with_scores(records, file)
    if request.classes:
        classes = tuple(classes[place] for place in class_ids(request.classes, classes, file))
        records = _only(records, classes)
    pairs = pair(labels, records, file)
    if classes:
        _check_classes(labels, classes, str(file))
    if request.online and not request.link:
        warn("--online cannot change a file of detections. Give it to the `tfdet predict` that writes the file.")
    if request.link:
        pairs = link_pairs(labels, pairs, records, classes, file, linker(threshold, file, request.online))
    results = (replace(result, image=name) for name, result in pairs.items())
    return _score(dataset, labels, results, classes, request.link)


def _only_data_settings(overrides: Mapping[str, Any], what: str) -> None:
    if unused := sorted(api.model_settings(overrides)):
        raise Error(f"{unused[0]} cannot change {what}. Only seed and data.* apply.")


def _read_labels(
    request: Request, settings: config.Settings, recorded: Sequence[str] | None, *, need_images: bool
) -> tuple[data.Dataset, Sequence[Record]]:
    """The whole data set, and the records to be scored."""
    split = request.split
    dataset = data.read(request.data, settings.data.encoding, stored_pixels=settings.data.stored_pixels)
    data.summarise(dataset)
    if split is None and settings.data.val_split is not None:
        with suppress(Error):  # The run's own split, unless this is other data that has none of that name.
            dataset.split(settings.data.val_split)
            split = settings.data.val_split
    labels, description = data.evaluation_split(
        dataset,
        split,
        recorded,
        seed=settings.seed,
        val_fraction=settings.data.val_fraction,
        need_images=need_images,
    )
    if all(record.video is None for record in labels):
        for flag, given in {
            "--online": request.online,
            "--link": request.link,
            "--motion-iou": request.motion_iou,
        }.items():
            if given:
                raise Error(f"{flag} is for the frames of videos, and {description} has none.")
    say(f"Scoring {description}.")
    scored = with_speeds(labels, dataset.records, request.motion_iou)
    return dataset, _only(scored, _in_data(request.classes, dataset)) if request.classes else scored


def _in_data(names: Sequence[str], dataset: data.Dataset) -> list[str]:
    """Those of `names` that the data has, in its spelling. A model may be asked for others, which get no score."""
    known, faults = [], []
    for name in names:
        try:
            known += [dataset.classes[place] for place in class_ids([name], dataset.classes, "The data")]
        except Error as error:
            faults.append(error)
    if not known:
        raise faults[0]
    if faults:
        warn(some(faults, 3, " "))
    return known


def _only(records: Iterable[Record], classes: Iterable[str]) -> tuple[Record, ...]:
    kept = set(classes)
    return tuple(replace(it, boxes=it.boxes and tuple(box for box in it.boxes if box.label in kept)) for it in records)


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


def _score(
    dataset: data.Dataset, labels: Sequence[Record], results: Iterable[Record], classes: Sequence[str], linked: bool
) -> dict[str, Any]:
    tracks = TrackScorer(labels)
    scores = score(labels, tracks.noting(results), classes) | tracks.scores(linked)
    if dataset.labelled_by:
        scores["labelled_by"] = list(dataset.labelled_by)
        warn(
            f"The labels are model-labelled, by {some(dataset.labelled_by)}. "
            "These scores show agreement with that model, not accuracy."
        )
    if not scores["objects"]:
        warn("These images hold no objects to find, so no score is defined.")
    if scores["coco_limit"] != STANDARD_LIMIT:
        say(
            f"An image holds over {STANDARD_LIMIT} objects of one class, so COCO's limit of {STANDARD_LIMIT} "
            f"detections was lifted to {scores['coco_limit']}."
        )
    if scores.get("frame_step", 1) > 1:
        say(
            f"There are over {MOST_DETECTIONS:,} detections, so the COCO and VOC scores are of one frame in every "
            f"{scores['frame_step']}. The VID scores are of all."
        )
    return scores
