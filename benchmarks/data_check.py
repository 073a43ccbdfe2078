"""Time and peak memory of `tfdet data check --json` on generated data sets of several sizes.

    python -m benchmarks.data_check [--images 5000 50000] [--formats voc coco yolo]

Each image is a 640x480 JPEG with 7 boxes, COCO's average, and a fifth of them are for validation. In COCO each box
has an outline of 24 points. The files are in the operating system's cache, so a cold or remote disk is slower.
"""

import argparse
import io
import subprocess
import sys
import tempfile
from multiprocessing import Process
from pathlib import Path

import numpy as np
from PIL import Image

from benchmarks.measure import measured
from tests.data.writers import WRITERS, coco
from tfdet.core.records import Box, Record

SIZE = (640, 480)
BOXES = 7


def write_set(folder: Path, format: str, images: int) -> None:
    random = np.random.default_rng(0)
    jpeg = io.BytesIO()
    Image.new("RGB", SIZE, "grey").save(jpeg, "JPEG")
    head, tail = jpeg.getvalue()[:2], jpeg.getvalue()[2:]
    for split, numbers in {"val": range(images // 5), "train": range(images // 5, images)}.items():
        (folder / split / "images").mkdir(parents=True)
        records = []
        for number in numbers:
            # A comment of random length makes each file differ, as photographs do.
            comment = random.bytes(int(random.integers(3000, 6000)))
            segment = b"\xff\xfe" + (len(comment) + 2).to_bytes(2, "big") + comment
            (folder / split / "images" / f"{number}.jpg").write_bytes(head + segment + tail)
            rows = random.integers((0, 0, 0, 16, 16), (80, 400, 240, 240, 240), (BOXES, 5)).tolist()
            boxes = tuple(Box(f"class {label}", (x, y, x + width, y + height)) for label, x, y, width, height in rows)
            records.append(Record(f"{number}.jpg", SIZE, boxes))
        if format == "coco":
            coco(folder / split, records, segmentation=[random.uniform(0, 480, 48).round(2).tolist()])
        else:
            WRITERS[format](folder / split, records)


def measure(folder: Path) -> str:
    command = [sys.executable, "-m", "tfdet.data", "check", str(folder / "set"), "--json", str(folder / "read.json")]
    wall, usage = measured(command, stdout=subprocess.DEVNULL)
    cpu = usage.ru_utime + usage.ru_stime
    return f"{wall:5.1f} s wall, {cpu:5.1f} s CPU, {usage.ru_maxrss / 1024:4.0f} MiB"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--images", type=int, nargs="+", default=[5000, 50_000])
    parser.add_argument("--formats", nargs="+", choices=WRITERS, default=["voc", "coco", "yolo"])
    arguments = parser.parse_args()
    for format in arguments.formats:
        for images in arguments.images:
            with tempfile.TemporaryDirectory() as scratch:
                # In a process of its own, because a child's peak memory starts from its parent's.
                writer = Process(target=write_set, args=(Path(scratch) / "set", format, images))
                writer.start()
                writer.join()
                if writer.exitcode:
                    sys.exit("The data set could not be written.")
                print(f"{format:12} {images:7,} images: {measure(Path(scratch))}", flush=True)


if __name__ == "__main__":
    main()
