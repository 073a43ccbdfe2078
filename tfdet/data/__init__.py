"""Reading, checking and splitting labelled data. No TensorFlow here."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from tfdet.data.checks.summary import summarise
    from tfdet.data.dataset import Dataset
    from tfdet.data.reading import read
    from tfdet.data.splits.choosing import Splits, choose_splits, evaluation_split

__all__ = ["Dataset", "Splits", "choose_splits", "evaluation_split", "read", "summarise"]

# Imported on first use, so that `--help` pays for none of them.
_HOMES = {
    "Dataset": "dataset",
    "read": "reading",
    "Splits": "splits.choosing",
    "choose_splits": "splits.choosing",
    "evaluation_split": "splits.choosing",
    "summarise": "checks.summary",
}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_HOMES[name]}"), name)
