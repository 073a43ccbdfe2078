"""The run folder: everything that training made, and all that is needed to use it."""

import json
import os
import shutil
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Annotated, Any, TypeVar

import numpy as np
from pydantic import BaseModel, ConfigDict, Field, ValidationError

from tfdet import __version__
from tfdet.config import Settings, read_yaml, resolve, to_yaml
from tfdet.core.console import warn
from tfdet.core.errors import Error
from tfdet.core.files import json_text, read_json, replacing, write_json, write_text, writing_text
from tfdet.metrics.threshold import FALLBACK_THRESHOLD
from tfdet.runs.arrays import Damaged, encode_arrays, read_arrays
from tfdet.runs.stored import StoredModel

FORMAT = 1

MANIFEST = "run.json"
SETTINGS = "settings.yaml"
WEIGHTS = "weights.safetensors"
STATE = "state.safetensors"
PREVIOUS_STATE = "state-previous.safetensors"
SPLIT = "split.json"
METRICS = "metrics.jsonl"
REPORT = "report.html"
TENSORBOARD = "tensorboard"
RIVAL = "rival-run"
# In the order in which an old run is taken apart: whatever is left at any moment still belongs together.
_PROGRESS = (PREVIOUS_STATE, STATE, WEIGHTS, SPLIT, METRICS, REPORT)
FILES = (*_PROGRESS, SETTINGS, MANIFEST)

Row = dict[str, Any]
Shape = TypeVar("Shape", bound=BaseModel)
_THIS_RELEASE = f"tfdet {__version__}"


class Manifest(BaseModel):
    # What a later release has added stays when this one rewrites the file.
    model_config = ConfigDict(extra="allow")

    format: int = FORMAT
    written_by: str = _THIS_RELEASE
    classes: tuple[str, ...]
    category_ids: tuple[int, ...] | None = None
    threshold: Annotated[float, Field(ge=0, le=1)] = FALLBACK_THRESHOLD
    best: Row | None = None
    data_digest: str | None = None
    provisional: bool = False
    """The first save has not been finished."""


class _Split(BaseModel):
    train: list[str] = []
    val: list[str]


class _Step(BaseModel):
    step: int


def is_run(path: Path) -> bool:
    return (path / MANIFEST).is_file()


def can_resume(path: Path) -> bool:
    return is_run(path) and any((path / name).exists() for name in (STATE, PREVIOUS_STATE))


def never_saved(path: Path) -> bool:
    """Whether `path` is a run that stopped before its first save was complete, and so may simply start again."""
    if not is_run(path) or can_resume(path):
        return False
    return _read_manifest(path).provisional or not (path / WEIGHTS).exists()


def _read_manifest(path: Path) -> Manifest:
    stored = read_json(path / MANIFEST)
    version = stored.get("format") if isinstance(stored, dict) else None
    if isinstance(version, int) and version > FORMAT:
        raise Error(f"{path} is a run of format {version}, and this tfdet reads up to {FORMAT}. Upgrade tfdet.")
    return _checked(Manifest, stored, path / MANIFEST)


def _checked(shape: type[Shape], stored: object, file: Path) -> Shape:
    try:
        return shape.model_validate(stored)
    except ValidationError as error:
        first = error.errors()[0]
        fault = ": ".join([*map(str, first["loc"]), first["msg"]])
        raise Error(f"{file} is damaged: {fault}. Restore it from a copy.") from None


