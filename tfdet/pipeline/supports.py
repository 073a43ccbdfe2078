"""Drawing the frames that support a key frame in training, as the video papers do."""

import numpy as np

from tfdet.config import Settings


def draw_supports(frame: int, frames: range, settings: Settings, random: np.random.Generator) -> list[int]:
    """The numbers of the local, global and memory frames, in that order, for one of a clip's `frames`.

    Offsets within a group differ, and may be 0. Numbers beyond the clip's ends are moved to them, and so may repeat.
    """
    counts, video = settings.supports, settings.video

    def among(first: int, length: int, count: int) -> np.ndarray:
        return first + random.choice(length, count, replace=count > length) if count else np.zeros(0, int)

    if "interval" in settings.model.temporal.video:
        local = among(frame - video.interval + 1, video.interval, counts.local)
    else:
        local = among(frame - video.window // 2, video.window, counts.local)
    # In detection, the memory holds the frames just before the window.
    middle = max(frame - video.window // 2 - (video.memory + 1) // 2, frames.start)
    memory = among(middle - video.memory // 2, video.memory, counts.memory)
    numbers = np.concatenate([local, among(frames.start, len(frames), counts.pool), memory])
    return np.clip(numbers, frames.start, frames.stop - 1).tolist()
