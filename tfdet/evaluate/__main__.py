"""`tfdet evaluate MODEL --data PATH`"""

import argparse
import sys
from collections.abc import Sequence
from pathlib import Path

from tfdet.core import class_flag, command
from tfdet.core.errors import Error
from tfdet.core.thresholds import add_threshold_flag, fraction


def main(argv: Sequence[str] | None = None) -> int:
    parser = command.new_parser(
        "evaluate", "Score a model, or a file of detections, against labelled images or videos."
    )
    source = parser.add_mutually_exclusive_group()
    source.add_argument(
        "model",
        metavar="MODEL",
        nargs="?",
        help="owlvit, coco, a run, an export, an .onnx file, http://HOST:PORT/v1/models/NAME or grpc://HOST:PORT/NAME",
    )
    source.add_argument("--detections", metavar="FILE", type=Path, help="score this file, in place of a model")
    parser.add_argument("--data", metavar="PATH", nargs="+", action="extend", required=True, help="the labelled data")
    parser.add_argument("--split", metavar="S", help="the split to score (default: the validation one)")
    class_flag.add_flag(
        parser, "score only these, which is also what owlvit looks for (default: the data's classes)", _is_model
    )
    parser.add_argument("--json", metavar="FILE", type=Path, help="write every score to this file")
    parser.add_argument("--report", metavar="FILE", type=Path, help="write an HTML report, with the worst images")
    add_threshold_flag(
        parser, "for precision and recall: a score, or an earlier --json with chosen ones (default: the model's)"
    )
    add = parser.add_mutually_exclusive_group().add_argument
    add("--min-precision", metavar="P", type=fraction, help="choose each class's threshold to give this precision")
    add("--min-recall", metavar="R", type=fraction, help="or this recall")
    parser.add_argument(
        "--against",
        metavar="OTHER",
        nargs="+",
        action="extend",
        default=[],
        help="models or .json files of detections to compare it with, on the same images",
    )
    parser.add_argument("--online", action="store_true", help="let a video model see only earlier frames")
    parser.add_argument("--link", action="store_true", help="link boxes across frames and rescore them first")
    parser.add_argument(
        "--motion-iou", metavar="FILE", type=Path, help="published motion IoUs (.mat), in place of those from tracks"
    )
    return command.run(parser, argv, _work)


def _work(arguments: argparse.Namespace) -> None:
    from tfdet.config import parse_overrides
    from tfdet.core.files import write_json
    from tfdet.core.outputs import check_output_file, show
    from tfdet.evaluate.job import Questions, evaluate
    from tfdet.evaluate.labels import Request
    from tfdet.evaluate.sources import as_source
    from tfdet.evaluate.table import score_table
    from tfdet.metrics.operating import as_goal
    from tfdet.metrics.scores import is_written_scores

    overrides = parse_overrides(arguments.overrides)
    if arguments.model is None and arguments.detections is None:
        if len(arguments.data) == 1:
            raise Error("Give a MODEL to score, or --detections FILE.")
        arguments.model = arguments.data.pop()  # In `--data PATH MODEL`, --data has taken both.
    paths = [Path(path) for path in arguments.data]
    source, others = arguments.detections or as_source(arguments.model), list(map(as_source, arguments.against))
    given = (source, *others, arguments.motion_iou, arguments.threshold, *paths)
    inputs = [path for path in given if isinstance(path, Path)]
    if arguments.json:
        arguments.json = check_output_file(arguments.json, "--json", is_written_scores, inputs)
    if arguments.report:
        from tfdet.report import check_report_file

        arguments.report = check_report_file(arguments.report, arguments.json, inputs)
    request = Request(
        paths, arguments.split, overrides, arguments.online, arguments.link, arguments.motion_iou, arguments.classes
    )
    goal = as_goal(arguments.min_precision, arguments.min_recall)
    scores = evaluate(source, request, Questions(arguments.threshold, goal, others, arguments.report))
    if arguments.json:
        write_json(arguments.json, scores)
    show(score_table(scores))


def _is_model(word: str) -> bool:
    from tfdet.pretrained import is_model

    return is_model(word)


if __name__ == "__main__":
    sys.exit(main())
