"""`tfdet VERB ...`: hands over to `python -m tfdet.VERB`."""

import argparse
import sys
from importlib import import_module

from tfdet import __version__

VERBS = {
    "train": "train a detector on labelled images",
    "evaluate": "score or compare models, and choose thresholds",
    "predict": "find objects in images",
    "export": "publish a run for TensorFlow Serving",
    "serve": "serve an export over REST and gRPC",
    "data": "check, audit, convert or generate a data set",
    "convert": "import a PyTorch checkpoint",
    "studio": "train and pre-label from Label Studio",
}


def main() -> int:
    parser = argparse.ArgumentParser(prog="tfdet", description="Object detection in TensorFlow and Keras.")
    parser.add_argument("--version", action="version", version=f"tfdet {__version__}")
    verbs = parser.add_subparsers(dest="verb", required=True, metavar="COMMAND")
    for verb, summary in VERBS.items():
        verbs.add_parser(verb, help=summary)
    verb = parser.parse_args(sys.argv[1:2]).verb
    return int(import_module(f"tfdet.{verb}.__main__").main(sys.argv[2:]))


if __name__ == "__main__":
    sys.exit(main())
