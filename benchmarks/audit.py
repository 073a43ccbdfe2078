"""Plants mistakes in labels, and counts how many of them `data audit` has among its first suspects.

    python -m benchmarks.audit DETECTIONS.json --data DATA --splits test train

DETECTIONS.json is from `tfdet predict MODEL IMAGES --threshold 0 --json`. The baseline ranks each detection that no
label matches by its score.

To see what training on the mistakes costs, `--write FOLDER` writes the data with those of the first trial, by class.
Train on that, and give its model's detections with `--trials 1`.
"""

import argparse
from collections import Counter
from dataclasses import replace
from pathlib import Path

import numpy as np

from benchmarks.speed.turns import table
from tfdet import data
from tfdet.core.results import read_results
from tfdet.data.writers import convert
from tfdet.evaluate.pairing import pair
from tfdet.metrics.audit import suspects
from tfdet.metrics.matching import MIN_IOU, is_required, match
from tfdet.metrics.overlap import iou


def spoilt(records, classes, count, seed, by_class):
    """Half are deleted and half renamed. `by_class` gives each class the same chance, rather than each object."""
    random = np.random.default_rng(seed)
    places = [(row, box) for row, record in enumerate(records) for box in record.boxes if is_required(box)]
    counts = Counter(box.label for _, box in places)
    weights = np.array([1 / counts[box.label] if by_class else 1 for _, box in places])
    records, planted = list(records), []
    for number, place in enumerate(random.choice(len(places), count, replace=False, p=weights / weights.sum())):
        row, box = places[place]
        renamed = [replace(box, label=str(random.choice([name for name in classes if name != box.label])))]
        kept = [other for other in records[row].boxes if other is not box]
        records[row] = replace(records[row], boxes=(*kept, *renamed * (number % 2)))
        planted.append((records[row].image, box))
    return records, planted


def by_audit(matches):
    return [(it.record.image, it.box) for it in suspects(matches)]


def by_score(matches):
    false = [(image.record.image, box) for image in matches for box in image.false_detections()]
    return sorted(false, key=lambda row: -row[1].score)


def caught(planted, ranked):
    def is_same(first, second):
        return first[0] == second[0] and iou(np.array(first[1].box), np.array(second[1].box)) >= MIN_IOU

    return sum(any(is_same(mistake, suspect) for suspect in ranked[: 2 * len(planted)]) for mistake in planted)


def trials(records, results, classes, by_class, arguments):
    """[trials, 2]: the audit's count and the baseline's."""
    counts = []
    for seed in range(arguments.trials):
        labels, planted = spoilt(records, classes, arguments.planted, seed, by_class)
        matches = match(labels, results)
        counts.append([caught(planted, rank(matches)) for rank in (by_audit, by_score)])
    return np.array(counts)


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("detections", type=Path)
    parser.add_argument("--data", type=Path, required=True)
    parser.add_argument("--splits", nargs="+", default=["test"])
    parser.add_argument("--planted", type=int, default=20, help="twice as many suspects are looked at")
    parser.add_argument("--trials", type=int, default=20)
    parser.add_argument("--write", type=Path, metavar="FOLDER")
    arguments = parser.parse_args()
    dataset, found, rows = data.read([arguments.data]), read_results(arguments.detections).records, []
    for split in arguments.splits:
        records = dataset.split(split)
        if arguments.write:
            changed = {it.image: it for it in spoilt(records, dataset.classes, arguments.planted, 0, True)[0]}
            everything = tuple(changed.get(it.image, it) for it in dataset.records)
            convert(replace(dataset, records=everything), "voc", arguments.write)
            return
        results = [replace(it, image=name) for name, it in pair(records, found, arguments.detections).items()]
        for by_class in (False, True):
            counts = trials(records, results, dataset.classes, by_class, arguments).T
            cells = [f"{each.mean():.1f} ({each.min()} to {each.max()})" for each in counts]
            rows.append([split, "class" if by_class else "object", *cells])
    table(["Split", "The same chance for each", "Found by the audit", "By score"], rows)


if __name__ == "__main__":
    main()
