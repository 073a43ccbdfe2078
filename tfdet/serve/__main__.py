"""`tfdet serve export/NAME [MORE...]`."""

import argparse
import sys
from collections.abc import Sequence
from pathlib import Path

from tfdet.core import class_flag, command
from tfdet.core.errors import Error
from tfdet.serve import TOKEN_VARIABLE


def _port(text: str) -> int:
    if not text.isdecimal() or int(text) > 65535:
        raise argparse.ArgumentTypeError(f"{text!r} is not a port: give a number from 0 to 65535")
    return int(text)


def _count(text: str) -> int:
    if not text.isdecimal() or int(text) < 1:
        raise argparse.ArgumentTypeError(f"{text!r} is not a whole number from 1")
    return int(text)


def _serve(arguments: argparse.Namespace) -> None:
    from tfdet import pretrained, runs
    from tfdet.client.address import parse_address
    from tfdet.serve.launch import serve
    from tfdet.serve.limits import Limits
    from tfdet.serve.named import cached_export

    words = [arguments.export, *arguments.more]
    addresses, paths = [parse_address(it) for it in words if "://" in it], [Path(it) for it in words if "://" not in it]
    kinds = pretrained.is_named, pretrained.is_open_vocabulary, runs.is_keras_file
    to_export = [path for path in paths if any(is_one(path) for is_one in kinds)]
    if arguments.classes and not to_export:
        raise Error("The classes of an export are fixed. Give --classes to `tfdet export`, or to whatever calls it.")
    folders = [cached_export(path, arguments.classes) if path in to_export else path for path in paths]
    limits = Limits(**{name: value for name in Limits._fields if (value := getattr(arguments, name)) is not None})
    serve(folders, addresses, arguments.host, arguments.port, arguments.rest_api_port, limits)


def main(argv: Sequence[str] | None = None) -> int:
    parser = command.new_parser(
        "serve",
        "Serve exports over REST and gRPC, and print their addresses. This runs tensorflow_model_server if it is on "
        "PATH, and otherwise the built-in server. Given a served model's address, it is a gateway in front of that. "
        f"If {TOKEN_VARIABLE} is set, callers must give it as a bearer token.",
        settings=False,
    )
    summary = "the folder that holds the numbered versions; owlvit, coco or a .keras file; or a served model's address"
    parser.add_argument("export", metavar="export/NAME", help=summary)
    parser.add_argument("more", metavar="MORE", nargs="*", help="further models, or the addresses of further replicas")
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
    for flag, summary in {
        "--max-body-mb": "the largest request or frame (default: 256, and 1450 for a whole clip)",
        "--max-batch": "the most images in a request (default: 256)",
        "--max-requests": "the most requests open at once, over each protocol (default: 64)",
        "--max-streams": "the most streams open at once (default: 32)",
    }.items():
        parser.add_argument(flag, type=_count, metavar="N", help=summary)
    return command.run(parser, argv, _serve)


if __name__ == "__main__":
    sys.exit(main())
