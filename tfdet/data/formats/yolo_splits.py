"""The splits that a YOLO YAML file names. As in Ultralytics, nothing else adds to them."""

from collections import defaultdict
from collections.abc import Collection, Sequence
from functools import cached_property
from os.path import commonpath, normpath
from pathlib import Path

from tfdet.core.images import is_image
from tfdet.core.words import count
from tfdet.data.entries import Entry, Problems
from tfdet.data.files.paths import KINDS, Endings, fold, nearest, path_parts
from tfdet.data.files.sources import Files
from tfdet.data.formats.yolo_project import Project
from tfdet.data.splits import lists
from tfdet.data.splits.names import USUAL_NAMES, role


def assign(projects: Sequence[Project], entries: Sequence[Entry], files: Files, problems: Problems) -> None:
    """Where two YAML files name the same images, the higher one counts, and then `data.yaml`."""
    places = _Places(entries, files)
    owners: dict[Entry, Path] = {}
    for project in sorted(projects, key=lambda one: (len(one.path.parts), one.path.stem not in ("data", "dataset"))):
        members = _members(project, places, problems)
        if rival := next((owners[entry] for entry in members if entry in owners), None):
            if any({name for _, name in entry.splits} != splits for entry, splits in members.items()):
                reason = f"Its splits were not used, since {rival} has others. To use them, give its path."
                problems.add(project.path, "unused-split", reason)
            continue
        for entry, splits in members.items():
            owners[entry], entry.settled = project.path, True
            for split in sorted(splits):
                entry.join(project.path.parent, split)
    for path in dict.fromkeys(owners.values()):
        _leave_out_the_rest(path, [entry for entry, owner in owners.items() if owner == path], places, problems)


def mark_backgrounds(entries: Sequence[Entry], unreadable: Collection[Path], problems: Problems) -> None:
    """An image that the YAML file names, and that has no label file, is empty. A folder without any is unlabelled."""
    labelled = {entry.image.parts[:-1] for entry in entries if entry.boxes}
    doubtful = {fold(path.stem) for path in unreadable}
    for entry in entries:
        bare = entry.source is entry.image and fold(entry.image.stem) not in doubtful
        if bare and entry.splits and entry.image.parts[:-1] in labelled:
            entry.boxes = []
            problems.add(entry.image, "background", "It has no label file, so it is empty, as in Ultralytics.")


def _members(project: Project, places: "_Places", problems: Problems) -> dict[Entry, set[str]]:
    members = defaultdict(set)
    for split, stated in project.splits.items():
        if split != "train" and stated == project.splits.get("train"):
            problems.add(project.path, "empty-split", f"Its {split} is the same as its train, so it is not a split.")
            continue
        for path in stated:
            found = places.find(project, path)
            if len(found) == 1:
                for entry in places.entries_of(found[0], problems):
                    members[entry].add(split)
            else:
                fault = f"could be {found[0]} or {found[1]}" if found else "has no image in this data set"
                problems.add(project.path, "empty-split", f"Its {split}, {path!r}, {fault}.")
    return members


def _leave_out_the_rest(path: Path, members: Sequence[Entry], places: "_Places", problems: Problems) -> None:
    """The other images around a YAML file's own are in no split, whatever their folders are called."""
    folders = {entry.image.parent for entry in members}
    top = Path(commonpath([path.parent, *folders]))
    roots = [root for root in places.roots if any(folder.is_relative_to(root) for folder in folders)]
    for folder, own in places.by_folder.items():
        if folder.is_relative_to(top) and any(map(folder.is_relative_to, roots)):
            rest = [entry for entry in own if entry.present and not entry.settled]
            for entry in rest:
                entry.settled = True
            if labelled := sum(entry.boxes is not None for entry in rest):
                reason = f"{path.name} does not name {count(labelled, 'labelled image')} here, so no split has them."
                problems.add(folder, "unlisted-images", reason)


class _Places:
    """The folders, lists and images that a YAML file can name."""

    def __init__(self, entries: Sequence[Entry], files: Files) -> None:
        self._entries, self._files = entries, files
        self.roots = [source.root for source in files.sources]

    @cached_property
    def by_folder(self) -> dict[Path, list[Entry]]:
        folders = defaultdict(list)
        for entry in self._entries:
            folders[entry.image.parts[:-1]].append(entry)
        return {Path(*parts): own for parts, own in folders.items()}

    @cached_property
    def _folders(self) -> set[Path]:
        above = {above for folder in self.by_folder for above in (folder, *folder.parents)}
        return {folder for folder in above if any(map(folder.is_relative_to, self.roots))}

    @cached_property
    def _lists(self) -> set[Path]:
        return set(self._files.labels(".txt")).difference(entry.source for entry in self._entries)

    @cached_property
    def _images(self) -> dict[Path, Entry]:
        return {entry.image: entry for entry in self._entries}

    @cached_property
    def _index(self) -> lists.Index:
        return lists.Index(self._entries)

    def entries_of(self, place: Path, problems: Problems) -> list[Entry]:
        if place in self._folders:
            return [entry for folder, own in self.by_folder.items() if folder.is_relative_to(place) for entry in own]
        if place in self._lists:
            return lists.members(place, self._index, self._files.encoding, problems)
        return [self._images[place]]

    def find(self, project: Project, stated: str) -> list[Path]:
        """Where `stated` leads from the YAML file's `path`. That is often on another machine, so its ending will do."""
        stated = stated.replace("\\", "/")
        known: Collection[Path] = self._folders
        if is_image(Path(stated)) or stated.lower().endswith(".txt"):
            known = self._images if is_image(Path(stated)) else self._lists
        home = Path(normpath(project.path.parent / project.root.replace("\\", "/")))
        # Roboflow writes ../train/images for a folder beside the YAML file, and Ultralytics allows for it.
        for path in (Path(normpath(home / way)) for way in (stated, stated.removeprefix("../"))):
            if path in known:
                return [path]
        if project.root and home in self._folders:
            known = [path for path in known if path.is_relative_to(home)]
        found, shared = Endings((path, path) for path in sorted(known)).find(f"{project.root}/{stated}")
        return nearest([path for path in found if self._is_meant(path, stated, shared, project)], project.path)

    def _is_meant(self, path: Path, stated: str, shared: int, project: Project) -> bool:
        """`site_c/images` must not be taken for `site_a/images`, nor `test/images` for `train/images`."""
        parts = path_parts(stated)
        if wanted := {role(part) for part in parts[-2:] if part.lower() in USUAL_NAMES}:
            return not wanted.isdisjoint(map(role, path.parts[-2:]))
        is_foreign = stated.startswith(("/", "..")) or ":" in stated
        is_telling = any(part.lower() not in KINDS for part in parts[-shared:])
        return shared >= len(parts) or is_telling or (is_foreign and path.parent in (project.path.parent, *self.roots))
