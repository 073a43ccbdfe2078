"""`tfdet export`"""

import argparse
import sys
from collections.abc import Sequence
from pathlib import Path

from tfdet.core import class_flag, command
from tfdet.core.errors import Error
from tfdet.core.thresholds import add_threshold_flag
from tfdet.core.words import some


def main(argv: Sequence[str] | None = None) -> int:
    parser = command.new_parser(
        "export", "Publish a run as the next version of a model for TensorFlow Serving, or write it as ONNX."
    )
    parser.add_argument(
        "run",
        metavar="RUN",
        type=Path,
        help="a run, a .keras file, owlvit or coco; or export/NAME/VERSION to roll back to it",
    )
    parser.add_argument(
        "--to", metavar="export/NAME", type=Path, help="the model's folder, or NAME.onnx (default: after the run)"
    )
    parser.add_argument("--format", choices=("savedmodel", "onnx"), help="onnx is one file, for an image model")
    parser.add_argument("--int8", action="store_true", help="quantise the ONNX file, and say what AP that costs")
    parser.add_argument(
        "--data", metavar="PATH", type=Path, nargs="+", action="extend", help="labelled data for --int8"
    )
    add_threshold_flag(
        parser, "what the export suggests: a score, or a file from `evaluate --json` with one for each class"
    )
    class_flag.add_flag(parser, "what owlvit looks for (default: COCO's 80); of any other model, the classes to keep")
    return command.run(parser, argv, _export)


def _export(arguments: argparse.Namespace) -> None:
    from tfdet import pretrained
    from tfdet.config import parse_overrides
    from tfdet.export import default_destination, publish, republish
    from tfdet.runs import is_run
    from tfdet.runs.exports import is_export, is_version, version_folders

    source, overrides = arguments.run, parse_overrides(arguments.overrides)
    is_onnx = arguments.format == "onnx"
    if arguments.int8 != bool(arguments.data) or (arguments.int8 and not is_onnx):
        raise Error("--int8 and --data go together, and with --format onnx.")
    if is_onnx:
        from tfdet.export.portable import write_onnx

        to = arguments.to or Path(f"{default_destination(source)}.onnx")
        run = pretrained.open_model(source, arguments.classes)
        print(write_onnx(run, to, overrides, arguments.data or (), arguments.threshold))
    elif is_run(source) or not is_export(source):
        to = arguments.to or default_destination(source)
        print(publish(pretrained.open_model(source, arguments.classes), to, overrides, arguments.threshold))
    elif not is_version(source):
        known = some([str(folder) for folder in reversed(version_folders(source).values())])
        raise Error(f"{source} is an export already. To publish one of its versions again, name it: {known}.")
    elif fixed := [*overrides, *(f"--{it}" for it in ("classes", "threshold") if vars(arguments)[it] is not None)]:
        raise Error(f"{fixed[0]} is fixed in {source}. Export the run again with it.")
    else:
        print(republish(source, arguments.to))


if __name__ == "__main__":
    sys.exit(main())
