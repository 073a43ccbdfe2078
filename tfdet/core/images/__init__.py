"""Finding, measuring, opening and encoding images, without TensorFlow. docs/reference/data.md states the rules."""

from tfdet.core.images.encoding import ImageInput, encode, name_of
from tfdet.core.images.finding import find_files, find_images, natural_order
from tfdet.core.images.formats import SUFFIXES, is_image, is_unsupported, why_unsupported
from tfdet.core.images.info import ImageInfo, Remark
from tfdet.core.images.reading import ImageFile, open_upright, probe, remarks_on, verify

__all__ = [
    "SUFFIXES",
    "ImageFile",
    "ImageInfo",
    "ImageInput",
    "Remark",
    "encode",
    "find_files",
    "find_images",
    "is_image",
    "is_unsupported",
    "name_of",
    "natural_order",
    "open_upright",
    "probe",
    "remarks_on",
    "verify",
    "why_unsupported",
]
