"""Inputs that are modelled on public bug reports, through `data check`. Each folder says what is right for it."""

import json
import shlex
from pathlib import Path

import numpy as np
import pytest

from tests.conftest import SHARED
from tfdet.core.images import open_upright
from tfdet.data import choose_splits, read
from tfdet.data.__main__ import main

HOME = SHARED / "awkward-inputs"
CASES = sorted(file.parent.name for file in HOME.glob("*/expected.json") if "tfdet data check" in file.read_text())


class Checked:
    def __init__(self, path, folder, *settings):
        self.path, self.folder = path, folder
        self.status = main(["check", str(path), "--json", str(folder / "labels.json"), *settings])
        written = json.loads((folder / "labels.json").read_bytes())
        self.records = {record["image"]: record for record in written["records"]}
        self.problems = written["problems"]

    def objects(self, name):
        (record,) = (record for image, record in self.records.items() if f"/{image}".endswith(f"/{name}"))
        return [box for box in record["boxes"] if not (box.get("crowd") or box.get("difficult"))]

    def said(self, file):
        """The kinds and reasons of the problems with one file."""
        return " ".join(f"{p['kind']}: {p['reason']}" for p in self.problems if Path(p["file"]).name == file)

    def frames(self, video=None):
        return [r["frame"] for r in self.records.values() if r["boxes"] and video in (None, r["video"])]


def boxes(found, wanted, expected):
    for name, objects in wanted.items():
        assert [box["label"] for box in found.objects(name)] == [box["label"] for box in objects]
        ours, theirs = ([box["box"] for box in side] for side in (found.objects(name), objects))
        np.testing.assert_allclose(ours, theirs, atol=expected.get("tolerance", 0) + 0.01)


def splits(found, wanted, expected):
    assert {name: [r.image for r in records] for name, records in read([found.path]).splits.items()} == wanted


def frames_with_box(found, wanted, expected):
    for video, frames in (wanted if isinstance(wanted, dict) else {None: wanted}).items():
        ours = found.frames(video)
        assert set(ours) ^ set(frames) <= ({frames[0] - 1, frames[-1] + 1} if "tolerance_frames" in expected else set())


def problem(found, wanted, expected):
    assert wanted.partition(",")[0] in {problem["kind"] for problem in found.problems}


def labelled(found, wanted, expected):
    assert list(found.records) == wanted


def ignored_region(found, wanted, expected):
    assert [box["box"] for r in found.records.values() for box in r["boxes"] if box.get("crowd")] == [wanted]


def unlabelled_frames(found, wanted, expected):
    assert not [r for r in found.records.values() if r["frame"] in wanted and r["boxes"] is not None]


def videos(found, wanted, expected):
    assert {video: len(found.frames(video)) for video in wanted} == wanted


def tracks(found, wanted, expected):
    assert {r["video"]: box["track"] for r in found.records.values() for box in r["boxes"]} == wanted


def stored_pixels(found, wanted, expected):
    turned = Checked(found.path, found.folder, "data.stored_pixels=true")
    assert {tuple(box["box"]) for r in turned.records.values() for box in r["boxes"] or ()} == {tuple(wanted)}


BY_KEY = {check.__name__: check for check in (boxes, splits, frames_with_box, problem, labelled, ignored_region)}
BY_KEY |= {check.__name__: check for check in (unlabelled_frames, videos, tracks)}
BY_KEY["box_with_data.stored_pixels=true"] = stored_pixels
# `crowd` is part of `boxes`, which compares only what is neither a crowd nor difficult.
NOT_CHECKS = {"why", "or", "tolerance", "tolerance_frames", "crowd"}


def holds_out_the_end(found):
    chosen = choose_splits(read([found.path]), None, None, seed=0, val_fraction=0.2)
    return [record.frame for record in chosen.val] == [16, 17, 18, 19]


def refused_or_read(found, name):
    return "bands" in found.said(name) or (name in found.records and bool(found.objects(name)))


# For the folders that say in prose what is right.
BY_CASE = {
    "12-bit-images": lambda found: all("narrow-range" in found.said(name) for name in found.records),
    "cvat-frames-as-images": holds_out_the_end,
    "dicom": lambda found: "DICOM" in found.said("a.dcm") and "Convert" in found.said("a.dcm"),
    "geotiff-bands": lambda found: (
        all(refused_or_read(found, name) for name in ("four_band_8.tif", "three_band_16.tif"))
        and "narrow-range" in found.said("rgb_11bit.tif")
        and found.objects("rgb_nir_8.tif")
        and "floating" in found.said("float.tif")
    ),
    "heic-photos": lambda found: found.objects("b.HEIC"),
    "multi-page-tiff": lambda found: "ignored-pages" in found.said("0.tif"),
    "transparent-png": lambda found: is_on_white(found.path / "a.png"),
    "yolo-background": lambda found: found.records["bg.jpg"]["boxes"] == [],
    "yolo-xywha": lambda found: "sixth column" in found.said("0.txt"),
}


def is_on_white(path):
    return open_upright(path).getextrema() == ((0, 255),) * 3


@pytest.mark.parametrize("case", CASES or ["none"])
@pytest.mark.usefixtures("shared")
def test_the_expected_result(tmp_path, case):
    stated = json.loads((HOME / case / "expected.json").read_bytes())
    found = Checked(HOME / shlex.split(stated["command"].rpartition("tfdet data check")[2])[0], tmp_path)
    assert found.status == (case == "dicom")
    if case in BY_CASE:
        assert found.records or case == "dicom"
        assert BY_CASE[case](found), found.problems
    else:
        for key in stated["expected"].keys() - NOT_CHECKS:
            BY_KEY[key](found, stated["expected"][key], stated["expected"])
