"""Today's labels and their images, as a checked data set that any tfdet command can read."""

import hashlib
import json
import shutil
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

from tfdet import data
from tfdet.config import Settings
from tfdet.core.errors import Error
from tfdet.core.files import write_json, write_text
from tfdet.core.images import probe
from tfdet.core.records import Record
from tfdet.core.words import count, some
from tfdet.studio.folder import Folder
from tfdet.studio.form import Form
from tfdet.studio.label_studio import Unavailable
from tfdet.studio.likeness import thumbnail
from tfdet.studio.project import Project, is_labelled
from tfdet.studio.splits import Example, assign


class Snapshot(NamedTuple):
    """`tasks` has the task of each image, and `digests` a digest of each task's labels."""

    classes: tuple[str, ...]
    train: tuple[Record, ...]
    val: tuple[Record, ...]
    val_classes: frozenset[str]
    tasks: dict[str, int]
    digests: dict[int, str]


def take(
    project: Project, folder: Folder, settings: Settings, tell: Callable[[str], None], problems: list[str]
) -> Snapshot:
    """Replace `folder.data`. `tell` hears of the progress, and `problems` gains what was skipped or repaired."""
    shutil.rmtree(folder.data, ignore_errors=True)
    (folder.data / "images").mkdir(parents=True)
    form = project.form()
    labelled = [task for task in project.tasks("annotations") if is_labelled(task)]
    files = _pull(project, [_labels(task, form) for task in labelled], folder.data, tell, problems)
    tell("Checking the labels")
    dataset = data.read([folder.data])
    problems += [f"{Path(problem.file).name}: {problem.reason}" for problem in dataset.problems]
    examples = {}
    for record in dataset.records:
        if record.path and record.boxes is not None:
            task, classes = files[record.path.name], frozenset(box.label for box in record.boxes)
            try:
                examples[task] = Example(thumbnail(record.path), classes)
            except Error as error:
                problems.append(f"Skipped task {task}: {error}")
    splits = assign(folder.splits, examples, settings.data.val_fraction, settings.seed)
    problems += [f"Skipped task {task}: it resembles images of both splits." for task in examples if task not in splits]

    train, val = ([task for task in splits if splits[task] == side] for side in ("train", "val"))
    if not all(any(examples[task].classes for task in side) for side in (train, val)):
        raise Error(
            f"There are too few labels: {count(len(examples), 'usable image')}. Training and validation each need one "
            "with boxes, and near-duplicates count as one. Label more, and start again."
        )
    names = {task: name for name, task in files.items()}
    for side, tasks in (("train", train), ("val", val)):
        write_text(folder.data / f"{side}.txt", "".join(f"images/{names[task]}\n" for task in tasks))
    val_classes = frozenset(name for task in val for name in examples[task].classes)
    if unscored := sorted(set(dataset.classes) - val_classes):
        problems.append(f"No validation image has {some(map(repr, unscored))} yet, so the scores ignore that.")
    train_records, val_records = (dataset.select(names[task] for task in side) for side in (train, val))
    digests = {task["id"]: digest(task, form) for task in labelled}
    return Snapshot(dataset.classes, train_records, val_records, val_classes, files, digests)


def digest(task: dict[str, Any], form: Form) -> str:
    """It changes when the task's labels do."""
    return hashlib.sha256(json.dumps(_labels(task, form)["annotations"], sort_keys=True).encode()).hexdigest()[:16]


def _pull(
    project: Project, tasks: list[dict[str, Any]], to: Path, tell: Callable[[str], None], problems: list[str]
) -> dict[str, int]:
    """Write the labelled tasks as a Label Studio export beside their images. Gives each image's task."""
    if not tasks:
        raise Error(f"No task of {project.title!r} is labelled yet. Submit some, and start again.")
    files, fetched = {}, []
    for index, task in enumerate(tasks):
        if index % 25 == 0:
            tell(f"Fetching images: {index:,} of {len(tasks):,}")
        try:
            content = project.studio.file(task["data"]["image"])
            name = f"task-{task['id']}.{probe(content).format.lower()}"
        except Unavailable:
            raise
        except Error as error:
            problems.append(f"Skipped task {task['id']}: {error}")
            continue
        (to / "images" / name).write_bytes(content)
        files[name] = task["id"]
        fetched.append(task | {"data": {"image": f"images/{name}"}})
    if not fetched:
        raise Error(f"No labelled image could be fetched. {problems[0]}")
    write_json(to / "tasks.json", fetched, indent=None)
    return files


def _labels(task: dict[str, Any], form: Form) -> dict[str, Any]:
    """The task without its authors, and without the answers to the form's other questions."""
    annotations = [
        {
            "ground_truth": annotation["ground_truth"],
            "was_cancelled": annotation["was_cancelled"],
            "result": [r for r in annotation["result"] or () if isinstance(r, dict) and form.holds(r)],
        }
        for annotation in sorted(task["annotations"], key=lambda annotation: annotation["id"])
    ]
    return {"id": task["id"], "data": {"image": form.image(task)}, "annotations": annotations}
