"""`tfdet predict MODEL INPUT...`"""

import argparse
import sys
from collections.abc import Sequence
from pathlib import Path

from tfdet.core import class_flag, command
from tfdet.core.thresholds import add_threshold_flag
from tfdet.predict import flags


def main(argv: Sequence[str] | None = None) -> int:
    parser = command.new_parser(
        "predict", "Find objects in images and videos. Without a file or folder to write, they are printed."
    )
    parser.add_argument(
        "model",
        metavar="MODEL",
        help="owlvit, coco, a run, an export, an .onnx file, http://HOST:PORT/v1/models/NAME or grpc://HOST:PORT/NAME",
    )
    parser.add_argument(
        "inputs",
        metavar="INPUT",
        nargs="+",
        help="an image, a video file or a folder; with --online, also a camera or a stream's address",
    )
    class_flag.add_flag(parser, "what owlvit looks for; for any other model, the only classes to keep", _is_model)
    parser.add_argument("--json", metavar="FILE", type=Path, help="write the results to this file")
    parser.add_argument(
        "--csv", metavar="FILE", type=Path, help="write a row for each box at once; - is standard output"
    )
    parser.add_argument("--jsonl", metavar="FILE", type=Path, help="write a line for each image at once; - likewise")
    parser.add_argument("--draw", metavar="DIR", type=Path, help="draw pictures and videos into this folder")
    add_threshold_flag(
        parser, "the lowest score to keep, from 0 to 1, or a file from `evaluate --json` (default: the model's)"
    )
    parser.add_argument("--online", action="store_true", help="answer each frame at once, from it and earlier ones")
    parser.add_argument("--link", action="store_true", help="link the boxes of a video or a folder into tracks")
    parser.add_argument("--mot", metavar="FILE", type=Path, help="write one clip's tracks as MOT text; implies --link")
    parser.add_argument(
        "--line",
        metavar="X0,Y0,X1,Y1",
        type=flags.line,
        action="append",
        default=[],
        help="count the tracks that cross it; implies --link",
    )
    parser.add_argument(
        "--zone",
        metavar="X,Y,X,Y,X,Y...",
        type=flags.zone,
        action="append",
        default=[],
        help="count and time the tracks in it; implies --link",
    )
    parser.add_argument(
        "--frames",
        metavar="START:STOP",
        type=flags.frames,
        default=":",
        help="only these frames of each clip, counted from 0",
    )
    parser.add_argument("--stride", metavar="N", type=flags.stride, default=1, help="only every Nth frame of each clip")
    parser.add_argument(
        "--reconnect",
        metavar="SECONDS",
        type=flags.seconds,
        help="how long to try a stream that has broken off; inf is for ever (default: 30)",
    )
    return command.run(parser, argv, _work)


def _is_model(word: str) -> bool:
    from tfdet.pretrained import is_model

    return is_model(word)


def _work(arguments: argparse.Namespace) -> int:
    from tfdet.config import parse_overrides
    from tfdet.predict.job import predict
    from tfdet.predict.outputs import Targets

    fine = predict(
        arguments.model,
        arguments.inputs,
        Targets(*(getattr(arguments, flag) for flag in Targets._fields)),
        classes=arguments.classes,
        threshold=arguments.threshold,
        online=arguments.online,
        link=arguments.link,
        lines=arguments.line,
        zones=arguments.zone,
        frames=arguments.frames[:: arguments.stride],
        reconnect=arguments.reconnect,
        overrides=parse_overrides(arguments.overrides),
    )
    return 0 if fine else 1


if __name__ == "__main__":
    sys.exit(main())
