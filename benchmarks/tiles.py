"""Tiled detection: what it finds in a mosaic, how its time grows, and how it compares with SAHI.

    python -m benchmarks.tiles mosaic RUN      # RUN is the demo's
    python -m benchmarks.tiles growth RUN --data DATA
    python -m benchmarks.tiles sahi RUN [--data DATA]      # needs `pip install sahi`

DATA's `test` split is used. Without it, the picture is a mosaic of 6000x4000 from generated pictures like the demo's.
"""

import argparse
import itertools
import os
import subprocess
import sys
import tempfile
from dataclasses import replace
from pathlib import Path

import numpy as np
from PIL import Image

import tfdet
from benchmarks.speed.turns import ratio, table
from benchmarks.speed.worker import timed
from tfdet import data, metrics
from tfdet.core.images import open_upright
from tfdet.core.records import Box, Record
from tfdet.data.demo import write_images
from tfdet.metrics.matching import MIN_IOU, label_overlaps, match_image

MOSAIC, CELL = (6000, 4000), (300, 200)


def write_mosaic(folder):
    corners = list(itertools.product(*(range(0, length, step) for length, step in zip(MOSAIC, CELL, strict=True))))
    write_images(folder / "parts", count=len(corners), seed=1)
    picture, boxes = Image.new("RGB", MOSAIC, "grey"), []
    for corner, part in zip(corners, data.read([folder / "parts"]).records, strict=True):
        picture.paste(open_upright(part.path), corner)
        boxes += [replace(box, box=tuple(np.add(box.box, corner * 2).tolist())) for box in part.boxes]
    picture.save(folder / "mosaic.jpg", quality=92)
    return Record("mosaic", MOSAIC, tuple(boxes), folder / "mosaic.jpg")


def tiled(run):
    return tfdet.load(run, settings={"input.tile": "auto"})


def mosaic(run, records, folder):
    def row(name, detector, record=records[0]):
        seconds, (found,) = timed(detector.detect, record.path)
        matched = match_image(record, tuple(found))
        objects, false = len(record.boxes), matched.false_detections()
        again = int((label_overlaps(false, record.boxes).max(axis=1) >= MIN_IOU).sum()) if false else 0
        return [
            name,
            f"{objects - len(matched.missed_labels())} of {objects}",
            again,
            len(false) - again,
            f"{seconds:.0f}",
        ]

    rows = [[*row("The run, without tiles", tfdet.load(run)), ""], [*row("The run", detector := tiled(run)), ""]]
    command = [sys.executable, "-m", "tfdet", "serve", detector.export(folder / "export").parent]
    command += ["--host", "127.0.0.1", "--port", "0", "--rest-api-port", "0"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as server:
        try:
            served = row("Its export, served", tfdet.load(server.stdout.readline().split()[-1], timeout=600))
            status = Path(f"/proc/{server.pid}/status").read_text()
            rows.append([*served, f"{int(status.partition('VmHWM:')[2].split()[0]) * 1024 / 1e9:.1f}"])
        finally:
            server.terminate()
    table(["Model", "Found", "Duplicates", "Other false", "Seconds", "Server's peak GB"], rows)


def growth(run, records, folder):
    detector, pixels, rows = tiled(run), np.asarray(open_upright(records[0].path)), []
    detector.detect(pixels[:500, :500])
    for across, down in ((1, 1), (2, 2), (5, 2)):
        Image.fromarray(np.tile(pixels, (down, across, 1))).save(folder / "large.jpg", quality=92)
        seconds, (found,) = timed(detector.detect, folder / "large.jpg")
        megapixels = np.prod(found.size) / 1e6
        rows.append([f"{megapixels:.0f}", len(found), f"{seconds:.1f}", f"{seconds / megapixels:.2f}"])
    table(["Megapixels", "Objects", "Seconds", "Seconds for each megapixel"], rows)


def as_sahi_model(run, side):
    """The same network without tiles, on pixels, so that SAHI pays for no encoding."""
    from sahi.models.base import DetectionModel
    from sahi.prediction import ObjectPrediction

    inference = tfdet.load(run, settings={"input": {"tile": 0, "min_size": side, "max_size": side}})._backend

    class Model(DetectionModel):
        def perform_inference(self, image):
            self._original_predictions = {name: value.numpy() for name, value in inference._traced(image).items()}

        def _create_object_prediction_list_from_original_predictions(self, shift_amount_list, full_shape_list):
            found, place = self._original_predictions, {"shift_amount": np.ravel(shift_amount_list).tolist()}
            rows = zip(*(found[name].tolist() for name in ("boxes", "scores", "class_ids")), strict=True)
            self._object_prediction_list_per_image = [
                [
                    ObjectPrediction(box, class_id, inference.classes[class_id], score=score, **place)
                    for box, score, class_id in rows
                    if score >= self.confidence_threshold
                ]
            ]

    return Model


def sahi(run, records, _):
    from sahi.predict import get_sliced_prediction

    detector = tiled(run)
    settings = detector.model.settings
    model, tile = as_sahi_model(run, settings.input.min_size), settings.input.tile_side

    def theirs(floor):
        def detect(path):
            sliced = model(confidence_threshold=floor, load_at_init=False, device="cpu")
            found = get_sliced_prediction(os.fspath(path), sliced, tile, tile, verbose=0).object_prediction_list
            return [Box(one.category.name, tuple(one.bbox.to_xyxy()), one.score.value) for one in found]

        return detect

    # Below a confidence of 0.1, SAHI merges by plain NMS.
    contenders = {"tfdet": lambda path: detector.detect(path, 0)[0], "SAHI, as it comes": theirs(0.3)}
    contenders["SAHI, with tfdet's score floor"] = theirs(settings.detect.score_floor)
    with tempfile.NamedTemporaryFile(suffix=".png") as small:
        Image.new("RGB", (tile, tile)).save(small.name)
        for detect in contenders.values():
            detect(small.name)
    turns = [{name: timed(detect, record.path) for name, detect in contenders.items()} for record in records]
    rows = []
    for name in contenders:
        results = [replace(record, boxes=tuple(turn[name][1])) for record, turn in zip(records, turns, strict=True)]
        scores = metrics.score(records, results, detector.classes)
        seconds, ours = ([turn[each][0] for turn in turns] for each in (name, "tfdet"))
        rows.append(
            [name, f"{scores['AP']:.3f}", f"{scores['AP50']:.3f}", f"{np.mean(seconds):.1f}", ratio(seconds, ours)]
        )
    table(["Contender", "AP", "AP50", "Seconds a picture", "Times tfdet's"], rows)


def main():
    jobs = {job.__name__: job for job in (mosaic, growth, sahi)}
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("job", choices=jobs)
    parser.add_argument("run", type=Path)
    parser.add_argument("--data", type=Path)
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        records = data.read([arguments.data]).split("test") if arguments.data else [write_mosaic(Path(folder))]
        jobs[arguments.job](arguments.run, records, Path(folder))


if __name__ == "__main__":
    main()
