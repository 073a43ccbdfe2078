"""One project in Label Studio: finding or creating it, and connecting the backend."""

import re
from collections.abc import Iterator, Sequence
from itertools import count
from typing import Any

from tfdet.core import words
from tfdet.core.console import say, warn
from tfdet.core.errors import Error
from tfdet.studio.form import Form, form_for
from tfdet.studio.history import History
from tfdet.studio.label_studio import PAGE_SIZE, LabelStudio, NotFound, Unavailable

_NAME = "tfdet"
_VERSION_NAME = re.compile(rf"{_NAME}( v\d+)?")
_NOTE = "tfdet studio: "


def version_name(version: int | None) -> str:
    """What labellers see beside a prediction."""
    return _NAME if version is None else f"{_NAME} v{version}"


class Project:
    def __init__(self, studio: LabelStudio, facts: dict[str, Any]) -> None:
        self.studio = studio
        self.id: int = facts["id"]
        self.title: str = facts["title"]
        self.identity = _identity(facts)
        self.address = f"{studio.browser_address}/projects/{self.id}"
        shown = re.fullmatch(rf"{_NAME} v([0-9]+)", facts["model_version"] or "")
        self.shown_version = int(shown[1]) if shown else 0
        """The version whose predictions labellers saw when the project was opened."""
        Form.of(facts)

    @classmethod
    def open(
        cls,
        studio: LabelStudio,
        name: str,
        classes: Sequence[str] = (),
        histories: Sequence[History] = (),
        *,
        may_create: bool = True,
    ) -> "Project":
        """By number or else by title. Given `classes`, a title that is not there yet is created.

        A name goes on meaning the project that it has meant in one of `histories`.
        """
        known = (_known(studio, history.project) for history in histories if name in history.names)
        facts = next(filter(None, known), None) or _named(studio, name) or _renamed(studio, classes, histories)
        if facts is None:
            what = f"number {name}, nor one called that" if _is_number(name) else f"called {name!r}"
            if not (classes and may_create):
                remedy = "give --classes too" if may_create else "choose another --out, since this is another project's"
                raise Error(f"{studio.address} has no project {what}. To create it, {remedy}.")
            created = studio.call("POST", "projects/", json={"title": name, "label_config": form_for(classes)})
            facts = studio.call("GET", f"projects/{created['id']}/")
            say(f"Created the project {name!r}.")
        project = cls(studio, facts)
        if name not in (project.title, str(project.id)):
            say(f"The project {name!r} is now called {project.title!r}.")
        if classes and (missing := set(classes) - set(project.form().labels.values())):
            names = words.some(map(repr, sorted(missing)))
            warn(f"{project.title!r} lacks the classes {names}. Add them under Settings, Labeling Interface.")
        return project

    def form(self) -> Form:
        """As it is now: labellers may add a class at any time."""
        return Form.of(self.studio.call("GET", f"projects/{self.id}/"))

    def tasks(self, *fields: str) -> Iterator[dict[str, Any]]:
        return self.studio.tasks(self.id, *fields)

    def task_address(self, task: int) -> str:
        return f"{self.address}/data?task={task}"

    def count_tasks(self) -> int:
        return self.studio.call(
            "GET", "tasks/", params={"project": self.id, "page": 1, "page_size": 1, "include": "id"}
        )["total"]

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

    def note(self, text: str) -> None:
        """Keep one line of our own at the top of the project's description. The rest of it is the user's."""
        before = self.studio.call("GET", f"projects/{self.id}/")["description"] or ""
        theirs = re.sub(rf"(?m)^{_NOTE}.*\n?", "", before).rstrip()
        if (after := "\n".join(filter(None, [_NOTE + " ".join(text.split()), theirs]))) != before:
            self.studio.call("PATCH", f"projects/{self.id}/", json={"description": after})

    def show(self, name: str) -> None:
        """Have labellers see the predictions of this name. There must be some, or it must be the backend's title."""
        self.studio.call("PATCH", f"projects/{self.id}/", json={"model_version": name})


def is_labelled(task: dict[str, Any]) -> bool:
    """A skipped task is not."""
    return any(not annotation["was_cancelled"] for annotation in task["annotations"])


def _identity(facts: dict[str, Any]) -> str:
    """Another Label Studio has the same numbers, and this one may move to another address."""
    return f"project {facts['id']}, created {facts['created_at']}"


def _known(studio: LabelStudio, identity: str | None) -> dict[str, Any] | None:
    number = re.match(r"project ([0-9]+),", identity or "")
    facts = number and _numbered(studio, int(number[1]))
    return facts if facts and _identity(facts) == identity else None


def _renamed(studio: LabelStudio, classes: Sequence[str], histories: Sequence[History]) -> dict[str, Any] | None:
    """Release 0.1.0 kept no names, so its project is told by its classes."""
    found = filter(None, (_known(studio, history.project) for history in histories if not history.names))
    fitting = [facts for facts in found if classes and set(classes) <= set(Form.of(facts).labels.values())]
    return fitting[0] if len(fitting) == 1 else None


def _named(studio: LabelStudio, name: str) -> dict[str, Any] | None:
    numbers = [project["id"] for project in _projects(studio) if project["title"] == name]
    if _is_number(name) and (facts := _numbered(studio, int(name))):
        if others := [number for number in numbers if number != facts["id"]]:
            warn(f"--project {name} is taken as a number. For the project called {name!r}, give {others[0]}.")
        return facts
    if len(numbers) > 1:
        raise Error(f"Projects {words.some(numbers)} are all called {name!r}. Give --project a number.")
    return _numbered(studio, numbers[0]) if numbers else None


def _is_number(name: str) -> bool:
    return re.fullmatch(r"[0-9]{1,18}", name) is not None


def _numbered(studio: LabelStudio, number: int) -> dict[str, Any] | None:
    try:
        return studio.call("GET", f"projects/{number}/")
    except NotFound:
        return None


def _projects(studio: LabelStudio) -> Iterator[dict[str, Any]]:
    for page in count(1):
        reply = studio.call("GET", "projects/", params={"page": page, "page_size": PAGE_SIZE, "include": "id,title"})
        yield from reply["results"]
        if not reply["next"]:
            return
