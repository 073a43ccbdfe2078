"""What the command tells the user about a video export."""

from tfdet.config import Settings
from tfdet.core.console import say, warn
from tfdet.core.images import probe

LARGE_STATE = 4 * 2**20
"""What a gRPC client accepts unless it is told otherwise."""


def report_state(size: int, frame: bytes, settings: Settings) -> None:
    """`size` is the length of the state after a clip of such frames."""
    width, height = probe(frame).size
    amount = f"{size / 1e6:.1f} MB" if size >= 1e5 else f"{size:,} bytes"
    grows = f" for {width} x {height} frames, and grows with their resized area" if settings.model.uses_flow else ""
    say(f"A stream's state is {amount}{grows}")
    if size > LARGE_STATE:
        if not settings.has_effect("video.window") or settings.video.window == 1:
            remedy = "a lower input.min_size" if grows else "a lower video.memory or video.pool"
        else:
            remedy = f"video.window=N, for an odd N below {settings.video.window},"
        warn(f"that state travels both ways in every `stream` call. Exporting with {remedy} shortens it.")


def report_window(window: int, trained_window: int) -> None:
    if window != trained_window:
        warn(
            f"this export has video.window={window}, and the run has {trained_window}, so their results differ. "
            "Score it with `tfdet evaluate`."
        )