class Run(StoredModel):
    def __init__(self, path: Path, settings: Settings, manifest: Manifest) -> None:
        self.path, self.settings, self._manifest = path, settings, manifest
        self._state_is_damaged = False

    @classmethod
    def create(
        cls,
        path: Path,
        settings: Settings,
        classes: Sequence[str],
        *,
        category_ids: Sequence[int] | None = None,
        overwrite: bool = False,
    ) -> "Run":
        check_vacant(path, overwrite)
        # Only the files that a run writes: anything that the user keeps beside them stays.
        for name in _PROGRESS:
            (path / name).unlink(missing_ok=True)
        shutil.rmtree(path / TENSORBOARD, ignore_errors=True)
        ids = None if category_ids is None else tuple(category_ids)
        run = cls(path, settings, Manifest(classes=tuple(classes), category_ids=ids, provisional=True))
        # The manifest first: any other file of ours without it would look like the user's own.
        run._update()
        run.save_settings(settings)
        return run

    @classmethod
    def open(cls, path: Path | str) -> "Run":
        path = Path(path)
        if not is_run(path):
            raise Error(
                f"{path} is not a run folder: " + (f"it has no {MANIFEST}." if path.exists() else "it does not exist.")
            )
        manifest = _read_manifest(path)
        if not (layer := read_yaml(path / SETTINGS)):
            raise Error(f"{path / SETTINGS} is damaged: it is empty. Restore it from a copy.")
        try:
            return cls(path, resolve(layer), manifest)
        except Error as error:
            versions = f" It was written by {manifest.written_by}, and this is {_THIS_RELEASE}."
            raise Error(f"{path / SETTINGS}: {error}{versions * (manifest.written_by != _THIS_RELEASE)}") from None

    @property
    def classes(self) -> tuple[str, ...]:
        return self._manifest.classes

    @property
    def category_ids(self) -> tuple[int, ...] | None:
        return self._manifest.category_ids

    @property
    def threshold(self) -> float:
        """The score threshold with the best F1 on the validation images."""
        return self._manifest.threshold

    @property
    def best(self) -> Row | None:
        """The step and validation scores of the weights that are kept."""
        return self._manifest.best

    def save_settings(self, settings: Settings) -> None:
        write_text(self.path / SETTINGS, to_yaml(settings))
        self.settings = settings

    def weights(self) -> dict[str, np.ndarray]:
        if not (self.path / WEIGHTS).exists():
            raise Error(f"{self.path} has no {WEIGHTS}, which is written at the first validation. Train it further.")
        try:
            return read_arrays(self.path / WEIGHTS)
        except Damaged as damage:
            otherwise = ", or run the training command again to use the latest weights" * can_resume(self.path)
            raise Error(f"{damage}. Restore it from a copy{otherwise}.") from damage

    def mend_weights(self, latest: Mapping[str, np.ndarray], step: int) -> None:
        """If the best weights are damaged or gone, those of `step` take their place, and must then be scored."""
        try:
            read_arrays(self.path / WEIGHTS)
        except (Damaged, FileNotFoundError) as fault:
            what = fault if isinstance(fault, Damaged) else f"{self.path / WEIGHTS} is missing"
            warn(f"{what}. The weights of step {step} take its place.")
            self.save_weights(latest, self.threshold, {**dict.fromkeys(self.best or ()), "step": step})

    def save_weights(
        self, weights: Mapping[str, np.ndarray], threshold: float = FALLBACK_THRESHOLD, best: Row | None = None
    ) -> None:
        """Weights with no `best` were not trained here, and no state will follow them."""
        provisional = self._manifest.provisional and best is not None
        # Both are written before either is moved, so that a full disk cannot part the weights from their scores.
        with (
            self._updating(threshold=threshold, best=best, provisional=provisional),
            replacing(self.path / WEIGHTS) as temporary,
        ):
            temporary.write_bytes(encode_arrays(weights))

    @property
    def data_digest(self) -> str | None:
        """Identifies the images and labels that it was last trained on."""
        return self._manifest.data_digest

    def save_data_digest(self, digest: str) -> None:
        self._update(data_digest=digest)

    def _update(self, **fields: Any) -> None:
        with self._updating(**fields):
            pass

    @contextmanager
    def _updating(self, **fields: Any) -> Iterator[None]:
        """The new manifest is written before the block, and takes the old one's place after it."""
        manifest = self._manifest.model_copy(update={**fields, "written_by": _THIS_RELEASE})
        with writing_text(self.path / MANIFEST) as file:
            file.write(json_text(manifest.model_dump()))
            file.flush()
            yield
        self._manifest = manifest

    def state(self) -> dict[str, np.ndarray]:
        """What training resumes from: the latest state or, with a warning if that is damaged, the one before."""
        latest, previous = self.path / STATE, self.path / PREVIOUS_STATE
        faults = []
        for path in filter(Path.exists, (latest, previous)):
            try:
                state = read_arrays(path)
            except Damaged as damage:
                faults.append(str(damage))
                continue
            if faults and not self._state_is_damaged:
                warn(f"{faults[0]}. Going back to {previous.name}.")
            self._state_is_damaged = bool(faults)
            return state
        raise Error(
            f"{'; '.join(faults) or f'{self.path} has no {STATE}'}. There is no earlier state to go back to. "
            "Train into another --out (with --init to keep the best weights), or start again with --overwrite."
        )

    def save_state(self, state: Mapping[str, np.ndarray]) -> None:
        # A damaged file must not take the place of the only sound one.
        keep_as = None if self._state_is_damaged else self.path / PREVIOUS_STATE
        with replacing(self.path / STATE, keep_as=keep_as) as temporary:
            temporary.write_bytes(encode_arrays(state))
        self._state_is_damaged = False
        if self._manifest.provisional:
            self._update(provisional=False)

    def history(self) -> list[Row]:
        path = self.path / METRICS
        try:
            rows = [json.loads(line) for line in path.read_bytes().splitlines()] if path.exists() else []
            for row in rows:
                _Step.model_validate(row)
        except ValueError as error:
            raise Error(f"{path} is damaged. Delete it to go on without the earlier losses and scores.") from error
        return rows

    def save_history(self, rows: Sequence[Row]) -> None:
        write_text(self.path / METRICS, "".join(json.dumps(row) + "\n" for row in rows))

    def validation_images(self) -> list[str] | None:
        """The images that were held out, if the data had no validation list of its own."""
        return split[1] if (split := self.generated_split()) else None

    def generated_split(self) -> tuple[list[str], list[str]] | None:
        """The training and the validation images, if the run divided them itself."""
        if not (path := self.path / SPLIT).exists():
            return None
        split = _checked(_Split, read_json(path), path)
        return split.train, split.val

    def save_split(self, train: Sequence[str], val: Sequence[str]) -> None:
        write_json(self.path / SPLIT, {"train": list(train), "val": list(val)})

    @property
    def _weights_file(self) -> Path:
        return self.path / WEIGHTS

    def replace_with(self, other: "Run") -> "Run":
        """A copy of `other` in this run's place. One that is cut short counts as never saved, and `other` stays."""
        run = Run.create(self.path, other.settings, other.classes, overwrite=True)
        shutil.copytree(other.path / TENSORBOARD, run.path / TENSORBOARD)
        run._update(**dict(other._manifest) | {"provisional": True})
        for name in (WEIGHTS, SPLIT, METRICS, STATE):
            if (other.path / name).exists():
                with replacing(run.path / name) as temporary:
                    shutil.copyfile(other.path / name, temporary)
        run._update(provisional=False)
        return run


def check_vacant(path: Path, overwrite: bool, inputs: Iterable[Path] = ()) -> None:
    """Refuse to start a run where that would mix with, or destroy, what is there. `inputs` are never overwritten."""
    for source in inputs:
        real = Path(os.path.realpath(source))
        if real.exists() and any(real.is_relative_to(path.resolve() / name) for name in (*FILES, TENSORBOARD)):
            raise Error(f"{source} is an input, and a run in {path} would replace it. Choose another --out.")
    if is_run(path):
        if not overwrite:
            raise Error(f"{path} already holds a run. Choose another --out, or replace it with --overwrite.")
    elif path.exists():
        if not path.is_dir():
            raise Error(f"{path} is a file. Choose a folder for --out.")
        if (taken := [name for name in (*FILES, TENSORBOARD) if os.path.lexists(path / name)]) and not overwrite:
            raise Error(
                f"{path} is not a run, but has a {taken[0]}. Choose another --out, or replace it with --overwrite."
            )
