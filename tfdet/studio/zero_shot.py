"""Pre-labels before any model is live: `tfdet predict owlvit`, told the project's class names."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from tfdet.core.console import say, warn
from tfdet.core.errors import Error
from tfdet.core.words import count
from tfdet.studio.commands import STOPPED, Commands
from tfdet.studio.folder import Folder
from tfdet.studio.form import Form
from tfdet.studio.label_studio import Unavailable
from tfdet.studio.prelabels import as_prediction, lacking
from tfdet.studio.project import Project

MODEL = "owlvit"
VERSION_NAME = f"tfdet {MODEL}"
# Each batch loads the model again, so they grow. The first is small, so that labellers can start soon.
_FIRST_BATCH, _LARGEST_BATCH = 10, 160


class ZeroShot:
    """The model runs only while tasks are waiting, so it holds no memory that a round's training needs."""

    def __init__(self, project: Project, folder: Folder, commands: Commands) -> None:
        self._project, self._folder, self._commands = project, folder, commands
        self.waiting = 0
        """How many tasks it has still to pre-label."""
        self._tasks_seen: int | None = None
        self._tried: set[int] = set()

    def refresh(self) -> None:
        """Give every unlabelled task one prediction, unless a trained model is live. Cheap if no task was added."""
        if self._is_over() or (total := self._project.count_tasks()) == self._tasks_seen:
            return
        tasks, stored = lacking(self._project, VERSION_NAME)
        tasks = [task for task in tasks if task["id"] not in self._tried]
        if stored:
            self._store([])
        size, added = _FIRST_BATCH, 0
        while tasks and not self._is_over():
            self.waiting = len(tasks)
            batch, tasks = tasks[:size], tasks[size:]
            if predictions := self._predict(batch):
                added += self._store(predictions)
            self._tried.update(task["id"] for task in batch)
            size = min(2 * size, _LARGEST_BATCH)
        self.waiting, self._tasks_seen = 0, total
        if added:
            say(f"{MODEL} has pre-labelled {count(added, 'task')}.")

    def _is_over(self) -> bool:
        return self._folder.history().live is not None

    def _store(self, predictions: Sequence[dict[str, Any]]) -> int:
        """Add them and have labellers see them, unless a version has gone live meanwhile. Gives the number added."""
        with self._folder.lock("writing"):
            if self._is_over():
                return 0
            if predictions:
                self._project.add_predictions(predictions)
            self._project.show(VERSION_NAME)
        return len(predictions)

    def _predict(self, tasks: Sequence[Mapping[str, Any]]) -> list[dict[str, Any]]:
        form, log = self._project.form(), self._folder.zero_shot_log
        with TemporaryDirectory(prefix="tfdet-") as scratch:
            images, file = Path(scratch, "images"), Path(scratch, "found.json")
            if not (task_of := self._fetch(tasks, form, images)):
                return []
            log.unlink(missing_ok=True)
            # With `=`, so that a name cannot pass for a flag, a setting or an input.
            classes = [f"--classes={name}" for name in form.labels]
            _, records, problems = self._commands.predict(log, MODEL, images, file, *classes)
        for problem in problems:
            if all(record.image != problem.file for record in records):
                warn(f"Task {task_of.get(problem.file)} gets no pre-labels: {problem.reason}")
        return [as_prediction(task_of[it.image], form, it.boxes or (), it.size, VERSION_NAME) for it in records]

    def _fetch(self, tasks: Sequence[Mapping[str, Any]], form: Form, images: Path) -> dict[str, int]:
        """Write the tasks' images, and give the task of each file name."""
        images.mkdir()
        task_of = {}
        for task in tasks:
            if self._commands.closed.is_set():
                raise Error(STOPPED)
            try:
                content = self._project.studio.file(form.image(task))
            except Unavailable:
                raise
            except Error as error:
                warn(f"Task {task['id']} gets no pre-labels: {error}")
                continue
            name = f"{task['id']}.jpg"  # Any image's suffix will do: the format is told from the contents.
            (images / name).write_bytes(content)
            task_of[name] = task["id"]
        return task_of
