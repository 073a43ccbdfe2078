"""Serving `owlvit`, `coco` or a `.keras` file. A server needs an export, so one is made in the cache, once."""

import hashlib
import json
import subprocess
import sys
from collections.abc import Sequence
from pathlib import Path

from tfdet import __version__
from tfdet.core.downloads import cache_folder
from tfdet.core.errors import Error
from tfdet.runs import is_keras_file
from tfdet.runs.exports import default_destination, is_export


def cached_export(model: Path, classes: Sequence[str] | None) -> Path:
    """`model` is a name, a `.keras` file, or a copy of OWL-ViT's files, which is served as `owlvit` too."""
    sources = [model] if is_keras_file(model) else sorted(model.glob("*.safetensors"))
    files = [(str(file.resolve()), file.stat().st_mtime_ns) for file in sources]
    key = hashlib.sha256(json.dumps([__version__, files, classes]).encode()).hexdigest()[:16]
    base = cache_folder() / "exports" / key / ("owlvit" if model.is_dir() else default_destination(model).name)
    if not is_export(base):
        # In a process of its own, so that the server does not hold the memory that exporting takes.
        words = [str(model), "--to", str(base), *(f"--classes={each}" for each in classes or ())]
        if subprocess.call([sys.executable, "-m", "tfdet", "export", *words], stdout=sys.stderr):
            raise Error(f"{model} could not be exported, so it is not served.")
    return base
