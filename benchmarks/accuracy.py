"""Trains a recipe on each image set, and gives its scores, time and memory over several seeds.

    python -m benchmarks.accuracy FOLDER [RECIPE] [KEY=VALUE...] --data DATA [--sets NAME...] [--seeds 0 1] [--test]

DATA holds the real sets, and the fine-grained one is generated. The scores are those of validation, which is what ideas
are judged on. `--test` gives the test splits', for the final figures. FOLDER keeps the runs, so a second call with the
same recipe and settings trains only what is missing.
"""

import argparse
import hashlib
import json
import shutil
import statistics
import subprocess
import sys
from pathlib import Path

from benchmarks import fine_grained
from benchmarks.measure import measured
from benchmarks.speed.turns import table

SETS = ("voc2007-subset", "raccoon", "bccd", "fine-grained", "whitefly", "coco-tiny")
WITHOUT_TEST = {"coco-tiny"}


def prepared(name, data, folder):
    copy = folder / "data" / name
    if name == "fine-grained" and not copy.exists():
        fine_grained.write(copy)
    if name == "voc2007-subset" and not copy.exists():
        # `sampleval` becomes the test split, so that validation is held out of the training images.
        source = data / name / "VOC2007"
        shutil.copytree(source, copy, ignore=shutil.ignore_patterns("*.txt"))
        for old, new in (("sampletrain", "train"), ("sampleval", "test")):
            shutil.copy(source / f"ImageSets/Main/{old}.txt", copy / f"ImageSets/Main/{new}.txt")
    return copy if copy.exists() else data / name


def result(run, data, words, test):
    costs, scores = (run.with_name(f"{run.name}-{part}.json") for part in ("costs", "test" if test else "val"))
    tfdet = [sys.executable, "-m", "tfdet"]
    if not costs.exists():
        seconds, usage = measured([*tfdet, "train", *words, "--data", data, "--out", run, "--overwrite"])
        costs.write_text(json.dumps({"minutes": seconds / 60, "GB": usage.ru_maxrss * 1024 / 1e9}))
    if not scores.exists():
        command = [*tfdet, "evaluate", run, "--data", data, "--json", scores, *["--split", "test"] * test]
        subprocess.run(command, check=True, stdout=subprocess.DEVNULL)
    return json.loads(scores.read_text()) | json.loads(costs.read_text())


def spread(values):
    return f"{statistics.mean(values):.3f}" + (f" ± {statistics.stdev(values):.3f}" if values[1:] else "")


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("folder", type=Path)
    parser.add_argument("words", nargs="*", help="a recipe and settings, for `tfdet train`")
    parser.add_argument("--data", type=Path, required=True)
    parser.add_argument("--sets", nargs="+", choices=SETS, default=SETS)
    parser.add_argument("--seeds", nargs="+", type=int, default=[0, 1])
    parser.add_argument("--test", action="store_true")
    arguments = parser.parse_intermixed_args()
    runs, rows = arguments.folder / hashlib.sha256(repr(arguments.words).encode()).hexdigest()[:8], []
    for name in arguments.sets:
        data, test = prepared(name, arguments.data, arguments.folder), arguments.test and name not in WITHOUT_TEST
        found = [
            result(runs / f"{name}-{seed}", data, [*arguments.words, f"seed={seed}"], test) for seed in arguments.seeds
        ]
        scores = (spread([one[key] for one in found]) for key in ("AP", "AP50"))
        costs = (f"{max(one[key] for one in found):.1f}" for key in ("minutes", "GB"))
        rows.append([name, "test" if test else "validation", *scores, *costs])
    table(["Data", "Scored on", "AP", "AP50", "Most minutes", "Peak GB"], rows)


if __name__ == "__main__":
    main()
