"""The files around YOLO labels: Ultralytics' `data.yaml`, or a list of class names."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple

from tfdet.core.errors import Error
from tfdet.data.entries import Problems
from tfdet.data.files.parsing import class_name, read_names, read_yaml, whole
from tfdet.data.files.paths import KINDS, nearest
from tfdet.data.files.sources import YAML_SUFFIXES, Files
from tfdet.data.splits.names import folder_split

_NAMES_FILES = ("classes.txt", "labels.txt", "names.txt", "class_names.txt", "predefined_classes.txt")


class Project(NamedTuple):
    """`names` is None if the classes go by their numbers.

    `splits` has the folders, lists or images of each split, which lie below `root`, the YAML file's `path`.
    """

    path: Path
    names: dict[int, str] | None
    splits: dict[str, list[str]]
    root: str = ""
    has_key_points: bool = False
    fault: str | None = None

    def class_name(self, index: int) -> str:
        if self.fault:
            raise Error(f"Its classes are named in {self.path}. {self.fault}")
        if index < 0 or (self.names is not None and index not in self.names):
            raise ValueError(f"{self.path.name} has no class {index}; its first class is number 0")
        return str(index) if self.names is None else self.names[index]


def is_names_file(path: Path) -> bool:
    return path.name.lower() in _NAMES_FILES or path.suffix.lower() in (".names", ".labels")


class Projects:
    """Looked for only when they are needed."""

    def __init__(self, files: Files, problems: Problems) -> None:
        self._files, self._problems = files, problems
        self._by_folder: dict[tuple[str, ...], Project] = {}

    @cached_property
    def all(self) -> list[Project]:
        return _find(self._files)

    def nearest_to(self, label: Path) -> Project:
        if (folder := label.parts[:-1]) not in self._by_folder:
            self._by_folder[folder] = _nearest(label.parent, self.all, self._problems)
        return self._by_folder[folder]


def _find(files: Files) -> list[Project]:
    """The YAML files that the user named, or else every file that names classes."""
    given = [source.given for source in files.sources if source.is_yaml]
    if projects := _projects(given or files.found, files.encoding):
        return projects
    above = sorted({file for source in files.sources for file in _above(source.root)})
    return [project._replace(splits={}) for project in _projects(above, files.encoding) if not project.fault]


def _above(folder: Path) -> Iterator[Path]:
    """Where a folder such as `valid` or `labels` was given, the files of the data set that it is a part of."""
    while folder_split(folder.name) or folder.name.lower() in KINDS:
        folder = folder.parent
        with suppress(OSError):
            yield from (file for file in folder.iterdir() if file.is_file() and not file.name.startswith("."))


def _projects(paths: Sequence[Path], encoding: str | None) -> list[Project]:
    projects = []
    for path in paths:
        try:
            if path.suffix.lower() in YAML_SUFFIXES:
                projects += _from_yaml(path, read_yaml(path, encoding))
            elif is_names_file(path) and (names := read_names(path, encoding)):
                projects.append(Project(path, numbered_names(names), {}))
        except (Error, ValueError) as error:
            fault = str(error) if isinstance(error, Error) else f'Its "names" are not clear: {error}.'
            projects.append(Project(path, None, {}, fault=fault))
    return projects


def _nearest(folder: Path, projects: Sequence[Project], problems: Problems) -> Project:
    """The project of the labels in `folder`. Two that apply and disagree give a faulty one."""
    projects = [project for project in projects if project.names is not None or project.fault]
    paths = nearest([project.path for project in projects], folder / "labels")
    near = [project for project in projects if project.path in paths]
    near = [project for project in near if project.path.parent in (folder, *folder.parents)] or near
    near = [project for project in near if not project.fault] or near
    if not near:
        reason = "No data.yaml, classes.txt or .names file names the classes, so they go by their numbers."
        problems.add(folder, "unnamed-classes", reason)
        return Project(folder, None, {})
    if not any(project.path.suffix.lower() in YAML_SUFFIXES for project in near):
        # Ultralytics goes by its YAML file, even where a labelling tool left another list nearer.
        near += [project for project in projects if project.splits and project.path.parent in folder.parents]
    near.sort(key=lambda project: -len(project.names or ()))
    longest = (near[0].names or {}).items()
    if other := next((project for project in near if not (project.names or {}).items() <= longest), None):
        return near[0]._replace(fault=f"{other.path} names them differently. Remove one, or give the YAML file's path.")
    return near[0]._replace(has_key_points=any(project.has_key_points for project in near))


def _from_yaml(path: Path, content: Any) -> list[Project]:
    if not isinstance(content, dict) or not ("names" in content or "nc" in content):
        return []
    names = content.get("names")
    is_elsewhere = names is None or (isinstance(names, str) and is_names_file(Path(names)))
    splits: dict[str, list[str]] = {}
    for key in ("train", "val", "valid", "validation", "test"):
        if paths := _paths(content.get(key)):
            splits.setdefault("val" if key == "validation" else key, paths)
    root = "".join(_paths(content.get("path"))[:1])
    return [Project(path, None if is_elsewhere else numbered_names(names), splits, root, "kpt_shape" in content)]


def _paths(stated: Any) -> list[str]:
    paths = [path.strip() for path in (stated if isinstance(stated, list) else [stated]) if isinstance(path, str)]
    return [path for path in paths if path.lower() not in ("", "~", "null", "none")]


def numbered_names(names: Any) -> dict[int, str]:
    if isinstance(names, dict):
        return {whole(index, "a class number"): class_name(name) for index, name in names.items()}
    if isinstance(names, list):
        return dict(enumerate(map(class_name, names)))
    raise ValueError("they are neither a list, as in [cat, dog], nor numbered, as in {0: cat, 1: dog}")
