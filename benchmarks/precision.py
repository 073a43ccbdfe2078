"""What bfloat16 costs in accuracy: the default recipe, trained in each precision and scored in each on `test`.

    python benchmarks/precision.py FOLDER --data BCCD [--seeds 0 1 2]

Hardware without bfloat16 emulates it. Runs that FOLDER already has are scored again, not trained again.
"""

import argparse
import statistics
from collections import defaultdict
from itertools import product
from pathlib import Path

from tfdet import data, load, metrics, runtime
from tfdet.evaluate.detect import detect_records
from tfdet.train.__main__ import main as train

PRECISIONS = ("float32", "bfloat16")


def emulated(operation):
    """What the instructions do: take bfloat16 operands, sum in float32, and round the result.

    oneDNN's own emulation takes several times as long as float32 in a convolution, and hundreds in a product.
    """
    import tensorflow as tf

    def rounding(left, right, *arguments, **options):
        if left.dtype != tf.bfloat16:
            return operation(left, right, *arguments, **options)
        left, right = tf.cast(left, tf.float32), tf.cast(right, tf.float32)
        return tf.cast(operation(left, right, *arguments, **options), tf.bfloat16)

    return rounding


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--data", type=Path, required=True)
    parser.add_argument("--seeds", type=int, nargs="+", default=[0, 1, 2])
    arguments = parser.parse_args()
    runtime.start()
    if runtime.choose_precision("auto") != "bfloat16":
        import tensorflow as tf

        tf.matmul, tf.nn.conv2d = emulated(tf.matmul), emulated(tf.nn.conv2d)
    dataset, scores = data.read([arguments.data]), defaultdict(list)
    labels = dataset.split("test")
    for seed, trained in product(arguments.seeds, PRECISIONS):
        run = arguments.folder / f"{trained}-{seed}"
        command = ["--data", str(arguments.data), "--out", str(run), f"seed={seed}", f"precision={trained}"]
        if not (run / "report.html").exists() and (status := train([*command, "--overwrite"])):
            raise SystemExit(status)
        for scored in PRECISIONS:
            results = detect_records(load(run, settings={"precision": scored}), labels)
            scores[trained, scored].append(score := metrics.score(labels, results, dataset.classes))
            print(f"{run.name} in {scored}: AP {score['AP']:.4f}, AP50 {score['AP50']:.4f}", flush=True)
    for (trained, scored), found in scores.items():
        means = (f"{name} {statistics.mean(one[name] for one in found):.4f}" for name in ("AP", "AP50"))
        print(f"Mean, trained in {trained} and scored in {scored}:", ", ".join(means))


if __name__ == "__main__":
    main()
