"""One run in every runtime, from a file to its boxes, beside YOLO11; and on a folder, beside another checkout.

    python -m benchmarks.runtimes RUN FOLDER --data DATA --torch PYTHON --other CHECKOUT ITS_RUN

FOLDER keeps the exports. PYTHON has ultralytics, whose models get random weights. CHECKOUT, such as the last release,
has its own `.venv`, and wrote ITS_RUN, which both open. All contenders take turns on the same validation images.
"""

import argparse
import statistics
import subprocess
import sys
from pathlib import Path

from benchmarks.speed.turns import Contender, ratio, table, take_turns
from tfdet import data

THIS, OTHER = "ITS_RUN on a folder, in this checkout", "ITS_RUN on a folder, in the other"


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    absolute = {"type": lambda text: Path(text).absolute()}
    parser.add_argument("run", **absolute)
    parser.add_argument("folder", **absolute)
    parser.add_argument("--data", required=True, **absolute)
    parser.add_argument("--torch", metavar="PYTHON")
    parser.add_argument("--other", nargs=2, metavar=("CHECKOUT", "ITS_RUN"), **absolute)
    parser.add_argument("--rounds", type=int, default=7)
    parser.add_argument("--images", type=int, default=14)
    arguments = parser.parse_args()
    exports = {
        "SavedModel": ("saved", []),
        "ONNX Runtime": ("float32.onnx", ["--format=onnx"]),
        "ONNX Runtime, int8": ("int8.onnx", ["--format=onnx", "--int8", "--data", arguments.data]),
    }
    for name, flags in exports.values():
        if not (to := arguments.folder / name).exists():
            subprocess.run([sys.executable, "-m", "tfdet", "export", arguments.run, "--to", to, *flags], check=True)
    images = {"images": [record.path for record in data.read([arguments.data]).split("val")[: arguments.images]]}

    def ours(job, model, **more):
        return Contender(sys.executable, "runtimes", job, images | {"model": model} | more)

    contenders = {title: ours("singly", arguments.folder / name) for title, (name, _) in exports.items()}
    contenders |= {
        "OpenVINO": ours("openvino", arguments.folder / "float32.onnx"),
        "OpenVINO, int8": ours("openvino", arguments.folder / "int8.onnx"),
        "The run": ours("singly", arguments.run),
        "The run, on a folder": ours("together", arguments.run),
        "SavedModel, on a folder": ours("together", arguments.folder / "saved"),
    }
    if arguments.other:
        contenders[THIS] = ours("together", arguments.other[1])
        contenders[OTHER] = contenders[THIS]._replace(python=str(arguments.other[0] / ".venv/bin/python"))
    for name in ("yolo11n", "yolo11s") if arguments.torch else ():
        contenders[f"{name}, in PyTorch"] = ours("yolo", name)._replace(python=arguments.torch)
    seconds = {name: it.seconds for name, it in take_turns(contenders, arguments.rounds, details=False).items()}
    rows = [
        [name, f"{1000 * statistics.median(own) / arguments.images:.0f}", ratio(seconds["SavedModel"], own)]
        for name, own in seconds.items()
    ]
    table(["Contender", "ms an image", "Times as fast as the SavedModel"], rows)
    if arguments.other:
        print("\nOn a folder, times as fast as the other:", ratio(seconds[OTHER], seconds[THIS]))


if __name__ == "__main__":
    main()
