"""Trains the video detectors on the generated clips, and scores them on the unseen test clips.

    python benchmarks/video_accuracy.py FOLDER [NAME-SEED ...]

FOLDER keeps the clips, the runs and their scores, so a second call does only what is missing. It prints the tables.
"""

import argparse
import json
import statistics
from pathlib import Path

from tfdet import data, metrics, runtime, tracking
from tfdet.api import Detector
from tfdet.core.detections import as_record
from tfdet.core.files import write_json
from tfdet.core.video import clip_frames
from tfdet.data.demo import write_clips
from tfdet.runs import Run
from tfdet.train.job import train
from tfdet.train.plan import Request

MODELS = {
    "single_frame": ("single_frame", {}),
    "dff": ("dff", {}),
    "fgfa": ("fgfa", {}),
    "rdn_base": ("rdn", {"model.relation.advanced": False}),
    "rdn": ("rdn", {}),
    "mega": ("mega", {}),
}
RUNS = [f"{name}-0" for name in MODELS] + [f"{name}-{seed}" for seed in (1, 2) for name in ("single_frame", "mega")]
# The last weights are kept, so validation chooses nothing, and a few frames of it are enough.
SETTINGS = {
    "precision": "float32",
    "train.steps": 300,
    "train.batch_size": 4,
    "train.validations": 1,
    "data.val_split": "val[:3]",
    "augment.scale": 0,
}


def by_clip(labels):
    clips = {}
    for record in labels:
        clips.setdefault(record.video, []).append(record)
    return list(clips.values())


def ap50(labels, found, classes):
    results = [as_record(found[record.image], record.image) for record in labels]
    return metrics.score(labels, results, classes)["AP50"]


def detect(inference, clips, online=False):
    detector = Detector(inference, warns=False)
    return [detector.detect_video(clip_frames(clip[0].clip), 0, online=online) for clip in clips]


def detect_with_foreign_supports(inference, clips):
    """Each frame keeps its own place in the window. Every other support is the same frame of the next clip."""
    import tensorflow as tf

    from tfdet.core.detections import from_outputs
    from tfdet.models.video import schedules
    from tfdet.models.video.nests import concat
    from tfdet.pipeline.decode import decode_now
    from tfdet.pipeline.inference import as_arrays, as_outputs

    model, size = inference.model, tf.constant(clips[0][0].size[::-1])
    encoded = [
        concat([inference._traced_encode(decode_now(record.path.read_bytes()), size) for record in clip])
        for clip in clips
    ]
    frames = tf.range(length := len(clips[0]))
    is_key = tf.range(model.window) == model.window // 2
    windows = schedules.offline_windows(frames, length, model.window) + tf.where(is_key, 0, length)
    pools = schedules.offline_pools(frames, schedules.global_order(length, [0, 0]), model.pool) + length
    take_steps, found = tf.function(inference._runner.take_steps, autograph=False), []
    for own, other, clip in zip(encoded, encoded[1:] + encoded[:1], clips, strict=True):
        outputs, _ = take_steps(own, concat([own.support, other.support]), windows, pools, size, model.initial_state())
        outputs = as_arrays(as_outputs(outputs, inference.classes))
        found.append([from_outputs(outputs, row, inference.classes, record.size) for row, record in enumerate(clip)])
    return found


def measure(folder, key, dataset):
    name, _, seed = key.rpartition("-")
    recipe, changes = MODELS[name]
    if not (folder / key / "report.html").exists():
        train(Request([folder / "clips"], folder / key, recipe, SETTINGS | changes | {"seed": int(seed)}))
    run, labels = Run.open(folder / key), dataset.split("test")
    inference, clips = run.inference({"precision": "float32"}), by_clip(labels)

    def score(found, on=labels):
        names = (record.image for clip in clips for record in clip)
        return ap50(on, dict(zip(names, (one for clip in found for one in clip), strict=True)), run.classes)

    found = detect(inference, clips)
    scores = {
        "offline": score(found),
        "linked": score([tracking.link(clip) for clip in found]),
        "clean frames": score(found, dataset.split("test_clean")),
    }
    if name == "mega":
        scores["foreign supports"] = score(detect_with_foreign_supports(inference, clips))
    if key == "mega-0":
        scores["online"] = score(detect(inference, clips, online=True))
        for source in ("memory", "pool"):
            scores[f"no {source}"] = score(detect(run.inference({"precision": "float32", f"video.{source}": 0}), clips))
    return scores


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("runs", nargs="*", default=RUNS)
    arguments = parser.parse_args()
    runtime.start()
    if not (arguments.folder / "clips").exists():
        write_clips(arguments.folder / "clips")
    dataset = data.read([arguments.folder / "clips"])
    for key in arguments.runs:
        if not (arguments.folder / f"{key}.json").exists():
            write_json(arguments.folder / f"{key}.json", measure(arguments.folder, key, dataset))
    for name in MODELS:
        seeds = [json.loads(path.read_text()) for path in sorted(arguments.folder.glob(f"{name}-*.json"))]
        for column in seeds[0] if seeds else ():
            values = [100 * scores[column] for scores in seeds if column in scores]
            print(f"{name:13} {column:17} {statistics.mean(values):5.1f}  ({', '.join(f'{v:.1f}' for v in values)})")


if __name__ == "__main__":
    main()
