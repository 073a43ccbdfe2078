"""`tfdet train`"""

import argparse
import sys
from collections.abc import Sequence
from pathlib import Path

from tfdet.core import command


def main(argv: Sequence[str] | None = None) -> int:
    parser = command.new_parser("train", "Train a detector on labelled images or clips. Run again, it resumes.")
    parser.add_argument(
        "recipe",
        metavar="RECIPE",
        nargs="?",
        help="a YAML file or a shipped name (default: faster_rcnn, or mega for clips)",
    )
    parser.add_argument(
        "--data", metavar="PATH", type=Path, nargs="+", action="extend", required=True, help="labelled images or clips"
    )
    parser.add_argument("--out", metavar="RUN", type=Path, required=True, help="the run folder")
    parser.add_argument("--train-split", metavar="S", help="the split to train on; join several with +")
    parser.add_argument("--val-split", metavar="S", help="the split to validate on")
    parser.add_argument("--init", metavar="RUN", type=Path, help="start from this run's weights, or from those of coco")
    parser.add_argument("--export", metavar="DIR", type=Path, help="publish the result there, as `tfdet export` does")
    parser.add_argument("--overwrite", action="store_true", help="replace the run in RUN, and do not resume it")
    return command.run(parser, argv, _train)


def _train(arguments: argparse.Namespace) -> None:
    from tfdet.config import parse_overrides
    from tfdet.train.job import train
    from tfdet.train.plan import Request

    overrides = parse_overrides(arguments.overrides)
    splits = {"data.train_split": arguments.train_split, "data.val_split": arguments.val_split}
    overrides |= {key: name for key, name in splits.items() if name is not None}
    request = Request(arguments.data, arguments.out, arguments.recipe, overrides, arguments.init, arguments.overwrite)
    train(request, arguments.export)


if __name__ == "__main__":
    sys.exit(main())
