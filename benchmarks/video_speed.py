"""Time per frame of the video detectors, from encoded bytes to boxes, offline, taking turns in one process.

    python benchmarks/video_speed.py --runs FOLDER/*-0          trained runs, on a generated 128 x 96 clip
    python benchmarks/video_speed.py --recipes single_frame_r50_vid dff_r50_vid --size 1000 600 --frames 10

Recipes get random weights. The first model is the one that the ratios refer to.
"""

import argparse
import io
import statistics
import time
from pathlib import Path

from tfdet import runtime
from tfdet.api import Detector
from tfdet.config import load_recipe, resolve
from tfdet.convert.msra import CONVENTIONS
from tfdet.core.thresholds import Thresholds
from tfdet.data.demo.clips import clip
from tfdet.runs import Run
from tfdet.tracking.offline import link


def with_random_weights(recipe, precision):
    from tfdet.models.build import build_model
    from tfdet.models.weights import initialise
    from tfdet.pipeline.video import make_inference

    # Pixels of unit size keep a random network's boxes apart, so that NMS leaves the full number of proposals.
    settings = resolve(
        *load_recipe(recipe), {"precision": precision, "model.backbone": CONVENTIONS | {"pixel_std": [58] * 3}}
    )
    model = build_model(settings, [str(number) for number in range(30)])
    initialise(model, 0)
    return make_inference(model)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=Path, nargs="+", default=[])
    parser.add_argument("--recipes", nargs="+", default=[])
    parser.add_argument("--size", type=int, nargs=2, default=(128, 96), metavar=("WIDTH", "HEIGHT"))
    parser.add_argument("--frames", type=int, default=48)
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--precision", default="float32")
    arguments = parser.parse_args()
    runtime.start()
    files = []
    for frame in clip(0, 1, arguments.frames, tuple(arguments.size)):
        frame.picture.save(file := io.BytesIO(), "JPEG", quality=92)
        files.append(file.getvalue())
    backends = {path.name: Run.open(path).inference({"precision": arguments.precision}) for path in arguments.runs}
    backends |= {recipe: with_random_weights(recipe, arguments.precision) for recipe in arguments.recipes}
    detectors = {name: Detector(backend, warns=False) for name, backend in backends.items()}
    for detector in detectors.values():
        detector.detect_video(files[:2])

    seconds = {name: [] for name in detectors}
    for _ in range(arguments.rounds):
        for name, detector in detectors.items():
            began = time.perf_counter()
            found = detector.detect_video(files, 0)
            detected = time.perf_counter()
            list(link(found, Thresholds(detector.threshold)))
            seconds[name].append((detected - began, time.perf_counter() - began))
    first = next(iter(seconds.values()))
    for name, rounds in seconds.items():
        plain, linked = (1000 * statistics.median(times) / len(files) for times in zip(*rounds, strict=True))
        ratios = sorted(own[0] / other[0] for own, other in zip(rounds, first, strict=True))
        spread = f"{statistics.median(ratios):.2f} ({ratios[0]:.2f} to {ratios[-1]:.2f})"
        print(f"{name:22} {plain:7.1f} ms a frame, {linked:7.1f} linked, ratio {spread}")


if __name__ == "__main__":
    main()
