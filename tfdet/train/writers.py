"""Where a run's figures go as they come: `metrics.jsonl` and TensorBoard, and the progress bar."""

import time
from collections.abc import Mapping
from contextlib import suppress
from datetime import timedelta
from statistics import fmean
from typing import Self

import numpy as np
import tensorflow as tf
from rich.progress import BarColumn, Progress, TextColumn

from tfdet.core.console import console, say
from tfdet.core.files import needing_room
from tfdet.runs.folder import TENSORBOARD, Row, Run

_MOST_ROWS = 500
_LEAST_STEPS_PER_ROW = 10
_STATE_PREFIX = "journal/"
_SKIPPED = "skipped_steps"
_SECONDS_BETWEEN_LINES = 30


class MetricsWriter:
    """Training rows hold the means since the row before, and how many steps were skipped, if any were.

    Validation rows hold scores.
    """

    def __init__(self, run: Run, step: int, state: Mapping[str, np.ndarray]) -> None:
        """`state` is the saved one, of that step, or empty."""
        self._run = run
        # Rows later than the saved state describe steps that are about to be taken again.
        self.rows: list[Row] = [row for row in run.history() if row["step"] <= step]
        self._pending: dict[str, list[float]] = {
            name.removeprefix(_STATE_PREFIX): values.tolist()
            for name, values in state.items()
            if name.startswith(_STATE_PREFIX)
        }
        with needing_room(run.path / TENSORBOARD):
            self._writer = tf.summary.create_file_writer(str(run.path.absolute() / TENSORBOARD))

    @property
    def skipped_steps(self) -> int:
        return sum(row.get(_SKIPPED, 0) for row in self.rows) + len(self._pending.get(_SKIPPED, ()))

    def add_step(self, step: int, values: Mapping[str, float] | None) -> None:
        """A step that was skipped has no `values`."""
        for name, value in ({_SKIPPED: 1.0} if values is None else values).items():
            self._pending.setdefault(name, []).append(value)
        steps = self._run.settings.train.steps
        if step % max(_LEAST_STEPS_PER_ROW, steps // _MOST_ROWS) == 0 or step == steps:
            self.end_row(step)

    def end_row(self, step: int) -> None:
        # A resumed run has the names in another order.
        row = {name: (len if name == _SKIPPED else fmean)(self._pending[name]) for name in sorted(self._pending)}
        if row:
            self._add("train", step, row)
        self._pending.clear()

    def add_scores(self, step: int, scores: Mapping[str, float | None]) -> None:
        self._add("val", step, scores)

    def state(self) -> dict[str, np.ndarray]:
        """The figures since the last row."""
        return {_STATE_PREFIX + name: np.array(values) for name, values in self._pending.items()}

    def save(self) -> None:
        self._run.save_history(self.rows)

    def close(self) -> None:
        # Each row was flushed, so this fails only where that has failed and been reported.
        with suppress(tf.errors.OpError):
            self._writer.close()

    def _add(self, group: str, step: int, values: Mapping[str, float | None]) -> None:
        self.rows.append({"step": step, **values})
        with needing_room(self._run.path / TENSORBOARD), self._writer.as_default(step):
            for name, value in values.items():
                if value is not None:
                    tf.summary.scalar(f"{group}/{name}", value)
            self._writer.flush()


class ProgressBar:
    """Progress with the time left: a bar on a terminal, and a line now and then in a log."""

    def __init__(self, step: int, steps: int) -> None:
        self._steps = steps
        self._bar = Progress(
            BarColumn(),
            TextColumn("{task.description}"),
            console=console,
            transient=True,
            disable=not console.is_terminal,
        )
        self._task = self._bar.add_task("Preparing the first step", total=steps, completed=step)
        self._first: tuple[int, float] | None = None
        self._last_line = time.monotonic()
        self._loss: float | None = None

    def __enter__(self) -> Self:
        if console.is_terminal:
            self._bar.start()
        return self

    def __exit__(self, *_: object) -> None:
        if console.is_terminal:
            self._bar.stop()

    def add_loss(self, loss: float) -> None:
        self._loss = loss if self._loss is None else self._loss + (loss - self._loss) / 10

    def advance(self, step: int) -> None:
        now = time.monotonic()
        if self._first is None:
            # The first step includes tracing, so the pace is measured from its end.
            self._first = step, now
            return
        pace = (now - self._first[1]) / (step - self._first[0])
        left = timedelta(seconds=round(pace * (self._steps - step)))
        loss = "n/a" if self._loss is None else f"{self._loss:.3f}"
        text = f"step {step}/{self._steps}  loss {loss}  {pace:.2f} s/step  {left} left"
        self._bar.update(self._task, completed=step, description=text)
        if not console.is_terminal and now - self._last_line >= _SECONDS_BETWEEN_LINES:
            say(text)
            self._last_line = now
