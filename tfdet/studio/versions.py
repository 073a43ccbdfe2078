"""Making a round's model the live version, and clearing old ones away. The caller holds the publishing lock."""

import shutil
from pathlib import Path

from tfdet.core.errors import Error
from tfdet.core.files import copy_whole, sync_folder
from tfdet.runs.exports import version_folders, versions
from tfdet.studio.folder import Folder
from tfdet.studio.server import Server

_INCOMING = ".incoming"


def promote(folder: Folder, server: Server, number: int) -> int:
    """Publish a round's export under the next number, which is how to roll back too, and wait until it is served.

    If the server does not take it, it is withdrawn, and the live version stays.
    """
    withdraw_unconfirmed(folder)
    with folder.editing() as history:
        if not history.has_model(number) or not (exports := version_folders(folder.export(number))):
            raise Error(f"Round {number} has no model: it made none, or it has been pruned.")
        version = 1 + max([history.inherited, *history.versions, *versions(folder.served)])
        history.versions[version] = number
    try:
        copy_whole(exports[max(exports)], folder.served / _INCOMING)
        (folder.served / _INCOMING).rename(folder.served / str(version))
        sync_folder(folder.served)
        server.wait_for(version)
        with folder.editing() as history:
            history.live = version
    finally:
        withdraw_unconfirmed(folder)
    return version


def withdraw_unconfirmed(folder: Folder) -> None:
    """A server takes the highest number, so one above the live version must not stay, even after a power cut."""
    _remove(folder.served / _INCOMING)
    history = folder.history()
    if stray := [v for v in history.versions if v > (history.live or 0) and v not in history.withdrawn]:
        for version in stray:
            _unpublish(folder, version)
        with folder.editing() as history:
            history.withdrawn += stray


def prune_versions(folder: Folder, keep: int) -> None:
    """Leave the newest `keep` of those that were published from here. The live one is the newest."""
    ours = folder.history().versions
    for version in [version for version in versions(folder.served) if version in ours][:-keep]:
        _unpublish(folder, version)


def prune_rounds(folder: Folder, keep: int) -> None:
    """Leave `keep` runs with their exports, and whatever the last round made before it failed. None may be running."""
    with folder.editing() as history:
        models = [round.number for round in history.rounds if round.has_model]
        # In the order in which they were last live, so the live one comes last.
        been_live = sorted(filter(history.versions_of, models), key=lambda number: max(history.versions_of(number)))
        most_wanted = [*been_live[-1:], *models[-1:], *been_live[-2:-1], *reversed(models)]
        for number in list(dict.fromkeys(most_wanted))[keep:]:
            history.round(number).has_model = False
    *earlier, last = history.rounds
    for round in earlier if last.state == "failed" else history.rounds:
        if not round.has_model:
            _remove(folder.run(round.number))
            _remove(folder.export(round.number))


def _unpublish(folder: Folder, version: int) -> None:
    """At one stroke, so that no server sees half a version."""
    if (path := folder.served / str(version)).exists():
        path.rename(folder.served / _INCOMING)
        sync_folder(folder.served)
        _remove(folder.served / _INCOMING)


def _remove(path: Path) -> None:
    if path.exists():
        shutil.rmtree(path)
