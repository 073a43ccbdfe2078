"""From the folders, files and archives that a user names to a list of files.

A path in a label file is only ever looked up in this list, so it cannot reach anything else.
"""

import os
import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from functools import cached_property
from itertools import filterfalse
from pathlib import Path
from typing import NamedTuple
from urllib.parse import unquote

from tfdet.core import video
from tfdet.core.errors import Error
from tfdet.core.images import find_files, is_image, is_unsupported
from tfdet.data.files.archives import is_archive, scratch_folder, unpack
from tfdet.data.files.parsing import first_lines
from tfdet.data.files.paths import KINDS, Endings, fold, is_tfrecord, path_parts

# These hold masks, under the names of the photographs.
_MASKS = frozenset({"segmentationclass", "segmentationobject", "segmentationclassaug"})
YAML_SUFFIXES = (".yaml", ".yml")
_LABEL_SUFFIXES = (".xml", ".json", ".ndjson", ".jsonl", ".csv", ".tsv", ".txt", *YAML_SUFFIXES)
_RESULTS = re.compile(r'\s*\{\s*("format"\s*:\s*[0-9]|"(classes|records)"\s*:\s*\[)')
# Where Ultralytics and YOLOv5 save their plots and predictions.
_RUNS = re.compile(r"/runs/(detect|segment|obb|pose|classify|[\w-]+/exp[0-9]*)$")
_SPREADSHEETS = (".xlsx", ".xls", ".ods", ".numbers", ".parquet")
_UPLOAD_PREFIX = re.compile(r"[0-9a-f]{8}(-|__)")


class Source(NamedTuple):
    """One path, as `given`. Its `own` files are read, and may refer to any that were `found` in and below `root`.

    `imagenet` are the folders in ImageNet's layout, whose millions of files are not listed. `runs` are the folders of
    another tool's output, which were passed over.
    """

    given: Path
    root: Path
    own: list[Path]
    found: list[Path]
    imagenet: list[Path]
    runs: Sequence[Path] = ()
    is_results: bool = False

    @property
    def is_yaml(self) -> bool:
        return self.given.suffix.lower() in YAML_SUFFIXES

    @property
    def has_only_pictures(self) -> bool:
        return not self.imagenet and not any(map(is_label_file, self.own))


def is_label_file(path: Path) -> bool:
    return path.suffix.lower() in _LABEL_SUFFIXES or is_tfrecord(path)


class Files:
    """`given` are the files that the user's paths stand for. Those that no reader has taken yet are `unread`."""

    def __init__(self, paths: Sequence[Path], encoding: str | None) -> None:
        self.encoding = encoding
        distinct = {Path(path).resolve(): Path(path) for path in paths}
        self.sources = _sources(dict(sorted(distinct.items())), encoding)
        self.given = dict.fromkeys(file for source in self.sources for file in source.own)
        self.unread = [file for file in self.given if not is_image(file)]
        self.found = list(dict.fromkeys(file for source in self.sources for file in source.found))
        self.imagenet = list(dict.fromkeys(home for source in self.sources for home in source.imagenet))
        self.images = _images(self.found)
        self.videos = [file for file in self.found if file.suffix.lower() in video.SUFFIXES and not is_image(file)]
        self._scratch: Path | None = None
        self._extracted: Counter[tuple[Path, str]] = Counter()

    def labels(self, *suffixes: str) -> list[Path]:
        return [file for file in self.unread if file.suffix.lower() in suffixes]

    def mark_read(self, files: Iterable[Path]) -> None:
        done = set(files)
        self.unread = [file for file in self.unread if file not in done]

    def extract(self, holder: Path, name: str, content: bytes) -> Path:
        """A temporary file for an image that is stored inside the label file `holder`."""
        self._scratch = self._scratch or scratch_folder()
        folder = self._scratch.joinpath(*holder.parts[1:])
        self._extracted[folder, name] += 1
        path = folder / (str(copy) if (copy := self._extracted[folder, name]) > 1 else "") / name
        try:
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_bytes(content)
        except (OSError, ValueError) as error:
            reason = getattr(error, "strerror", None) or error
            raise Error(f"Its image {name[:80]!r} cannot be written to {self._scratch.parent}: {reason}.") from error
        return path

    @cached_property
    def own_pictures(self) -> list[Path]:
        """The images and videos that should have labels. Those that merely lie beside a given file need none."""
        return [file for file in (*self.images, *self.videos) if file in self.given]

    @property
    def own_images(self) -> list[Path]:
        return list(filter(is_image, self.own_pictures))

    @cached_property
    def images_by_parts(self) -> dict[tuple[str, ...], Path]:
        return {image.parts: image for image in self.images}

    @cached_property
    def image_endings(self) -> Endings[Path]:
        return Endings((image, image) for image in self.images)

    @cached_property
    def images_by_number(self) -> dict[str, list[Path]]:
        """Those named like 000012.jpg, under 12."""
        numbered = defaultdict(list)
        for image in self.images:
            if image.stem.isdigit():
                numbered[image.stem.lstrip("0") or "0"].append(image)
        return numbered

    @cached_property
    def images_by_folder(self) -> dict[Path, list[Path]]:
        """In natural order. A stray PDF is not a frame."""
        folders = defaultdict(list)
        for image in self.images:
            folders[image.parent].append(image)
        return {folder: list(filterfalse(is_unsupported, own)) or own for folder, own in folders.items()}

    def original_name(self, stated: str) -> str:
        """The name of the picture that Label Studio renamed to `stated`, or nothing."""
        name = "".join(path_parts(stated)[-1:])
        if not (prefix := _UPLOAD_PREFIX.match(name)):
            return ""
        name = unquote(name[prefix.end() :])
        found = self._by_uploaded_name.get(_as_uploaded(name), set())
        return name if name in found or len(found) != 1 else next(iter(found))

    @cached_property
    def _by_uploaded_name(self) -> dict[str, set[str]]:
        names = defaultdict(set)
        for picture in (*self.images, *self.videos):
            for name in (picture.name, picture.stem):
                names[_as_uploaded(name)].add(name)
        return names

    def shown(self, text: str) -> str:
        """`text` with each archive's name in place of its temporary folder's."""
        text = text.replace(str(self._scratch), "") if self._scratch else text
        for source in self.sources:
            if is_archive(source.given):
                text = text.replace(str(source.root), str(source.given))
        return text


