"""`tfdet data check`, `audit`, `convert` and `demo`."""

import argparse
import sys
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from tfdet.core import command
from tfdet.core.errors import Error
from tfdet.core.records import Problem, Record

# This many images settle the input size and the anchors.
_ENOUGH = 2000


def main(argv: Sequence[str] | None = None) -> int:
    parser = command.new_parser("data", "Check a data set, find mistakes in its labels, convert it, or generate one.")
    actions = parser.add_subparsers(required=True, metavar="ACTION")
    check = actions.add_parser(
        "check", help="report what was read, repaired and skipped", epilog=parser.epilog, allow_abbrev=False
    )
    check.add_argument("paths", nargs="+", type=Path, metavar="PATH", help="folders, label files or archives")
    check.add_argument("--json", type=Path, metavar="FILE", help="write every record and problem here")
    check.add_argument("--draw", type=Path, metavar="DIR", help="draw the labels on copies of some images, here")
    check.add_argument("--sample", type=int, default=100, metavar="N", help="how many to draw (default: 100)")
    check.set_defaults(work=_check)
    audit = actions.add_parser(
        "audit", help="rank likely mistakes in the labels, with a model", epilog=parser.epilog, allow_abbrev=False
    )
    audit.add_argument("model", metavar="MODEL", help="any that `evaluate` takes, or a .json file of detections")
    audit.add_argument("--data", nargs="+", action="extend", type=Path, required=True, metavar="PATH")
    audit.add_argument("--split", default="all", metavar="S", help="the split to look at (default: all images)")
    audit.add_argument("--json", type=Path, metavar="FILE", help="write every suspect here")
    audit.add_argument("--report", type=Path, metavar="FILE", help="write an HTML page with pictures of the first 100")
    audit.set_defaults(work=_audit)
    convert = actions.add_parser(
        "convert", help="write labels or results in another format", epilog=parser.epilog, allow_abbrev=False
    )
    convert.add_argument("paths", nargs="+", type=Path, metavar="PATH", help="labels, or results and their images")
    convert.add_argument("--format", required=True, choices=("coco", "yolo", "voc", "label-studio"))
    convert.add_argument("--out", required=True, type=Path, metavar="DIR", help="a new or empty folder")
    convert.set_defaults(work=_convert)
    demo = actions.add_parser("demo", help="write a generated data set")
    demo.add_argument("folder", type=Path, metavar="DIR", help="a new or empty folder")
    demo.add_argument("--video", action="store_true", help="clips in ImageNet VID layout, not images in VOC layout")
    demo.set_defaults(work=_demo)
    return command.run(parser, argv, lambda arguments: arguments.work(arguments))


def _check(arguments: argparse.Namespace) -> int:
    from tfdet import config
    from tfdet.core.outputs import check_output_file, check_output_folder
    from tfdet.core.results import is_written_labels, writing_results
    from tfdet.data.checks.summary import print_check, sample, why_no_boxes
    from tfdet.data.reading import read

    overrides = config.parse_overrides(arguments.overrides)
    settings = config.resolve(*config.load_recipe(None), overrides)
    if arguments.sample < 1:
        raise Error("--sample must be 1 or more.")
    if arguments.json:
        arguments.json = check_output_file(arguments.json, "--json", is_written_labels, arguments.paths)
    if arguments.draw:
        check_output_folder(arguments.draw)
    dataset = read(arguments.paths, settings.data.encoding, stored_pixels=settings.data.stored_pixels)
    if arguments.json:  # An empty label file is only known to be an input once the data is read.
        check_output_file(arguments.json, "--json", is_written_labels, dataset.label_files)
    dataset = replace(dataset, problems=(*dataset.problems, *_doubts(dataset.records, overrides)))
    print_check(dataset)
    if arguments.json:
        about = {"labelled_by": ", ".join(dataset.labelled_by)} if dataset.labelled_by else {}
        with writing_results(arguments.json, dataset.classes, dataset.problems, **about) as write:
            for record in dataset.records:
                write(record)
    fine = True
    if arguments.draw:
        from tfdet.draw import write_pictures

        fine = not write_pictures(sample(dataset, arguments.sample), arguments.draw, dataset.classes).problems
    # Backgrounds alone are sound data, to be given beside other labels. With a problem, their boxes may have been lost.
    is_background = not dataset.problems and all(record.boxes == () for record in dataset.records)
    usable = (not (box.crowd or box.difficult) for record in dataset.records for box in record.boxes or ())
    if not is_background and not any(usable):
        raise Error(why_no_boxes(dataset))
    return 0 if fine else 1


def _doubts(records: Sequence[Record], overrides: dict[str, Any]) -> list[Problem]:
    """Judged by the settings that `train` would choose for this data."""
    from tfdet import config
    from tfdet.data.checks.consistency import mirrored_classes, uncovered_objects
    from tfdet.train.adapt import adapt

    has_frames = any(record.video for record in records)
    given = config.flatten(*config.load_recipe(config.DEFAULT_VIDEO_RECIPE if has_frames else None), overrides)
    found = mirrored_classes(records, config.resolve(given))
    if full := [record for record in records if record.boxes and min(record.size) > 0]:
        chosen = adapt(given, full[:: len(full) // _ENOUGH + 1]) if config.resolve(given).adapt else {}
        found += uncovered_objects(full, config.resolve(given, chosen))
    return found


def _audit(arguments: argparse.Namespace) -> None:
    from tfdet.config import parse_overrides
    from tfdet.evaluate.audit import audit
    from tfdet.evaluate.labels import Request

    request = Request(arguments.data, arguments.split, parse_overrides(arguments.overrides))
    audit(arguments.model, request, arguments.json, arguments.report)


def _convert(arguments: argparse.Namespace) -> None:
    from tfdet import config
    from tfdet.data.checks.summary import summarise
    from tfdet.data.reading import read
    from tfdet.data.writers import check_target, convert

    overrides = config.parse_overrides(arguments.overrides)
    if set(overrides) - {"data.encoding", "data.stored_pixels"}:
        raise Error("The only settings that `data convert` takes are data.encoding and data.stored_pixels.")
    settings = config.resolve(overrides).data
    check_target(arguments.out)
    dataset = read(arguments.paths, settings.encoding, stored_pixels=settings.stored_pixels)
    summarise(dataset)
    convert(dataset, arguments.format, arguments.out)


def _demo(arguments: argparse.Namespace) -> None:
    from tfdet import config
    from tfdet.core.console import say

    overrides = config.parse_overrides(arguments.overrides)
    if set(overrides) - {"seed"}:
        raise Error("The only setting that `data demo` takes is seed.")
    seed = config.resolve(overrides).seed
    if arguments.video:
        from tfdet.data.demo import write_clips

        write_clips(arguments.folder, seed=seed)
    else:
        from tfdet.data.demo import write_images

        write_images(arguments.folder, seed=seed)
    say(f"Wrote a generated data set to {arguments.folder}")


if __name__ == "__main__":
    sys.exit(main())
