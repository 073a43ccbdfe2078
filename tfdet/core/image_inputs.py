"""What a user hands to a detector, as the images or frames that it stands for."""

import os
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

from tfdet.core.errors import Error
from tfdet.core.images import ImageInput, find_images, is_image, name_of
from tfdet.core.video import is_video, read_frames

Images = ImageInput | Iterable[ImageInput]


def is_batch(images: Any) -> bool:
    """Whether these are several images, or a list of one. Files, arrays and tensors are iterable too."""
    if isinstance(images, str | bytes | bytearray | memoryview) or hasattr(images, "read"):
        return False
    if hasattr(images, "__array__") and hasattr(images, "shape"):
        # One axis of paths or files, or four of pixels.
        axes, kind = len(images.shape), getattr(images, "dtype", None)
        return axes == 4 or (axes == 1 and (kind == "string" or getattr(kind, "kind", "") in tuple("OSUT")))
    return isinstance(images, Iterable)


def as_images(images: Any) -> Iterator[Any]:
    try:
        yield from images if is_batch(images) else [images]
    except Error:
        raise
    except Exception as error:
        raise Error(f"The images could not be listed: {type(error).__name__}: {str(error)[:200]}") from error


def check_is_still(image: object) -> None:
    """Refuse a video or a folder where one image is meant."""
    if name := name_of(image):
        if is_video(Path(name)):
            raise Error(f"{name} is a video, not an image. Give its path to `detect_video`.")
        if os.path.isdir(name):
            raise Error(f"{name} is a folder. Give a list of its files, or use `detect_video` if they are a clip.")


def is_video_file(frames: object) -> bool:
    """Whether `as_frames` takes this for a video file."""
    return isinstance(frames, str | os.PathLike) and not os.path.isdir(frames) and not is_image(Path(frames))


def as_frames(frames: Any) -> Iterable[Any]:
    """The frames of a video file, a folder or an iterable."""
    if is_video_file(frames):
        return (frame.pixels for frame in read_frames(frames))
    if not (isinstance(frames, str | os.PathLike) and os.path.isdir(frames)):
        return frames if is_batch(frames) else [frames]
    path = Path(frames)
    images = find_images(path)
    if not images:
        raise Error(f"{path} holds no images.")
    if len(folders := dict.fromkeys(image.parent for image in images)) > 1:
        raise Error(f"{path} has images in {len(folders)} folders, and a clip is one folder. Give each in turn.")
    return images
