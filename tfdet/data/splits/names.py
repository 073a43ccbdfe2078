"""What the name of a folder, a list or a label file says about its split."""

import re
import unicodedata
from functools import lru_cache
from pathlib import Path

TRAIN = ("train", "training")
VAL = ("val", "valid", "validation")
BOTH = ("trainval",)
TEST = ("test", "testing")
USUAL_NAMES = (*TRAIN, *VAL, *BOTH, *TEST)

# ImageNet's lists, the most usual first. A default takes one from each group that has any.
PUBLISHED = {
    TRAIN: (("DET_train_30classes",), ("VID_train_15frames", "VID_train_every10frames", "VID_train_frames")),
    VAL: (("VID_val_videos", "VID_val_frames"),),
}

_IN_A_FILE_NAME = re.compile(rf"(?<![a-z])({'|'.join(USUAL_NAMES)})(?![a-z])[0-9]*")
_FOLDER = re.compile(
    rf"(?i)({'|'.join(USUAL_NAMES)})(?:([0-9]{{4}})|[ _-]?(?:images|imgs|labels|annotations|data|set))?"
)


@lru_cache(4096)
def role(name: str) -> str | None:
    """`train`, `val`, `trainval` or `test`, if a usual name ends a word of `name`, as in `val2017` or `sampletrain`."""
    name = name.lower().replace("latest", "").replace("train_val", "trainval")
    return next(
        (group[0] for group in (TEST, BOTH, TRAIN, VAL) if re.search(f"({'|'.join(group)})(?![a-z])", name)), None
    )


@lru_cache(4096)
def folder_split(name: str) -> str | None:
    """The split that a folder is for: `valid` for `valid`, `train` for `train_images`, `val2017` for `val2017`."""
    return match[1] + (match[2] or "") if (match := _FOLDER.fullmatch(name)) else None


def stated_split(text: str) -> str | None:
    """The split that a column or a key names. AutoML writes capitals, and UNASSIGNED for none, and VALIDATE."""
    name = unicodedata.normalize("NFKC", text).strip(" .").replace("/", "-")
    if name.lower() == "validate":
        return "validation"
    return None if name.lower() in ("", "unassigned") else name.lower() if name.lower() in USUAL_NAMES else name


def named_by(file: Path) -> str | None:
    """The split that a label file is for: `val2017` for `instances_val2017.json`."""
    found = [match[0] for match in _IN_A_FILE_NAME.finditer(file.stem.lower().replace("train_val", "trainval"))]
    return found[-1] if found else None
