"""The served model's boxes, as Label Studio's predictions."""

from collections.abc import Mapping, Sequence
from statistics import fmean
from typing import Any

from tfdet.client import Unreachable
from tfdet.core.console import say, warn
from tfdet.core.errors import Error
from tfdet.core.records import Box
from tfdet.core.words import count
from tfdet.studio.folder import Folder
from tfdet.studio.form import Form
from tfdet.studio.label_studio import Unavailable
from tfdet.studio.project import Project, is_labelled, version_name
from tfdet.studio.server import Server

_BATCH = 20


def predict(project: Project, form: Form, server: Server, version: int, task: Mapping[str, Any]) -> list[dict]:
    """The task's one prediction, or none if its image cannot be had."""
    try:
        detector = server.detector(version)
        (found,) = detector.detect(project.studio.file(form.image(task)), threshold=0)
    except (Unavailable, Unreachable):
        raise
    except Error as error:
        warn(f"Task {task['id']} gets no pre-labels: {error}")
        return []
    boxes, best = tuple(found.above(detector.thresholds)), float(found.scores.max(initial=0))
    return [as_prediction(task["id"], form, boxes, found.size, version_name(version), if_empty=1 - best)]


def as_prediction(
    task: int, form: Form, boxes: Sequence[Box], size: tuple[int, int], name: str, if_empty: float = 1.0
) -> dict[str, Any]:
    """Its score is the mean of the boxes'. `if_empty` is how sure the model is that there is nothing."""
    score = fmean(box.score or 0 for box in boxes) if boxes else if_empty
    return {"task": task, "result": form.regions(boxes, size), "score": score, "model_version": name}


def refresh(project: Project, folder: Folder, server: Server) -> None:
    """Give every unlabelled task a prediction of the live version. If interrupted, it goes on where it stopped.

    Older predictions stay: Label Studio refuses an annotation that was begun from one that has since been deleted.
    """
    with folder.lock("prelabels"):
        history = folder.history()
        if (version := history.live) is None or version == history.prelabelled:
            return
        try:
            server.wait_for(version)
            stored = _store(project, folder, server, version)
        except Error:
            with folder.lock("publishing"):
                if folder.history().live != version:
                    return  # The server has dropped it for its successor, whose turn it is now.
            raise
        if stored:
            with folder.lock("writing"):
                project.show(version_name(version))
        with folder.editing() as history:
            history.prelabelled = version
        say(f"Version {version} has pre-labelled {count(stored, 'task')}.")


def lacking(project: Project, name: str) -> tuple[list[dict[str, Any]], int]:
    """The unlabelled tasks without a prediction of this name, and the number of tasks that have one."""
    wanting, stored = [], 0
    for task in project.tasks("annotations", "predictions"):
        if any(prediction["model_version"] == name for prediction in task["predictions"]):
            stored += 1
        elif not is_labelled(task):
            wanting.append({"id": task["id"], "data": task["data"]})
    return wanting, stored


def _store(project: Project, folder: Folder, server: Server, version: int) -> int:
    """Add the missing predictions. Gives the number of tasks that have one of this version."""
    form, (wanting, stored) = project.form(), lacking(project, version_name(version))
    for start in range(0, len(wanting), _BATCH):
        tasks = wanting[start : start + _BATCH]
        if predictions := [one for task in tasks for one in predict(project, form, server, version, task)]:
            with folder.lock("writing"):
                project.add_predictions(predictions)
            stored += len(predictions)
    return stored
