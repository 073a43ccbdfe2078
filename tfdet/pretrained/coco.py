"""torchvision's released COCO Faster R-CNN, as a run folder in the cache."""

import os
import re
import shutil
from pathlib import Path
from urllib.parse import urlsplit

from tfdet.convert.importer import convert
from tfdet.core.downloads import cache_folder, download
from tfdet.core.errors import Error
from tfdet.core.files import making_folder, sync_folder
from tfdet.runs.folder import Run
from tfdet.runs.lock import holding

URL = "https://download.pytorch.org/models/fasterrcnn_resnet50_fpn_coco-258fb6c6.pth"
MIRROR = "TFDET_COCO_URL"


def coco_run() -> Run:
    url = os.environ.get(MIRROR) or URL
    # As torch.hub names its files: the SHA-256 begins with the digits after the last hyphen.
    named = re.search(r"/(\w[\w.-]*-([0-9a-f]{8,64}))\.\w+$", urlsplit(url).path)
    if named is None:
        raise Error(f"{MIRROR} must end in a file name with its hash, as {URL} does.")
    folder = cache_folder() / named[1]
    if not folder.exists():
        with making_folder(folder.parent), holding(folder.with_name(f".{folder.name}.lock"), wait=True):
            if not folder.exists():  # Another process may have made it meanwhile.
                _make(folder, url, named[2])
    return Run.open(folder)


def _make(folder: Path, url: str, sha256_prefix: str) -> None:
    """The folder appears complete or not at all."""
    draft = folder.with_name(f".{folder.name}.draft")
    shutil.rmtree(draft, ignore_errors=True)  # from a process that was killed
    checkpoint = draft / f"{folder.name}.pth"
    remedy = "Try again, or fetch the file elsewhere and run `tfdet convert FILE --out coco` here."
    try:
        draft.mkdir()
        download(url, checkpoint, sha256_prefix, remedy)
        convert(checkpoint, draft / "run", {"input.autocontrast": True}).path.rename(folder)
        sync_folder(folder.parent)
    finally:
        shutil.rmtree(draft, ignore_errors=True)
