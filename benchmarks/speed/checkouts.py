"""This checkout against another, such as the last release: detection and a training step, taking turns.

    python -m benchmarks.speed.checkouts OTHER --image IMAGE --detect RUN... --train RUN DATA

OTHER has its own `.venv`, and wrote the runs, so that both can open them. To compare two default recipes, give
`--instead RUN...`: this checkout then detects with those, one for each of `--detect`.
"""

import argparse
import statistics
import sys
from pathlib import Path

from benchmarks.speed.turns import Contender, ratio, table, take_turns


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    absolute = {"type": lambda text: Path(text).absolute()}
    parser.add_argument("other", **absolute)
    parser.add_argument("--image", **absolute)
    parser.add_argument("--detect", nargs="*", default=[], metavar="RUN", **absolute)
    parser.add_argument("--instead", nargs="*", default=[], metavar="RUN", **absolute)
    parser.add_argument("--train", nargs=2, action="append", default=[], metavar=("RUN", "DATA"), **absolute)
    parser.add_argument("--precision", default="auto")
    parser.add_argument("--rounds", type=int, default=40)
    arguments = parser.parse_args()
    precision = {"precision": arguments.precision}
    jobs = [("inference", {"run": run, "image": arguments.image, **precision}) for run in arguments.detect]
    changes = precision | {"train.steps": 1000}
    jobs += [("training", {"run": run, "folder": data, "changes": changes}) for run, data in arguments.train]
    rows, instead = [], dict(zip(arguments.detect, arguments.instead, strict=False))
    for job, given in jobs:
        contenders = {
            "this": Contender(sys.executable, "ours", job, given | {"run": instead.get(given["run"], given["run"])}),
            "other": Contender(str(arguments.other / ".venv/bin/python"), "ours", job, given, arguments.other),
        }
        this, other = (result.seconds for result in take_turns(contenders, arguments.rounds, details=False).values())
        rows.append([job, given["run"].name, f"{1000 * statistics.median(other):.0f}", ratio(this, other)])
    table(["Work", "Run", "The other's ms", "This one, times that"], rows)


if __name__ == "__main__":
    main()
