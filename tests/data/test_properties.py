"""What holds for every reader."""

import json
import re
import shutil
from contextlib import suppress

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from PIL import Image

from tests.data.writers import WRITERS
from tfdet import Error
from tfdet.core.records import Box, Record
from tfdet.data import read

SIZES = {"a b.jpg": (40, 30), "é.1.png": (17, 53)}
LABELS = st.sampled_from(["cat", "no", "007", 'a, "b"', "<細胞 & co>"])
SAMPLE = [Record(name, size, (Box("cat", (1, 2, 9, 8)), Box("dog", (3, 4, 15, 20)))) for name, size in SIZES.items()]


def records_of(name, size):
    x, y = (st.sets(st.integers(0, side), min_size=2, max_size=2).map(sorted) for side in size)
    box = st.builds(lambda label, x, y: Box(label, (x[0], y[0], x[1], y[1])), LABELS, x, y)
    # The first image always has an object, so that there is something to read.
    boxes = st.lists(box, min_size=name == "a b.jpg", max_size=3, unique=True)
    return boxes.map(lambda boxes: Record(name, size, tuple(boxes)))


def with_images(factory):
    folder = factory.mktemp("set")
    (folder / "images").mkdir()
    for name, size in SIZES.items():
        Image.new("RGB", size).save(folder / "images" / name)
    return folder


@pytest.mark.parametrize("format", WRITERS)
@settings(max_examples=10)
@given(st.tuples(*(records_of(*item) for item in SIZES.items())))
def test_what_is_written_is_read_back(tmp_path_factory, format, records):
    folder = with_images(tmp_path_factory)
    WRITERS[format](folder, records)
    assert read([folder]).records == records


@pytest.mark.parametrize("format", WRITERS)
def test_an_archive_reads_as_its_folder_and_relabelling_shows_at_once(tmp_path_factory, tmp_path, format):
    fewer = [Record(record.image, record.size, record.boxes[1:]) for record in SAMPLE]
    for records, kind in ((SAMPLE, "zip"), (fewer, "zip"), (SAMPLE, "gztar")):
        folder = with_images(tmp_path_factory)
        WRITERS[format](folder, records)
        assert list(read([shutil.make_archive(tmp_path / "set", kind, folder)]).records) == records


@pytest.mark.parametrize(
    ("format", "file"),
    [
        ("coco", "labels.json"),
        ("yolo", "data.yaml"),
        ("table", "labels.csv"),
        ("cvat", "annotations.xml"),
        ("label_studio", "export.json"),
        ("createml", "labels.json"),
        ("ndjson", "labels.ndjson"),
        ("tfrecord", "labels.record"),
    ],
)
def test_a_label_file_finds_its_images(tmp_path_factory, format, file):
    folder = with_images(tmp_path_factory)
    WRITERS[format](folder, SAMPLE)
    dataset = read([folder / file])
    assert (list(dataset.records), dataset.problems) == (SAMPLE, ())
    assert all(record.path.exists() for record in dataset.records)


def mot(folder, _):
    (folder / "gt.txt").write_text("1,1,2,3,8,6,1,1,0.5\n2,1,4,5,12,16,0,7,1\n")


def cvat_video(folder, _):
    box = '<box frame="{}" outside="{}" xtl="1" ytl="2" xbr="9" ybr="8" rotation="5"/>'
    meta = "<meta><start_frame>0</start_frame><stop_frame>1</stop_frame><frame_filter>step=1</frame_filter></meta>"
    track = f'<track id="0" label="cat">{box.format(0, 0)}{box.format(1, 1)}</track>'
    (folder / "annotations.xml").write_text(f"<annotations>{meta}{track}</annotations>")


def studio_video(folder, _):
    key = {"frame": 1, "time": 0.04, "enabled": True, "x": 10, "y": 10, "width": 50, "height": 50, "rotation": 5}
    result = {"value": {"labels": ["cat"], "framesCount": 2, "sequence": [key, key | {"frame": 2}]}}
    (folder / "export.json").write_text(json.dumps([{"data": {"video": "set"}, "annotations": [{"result": [result]}]}]))
    shutil.copytree(folder / "images", folder / "set")


def kitti(folder, _):
    (folder / "a b.txt").write_text("Car 0 0 0 1 2 9 8 0 0 0 0 0 0 0\nDontCare 0 0 0 3 4 9 8 0 0 0 0 0 0 0\n")
    (folder / "é.1.txt").write_text("1,2,8,6,1,4,0,0\n3,4,8,6,0,0,0,0\n")


def wider(folder, _):
    (folder / "faces.txt").write_text("a b.jpg\n2\n1 2 8 16 0 0 0 0 0 0\n3 4 9 8 0 0 0 1 0 0\n")


ODD = ["", "0", "-1", "1e999", "nan", "1e17", "99999999999", "0.5", "null", "true", "[]", "{}", "[[1]]", '""', '"../x"']


@pytest.mark.parametrize("write", [*WRITERS.values(), mot, cvat_video, studio_video, kitti, wider])
@settings(max_examples=25)
@given(st.lists(st.tuples(st.integers(0, 999), st.sampled_from(ODD)), min_size=1, max_size=2))
def test_a_spoilt_file_gives_sound_records_or_a_message(tmp_path_factory, write, changes):
    folder = with_images(tmp_path_factory)
    write(folder, SAMPLE)
    files = sorted(path for path in folder.rglob("*.*") if path.name not in SIZES)
    for place, odd in changes:
        file = files[place % len(files)]
        value = r'"[^"]*"|\[[^][{}]*\]|[\w.]+' if file.suffix.endswith("json") else r"[\w.]+"
        pieces = re.split(f"({value})", file.read_text("latin-1"))
        pieces[2 * (place % (len(pieces) // 2)) + 1] = odd
        file.write_text("".join(pieces), "latin-1")
    records = ()
    with suppress(Error):
        records = read([folder]).records
    assert len({record.image for record in records}) == len(records)
    for record in records:
        assert record.path is None or record.path.resolve().is_relative_to(folder)
        for x0, y0, x1, y1 in (box.box for box in record.boxes or ()):
            assert 0 <= x0 < x1 <= (record.size[0] or 1e19)
            assert 0 <= y0 < y1 <= (record.size[1] or 1e19)
