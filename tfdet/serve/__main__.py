"""`tfdet serve export/NAME`."""

import argparse
import sys
from collections.abc import Sequence
from pathlib import Path

from tfdet.core import class_flag, command
from tfdet.core.errors import Error


def _port(text: str) -> int:
    if not text.isdecimal() or int(text) > 65535:
        raise argparse.ArgumentTypeError(f"{text!r} is not a port: give a number from 0 to 65535")
    return int(text)


def _serve(arguments: argparse.Namespace) -> None:
    from tfdet import pretrained, runs
    from tfdet.serve.launch import serve
    from tfdet.serve.named import cached_export

    base = arguments.export
    if pretrained.is_named(base) or pretrained.is_open_vocabulary(base) or runs.is_keras_file(base):
        base = cached_export(base, arguments.classes)
    elif arguments.classes:
        raise Error(f"The classes of {base} are fixed. Give --classes to `tfdet export`, or to whatever calls it.")
    serve(base, arguments.host, arguments.port, arguments.rest_api_port)


def main(argv: Sequence[str] | None = None) -> int:
    parser = command.new_parser(
        "serve",
        "Serve an export over REST and gRPC, and print both addresses. This runs tensorflow_model_server if it is on "
        "PATH, and otherwise a small built-in server for development.",
        settings=False,
    )
    summary = "the folder that holds the numbered versions; or owlvit, coco or a .keras file"
    parser.add_argument("export", type=Path, metavar="export/NAME", help=summary)
    class_flag.add_flag(
        parser, "what owlvit looks for (default: COCO's 80), or the classes of coco or a .keras file to keep"
    )
    parser.add_argument(
        "--host",
        metavar="H",
        help="where to listen. The built-in server's default is 127.0.0.1. tensorflow_model_server can only listen on "
        "every interface, so any host but 0.0.0.0 chooses the built-in server",
    )
    for flag, protocol, default in (("--port", "gRPC", 8500), ("--rest-api-port", "REST", 8501)):
        summary = f"the {protocol} port, or 0 for any free one (default: {default})"
        parser.add_argument(flag, type=_port, default=default, metavar="N", help=summary)
    return command.run(parser, argv, _serve)


if __name__ == "__main__":
    sys.exit(main())
