"""The class names that a user asks a model for."""

import unicodedata
from collections.abc import Iterable, Sequence

from tfdet.core.arguments import as_list
from tfdet.core.errors import Error, suggest


def as_names(classes: str | Iterable[str]) -> tuple[str, ...]:
    """The names in order, each once. A string is one name."""
    names = as_list(classes)
    if not names:
        raise Error("The list of classes is empty. Name at least one, or leave the list out.")
    for name in names:
        if not isinstance(name, str) or not name.strip():
            raise Error(f"A class needs a name, and {name!r:.80} is none.")
        if any(unicodedata.category(each) == "Cs" for each in name):
            raise Error(f"The class {name!r} is not valid text. Is the terminal set to UTF-8?")
    return tuple(dict.fromkeys(names))


def class_ids(names: Sequence[str], classes: Sequence[str], model: object) -> tuple[int, ...]:
    """Where each of `names` is in the `classes` of `model`. An accent may be a character of its own in either."""
    places = {unicodedata.normalize("NFC", name): place for place, name in enumerate(classes)}
    found = []
    for name in names:
        place = classes.index(name) if name in classes else places.get(unicodedata.normalize("NFC", name))
        if place is None:
            alike = [known for known in classes if known.casefold() == name.strip().casefold()]
            advice = f"Did you mean {alike[0]!r}?" if alike else suggest(name, classes)
            raise Error(f"{model} has no class {name!r}. {advice}")
        found.append(place)
    return tuple(dict.fromkeys(found))
