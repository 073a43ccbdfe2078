"""Finding the images that labels belong to: by a label file's own name, or by the names inside it."""

import re
from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path, PureWindowsPath
from urllib.parse import parse_qs, unquote

from tfdet.core.drawings import is_drawn
from tfdet.core.errors import Error
from tfdet.core.images import is_image
from tfdet.core.words import some
from tfdet.data.entries import Entry, Problems, Units
from tfdet.data.files.paths import KINDS, Place, fold, nearest, path_parts
from tfdet.data.files.sources import Files
from tfdet.data.splits.names import USUAL_NAMES, folder_split, named_by, role

_ADDRESS = re.compile(r"[a-zA-Z][a-zA-Z0-9+.-]+://|/data/(upload|local-files)/")


def _place(file: Path) -> Place:
    """The same for `a/images/train/1.jpg`, `a/Annotations/train/1.xml` and `a/train_labels/1.txt`."""
    return tuple(folder_split(part) or part for part in file.parts[:-1] if part.lower() not in KINDS)


class Pairing:
    """A label file belongs to the image of the same stem, beside it or in a parallel folder.

    Failing that, it belongs to the image that it names, unless that one has a label file of its own: tools keep the
    old name inside a file that was copied or renamed.
    """

    def __init__(self, images: Sequence[Path], labels: Sequence[Path]) -> None:
        self._by_name: dict[str, list[Path]] = defaultdict(list)
        self._by_place: dict[tuple[Place, str], list[Path]] = defaultdict(list)
        for image in images:
            for name in (fold(image.stem), fold(image.name)):
                self._by_name[name].append(image)
                self._by_place[_place(image), name].append(image)
        self._paired_places = {_place(label) for label in labels if self._parallel(label, label.stem)}
        self._by_stem = {label: self._near(label, label.stem) for label in labels}
        self._spoken_for = {image for found in self._by_stem.values() for image in found}

    def image_of(self, label: Path, stated_name: str = "") -> Path | None:
        """Raises `Error` if several images fit equally well."""
        if len(self._by_stem[label]) == 1:
            return self._by_stem[label][0]
        name = PureWindowsPath(stated_name).name
        found = self._by_stem[label] or [image for image in self._near(label, name) if image not in self._spoken_for]
        found = [image for image in found if image.stem == label.stem] or found
        found = [image for image in found if fold(image.name) == fold(name)] or found
        found = [image for image in found if image.parent == label.parent] or found
        if any(image.resolve() != found[0].resolve() for image in found[1:]):
            raise Error(f"It could belong to {some(found, 4, ' or ')}. Rename or remove one.")
        return found[0] if found else None

    def entry_of(self, label: Path, stated_name: str, files: Files, problems: Problems) -> Entry:
        """An entry without labels, for a file that names its image."""
        if (image := self.image_of(label, stated_name)) and image.name == stated_name:
            return Entry(image, label)
        stated = PureWindowsPath(stated_name)
        if image and stated.name and image.stem not in (stated.stem, stated.name):
            problems.add(label, "wrong-filename", f"It names {stated.name!r}, and was paired with {image.name}.")
        if image := image or self.image_of(label, files.original_name(label.stem)):
            return Entry(image, label)
        return Entry(label.with_suffix(stated.suffix if is_image(Path(stated.name)) else ".jpg"), label, present=False)

    def _parallel(self, label: Path, name: str) -> list[Path]:
        return self._by_place.get((_place(label), fold(name)), [])

    def _near(self, label: Path, name: str) -> list[Path]:
        if _place(label) in self._paired_places:
            return self._parallel(label, name)
        # Folders with names of the user's own pair up if neither has a partner, the most alike first.
        free = [image for image in self._by_name.get(fold(name), []) if _place(image) not in self._paired_places]
        likeness = {image: len(set(_place(image)) & set(_place(label))) for image in free}
        best = max(likeness.values(), default=0)
        return [image for image in free if likeness[image] == best]


def entries_for(
    names: Iterable[str],
    source: Path,
    files: Files,
    problems: Problems,
    units: Units,
    find: Callable[[str], tuple[list[Path], int]] | None = None,
    by_name: bool = True,
) -> dict[str, Entry]:
    """An entry without objects for each name. Addresses are never fetched.

    `find` gives the images that a name may mean, and how many parts of it they share. With `by_name`, the entries are
    in the split that `source` is named for.
    """
    claims: dict[Path, list[tuple[int, str]]] = defaultdict(list)
    names, split = list(dict.fromkeys(names)), named_by(source)
    for name in names:
        found, likeness = find(name) if find else _candidates(name, source, split, files)
        if len(found) == 1:
            claims[found[0]].append((likeness, name))
        elif found:
            reason = f"{name!r} could be {some(found, 4, ' or ')}. Put its folder before it."
            problems.add(source, "ambiguous-image", reason)
    images: dict[str, Path] = {}
    for image, claimants in claims.items():
        # When a/1.jpg is missing, its labels must not land on b/1.jpg.
        closest = max(claimants)[0]
        images |= {name: image for likeness, name in claimants if likeness == closest}
    entries = {}
    for name in names:
        image = images.get(name) or source.parent.joinpath(*path_parts(as_path(name)) or ["unnamed"])
        entries[name] = Entry(image, source, name in images, boxes=[], units=units)
        if by_name and image.stem != source.stem:
            entries[name].join(source.parent, split)
    return entries


def as_path(stated: str) -> str:
    """The path that a path or an address stands for."""
    if not _ADDRESS.match(stated):
        return stated
    path, _, query = stated.partition("?")
    return parse_qs(query).get("d", [""])[0] if "/local-files" in path else unquote(path)


def _candidates(name: str, source: Path, split: str | None, files: Files) -> tuple[list[Path], int]:
    parts = path_parts(name)
    if beside := files.images_by_parts.get((*source.parts[:-1], *parts)):
        return [beside], len(parts)
    found, likeness = files.image_endings.find(as_path(name))
    if not found:
        found, likeness = files.image_endings.find(files.original_name(as_path(name)))
    if not found:  # VoTT writes a space as %20.
        found, likeness = files.image_endings.find(unquote(name))
    if not found:  # A spreadsheet drops an id's leading zeros.
        found, likeness = files.images_by_number.get(name, []), 0
    if own := _folder_role(source):
        found = [image for image in found if _folder_role(image) in (None, own)]
    if len(found) > 1:
        found = nearest(found, source)
        words = {source.stem.lower(), *re.split(r"[\W_]+", source.stem.lower())}
        found = [image for image in found if words.intersection(map(str.lower, image.parts[-3:-1]))] or found
        found = [image for image in found if split and role(split) in map(role, image.parts[-3:-1])] or found
        found = [image for image in found if parts and image.name == parts[-1]] or found
        found = [image for image in found if image in files.given] or found
        found = [image for image in found if not is_drawn(image)] or found
        found = list({image.resolve(): image for image in reversed(found)}.values())
    return found, likeness


def _folder_role(file: Path) -> str | None:
    return next((role(part) for part in reversed(file.parts[-3:-1]) if part.lower() in USUAL_NAMES), None)
