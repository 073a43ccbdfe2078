"""The default recipe on BCCD: how soon it is good, and what its user waits for."""

import os
import re
import statistics
import subprocess
import sys
import time

from benchmarks.speed.turns import ask, table
from tfdet import metrics
from tfdet.core.records import Box, Record

GOAL = 0.55
# torchvision is scored whenever it has trained for this many times as long as tfdet needed, and then given up on.
_MULTIPLES = (3, 4)
_TFDET = [sys.executable, "-m", "tfdet"]


def race(material, _):
    command = [*_TFDET, "train", "--data", material.bccd, "--out", material.folder / "default", "--overwrite"]
    began, rows, needed = time.perf_counter(), [], None
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True) as process:
        for line in process.stdout:
            if scored := re.search(r"step (\d+): validation AP ([\d.]+)", line.partition("Done in")[0]):
                rows.append(["tfdet", scored[1], round(time.perf_counter() - began), scored[2]])
                needed = needed or (rows[-1][2] if float(scored[2]) >= GOAL else None)
    if needed is None:
        raise SystemExit(f"tfdet did not reach AP {GOAL}: {rows}")
    labels, classes, spent = material.dataset.split("val"), material.dataset.classes, 0
    with material.theirs("learning", weights=material.r18_weights, labels=material.labels).start() as process:
        ask(process)
        for multiple in _MULTIPLES:
            reply = ask(process, multiple * needed - spent)
            spent += reply["seconds"]
            results = [_record(record, found, classes) for record, found in zip(labels, reply["found"], strict=True)]
            score = metrics.score(labels, results, classes)["AP"]
            rows.append(["torchvision", reply["steps"], round(spent), f"{score:.3f}"])
            if score >= GOAL:
                break
    table(["BCCD", "Steps", "Seconds", "Validation AP"], rows)


def _record(labelled, found, classes):
    boxes = zip(found["labels"], found["boxes"], found["scores"], strict=True)
    return Record(labelled.image, labelled.size, tuple(Box(classes[i - 1], tuple(box), s) for i, box, s in boxes))


def _until_output(command):
    """Seconds until the command's first line, which leaves out the time that Python takes to exit."""
    began, unbuffered = time.perf_counter(), os.environ | {"PYTHONUNBUFFERED": "1"}
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL, env=unbuffered) as process:
        process.stdout.readline()
        seconds = time.perf_counter() - began
        process.stdout.read()
    if process.returncode:
        raise subprocess.CalledProcessError(process.returncode, command)
    return seconds


def waits(material, rounds):
    """This needs the run that `race` leaves."""
    run = material.folder / "default"
    commands = {
        "`tfdet train --help`": [*_TFDET, "train", "--help"],
        "Importing TensorFlow": [sys.executable, "-c", "import tensorflow; print()"],
        "`tfdet predict` on one image": [*_TFDET, "predict", run, material.dataset.split("val")[0].path],
    }
    seconds = {name: [] for name in commands}
    for _ in range(rounds):
        for name, command in commands.items():
            seconds[name].append(_until_output(command))
    rows = [[name, f"{statistics.median(s):.2f} s ({min(s):.2f} to {max(s):.2f})"] for name, s in seconds.items()]
    share = material.ours("waiting", run=run, folder=material.bccd, steps=60).once()["share"]
    rows.append(["Waiting for input in training", f"{share:.2%} of a step"])
    table(["Default recipe", "Result"], rows)
