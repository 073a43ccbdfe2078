"""What an image with thousands of boxes adds to training's peak memory.

    python -m benchmarks.crowded_image [--boxes 3000] [--python OTHER_PYTHON]

The default recipe takes a few steps on generated pictures of 1333 x 800, once with 10 boxes in each, and once with one
picture crowded. The sizes are fixed, so that both runs have the same network and the same anchors.
"""

import argparse
import json
import sys
import tempfile
from pathlib import Path

import numpy as np
from PIL import Image

from benchmarks.measure import measured

SIZE = (1333, 800)
SETTINGS = [
    *("input.min_size=800", "input.max_size=1333", "model.neck.min_level=2", "model.anchors.sizes=[16,32,64,128]"),
    *("model.anchors.ratios=[0.5,1,2]", "loss.proposals=2000", "loss.roi.samples=512", "detect.proposals=1000"),
    *("train.steps=4", "train.validations=1", "data.train_split=all", "data.val_split=all"),
]


def write(folder, counts):
    random, images, annotations = np.random.default_rng(0), [], []
    for number, count in enumerate(counts):
        Image.fromarray(random.integers(0, 256, (*SIZE[::-1], 3), np.uint8)).save(folder / f"{number}.jpg")
        images.append({"id": number, "file_name": f"{number}.jpg", "width": SIZE[0], "height": SIZE[1]})
        for x, y in random.uniform(0, np.array(SIZE) - 20, (count, 2)):
            annotations.append({"id": len(annotations), "image_id": number, "category_id": 1, "bbox": [x, y, 20, 20]})
    labels = {"images": images, "annotations": annotations, "categories": [{"id": 1, "name": "dot"}]}
    (folder / "labels.json").write_text(json.dumps(labels))


def peak_megabytes(python, counts):
    with tempfile.TemporaryDirectory() as data, tempfile.TemporaryDirectory() as out:
        write(Path(data), counts)
        _, usage = measured([python, "-m", "tfdet.train", "--data", data, "--out", "run", *SETTINGS], cwd=out)
    return usage.ru_maxrss * 1024 / 1e6


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--boxes", type=int, default=3000)
    parser.add_argument("--python", default=sys.executable, help="one that has another tfdet installed")
    arguments = parser.parse_args()
    usual, crowded = (peak_megabytes(arguments.python, [count, 10]) for count in (10, arguments.boxes))
    print(
        f"Peak: {usual:,.0f} MB with 10 boxes, {crowded:,.0f} MB with {arguments.boxes:,}: {crowded - usual:+,.0f} MB"
    )


if __name__ == "__main__":
    main()
