"""One set of labels from all the readers'. Many data sets hold the same labels in several formats."""

from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path

from tfdet.core.errors import Error
from tfdet.core.images import is_image
from tfdet.core.records import Box
from tfdet.core.video import is_video
from tfdet.core.words import count, some
from tfdet.data import formats
from tfdet.data.entries import Corners, Entry, Problems, Size, Units
from tfdet.data.files.archives import is_archive
from tfdet.data.files.clips import into_videos
from tfdet.data.files.sources import Files, Source, is_label_file
from tfdet.data.splits.names import role

# Formats count pixels from 0 or from 1, and round them.
_SAME_WITHIN = 2
_EXAMPLES = 5


def gather(files: Files, problems: Problems) -> tuple[list[Entry], list[Entry]]:
    """The entries to use, and the spare ones, for pictures that an earlier reader labelled or that are absent."""
    entries: list[Entry] = []
    spare: list[Entry] = []
    for reader in formats.readers():
        # Another reader would decode each video again.
        if any(entry.video for entry in entries) and not without_labels(files, entries) + _unserved(files, entries):
            break
        faults = Problems()
        found = into_videos(reader(files, faults), files, faults)
        if not found and not faults:
            continue
        files.mark_read(entry.source for entry in found if entry.boxes is not None)
        unread = {file for source in _unserved(files, entries) for file in source.own}
        if entries:
            wanting = set(without_labels(files, entries))
            needed = {entry.source for entry in found if _picture(entry) in wanting}
            wanted = {
                entry
                for entry in found
                if _picture(entry) in wanting
                or entry.source in unread
                or (entry.source in needed and not entry.present)
            }
            spare += [entry for entry in found if entry not in wanted]
            found = [entry for entry in found if entry in wanted]
        if any(entry.boxes is not None for entry in found):
            entries += found
            problems += faults
        else:
            problems += [
                fault for fault in faults if _matters(fault.kind, Path(fault.file)) or Path(fault.file) in unread
            ]
    sources = {str(entry.source) for entry in (*entries, *spare)}
    problems[:] = [fault for fault in problems if fault.kind != "other-format" or fault.file not in sources]
    if unserved := _unserved(files, entries):
        raise Error(_why_no_labels(unserved[0], problems))
    return entries, spare


def use_spare(entries: Sequence[Entry], spare: Sequence[Entry], problems: Problems) -> None:
    """Spare entries give their splits to pictures that have none. Whatever else they would change is reported."""
    by_image = {entry.image: entry for entry in entries} if spare else {}
    unsplit = {entry for entry in by_image.values() if not entry.splits and not entry.settled}
    faults: dict[tuple[Path, str, str], list[str]] = defaultdict(list)
    for theirs in spare:
        kinds = {}
        if (ours := by_image.get(theirs.image)) is None:
            if theirs.boxes:
                kinds["unused-labels"] = "labels for {} were not used, since other files label every picture here"
        else:
            if theirs.boxes is not None and theirs.source != theirs.image and not _agree(ours, theirs):
                kinds["second-annotation"] = f"labels for {{}} differ from the {ours.format} labels, which are used"
            if ours in unsplit:
                ours.splits |= theirs.splits
            elif not _roles(theirs) <= _roles(ours):
                kinds["unused-split"] = "split for {} was not used, since a list, a folder or other labels give another"
        for kind, words in kinds.items():
            faults[theirs.source, kind, words].append(theirs.image.name)
    for (source, kind, words), names in faults.items():
        images = f"{count(len(names), 'image')} ({some(names, 2)})"
        problems.add(source, kind, f"Its {words.format(images)}. To go by this file, give its path.")


def without_labels(files: Files, entries: Sequence[Entry]) -> list[Path]:
    """The unlabelled frames of a labelled clip have their use, and do not count."""
    used = {entry.image for entry in entries if entry.boxes is not None}
    for video in {entry.video for entry in entries}:
        if video:
            used |= {video.home, *(files.images_by_folder.get(video.clip.path, ()) if video.clip else ())}
    return [picture for picture in files.own_pictures if picture not in used]


def _matters(kind: str, file: Path) -> bool:
    """Of a reader that gave no labels. Stray XML and JSON are common, but a table may hold labels or splits."""
    return kind in ("bad-annotation", "unused-results") or (kind == "other-format" and file.suffix.lower() == ".csv")


def _picture(entry: Entry) -> Path:
    return entry.video.home if entry.video and entry.video.size else entry.image


def _roles(entry: Entry) -> set[str | None]:
    roles = {role(name) for _, name in entry.splits} - {None}
    if "trainval" in roles:
        return roles if roles & {"train", "val"} else roles | {"train", "val"}
    return roles | {"trainval"} if roles & {"train", "val"} else roles


def _agree(ours: Entry, theirs: Entry) -> bool:
    """Without a size, fractions cannot be compared with pixels, and only the classes are."""
    size = ours.size or theirs.size
    if sorted(box.label for box in ours.boxes or ()) != sorted(box.label for box in theirs.boxes or ()):
        return False
    if size is None and Units.FRACTIONS in (ours.units, theirs.units):
        return True
    mine, other = ([_pixels(box, entry.units, size) for box in entry.boxes or ()] for entry in (ours, theirs))
    # Each edge is sorted apart from its box, so that the order of the boxes does not matter.
    edges = ((sorted(box[edge] for box in mine), sorted(box[edge] for box in other)) for edge in range(4))
    return all(abs(a - b) <= _SAME_WITHIN for pair in edges for a, b in zip(*pair, strict=True))


def _pixels(box: Box, units: Units, size: Size | None) -> Corners:
    x0, y0, x1, y1 = box.box
    width, height = size if size and units is Units.FRACTIONS else (1, 1)
    return x0 * width, y0 * height, x1 * width, y1 * height


def _unserved(files: Files, entries: Sequence[Entry]) -> list[Source]:
    """The paths that have given neither labels nor labelled pictures. A YAML file may describe another path's."""
    has_yolo = any(entry.format == "YOLO" for entry in entries)
    used = {file for entry in entries if entry.boxes is not None for file in (entry.source, _picture(entry))}
    return [
        source
        for source in files.sources
        if used.isdisjoint(source.own)
        and not (source.is_yaml and has_yolo)
        and not any(file.is_relative_to(home) for home in source.imagenet for file in used)
    ]


def _why_no_labels(source: Source, problems: Problems) -> str:
    message = f"{source.given} holds no usable labels."
    mine = set(source.own)
    own = [problem for problem in problems if source.imagenet or Path(problem.file) in mine]
    if own := sorted(own, key=lambda problem: problem.kind == "other-format"):
        more = [f"and {len(own) - _EXAMPLES:,} more"] if len(own) > _EXAMPLES else []
        return "\n  ".join([message, *(f"{problem.file}: {problem.reason}" for problem in own[:_EXAMPLES]), *more])
    if source.is_yaml:
        return f"{message} Paths in it do not lead out of its folder: give the folder of images and labels too."
    if archive := next(filter(is_archive, source.own), None):
        return f"{message} An archive is read only when it is named: give {archive}."
    if source.own and all(map(is_image, source.own)):
        return f"{message} It has only images: give the folder that holds their annotations too."
    if source.has_only_pictures and any(map(is_video, source.own)):
        return f"{message} No labels belong to its video: give them too, and name the video as they do."
    others = sorted((file for file in source.own if not is_image(file)), key=is_label_file)
    unknown = f" None were found in {some((file.name for file in others), 3)}." if others else ""
    return f"{message}{unknown} The formats are {formats.NAMES}; docs/reference/formats.md shows their layouts."
