"""Making tasks of a folder's images."""

import hashlib
import re
from collections.abc import Sequence
from pathlib import Path

from tfdet.core.console import progress, say, warn
from tfdet.core.errors import Error
from tfdet.core.images import encode, open_upright, probe, remarks_on
from tfdet.core.words import count
from tfdet.studio.project import Project

# Label Studio takes 100 files and 250 MB in one request.
_MOST_FILES, _MOST_BYTES = 50, 50_000_000
_DIGEST_LENGTH = 12


def upload(project: Project, images: Sequence[Path]) -> None:
    """Make a task of each image that was not uploaded in this way before, which a digest in its name shows."""
    uploads = project.studio.call("GET", f"projects/{project.id}/file-uploads", params={"all": True})
    # Those are only this user's, but they include any whose tasks were deleted.
    form = project.form()
    names = [*(each["file"] for each in uploads), *(str(form.image(task)) for task in project.tasks())]
    seen = {digest for name in names for digest in digests_in(name)}
    batch: dict[str, bytes] = {}
    total = 0
    for path in progress(images, "Uploading"):
        if (digest := upload_digest(path)) in seen:
            continue
        seen.add(digest)
        try:
            # What browsers cannot show, such as TIFF, becomes PNG. 12 bits stored in 16 would look black.
            is_dark = any(remark.kind == "narrow-range" for remark in remarks_on(path))
            content, _ = encode(open_upright(path) if is_dark else path)
        except Error as error:
            warn(f"{error} It is not uploaded.")
            continue
        stem = re.sub(r"[^\w-]+", "_", path.stem)[:50]
        batch[f"{digest}-{stem}.{probe(content).format.lower()}"] = content
        total += 1
        if len(batch) == _MOST_FILES or sum(map(len, batch.values())) > _MOST_BYTES:
            _import(project, batch)
    _import(project, batch)
    if total:
        say(f"Uploaded {count(total, 'image')}.")


def _import(project: Project, batch: dict[str, bytes]) -> None:
    if batch:
        project.studio.call("POST", f"projects/{project.id}/import", files={n: (n, batch[n]) for n in batch})
        batch.clear()


def upload_digest(path: Path) -> str:
    return hashlib.sha256(path.read_bytes()).hexdigest()[:_DIGEST_LENGTH]


def digests_in(name: str) -> list[str]:
    """Label Studio puts a random prefix and a hyphen before an upload's name."""
    return re.findall(rf"(?<=-)[0-9a-f]{{{_DIGEST_LENGTH}}}(?=-)", name)
