"""Trains MEGA on each real video set, and scores it beside the single frame that it started from.

    python -m benchmarks.video_accuracy FOLDER --data DATA [--sets NAME...] [--seeds 0 1]

The scores are of the test splits. FOLDER keeps the runs and their scores, so a second call does only what is missing.
"""

import argparse
import json
import shutil
import sys
from collections import defaultdict
from dataclasses import replace
from pathlib import Path

from benchmarks.measure import measured
from benchmarks.speed.turns import table
from tfdet import data, metrics, runtime
from tfdet.api import Detector
from tfdet.core.thresholds import Thresholds
from tfdet.core.video import clip_frames
from tfdet.metrics.matching import match
from tfdet.metrics.threshold import point_at
from tfdet.metrics.voc import pooled_curve
from tfdet.runs.folder import RIVAL, Run
from tfdet.tracking.offline import link
from tfdet.tracking.online import Tracker
from tfdet.train.transfer import transfer

SETS = {"sky-video": "test", "mot-pedestrians": "test", "pedestrians-vid": "val"}
LEFT_OUT = {"window": {"video.window": 1}, "pool": {"video.pool": 0}, "memory": {"video.memory": 0}}
# `train` deletes whichever stage does worse on validation. Here both are scored.
KEEPING_MEGA = (
    "import sys; from tfdet.__main__ import main; from tfdet.train import job; "
    "job.keep_better = lambda own, rival: (own, 'Both stages are kept.'); sys.exit(main())"
)


def trained(folder, source, seed):
    """The minutes for each stage. The first is trained apart, and then copied in."""
    costs, minutes = folder / "minutes.json", []
    if not costs.exists():
        command = [sys.executable, "-c", KEEPING_MEGA, "train", "--data", source, f"seed={seed}", "--out"]
        minutes.append(measured([*command, folder / "single", "model.type=single_frame"])[0] / 60)
        shutil.copytree(folder / "single", folder / "mega" / RIVAL, dirs_exist_ok=True)
        minutes.append(measured([*command, folder / "mega"])[0] / 60)
        costs.write_text(json.dumps(minutes))
    return json.loads(costs.read_text())


def contenders(single, mega):
    """By name. MEGA's base is the single frame's, so with MEGA's starting weights it finds just what that does."""
    from tfdet.models.build import build_model
    from tfdet.models.weights import get_weights, initialise, set_weights

    alone = mega.inference({key: value for change in LEFT_OUT.values() for key, value in change.items()})
    initialise(new := build_model(alone.model.settings, single.classes), 0)
    start = transfer(single.weights(), single.classes, get_weights(new), single.classes, single.path)
    set_weights(alone.model, start, single.path)
    alone.model.threshold = single.threshold
    others = {f"MEGA without {name}": mega.inference(change) for name, change in LEFT_OUT.items()}
    others["MEGA without stillness"] = attending = mega.inference()
    for weight in (*attending.model.scenery.weights, *attending.model.pace.weights):
        weight.assign(0 * weight)
    return {"single frame": alone, "MEGA": mega.inference(), **others}


def detect_all(inferences, clip):
    """Each frame goes through the base that they share only once."""
    inferences = {name: each.with_features() for name, each in inferences.items()}
    first, encoded = next(iter(inferences.values())), []
    encode = first._traced_encode
    first._traced_encode = lambda *frame: encoded.append(encode(*frame)) or encoded[-1]
    for name, inference in inferences.items():
        if inference is not first:
            inference._traced_encode = lambda *_, again=iter(encoded): next(again)  # noqa: B008
        yield name, Detector(inference, warns=False).detect_video(clip_frames(clip), 0)
    first._traced_encode = encode


def scores(inferences, labels):
    """AP50, and F1 at the suggested threshold, by contender and then by kind of linking."""
    clips, results = defaultdict(dict), defaultdict(lambda: defaultdict(list))
    for record in labels:
        clips[record.clip][record.frame] = record
    for clip, records in clips.items():
        for name, found in detect_all(inferences, clip):
            threshold = Thresholds(inferences[name].threshold)
            ways = {"plain": found, "linked": link(found, threshold), "online": map(Tracker(threshold).update, found)}
            for way, frames in ways.items():
                pairs = zip(clip.frames, frames, strict=True)
                results[name][way] += [replace(records[at], boxes=tuple(own)) for at, own in pairs if at in records]
    return {
        name: {
            way: {
                "AP50": metrics.score(labels, own, inferences[name].classes)["AP50"],
                "F1": point_at(pooled_curve(match(labels, own)), inferences[name].threshold).f1,
            }
            for way, own in ways.items()
        }
        for name, ways in results.items()
    }


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--data", type=Path, required=True)
    parser.add_argument("--sets", nargs="+", choices=SETS, default=SETS)
    parser.add_argument("--seeds", nargs="+", type=int, default=[0, 1])
    arguments = parser.parse_args()
    rows, columns = [], [("AP50", "plain"), ("AP50", "linked"), ("F1", "plain"), ("F1", "linked"), ("F1", "online")]
    for name in arguments.sets:
        for seed in arguments.seeds:
            folder, source = arguments.folder / f"{name}-{seed}", arguments.data / name
            minutes, kept = trained(folder, source, seed), folder / "scores.json"
            single, mega = Run.open(folder / "single"), Run.open(folder / "mega")
            winner = "MEGA" if mega.best["AP"] >= single.best["AP"] else "single frame"
            if not kept.exists():
                runtime.start()
                inferences = contenders(single, mega)
                kept.write_text(json.dumps(scores(inferences, data.read([source]).split(SETS[name]))))
            for model, own in json.loads(kept.read_text()).items():
                taken = minutes[0] if model == "single frame" else sum(minutes)
                figures = [f"{own[way][key]:.3f}" for key, way in columns]
                rows.append([name, str(seed), model + " (kept)" * (model == winner), *figures, f"{taken:.0f}"])
    table(["Data", "Seed", "Model", *(f"{key}, {way}" for key, way in columns), "Minutes"], rows)


if __name__ == "__main__":
    main()
