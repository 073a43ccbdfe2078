"""Files that are downloaded once. All are kept in Hugging Face's cache, which `HF_HOME` moves.

What is in the cache is used as it is, so that a result neither needs the network nor changes with it.
A failure raises `Error`, which ends with the caller's `remedy`, and leaves nothing half written.
"""

import hashlib
import logging
import re
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from rich.progress import BarColumn, DownloadColumn, Progress, TimeRemainingColumn, TransferSpeedColumn

from tfdet.core.console import console, say
from tfdet.core.errors import Error
from tfdet.core.files import needing_room

_SECONDS_TO_ANSWER = 10
_SECONDS_OF_SILENCE = 30
_LARGE = 10_000_000


def cache_folder() -> Path:
    """For what is not a file of the hub."""
    from huggingface_hub import constants

    return Path(constants.HF_ASSETS_CACHE, "tfdet")


def hub_file(repository: str, name: str, remedy: str) -> Path:
    """A file of a model on the Hugging Face hub. Its library shows the bar, and locks against other processes."""
    import huggingface_hub as hub

    if isinstance(cached := hub.try_to_load_from_cache(repository, name), str):
        return Path(cached)
    with _explaining(f"{name} of {repository} from Hugging Face", remedy), _quiet("huggingface_hub"):
        # With no network this fails at once, where the download would go on trying.
        listed = hub.get_hf_file_metadata(hub.hf_hub_url(repository, name), timeout=_SECONDS_TO_ANSWER)
        if listed.size and listed.size >= _LARGE:
            say(f"Downloading {repository} ({listed.size / 1e6:.0f} MB), once.")
        path = Path(hub.hf_hub_download(repository, name))
        # A large file's ETag is its SHA-256. The library checks only the size.
        if re.fullmatch(r"[0-9a-f]{64}", listed.etag or "") and _sha256(path) != listed.etag:
            path.resolve().unlink()
            path.unlink(missing_ok=True)
            raise ValueError("what arrived does not match its SHA-256")
    return path


def download(url: str, path: Path, sha256_prefix: str, remedy: str) -> None:
    """Write `url` to `path`, which the caller removes should this fail."""
    import httpx

    timeout = httpx.Timeout(_SECONDS_OF_SILENCE, connect=_SECONDS_TO_ANSWER)
    columns = BarColumn(), DownloadColumn(), TransferSpeedColumn(), TimeRemainingColumn()
    with _explaining(url, remedy), httpx.stream("GET", url, follow_redirects=True, timeout=timeout) as reply:
        reply.raise_for_status()
        size = int(reply.headers.get("Content-Length", 0))
        say(f"Downloading {url}{f' ({size / 1e6:.0f} MB)' if size else ''}, once.")
        with (
            needing_room(path),
            path.open("wb") as file,
            Progress(*columns, console=console, transient=True, disable=not console.is_terminal) as bar,
        ):
            task = bar.add_task("", total=size or None)
            for chunk in reply.iter_bytes():
                bar.advance(task, file.write(chunk))
        if not _sha256(path).startswith(sha256_prefix):
            raise ValueError(f"the SHA-256 of what arrived does not begin with {sha256_prefix}")


def _sha256(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


@contextmanager
def _explaining(what: str, remedy: str) -> Iterator[None]:
    try:
        yield
    except Error:
        raise
    except Exception as error:  # The hub's library lets its HTTP client's own errors through.
        cause = (str(error).strip() or type(error).__name__).splitlines()[0].rstrip(".")
        raise Error(f"Cannot download {what} ({cause}). {remedy}") from error


@contextmanager
def _quiet(library: str) -> Iterator[None]:
    """The hub's library warns of every new attempt."""
    logger = logging.getLogger(library)
    level = logger.level
    logger.setLevel(logging.ERROR)
    try:
        yield
    finally:
        logger.setLevel(level)
