"""`tfdet studio`"""

import argparse
import sys
from collections.abc import Sequence
from pathlib import Path

from tfdet.core import command
from tfdet.serve.__main__ import _port as port
from tfdet.studio import SECRET_VARIABLE, TOKEN_VARIABLE

PRELABEL_HELP = "until a round goes live, pre-label with owlvit from the classes' names (a 613 MB download)"


def _count(text: str) -> int:
    if not text.isdecimal() or int(text) < 1:
        raise argparse.ArgumentTypeError(f"{text!r} is not a whole number from 1")
    return int(text)


def new_parser() -> argparse.ArgumentParser:
    parser = command.new_parser(
        "studio",
        "Be a Label Studio project's ML backend: train when asked, serve the better model, and pre-label with it. "
        f"Label Studio's token comes from {TOKEN_VARIABLE}, and the backend's own password from {SECRET_VARIABLE} "
        "or else DIR/secret. See docs/reference/studio.md.",
    )
    add = parser.add_argument
    add("--label-studio", metavar="URL", required=True, help="its address, such as http://127.0.0.1:8080")
    add("--project", required=True, help="the project's number or title")
    add("--out", metavar="DIR", type=Path, required=True, help="the folder for this project's history and models")
    add("--classes", metavar="NAME", nargs="+", default=[], help="create the project with these, if it is not there")
    add("--images", metavar="FOLDER", type=Path, help="upload those of its images that are not uploaded yet")
    add("--prelabel", action="store_true", help=PRELABEL_HELP)
    add("--recipe", help="what each round trains, such as accurate (default: faster_rcnn)")
    add("--once", action="store_true", help="run one round and end, without a web server")
    add("--keep", metavar="N", type=_count, default=5, help="how many runs and versions to keep (default: 5)")
    add("--host", metavar="H", default="127.0.0.1", help="where the backend listens (default: 127.0.0.1)")
    add("--port", metavar="N", type=port, default=9090, help="its port, or 0 for any free one (default: 9090)")
    add("--url", help="the backend's address as Label Studio sees it (default: where it listens)")
    add("--browser-url", metavar="URL", help="its address as a browser sees it (default: where it listens)")
    add("--browser-label-studio", metavar="URL", help="Label Studio's, for links to tasks (default: --label-studio)")
    add = parser.add_mutually_exclusive_group().add_argument
    add("--served", metavar="URL", help="http://HOST:PORT/v1/models/NAME of a server that watches DIR/export/detector")
    add("--rest-api-port", metavar="N", type=port, default=8501, help="or else that of its own server (default: 8501)")
    return parser


def _work(arguments: argparse.Namespace) -> int:
    from tfdet.studio.launch import Request, launch

    return launch(Request(**vars(arguments)))


def main(argv: Sequence[str] | None = None) -> int:
    return command.run(new_parser(), argv, _work)


if __name__ == "__main__":
    sys.exit(main())
