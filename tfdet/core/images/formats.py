"""Which files are images: the formats that are read, and those that are refused by name."""

import re
from functools import cache
from pathlib import Path, PurePath

from PIL import Image

SUFFIXES = frozenset(
    {".jpg", ".jpeg", ".jpe", ".jfif", ".mpo", ".png", ".apng", ".bmp", ".dib", ".gif", ".webp", ".tif", ".tiff"}
    | {".avif", ".avifs", ".heic", ".heif", ".hif", ".jp2", ".j2k", ".j2c", ".jpc", ".jpf", ".jpx", ".qoi", ".psd"}
    | {".ppm", ".pgm", ".pbm", ".pnm", ".pfm", ".tga", ".pcx", ".dcx", ".dds", ".sgi", ".rgb", ".rgba", ".ras"}
    | {".ico", ".icns", ".cur", ".xbm", ".xpm", ".msp", ".blp", ".fits"}
)
HEAD_BYTES = 352
"""Enough of a file's start to recognise any of the formats below."""

# What each is called, its suffixes, and a pattern for its first bytes where those tell.
_UNSUPPORTED: tuple[tuple[str, str, bytes | None], ...] = (
    ("a DICOM file", ".dcm .dicom .ima", rb".{128}DICM"),
    ("a NIfTI volume", ".nii .nii.gz", rb".{344}n[+i]1\0|.{4}n[+i]2\0"),
    ("a medical volume", ".nrrd .mha .mhd", rb"NRRD000"),
    ("a whole-slide image", ".svs .ndpi .mrxs .scn .vms .vmu .vsi .bif .qptiff .isyntax", None),
    ("a microscope's own file", ".czi .nd2 .lif .lsm .oib .oir .dm3 .dm4 .mrc", rb"ZISRAWFILE"),
    (
        "a camera raw file",
        ".dng .cr2 .cr3 .crw .nef .nrw .arw .sr2 .raf .orf .rw2 .pef .srw .x3f .3fr .iiq .raw",
        rb"II\*\0.{4}CR\x02|.{4}ftypcrx |FUJIFILMCCD-RAW|IIRO|IIU\0",
    ),
    ("a PDF document", ".pdf", rb"%PDF-"),
    ("an SVG drawing", ".svg .svgz", rb"(\xef\xbb\xbf)?\s*(<\?xml.*)?<(!DOCTYPE )?svg"),
    ("a vector drawing", ".eps .ps .ai .wmf .emf", rb"%!PS|\xc5\xd0\xd3\xc6"),
    ("a high-dynamic-range image", ".exr .hdr", rb"v/1\x01|#\?RADIANCE"),
    ("a JPEG XL image", ".jxl", rb"\xff\x0a|\0\0\0\x0cJXL "),
    ("a JPEG XR image", ".jxr .wdp", rb"II\xbc\x01"),
    ("a GIMP project", ".xcf", rb"gimp xcf "),
    ("a map raster", ".ecw .sid .ntf .nitf", rb"NITF0"),
)
_BY_SUFFIX = {suffix: what for what, suffixes, _ in _UNSUPPORTED for suffix in suffixes.split()}
# Pillow hands the first two to Ghostscript, directly or not, and only recognises the rest.
_NOT_DECODED = ("EPS", "IPTC", "WMF", "BUFR", "GRIB", "HDF5", "MPEG")


def is_image(path: PurePath) -> bool:
    """By its suffix. Unsupported formats count, so that they are refused by name and not passed over."""
    return path.suffix.lower() in SUFFIXES or is_unsupported(path)


def is_unsupported(path: PurePath) -> bool:
    return _suffix(path) in _BY_SUFFIX


def why_unsupported(path: Path) -> str | None:
    """The refusal for a file that its suffix shows to be unsupported. Scanners give DICOM files none, or a number."""
    if not is_unsupported(path) and not re.search("[A-Za-z]", path.suffix) and path.is_file():
        try:
            with path.open("rb") as file:
                return refusal_by_content(str(path), file.read(HEAD_BYTES))
        except OSError:
            return None
    return refusal_by_suffix(str(path))


def refusal_by_suffix(name: str) -> str | None:
    what = _BY_SUFFIX.get(_suffix(PurePath(name)))
    return refusal(name, what) if what else None


def refusal_by_content(name: str, head: bytes) -> str | None:
    matches = (what for what, _, start in _UNSUPPORTED if start and re.match(start, head, re.DOTALL))
    return next((refusal(name, what) for what in matches), None)


def refusal(name: str, what: str) -> str:
    return f"{name} is {what}, which tfdet does not read. Convert it to PNG or TIFF."


@cache
def pillow_formats() -> tuple[str, ...]:
    """In the order to try them. Those with no signature come last, since they might claim another format's file."""
    from pi_heif import register_heif_opener  # type: ignore[import-untyped]

    Image.init()
    if "HEIF" not in Image.OPEN:  # The program may have registered its own.
        register_heif_opener()
    usable = (format for format in Image.OPEN if format not in _NOT_DECODED)
    return tuple(sorted(usable, key=lambda format: Image.OPEN[format][1] is None))


def _suffix(path: PurePath) -> str:
    suffix = path.suffix.lower()
    return PurePath(path.stem).suffix.lower() + suffix if suffix == ".gz" else suffix
