"""Where a command's results go. Paths are checked before the slow work starts."""

import os
import sys
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import TextIO

from tfdet.core.errors import Error


def show(text: str) -> None:
    """Print on standard output. A name that the terminal cannot encode becomes escapes."""
    encoding = sys.stdout.encoding or "utf-8"
    print(text.encode(encoding, "backslashreplace").decode(encoding), flush=True)


def check_output_folder(folder: Path) -> None:
    """Nothing is created."""
    nearest = next(path for path in (folder, *folder.absolute().parents) if os.path.lexists(path))
    if not nearest.is_dir():
        raise Error(f"Cannot write into {folder}: {nearest} is not a folder.")
    if not os.access(nearest, os.W_OK | os.X_OK):
        raise Error(f"Cannot write into {folder}: no permission to write in {nearest}.")


def check_output_file(path: Path, flag: str, is_own: Callable[[TextIO], bool], inputs: Iterable[Path] = ()) -> Path:
    """Refuse to replace anything but an empty file, or one that `is_own` recognises as this flag's earlier output.

    Gives the file to write, which for a symbolic link is its target.
    """
    # Resolved, since the missing folder in `new/../labels.json` would be created on writing.
    existing = Path(os.path.realpath(path))
    # /dev/stdout is a link, which may lead to a plain file.
    in_dev = path.is_symlink() and path.absolute().is_relative_to("/dev")
    if in_dev or (existing.exists() and not existing.is_file()):
        raise Error(f"{flag} needs the name of a file, and {path} is a {'folder' if existing.is_dir() else 'device'}.")
    target = existing if path.is_symlink() else path
    check_output_folder(target.parent)
    if os.path.lexists(existing):
        with existing.open(encoding="utf-8", errors="replace") as file:
            if any(os.path.exists(other) and other.samefile(existing) for other in inputs):
                raise Error(f"{path} is an input, so {flag} will not replace it. Choose another name.")
            if existing.stat().st_size and not is_own(file):
                raise Error(
                    f"{path} is not this command's earlier output, so {flag} will not replace it. Choose another name."
                )
    return target
