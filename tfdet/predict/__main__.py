"""`tfdet predict MODEL INPUT...`"""

import argparse
import math
import sys
from collections.abc import Sequence
from pathlib import Path

from tfdet.core import class_flag, command


def main(argv: Sequence[str] | None = None) -> int:
    parser = command.new_parser(
        "predict", "Find objects in images and videos. Without --json, --draw or --mot they are printed."
    )
    parser.add_argument(
        "model",
        metavar="MODEL",
        help="owlvit, coco, a run folder, an export, http://HOST:PORT/v1/models/NAME or grpc://HOST:PORT/NAME",
    )
    parser.add_argument(
        "inputs",
        metavar="INPUT",
        nargs="+",
        help="an image, a video file or a folder; with --online, also a camera or a stream's address",
    )
    class_flag.add_flag(parser, "what owlvit looks for; for any other model, the only classes to keep", _is_model)
    parser.add_argument("--json", metavar="FILE", type=Path, help="write the results to this file")
    parser.add_argument("--draw", metavar="DIR", type=Path, help="draw pictures and videos into this folder")
    parser.add_argument(
        "--threshold", metavar="T", type=_threshold, help="the lowest score to keep, from 0 to 1 (default: the model's)"
    )
    parser.add_argument("--online", action="store_true", help="answer each frame at once, from it and earlier ones")
    parser.add_argument("--link", action="store_true", help="link the boxes of a video or a folder into tracks")
    parser.add_argument("--mot", metavar="FILE", type=Path, help="write one clip's tracks as MOT text; implies --link")
    return command.run(parser, argv, _work)


def _is_model(word: str) -> bool:
    from tfdet.pretrained import is_model

    return is_model(word)


def _threshold(text: str) -> float:
    try:
        value = float(text)
    except ValueError:
        value = math.nan
    if not 0 <= value <= 1:
        raise argparse.ArgumentTypeError(f"{text!r} is not a number from 0 to 1, such as 0.5")
    return value


def _work(arguments: argparse.Namespace) -> int:
    from tfdet.config import parse_overrides
    from tfdet.predict.job import predict
    from tfdet.predict.outputs import Targets

    fine = predict(
        arguments.model,
        arguments.inputs,
        Targets(arguments.json, arguments.draw, arguments.mot),
        classes=arguments.classes,
        threshold=arguments.threshold,
        online=arguments.online,
        link=arguments.link,
        overrides=parse_overrides(arguments.overrides),
    )
    return 0 if fine else 1


if __name__ == "__main__":
    sys.exit(main())
