"""The images and clips that a command line stands for, and their names in the results."""

import os
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from tfdet.core.addresses import public_name
from tfdet.core.drawings import is_drawn
from tfdet.core.errors import Error
from tfdet.core.images import find_files, is_image, natural_order, remarks_on, why_unsupported
from tfdet.core.records import Problem
from tfdet.core.video import is_video
from tfdet.predict.clips import Clip, FrameFolder, Input, LiveStream, VideoFile
from tfdet.predict.live import is_live


class Inputs(NamedTuple):
    """`searched` has the images that were found in a folder, and `root` is the folder that names are relative to."""

    files: list[Input]
    searched: frozenset[str] = frozenset()
    root: str = ""
    stream: LiveStream | None = None

    def arranged(self, folders_are_clips: bool) -> list[Input | Clip]:
        """What to detect in, in order. A folder's clip is the images directly in it."""
        if self.stream is not None:
            return [self.stream]
        items: list[Input | Clip] = []
        folders: dict[str, list[Input]] = {}
        for file in self.files:
            if is_video(file.path):
                items.append(VideoFile(*file))
            elif folders_are_clips and file.name in self.searched:
                folder = file.name.rpartition("/")[0]
                if folder not in folders:
                    items.append(FrameFolder(folder or self._root_name(), folders.setdefault(folder, [])))
                folders[folder].append(file)
            else:
                items.append(file)
        for frames in folders.values():
            frames.sort(key=lambda frame: natural_order(frame.path.name))
        return items

    def _root_name(self) -> str:
        name = os.path.basename(self.root)
        return name if name and all(file.name.split("/")[0] != name for file in self.files) else "."


def collect(
    arguments: Sequence[str], draw: Path | None, online: bool, reconnect: float | None
) -> tuple[Inputs, list[Problem]]:
    """Each file once, in the order given, named by its path below the deepest folder that holds all the arguments.

    A search of a folder leaves out what an earlier command drew into `draw`, and reports unsupported formats.
    """
    if online and (stream := next(filter(is_live, arguments), None)):
        if len(arguments) > 1:
            raise Error(f"{public_name(stream)} is live, so it must be the only input. Run a command for each.")
        return Inputs([], stream=LiveStream(stream, reconnect)), []
    files: dict[str, Path] = {}
    searched: set[str] = set()
    unsupported: dict[str, str] = {}
    folders = []
    problems = []
    for argument in arguments:
        path = Path(argument)
        if is_live(argument):
            name = public_name(argument)
            problems.append(Problem(name, "bad-video", f"{name} is a camera or a stream, which needs --online."))
            continue
        if path.is_dir():
            folder, found, before = path, [], len(unsupported)
            for file in find_files(path):
                if refusal := why_unsupported(file):
                    unsupported[os.path.abspath(file)] = refusal
                elif _is_input(file, draw):
                    found.append(file)
            searched.update(map(os.path.abspath, found))
            if not found and len(unsupported) == before:
                problems.append(Problem(str(path), "no-images", f"{path} holds no images or videos."))
        elif path.exists():
            folder, found = path.parent, [path]
        else:
            problems.append(Problem(str(path), "missing-image", f"{path} does not exist."))
            continue
        folders.append(os.path.abspath(folder))
        for file in found:
            files.setdefault(os.path.abspath(file), file)
    root = os.path.commonpath(folders) if folders else ""
    names = {full: Path(full).relative_to(root).as_posix() for full in (*files, *unsupported)}
    problems += [Problem(names[full], "bad-image", why) for full, why in unsupported.items() if full not in files]
    inputs = [Input(names[full], path) for full, path in files.items()]
    return Inputs(inputs, frozenset(names[full] for full in searched), root), problems


def remarks(file: Input) -> list[Problem]:
    """What was left unused in an image that has results. They belong in the JSON, but are no failure."""
    try:
        return [Problem(file.name, *remark) for remark in remarks_on(file.path)] if file.path.is_file() else []
    except Error:
        return []


def _is_input(path: Path, draw: Path | None) -> bool:
    if not is_image(path) and not is_video(path):
        return False
    return not (draw is not None and draw.is_dir() and path.parent.samefile(draw) and is_drawn(path))
