"""tfdet's OWL-ViT against transformers', with the real weights: the same answers, and the time from a file to boxes.

    python -m benchmarks.owlvit PHOTO --torch PYTHON

PYTHON is that of an environment with torch, transformers and Pillow. Both sides look for the same 20 classes.
"""

import argparse
import os
import statistics
import sys
import tempfile
from pathlib import Path

import numpy as np
from PIL import Image

from benchmarks.speed.turns import Contender, ratio, table, take_turns
from tfdet.convert.coco import COCO_CLASSES

CLASSES = list(COCO_CLASSES.values())[:20]


def compare(photo, torch_python, precision, rounds):
    with tempfile.TemporaryDirectory() as folder:
        # At the network's own size neither side resizes, so both see the same pixels.
        square = Path(folder, "square.png")
        Image.open(photo).convert("RGB").resize((768, 768), Image.Resampling.BICUBIC).save(square)
        given = {"photo": photo, "square": square, "classes": CLASSES, "precision": precision}
        contenders = {
            "tfdet": Contender(sys.executable, "owlvit_ours", "detect", given),
            "transformers": Contender(torch_python, "owlvit_theirs", "shipped", given),
            "transformers, text encoded once": Contender(torch_python, "owlvit_theirs", "tuned", given),
        }
        results = take_turns(contenders, rounds)
    ours = results["tfdet"]
    table(
        [precision, "Seconds", "Times tfdet's", "Peak GB"],
        [
            [name, f"{statistics.median(seconds):.2f}", ratio(seconds, ours.seconds), f"{peak / 1e9:.2f}"]
            for name, (seconds, peak, _) in results.items()
        ],
    )
    if precision == "float32":
        theirs = results["transformers"].details
        boxes, scores = (np.abs(np.subtract(ours.details[key], theirs[key])).max() for key in ("boxes", "scores"))
        print(f"\nOver all boxes, corners differ by at most {boxes:.2g} pixels, and scores by {scores:.2g}.")


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("photo", type=Path)
    parser.add_argument("--torch", required=True, metavar="PYTHON")
    parser.add_argument("--precisions", nargs="+", choices=["float32", "bfloat16"], default=["float32", "bfloat16"])
    parser.add_argument("--rounds", type=int, default=7)
    arguments = parser.parse_args()
    for precision in arguments.precisions:
        compare(arguments.photo.resolve(), os.path.abspath(arguments.torch), precision, arguments.rounds)


if __name__ == "__main__":
    main()
