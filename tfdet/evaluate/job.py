"""From a model or a file of detections, and a data set, to scores."""

import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from tfdet import api, config, runs
from tfdet.core.console import say, warn
from tfdet.core.files import write_text
from tfdet.core.thresholds import OPERATING_POINT, Given
from tfdet.core.words import some
from tfdet.evaluate.choosing import operating_point
from tfdet.evaluate.comparing import against, check_comparable
from tfdet.evaluate.labels import Labels, Request, read_labels
from tfdet.evaluate.sources import Found, find, from_detector, only_data_settings, run_of
from tfdet.evaluate.tracks import TrackScorer
from tfdet.metrics.coco import STANDARD_LIMIT
from tfdet.metrics.operating import Goal, at_thresholds
from tfdet.metrics.sample import MOST_DETECTIONS
from tfdet.metrics.scores import Scored, scored


class Questions(NamedTuple):
    """The flags that ask for more than the scores."""

    threshold: Given | None = None
    goal: Goal | None = None
    against: Sequence[str | Path] = ()
    report: Path | None = None


def evaluate(source: str | Path, request: Request, questions: Questions) -> dict[str, Any]:
    """The data is read first, so that a mistake in it costs no wait for the model."""
    has_model = not all(isinstance(each, Path) for each in (source, *questions.against))
    if not has_model:
        only_data_settings(request.overrides, "a file of detections")
    run, other_runs = run_of(source), list(map(run_of, questions.against))
    labels = read_labels(request, run, need_images=has_model)
    if questions.against:
        check_comparable([run, *other_runs], labels)
    found = find(source, labels, request, questions.threshold)
    others = [find(other, labels, request) for other in questions.against]
    own = _score(labels, found, request.link)
    scores = _answer(found, own, questions.goal, request.link)
    if others:
        scores["against"] = [against(own, other, labels) for other in others]
    if questions.report:
        _write_report(questions.report, labels, found, own._replace(scores=scores))
    return scores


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
    goal: Goal | None = None,
) -> dict[str, Any]:
    """The mapping that `evaluate --json` writes, for a detector that is open already.

    `settings` may hold `seed` and `data.*`. `run` is the detector's run or `.keras` file, which gives the defaults.
    """
    overrides = config.flatten(settings or {})
    only_data_settings(overrides, "a detector that is open")
    request = Request(list(map(Path, paths)), split, overrides, online, link, classes=classes)
    labels = read_labels(request, run, need_images=True)
    found = from_detector(detector, "The model", labels, request, None)
    return _answer(found, _score(labels, found, link), goal, link)


def _answer(found: Found, own: Scored, goal: Goal | None, linked: bool) -> dict[str, Any]:
    rates = at_thresholds(own.matches, own.classes, found.thresholds)
    per_class = {name: row | rates["per_class"][name] for name, row in own.scores["per_class"].items()}
    scores = own.scores | found.thresholds.as_json(own.classes) | rates | {"per_class": per_class}
    if goal is not None:
        scores[OPERATING_POINT] = operating_point(own, found, goal)
        if linked:
            warn("Linking depends on the thresholds, so see what these really give by passing them to --threshold.")
    return scores


def _write_report(path: Path, labels: Labels, found: Found, own: Scored) -> None:
    """With an operating point, its mistakes are those at the thresholds that were chosen."""
    from tfdet import report

    thresholds = found.thresholds.changed_to(own.scores.get(OPERATING_POINT, {}).get("thresholds"), own.classes)
    facts = {"Data": labels.description}
    if labels.dataset.labelled_by:
        facts["Labels"] = f"model-labelled, by {some(labels.dataset.labelled_by)}"
    write_text(path, report.render(report.Heading(found.name, facts), own, thresholds))
    say(f"Wrote {path}.")


def _score(labels: Labels, found: Found, linked: bool) -> Scored:
    say(f"Scoring {labels.description}.")
    dataset, tracks = labels.dataset, TrackScorer(labels.records)
    own = scored(labels.records, tracks.noting(found.results), found.classes)
    scores = own.scores | tracks.scores(linked)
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
    return own._replace(scores=scores)
