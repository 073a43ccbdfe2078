"""Stored models: run folders, `.keras` files and exports."""

from pathlib import Path

from tfdet.runs.folder import Run, is_run
from tfdet.runs.keras_file import KerasFile, is_keras_file
from tfdet.runs.stored import StoredModel

__all__ = ["Run", "StoredModel", "is_keras_file", "is_run", "open_model"]


def open_model(path: Path) -> StoredModel:
    """A run folder or a `.keras` file."""
    return KerasFile(path) if is_keras_file(path) else Run.open(path)