def _images(files: Sequence[Path]) -> list[Path]:
    """One that cannot be read, such as `a.dng`, stays only to be refused by name: not beside an `a.jpg`."""
    images = [file for file in files if is_image(file) and file.parts[-2].lower() not in _MASKS]
    if unsupported := set(filter(is_unsupported, images)):
        stems = {fold(image.stem) for image in images if image not in unsupported}
        return [image for image in images if image not in unsupported or fold(image.stem) not in stems]
    return images


def _as_uploaded(name: str) -> str:
    return re.sub(r"[^-\w.]", "", fold(name).replace(" ", "_"))


def _sources(paths: dict[Path, Path], encoding: str | None) -> list[Source]:
    """`paths` are those given, by their real ones. Results are for the pictures given with them, if there are any."""
    results = [
        real for real in paths if real.suffix.lower() == ".json" and _RESULTS.match("".join(first_lines(real, None)))
    ]
    sources = {real: _source(given, real, encoding) for real, given in paths.items() if real not in results}
    has_pictures = any(source.has_only_pictures for source in sources.values())
    for real in results:
        file = paths[real].parent.resolve() / paths[real].name
        source = Source(file, file.parent, [file], [file], []) if has_pictures else _source(file, real, encoding)
        sources[real] = source._replace(is_results=True)
    return [sources[real] for real in paths]


def _source(given: Path, real: Path, encoding: str | None) -> Source:
    if not real.exists():
        raise Error(f"{given} does not exist.")
    suffix = given.suffix.lower()
    if real.is_dir():
        return _folder(real, real)
    if is_archive(given):
        return _folder(given.absolute(), unpack(given, encoding))
    file = given.parent.resolve() / given.name
    if suffix in video.SUFFIXES:
        return Source(file, file.parent, [file], [file], [])
    if not is_label_file(file):
        hint = "Save it as CSV." if suffix in _SPREADSHEETS else "Give the folder that holds the pictures and labels."
        raise Error(f"{given} is not a label file or an archive. {hint}")
    source = _around(file, file.parent.parent if file.parent.name.lower() in (*KINDS, "gt") else file.parent)
    if source.root.name.lower() in ("data", "csv") and all(map(is_unsupported, _images(source.found))):
        source = _around(file, source.root.parent)
    if suffix in YAML_SUFFIXES:  # It stands for the YOLO labels around it.
        own = [file, *(other for other in source.found if other.suffix.lower() == ".txt" or is_image(other))]
    else:
        own = [file]
    return source._replace(own=own, imagenet=[], runs=source.runs if suffix in YAML_SUFFIXES else ())


def _around(file: Path, root: Path) -> Source:
    """A whole disk is never searched."""
    return _folder(file, root, must_read=False) if root.name else Source(file, file.parent, [], [file], [])


def _folder(given: Path, root: Path, must_read: bool = True) -> Source:
    homes: dict[Path, None] = {}
    runs = []

    def is_imagenets(folder: Path) -> bool:
        if folder.name not in ("VID", "DET", "CLS-LOC") or folder.parent.name not in (
            "Data",
            "Annotations",
            "ImageSets",
        ):
            return False
        home = folder.parent.parent
        if found := any((home / "Annotations" / task).is_dir() for task in ("VID", "DET")):
            homes[home] = None
        return found

    def is_skipped(folder: Path) -> bool:
        if is_run := bool(_RUNS.search("/" + folder.relative_to(root).as_posix())):
            runs.append(folder)
        return is_run or is_imagenets(folder) or not (must_read or os.access(folder, os.R_OK | os.X_OK))

    files = find_files(root, skip=is_skipped)
    lists = {home / "ImageSets" for home in homes}
    files = [file for file in files if file.parent not in lists] if lists else files
    return Source(given, root, files, files, list(homes), runs)
