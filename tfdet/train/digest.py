"""A digest of the training data, by which a resumed run notices that its labels or pictures have changed."""

import hashlib
import math
from collections.abc import Iterator, Sequence
from pathlib import Path

from tfdet.core.records import Record

# Every file's size counts. Of the contents, at most this much is read, from at most this many files.
_MOST_BYTES = 256 * 2**20
_MOST_FILES = 20_000
_PIECES = 4


def data_digest(train: Sequence[Record], val: Sequence[Record]) -> str:
    """`LABELS:PICTURES`. It depends neither on where the files are nor on when they were written."""
    sides = [
        [(record.image, [(box.label, box.box, box.difficult) for box in record.boxes or ()]) for record in side]
        for side in (train, val)
    ]
    return f"{hashlib.sha256(ascii(sides).encode()).hexdigest()}:{_files_digest(_files([*train, *val]))}"


def data_changes(stored: str | None, digest: str) -> str | None:
    """What differs, as the start of a sentence. Runs of release 0.1.0 hold only the labels' part."""
    (old_labels, _, old_pictures), (labels, _, pictures) = (stored or "").partition(":"), digest.partition(":")
    if old_labels != labels:
        return "The images or labels have changed"
    return "Pictures have been replaced under the same names" if old_pictures not in ("", pictures) else None


def _files(records: Sequence[Record]) -> list[Path]:
    """The pictures and videos, with the unlabelled frames that may support labelled ones."""
    paths = [record.path for record in records if record.path is not None]
    for clip in dict.fromkeys(record.clip for record in records):
        if clip is not None and clip.files is not None:
            paths += (clip.files[number] for number in clip.frames)
    return list(dict.fromkeys(paths))


def _files_digest(paths: Sequence[Path]) -> str:
    digest, every = hashlib.sha256(), math.ceil(len(paths) / _MOST_FILES)
    for number, path in enumerate(paths):
        try:
            size = path.stat().st_size
            digest.update(b"%d," % size)
            for piece in _pieces(path, size, _MOST_BYTES * every // len(paths)) if number % every == 0 else ():
                digest.update(piece)
        except OSError:  # Training names the file, if it needs it.
            digest.update(b"unreadable,")
    return digest.hexdigest()


def _pieces(path: Path, size: int, allowance: int) -> Iterator[bytes]:
    """The whole file if it is within the allowance, and otherwise the middles of its equal parts."""
    with path.open("rb", buffering=0 if size > allowance else -1) as file:
        if size <= allowance:
            yield file.read()
            return
        for part in range(_PIECES):
            file.seek((size * (2 * part + 1) - allowance) // (2 * _PIECES))
            yield file.read(allowance // _PIECES)
