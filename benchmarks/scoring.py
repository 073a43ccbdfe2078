"""What scoring costs as the number of classes grows, with generated labels and detections.

    python benchmarks/scoring.py [--images 500] [--classes 10 1000] [--detections 20 100]

Each image has 7 objects, and two of its detections lie near each. Times are CPU seconds, the best of three.
To compare releases, run this file with each one's Python: the last column must be the same.
"""

import argparse
import hashlib
import json
import time
from functools import partial
from itertools import product

import numpy as np

from tfdet.core.records import Box, Record
from tfdet.metrics import score

SIZE, OBJECTS = (640, 480), 7


def generate(images: int, names: list[str], detections: int) -> tuple[list[Record], list[Record]]:
    random = np.random.default_rng(0)
    labels, results = [], []
    for number in range(images):
        corners = random.uniform(0, 300, (OBJECTS + detections, 2))
        boxes = np.hstack([corners, corners + random.uniform(10, 160, corners.shape)])
        ids = random.integers(len(names), size=len(boxes))
        near = np.arange(min(2 * OBJECTS, detections))
        boxes[OBJECTS + near] = boxes[near % OBJECTS] + random.uniform(-4, 4, (len(near), 4))
        ids[OBJECTS + near] = ids[near % OBJECTS]
        scores = [None] * OBJECTS + random.random(detections).tolist()
        both = tuple(map(Box, (names[index] for index in ids), map(tuple, boxes.tolist()), scores))
        labels.append(Record(str(number), SIZE, both[:OBJECTS]))
        results.append(Record(str(number), SIZE, both[OBJECTS:]))
    return labels, results


def digest(scores: dict) -> str:
    """Of every score of every class, to nine decimals."""
    rounded = json.loads(json.dumps(scores), parse_float=lambda text: round(float(text) + 1e-12, 9))
    return hashlib.sha256(json.dumps(rounded).encode()).hexdigest()[:8]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--images", type=int, default=500)
    parser.add_argument("--classes", type=int, nargs="+", default=[10, 1000])
    parser.add_argument("--detections", type=int, nargs="+", default=[20, 100], help="in each image")
    parser.add_argument("--repeats", type=int, default=3)
    arguments = parser.parse_args()
    print("classes  detections  seconds      AP    scores")
    for detections, classes in product(arguments.detections, arguments.classes):
        names = [f"class {number}" for number in range(classes)]
        work = partial(score, *generate(arguments.images, names, detections), names)
        seconds = []
        for _ in range(arguments.repeats):
            start = time.process_time()
            scores = work()
            seconds.append(time.process_time() - start)
        print(f"{classes:7} {detections:11} {min(seconds):8.2f} {scores['AP']:7.4f}  {digest(scores)}", flush=True)


if __name__ == "__main__":
    main()
