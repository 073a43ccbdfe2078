"""Write the stored runs and exports of the current formats, which every later release must open.

    python -m tests.promises.make_stored

Run it once for a new format. It refuses to replace a set, since one that has been released must never change.
"""

import argparse
import contextlib
import io
import shutil
import tarfile
import tempfile
from pathlib import Path

import numpy as np
from PIL import Image
from safetensors.numpy import save_file

import tfdet
from tests.promises.small import SMALL
from tests.standin import random_resnet
from tfdet.core import results
from tfdet.core.detections import as_record
from tfdet.data.demo import write_clips, write_images
from tfdet.runs import exports, folder
from tfdet.train.job import train
from tfdet.train.plan import Request

STORED = Path(__file__).parents[1] / "fixtures" / "stored"
CURRENT = STORED / f"run{folder.FORMAT}-export{exports.FORMAT}-results{results.FORMAT}"
# Long enough to spread the scores, so that rounding on another processor does not reorder them.
TRAINING = {"train.steps": 150, "train.validations": 1, "detect.score_floor": 0.02}
VIDEO = {"window": 3, "pool": 2, "memory": 2, "support_proposals": 6, "top_proposals": 3, "span": 40}


def make_image():
    """Faster R-CNN on a frozen ResNet-18 whose kernels repeat, so that its 45 MB compress to very little."""
    tensors = random_resnet((2, 2, 2, 2))
    random = np.random.default_rng(0)
    for name, values in tensors.items():
        if values.ndim == 4:
            # Laid out as they are stored, and with a prime period, so that no two channels are the same.
            pattern = random.standard_normal(1031, np.float32) / np.float32(np.sqrt(values[0].size))
            tensors[name] = np.resize(pattern, values.shape[::-1]).T.copy()
        else:
            values += np.resize(random.uniform(-0.05, 0.05, 7).astype(np.float32), values.shape)
    save_file(tensors, "resnet18.safetensors")
    write_images(Path("data"), count=12, size=(96, 72))
    settings = {key: value for key, value in SMALL.items() if key != "model.backbone.name"}
    settings |= {"model.backbone.weights": "resnet18.safetensors", "train.frozen_stages": 5, "model.neck.norm": "group"}
    train(Request([Path("data")], Path("run"), overrides=settings | TRAINING), Path("export"))
    Path("resnet18.safetensors").unlink()
    return sorted(Path("data/JPEGImages").iterdir())[:3]


def make_video():
    """MEGA, on a backbone of the user's own."""
    write_clips(Path("data"), count=5, length=5, size=(80, 60))
    settings = SMALL | {f"video.{key}": value for key, value in VIDEO.items()}
    train(Request([Path("data")], Path("run"), "mega", settings | TRAINING), Path("export"))
    return sorted(min(Path("data/Data/VID/train").iterdir()).iterdir())


def detect(detector, inputs, online):
    if detector.is_video:
        return detector.detect_video(inputs, threshold=0, online=online)
    return detector.detect(inputs, threshold=0)


def record(sources):
    """As PNG files, which every decoder reads alike."""
    Path("inputs").mkdir()
    inputs = [Path("inputs", f"{number}.png") for number in range(len(sources))]
    for source, path in zip(sources, inputs, strict=True):
        Image.open(source).save(path)
    detector = tfdet.load("run", settings={"precision": "float32"})
    for name in ("offline", "online")[: 1 + detector.is_video]:
        found = detect(detector, inputs, name == "online")
        assert all(map(len, found)), "an image with no detections would promise nothing"
        results.write_results(Path(f"{name}.json"), detector.classes, map(as_record, found, map(str, inputs)))


def pack(target):
    """Without the TensorBoard log and the report, which no release reads, and with nothing about this machine."""
    shutil.rmtree(Path("run", folder.TENSORBOARD))
    Path("run", folder.REPORT).unlink()
    with tarfile.open(target, "w:xz", preset=3) as archive:
        for path in sorted(filter(Path.is_file, Path().rglob("*"))):
            content, entry = path.read_bytes(), tarfile.TarInfo(path.as_posix())
            entry.size = len(content)
            archive.addfile(entry, io.BytesIO(content))


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--unreleased", action="store_true", help="replace this format's set, which was never released")
    if not parser.parse_args().unreleased and CURRENT.exists():
        parser.error(f"{CURRENT} exists")
    CURRENT.mkdir(parents=True, exist_ok=True)
    for name, make in (("image", make_image), ("video", make_video)):
        with tempfile.TemporaryDirectory() as scratch, contextlib.chdir(scratch):
            record(make())
            pack(target := CURRENT / f"{name}.tar.xz")
        print(f"{target}: {target.stat().st_size} bytes")


if __name__ == "__main__":
    main()
