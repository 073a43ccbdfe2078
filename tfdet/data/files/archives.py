"""Unpacking a zip or tar file for as long as the process lasts, so that nothing stale is ever read."""

import atexit
import lzma
import shutil
import tarfile
import tempfile
import zipfile
import zlib
from pathlib import Path, PureWindowsPath
from typing import IO

from tfdet.core.console import progress
from tfdet.core.errors import Error
from tfdet.data.files.paths import is_tfrecord

MAX_MEMBERS = 5_000_000
# Pictures hardly compress, and labels about 20 times. Small archives may do as they like.
MAX_RATIO, _SMALL = 200, 100_000_000
_TAR = (".tar", ".tar.gz", ".tgz", ".tar.bz2", ".tbz2", ".tar.xz", ".txz")
_UNREAD = (".rar", ".7z", ".zst", ".gz", ".bz2", ".xz")
_DAMAGE = (zipfile.BadZipFile, tarfile.TarError, zlib.error, lzma.LZMAError, EOFError, NotImplementedError, OSError)


def is_archive(path: Path) -> bool:
    return path.name.lower().endswith((".zip", *_TAR, *_UNREAD)) and not is_tfrecord(path)


def most_unpacked(path: Path) -> int:
    """The bytes that a compressed file may hold."""
    return max(_SMALL, MAX_RATIO * path.stat().st_size)


def scratch_folder() -> Path:
    """It is removed when the process ends."""
    scratch = Path(tempfile.mkdtemp(prefix="tfdet-")).resolve()
    atexit.register(shutil.rmtree, scratch, ignore_errors=True)
    return scratch


def unpack(archive: Path, encoding: str | None) -> Path:
    """A temporary folder, named after the archive, that holds its files. No link is made."""
    suffix = next((suffix for suffix in (".zip", *_TAR) if archive.name.lower().endswith(suffix)), None)
    if suffix is None:
        raise Error(f"{archive} is not a zip or tar file. Unpack it yourself, and give the folder.")
    folder = scratch_folder() / (archive.name[: -len(suffix)].strip(".") or "archive")
    folder.mkdir()
    try:
        (_unzip if suffix == ".zip" else _untar)(archive, folder, encoding)
    except UnicodeError as error:
        raise Error(
            f"The names in {archive} are not {encoding or 'UTF-8'} text. Unpack it yourself, or give their encoding, "
            "as in data.encoding=gbk."
        ) from error
    except (*_DAMAGE, ValueError) as error:
        reason = str(getattr(error, "strerror", None) or error).partition(":\n")[0]
        raise Error(f"{archive} cannot be unpacked: {reason}.") from error
    return folder


def _unzip(archive: Path, folder: Path, encoding: str | None) -> None:
    """zipfile never gives more of a member than its declared size, so those sizes can be believed."""
    # macOS writes UTF-8 names without saying so, and Windows writes the code page that the format prescribes.
    try:
        opened = zipfile.ZipFile(archive, metadata_encoding=encoding or "utf-8")
    except UnicodeError:
        opened = zipfile.ZipFile(archive, metadata_encoding=encoding)
    with opened:
        members = [member for member in opened.infolist() if not member.filename.endswith(("/", "\\"))]
        _check_size(archive, len(members), sum(member.file_size for member in members), shutil.disk_usage(folder).free)
        if any(member.flag_bits & 1 for member in members):
            raise Error(f"{archive} needs a password. Unpack it yourself.")
        targets = {_target(archive, folder, member.filename): member for member in members}
        for target in progress(list(targets), "Unpacking"):
            _write(opened.open(targets[target]), target)


def _untar(archive: Path, folder: Path, encoding: str | None) -> None:
    """A tar file has no index, so it is checked as it is read. A link to an earlier member becomes a copy of it."""
    free, size = shutil.disk_usage(folder).free, 0
    sizes: dict[Path, int] = {}
    with tarfile.open(archive, encoding=encoding or "utf-8", errors="strict") as opened:
        for members, member in enumerate(opened, 1):
            target, original = _target(archive, folder, member.name), None
            if member.islnk() or member.issym():
                original = ((folder if member.islnk() else target.parent) / member.linkname).resolve()
            size += sizes.get(original, 0) if original else member.size
            _check_size(archive, members, size, free)
            if member.isfile() and (content := opened.extractfile(member)):
                _write(content, target)
                sizes[target] = member.size
            elif original in sizes and original != target:
                _write(original.open("rb"), target)
        # tarfile takes a file that ends where a member should start for a whole one.
        if opened.fileobj.tell() < opened.offset + tarfile.BLOCKSIZE:
            raise EOFError("it is cut short")


def _write(content: IO[bytes], target: Path) -> None:
    target.parent.mkdir(parents=True, exist_ok=True)
    with content, target.open("wb") as file:
        shutil.copyfileobj(content, file)


def _target(archive: Path, folder: Path, member: str) -> Path:
    name = PureWindowsPath(member)
    if name.anchor or ".." in name.parts:
        raise Error(f"{archive} holds {member!r}, which points outside it. It was not unpacked.")
    return folder.joinpath(*name.parts)


def _check_size(archive: Path, members: int, size: int, free: int) -> None:
    if members > MAX_MEMBERS or size > most_unpacked(archive):
        raise Error(
            f"{archive} would unpack to at least {members:,} files of {size:,} bytes. The limits are {MAX_MEMBERS:,} "
            f"files and {MAX_RATIO} times its own size. If you trust it, unpack it yourself."
        )
    if size > free:
        raise Error(f"{archive} needs {size:,} bytes in {tempfile.gettempdir()}. Set TMPDIR, or unpack it yourself.")
