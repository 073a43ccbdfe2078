"""Splits that come from the names of folders."""

from collections.abc import Callable, Sequence
from functools import cache
from pathlib import Path

from tfdet.data.entries import Entry
from tfdet.data.splits.names import folder_split, named_by, role

Found = tuple[Path, str] | None


def by_folders(entries: Sequence[Entry], roots: Sequence[Path]) -> dict[Entry, tuple[Path, str]]:
    """The home and name of the split of each entry that its labels put in none.

    A folder such as `valid/` is a split. So are `cats_train/` and `cats_val/`, but only together, since a lone data
    set may be called anything.
    """
    found = _find(entries, roots, folder_split)
    if not any(found):
        found = _find(entries, roots, _loose_split)
        roles = {role(split[1]) for split in found if split}
        if "train" not in roles or len(roles) < 2 or any(entry.splits for entry in entries):
            return {}
    lone = len(set(found)) == 1  # Such as a `test_data` that a zip file wraps around everything.
    return {
        entry: (split[0], folder_split(split[1]) or _loose_split(split[1]) or "")
        for entry, split in zip(entries, found, strict=True)
        if split and not entry.splits and not entry.settled and (not lone or split[1] == folder_split(split[1]))
    }


def assign(found: dict[Entry, tuple[Path, str]]) -> None:
    """After the lists, which may take images out of a training folder, as KITTI's do."""
    for entry, (home, split) in found.items():
        if role(split) != "train" or all(role(name) not in ("val", "test") for _, name in entry.splits):
            entry.join(home, split)


def _loose_split(name: str) -> str | None:
    return named_by(Path(f"{name}.folder"))


def _find(entries: Sequence[Entry], roots: Sequence[Path], split_of: Callable[[str], str | None]) -> list[Found]:
    """Each entry's innermost folder that names a split, after the folder that the search began in."""

    @cache
    def innermost(folder: tuple[str, ...]) -> Found:
        root = next((root for root in roots if folder[: len(root.parts)] == root.parts), None)
        if root is None:
            return None
        home = root.parent if len(set(roots)) > 1 and split_of(root.name) else root
        return next(((home, name) for name in reversed(folder[len(home.parts) :]) if split_of(name)), None)

    return [innermost(entry.image.parts[:-1]) or innermost(entry.source.parts[:-1]) for entry in entries]
