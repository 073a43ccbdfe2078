"""Finding and opening exports. TensorFlow is imported only when one is opened."""

import os
import re
import unicodedata
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

from tfdet import runtime
from tfdet.core.backend import FEATURES, FILES_AT_ONCE, Backend, Outputs, SignatureCaller
from tfdet.core.capacity import Capacity
from tfdet.core.chunking import ChunkedVideo, Limits, Version
from tfdet.core.errors import Error
from tfdet.core.files import read_json
from tfdet.core.refusals import reason
from tfdet.core.thresholds import Thresholds

FORMAT = 1
GRAPH_FILE = "saved_model.pb"
DESCRIPTION_FILE = Path("assets", "description.json")


def default_destination(run_folder: Path) -> Path:
    """`export/NAME`, where NAME is the folder's name in characters that need no escaping in a URL."""
    decomposed = unicodedata.normalize("NFKD", os.path.basename(os.path.abspath(run_folder)).removesuffix(".keras"))
    plain = "".join(character for character in decomposed if not unicodedata.combining(character))
    if any(character.isalnum() and not character.isascii() for character in plain):
        # Dropping those letters could give two different models one name, and each would replace the other.
        raise Error(f"{run_folder} has letters that a model's URL cannot hold. Name the model with --to export/NAME.")
    name = re.sub(r"[^A-Za-z0-9_.]+", "-", plain).strip("-.")
    # A number alone would pass for a version.
    return Path("export", f"model-{name}" if name.isdigit() else name or "model")


def version_folders(base: Path | str) -> dict[int, Path]:
    """What a server would take for versions of the model in `base`, lowest first."""
    children = sorted(Path(base).iterdir()) if Path(base).is_dir() else []
    numbered = {int(child.name): child for child in children if is_number(child.name) and child.is_dir()}
    return dict(sorted(numbered.items()))


def versions(base: Path | str) -> list[int]:
    return list(version_folders(base))


def is_number(name: str) -> bool:
    return name.isascii() and name.isdigit()


def is_version(path: Path | str) -> bool:
    return Path(path, GRAPH_FILE).is_file()


def is_export(path: Path | str) -> bool:
    """Whether `path` is one version, or a folder of them."""
    return is_version(path) or any(map(is_version, version_folders(path).values()))


def read_description(folder: Path) -> dict[str, Any]:
    """What a version says about itself, which is also what its `describe` signature answers."""
    path = folder / DESCRIPTION_FILE
    if not path.is_file():
        raise Error(f"{folder} has no {DESCRIPTION_FILE}, so it is incomplete or was not made by `tfdet export`.")
    match description := read_json(path):
        case {"format": int(format)} if format > FORMAT:
            raise Error(f"{folder} has export format {format}, and this tfdet reads up to {FORMAT}. Upgrade tfdet.")
        case {"format": int(), "kind": str(kind)} if kind not in ("image", "video"):
            raise Error(f"{folder} is a {kind} model, and this tfdet reads image and video models only. Upgrade tfdet.")
        case {"format": int(), "kind": str(kind), "classes": list()}:
            with suppress(LookupError, TypeError, ValueError):
                Thresholds.read(description)
                if kind == "video":
                    Limits.read(description)
                return dict(description)
    raise Error(f"{path} is damaged. Export the run again.")


def open_export(path: Path | str) -> Backend:
    """One version, or the highest in a folder of them."""
    if not is_export(path):
        raise Error(f"{path} is not an export: neither it nor a numbered folder in it holds {GRAPH_FILE}.")
    folder = Path(path) if is_version(path) else [*version_folders(path).values()][-1]
    description = read_description(folder)
    return (_VideoExport if description["kind"] == "video" else _ImageExport)(folder, description)


class _Export(SignatureCaller):
    def __init__(self, folder: Path, description: Mapping[str, Any]) -> None:
        self._description = description
        self.classes: tuple[str, ...] = tuple(description["classes"])
        self.threshold, self.thresholds = Thresholds.read(description)
        self.capacity = Capacity.read(description)
        runtime.start()
        from tfdet.runs.servable import Servable

        self._servable = Servable(folder)

    def _call(self, signature: str, inputs: Mapping[str, Sequence[bytes]]) -> Outputs:
        import numpy as np
        import tensorflow as tf

        signature = self._signature(signature, bool(self._description.get(FEATURES)))
        try:
            return self._servable.run(signature, {name: np.array(values, object) for name, values in inputs.items()})
        except tf.errors.OpError as error:
            raise Error(reason(error)) from error


class _ImageExport(_Export):
    @property
    def at_once(self) -> int:
        return 1 if self._description.get("tile") else FILES_AT_ONCE

    def predict(self, files: Sequence[bytes]) -> Outputs:
        return self._call("serving_default", {"images": files})


class _VideoExport(_Export, ChunkedVideo):
    def _pin(self) -> Version:
        return Version(self._call, Limits.read(self._description))
