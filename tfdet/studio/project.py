"""One project in Label Studio: finding or creating it, uploading images, and connecting the backend."""

import hashlib
import re
from collections.abc import Iterator, Sequence
from itertools import count
from pathlib import Path
from typing import Any

from tfdet.core import words
from tfdet.core.console import progress, say, warn
from tfdet.core.errors import Error
from tfdet.core.images import encode, open_upright, probe, remarks_on
from tfdet.studio.form import Form, form_for
from tfdet.studio.label_studio import PAGE_SIZE, LabelStudio, NotFound, Unavailable

_NAME = "tfdet"
_VERSION_NAME = re.compile(rf"{_NAME}( v\d+)?")
# Label Studio takes 100 files and 250 MB in one request.
_MOST_FILES, _MOST_BYTES = 50, 50_000_000
_DIGEST_LENGTH = 12


def version_name(version: int | None) -> str:
    """What labellers see beside a prediction."""
    return _NAME if version is None else f"{_NAME} v{version}"


class Project:
    def __init__(self, studio: LabelStudio, facts: dict[str, Any]) -> None:
        self.studio = studio
        self.id: int = facts["id"]
        self.title: str = facts["title"]
        # Another Label Studio has the same numbers, and this one may move to another address.
        self.identity = f"project {self.id}, created {facts['created_at']}"
        self.address = f"{studio.address}/projects/{self.id}"
        shown = re.fullmatch(rf"{_NAME} v([0-9]+)", facts["model_version"] or "")
        self.shown_version = int(shown[1]) if shown else 0
        """The version whose predictions labellers saw when the project was opened."""
        Form.of(facts)

    @classmethod
    def open(cls, studio: LabelStudio, name: str, classes: Sequence[str] = ()) -> "Project":
        """By number or by title. Given `classes`, a title that is not there yet is created."""
        if name.isascii() and name.isdigit():
            numbers = [int(name)]
        else:
            numbers = [project["id"] for project in _projects(studio) if project["title"] == name]
        if len(numbers) > 1:
            raise Error(f"Projects {words.some(numbers)} are all called {name!r}. Give --project a number.")
        if not numbers:
            if not classes:
                raise Error(f"{studio.address} has no project called {name!r}. To create it, give --classes too.")
            numbers = [studio.call("POST", "projects/", json={"title": name, "label_config": form_for(classes)})["id"]]
            say(f"Created the project {name!r}.")
        try:
            project = cls(studio, studio.call("GET", f"projects/{numbers[0]}/"))
        except NotFound:
            raise Error(f"{studio.address} has no project number {numbers[0]}.") from None
        if classes and (missing := set(classes) - set(project.form().labels.values())):
            names = words.some(map(repr, sorted(missing)))
            warn(f"{project.title!r} lacks the classes {names}. Add them under Settings, Labeling Interface.")
        return project

    def form(self) -> Form:
        """As it is now: labellers may add a class at any time."""
        return Form.of(self.studio.call("GET", f"projects/{self.id}/"))

    def tasks(self, *fields: str) -> Iterator[dict[str, Any]]:
        return self.studio.tasks(self.id, *fields)

    def count_tasks(self) -> int:
        return self.studio.call(
            "GET", "tasks/", params={"project": self.id, "page": 1, "page_size": 1, "include": "id"}
        )["total"]

    def upload(self, images: Sequence[Path]) -> None:
        """Make a task of each image that was not uploaded in this way before, which a digest in its name shows."""
        uploads = self.studio.call("GET", f"projects/{self.id}/file-uploads", params={"all": True})
        seen = {digest for upload in uploads for digest in digests_in(upload["file"])}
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
                self._import(batch)
        self._import(batch)
        if total:
            say(f"Uploaded {words.count(total, 'image')}.")

    def _import(self, batch: dict[str, bytes]) -> None:
        if batch:
            self.studio.call("POST", f"projects/{self.id}/import", files={n: (n, batch[n]) for n in batch})
            batch.clear()

    def connect(self, address: str, secret: str, version: int | None) -> None:
        """Register the backend, which must be answering, or bring its entry up to date.

        Its title is the version's name. Label Studio sorts by the scores of the project's one model version, and asks
        a backend for missing predictions only while its title is that version, so this gets both.
        """
        entry = {"project": self.id, "url": address, "title": version_name(version)}
        entry |= {"auth_method": "BASIC_AUTH", "basic_auth_user": _NAME, "basic_auth_pass": secret}
        try:
            self.studio.call("PATCH", f"ml/{self._entry(address) or self._register(entry)}", json=entry)
        except Unavailable:
            raise
        except Error as error:
            raise Error(
                f"{error} Label Studio must be able to reach {address} (see --url), and for a local or private "
                "address it must run with ML_BLOCK_LOCAL_IP=false."
            ) from None
        if len(self._backends()) > 1:
            warn(f"{self.title!r} has another model connected, which Label Studio may ask in place of this one.")
        if version is not None:
            self.show(version_name(version))

    def _backends(self) -> list[dict[str, Any]]:
        return self.studio.call("GET", "ml/", params={"project": self.id})

    def _entry(self, address: str) -> int | None:
        """The number of our entry, which may be from a time when the backend had another address."""
        ours = (b for b in self._backends() if b["url"] == address or _VERSION_NAME.fullmatch(b["title"] or ""))
        return next((backend["id"] for backend in ours), None)

    def _register(self, entry: dict[str, Any]) -> int:
        try:
            return self.studio.call("POST", "ml/", json=entry)["id"]
        except Error:
            # Label Studio stores the entry, and then tries to subscribe it to all events, which we do not need.
            # By default it refuses that for a private address, and answers as if the whole request had failed.
            if (number := self._entry(entry["url"])) is None:
                raise
            return number

    def add_predictions(self, predictions: Sequence[dict[str, Any]]) -> None:
        self.studio.call("POST", f"projects/{self.id}/import/predictions", json=predictions)

    def show(self, name: str) -> None:
        """Have labellers see the predictions of this name. There must be some, or it must be the backend's title."""
        self.studio.call("PATCH", f"projects/{self.id}/", json={"model_version": name})


def upload_digest(path: Path) -> str:
    return hashlib.sha256(path.read_bytes()).hexdigest()[:_DIGEST_LENGTH]


def digests_in(name: str) -> list[str]:
    """Label Studio puts a random prefix and a hyphen before an upload's name."""
    return re.findall(rf"(?<=-)[0-9a-f]{{{_DIGEST_LENGTH}}}(?=-)", name)


def is_labelled(task: dict[str, Any]) -> bool:
    """A skipped task is not."""
    return any(not annotation["was_cancelled"] for annotation in task["annotations"])


def _projects(studio: LabelStudio) -> Iterator[dict[str, Any]]:
    for page in count(1):
        reply = studio.call("GET", "projects/", params={"page": page, "page_size": PAGE_SIZE, "include": "id,title"})
        yield from reply["results"]
        if not reply["next"]:
            return
