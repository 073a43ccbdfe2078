"""Generated data sets, for the demos and the tests."""

from tfdet.data.demo.clips import write_clips
from tfdet.data.demo.images import CLASSES, write_images

__all__ = ["CLASSES", "write_clips", "write_images"]
