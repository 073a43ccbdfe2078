"""Whether the peak memory of `tfdet predict --json --draw` grows with the length of a video.

    python -m benchmarks.long_video RUN [--frames 2000 10000] [--link] [--online] [key=value...]

Both videos repeat the same generated scenes, so they differ only in length. Each is predicted in a process of its own,
whose peak resident memory is read as Linux reports it. Other arguments go to `tfdet predict`. The exit status is 1 if
the long video needs over 10% more memory than the short one.
"""

import argparse
import resource
import sys
import tempfile
from fractions import Fraction
from itertools import cycle, islice
from pathlib import Path

from benchmarks.measure import measured
from tfdet.core.video import probe_video
from tfdet.data.demo import clips as demo_clips
from tfdet.draw.videos import writing_video

PREDICT = [sys.executable, "-m", "tfdet.predict"]
SCENES, SCENE_LENGTH, RATE = 10, 50, 25
ALLOWED = 1.1


def write_video(path: Path, pictures, length: int) -> None:
    with writing_video(path, Fraction(1)) as add:
        for number, picture in enumerate(islice(cycle(pictures), length)):
            add(picture, number / RATE)


def predict(run: str, video: Path, length: int, options: list[str]) -> resource.struct_rusage:
    results, drawn = video.with_suffix(".json"), video.parent / "drawn"
    _, usage = measured([*PREDICT, run, video, "--json", results, "--draw", drawn, *options])
    # A child's peak starts from its parent's, so the results are counted by line and not loaded.
    if usage.ru_maxrss <= resource.getrusage(resource.RUSAGE_SELF).ru_maxrss:
        sys.exit("predict needed less memory than this script, whose own peak hides the figure")
    with results.open(encoding="utf-8") as lines:
        records = sum(line.startswith('{"image"') for line in lines)
    frames = probe_video(drawn / video.name).length
    if not records == frames == length:
        sys.exit(f"{length} frames gave {records} records and {frames} drawn frames")
    return usage


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0], allow_abbrev=False)
    parser.add_argument("run", help="a model trained on `tfdet data demo --video`, so that there are boxes to draw")
    parser.add_argument("--frames", type=int, nargs=2, default=(2000, 10_000), metavar=("SHORT", "LONG"))
    parser.add_argument("--size", type=int, nargs=2, default=(128, 96), metavar=("WIDTH", "HEIGHT"))
    arguments, options = parser.parse_known_args()
    scenes = (demo_clips.clip(index, 0, SCENE_LENGTH, tuple(arguments.size)) for index in range(SCENES))
    pictures = [frame.picture for scene in scenes for frame in scene]

    peaks = []
    with tempfile.TemporaryDirectory() as folder:
        for length in arguments.frames:
            video = Path(folder, f"{length}.mp4")
            write_video(video, pictures, length)
            usage = predict(arguments.run, video, length, options)
            peaks.append(usage.ru_maxrss / 1024)
            seconds = usage.ru_utime + usage.ru_stime
            print(f"{length:,} frames: peak memory {peaks[-1]:.0f} MB, {seconds:.0f} CPU seconds", flush=True)
    ratio = peaks[1] / peaks[0]
    print(f"long over short: {ratio:.3f}")
    return 0 if ratio <= ALLOWED else 1


if __name__ == "__main__":
    sys.exit(main())
