"""`tfdet data convert`: what it writes reads back the same, and what a format cannot hold is said."""

import json
from dataclasses import replace

import numpy as np
import pytest
import yaml
from hypothesis import example, given, settings
from hypothesis import strategies as st
from PIL import ExifTags, Image
from pycocotools.coco import COCO

from tests.data import views
from tests.videos import number_of, write_video
from tfdet.core.records import Box, Record
from tfdet.core.results import write_results
from tfdet.core.video import open_record
from tfdet.data import read
from tfdet.data.__main__ import main
from tfdet.data.dataset import Dataset
from tfdet.data.writers import FORMATS, convert, pictures
from tfdet.predict.rows import FORMATS as ROWS

SIZE = (40, 30)
NAMES = ["cat", "no", "007", "null", 'a, "b"', "<細胞 & co>", "=1+1", "'=1", "- x: {y}", "#1", "a\u200cb"]
every_format = pytest.mark.parametrize("format", FORMATS)


def dataset_of(folder, boxes, **splits):
    """`boxes` are by image name."""
    records = {}
    for index, (name, own) in enumerate(boxes.items()):
        Image.new("RGB", SIZE, (9 * index, 0, 0)).save(path := folder / f"{index}.png")
        records[name] = Record(name, SIZE, None if own is None else tuple(own), path)
    classes = tuple(sorted({box.label for own in boxes.values() for box in own or ()}))
    return Dataset(classes, tuple(records.values()), {k: tuple(map(records.get, v)) for k, v in splits.items()}, ())


def converted(dataset, format, folder):
    convert(dataset, format, folder / "out")
    return read([folder / "out"])


def rounded(boxes):
    return boxes and [(box.label, [round(at, 6) for at in box.box], box.difficult, box.crowd) for box in boxes]


def labels(dataset):
    return {record.image: rounded(record.boxes) for record in dataset.records}


def span(side):
    return st.tuples(st.integers(0, 4 * side - 8), st.integers(8, 4 * side)).filter(lambda it: it[1] - it[0] > 4)


BOXES = st.builds(
    lambda name, x, y: Box(name, (x[0] / 4, y[0] / 4, x[1] / 4, y[1] / 4)), st.sampled_from(NAMES), *map(span, SIZE)
)


@every_format
@settings(max_examples=8)
@given(st.lists(BOXES, min_size=1, max_size=4, unique=True), st.lists(BOXES, max_size=2, unique=True))
@example([Box(name, (0, 0, *SIZE)) for name in NAMES], [])
def test_boxes_names_splits_and_backgrounds_read_back(tmp_path_factory, format, first, second):
    folder = tmp_path_factory.mktemp("set")
    boxes = {"a b+é%20.png": first, "b&c.1.png": second, "empty.png": [], "later.png": None, "loose.png": first[:1]}
    dataset = dataset_of(folder, boxes, train=["a b+é%20.png", "b&c.1.png"], val=["empty.png"])
    back = converted(dataset, format, folder)
    assert (labels(back), views.splits(back)) == (labels(dataset), views.splits(dataset))
    assert back.classes == dataset.classes and set(views.kinds(back)) <= {
        "unlabelled",
        "unlisted-images",
        "alike-classes",
    }
    assert [it.path.read_bytes() for it in back.records] == [it.path.read_bytes() for it in dataset.records]


@every_format
def test_pictures_whose_names_would_clash_or_escape_keep_their_labels(tmp_path, format):
    names = ["a/1.png", "a_1.png", "A_1.PNG", "a_1-2.png", "../up.png", "classes.png", "train.png", ".x\n\udce9 .png"]
    names.append("é" * 200 + ".png")
    boxes = {name: [Box("cat", (index, 0, 20, 20))] for index, name in enumerate(names)}
    back = converted(dataset_of(tmp_path, boxes, train=names), format, tmp_path)
    found = {(Image.open(it.path).getpixel((0, 0))[0] // 9, it.boxes[0].box[0]) for it in back.split("train")}
    assert found == {(index, index) for index in range(len(names))}
    assert len(list(tmp_path.iterdir())) == len(names) + 1


@pytest.mark.parametrize(
    ("format", "flags", "said"),
    [
        ("coco", [(False, False), (True, False), (False, True)], ""),
        ("voc", [(False, False), (True, False), (True, False)], "1 are marked difficult"),
        ("yolo", [(False, False)] * 2, "1 are left out"),
        ("label-studio", [(False, False)] * 2, "1 are written as ordinary"),
    ],
)
def test_what_becomes_of_difficult_objects_and_crowds_is_said(tmp_path, capsys, format, flags, said):
    boxes = [views.CAT, Box("cat", (0, 0, 9, 9), difficult=True), Box("cat", (0, 0, 40, 30), crowd=True)]
    (record,) = converted(dataset_of(tmp_path, {"a.png": boxes}), format, tmp_path).records
    assert [(box.difficult, box.crowd) for box in record.boxes] == flags
    assert said in (messages := capsys.readouterr().err) and ("Nothing marks" in messages) == bool(said)


@every_format
def test_overlapping_and_unusual_splits(tmp_path, capsys, format):
    splits = {"fold1": ["a.png"], "train": ["a.png"], "trainval": ["a.png", "b.png"], "valid": ["b.png"]}
    dataset = dataset_of(tmp_path, {"a.png": [views.CAT], "b.png": [views.CAT]}, **splits)
    back = views.splits(converted(dataset, format, tmp_path))
    if format == "yolo":
        assert back == {"train": ["a.png"], "val": ["b.png"]}
        assert "valid becomes val, fold1 is not listed, trainval is not listed" in capsys.readouterr().err
    else:
        assert back == splits and not list(tmp_path.glob("out/**/*_trainval.json"))


@every_format
def test_results_and_a_turned_photo(tmp_path, capsys, format):
    (photos := tmp_path / "photos").mkdir()
    exif = Image.Exif()
    exif[ExifTags.Base.Orientation] = 6
    Image.new("RGB", SIZE[::-1]).save(photos / "a.jpg", exif=exif)
    write_results(tmp_path / "found.json", ["cat"], [Record("a.jpg", SIZE, (replace(views.CAT, score=0.9),))])
    words = ["convert", tmp_path / "found.json", photos, "--format", format, "--out", tmp_path / "new/out"]
    assert main(list(map(str, words))) == 0
    assert labels(read([tmp_path / "new/out"])) == {"a.jpg": rounded([views.CAT])}
    assert "model-labelled" in capsys.readouterr().err
    words[-1] = tmp_path / "none/../new/out"
    assert main(list(map(str, words))) == 1 and "new or empty folder" in capsys.readouterr().err


@every_format
def test_frames_of_a_video_file_become_pictures_and_coco_keeps_the_tracks(tmp_path, format):
    (tmp_path / "in").mkdir()
    video = write_video(tmp_path / "in/walk.mp4", 6)
    size = open_record(Record("", (0, 0), None, video, frame=0)).size
    boxes = {frame: (Box("cat", (frame, 0, 20, 20), track=7),) for frame in (1, 2, 4)}
    records = [Record(f"walk.mp4/{at:06d}", size, own, video="walk.mp4", frame=at) for at, own in boxes.items()]
    write_results(tmp_path / "labels.json", ["cat"], records)
    back = converted(read([tmp_path / "labels.json", tmp_path / "in"]), format, tmp_path).records
    assert [(number_of(np.asarray(open_record(it))), it.boxes[0].box[0]) for it in back] == [(1, 1), (2, 2), (4, 4)]
    assert {(it.boxes[0].track, bool(it.video)) for it in back} == {(7, True) if format == "coco" else (None, False)}


def test_other_libraries_read_the_files(tmp_path):
    dataset = dataset_of(tmp_path, {"a.png": [replace(views.CAT, label="no")]}, val=["a.png"])
    for format in ("coco", "yolo", "label-studio"):
        convert(dataset, format, tmp_path / format)
    coco = COCO(tmp_path / "coco/annotations/instances_val.json")
    (annotation,) = coco.anns.values()
    assert (annotation["bbox"], coco.cats[annotation["category_id"]]["name"]) == ([10, 6, 20, 18], "no")
    assert (tmp_path / "coco/images" / coco.imgs[annotation["image_id"]]["file_name"]).is_file()
    assert yaml.safe_load((tmp_path / "yolo/data.yaml").read_text()) == {"val": "val.txt", "names": {0: "no"}}
    assert np.loadtxt(tmp_path / "yolo/labels/a.txt").tolist() == list(map(float, views.YOLO_CAT.split()))
    (task,) = json.loads((tmp_path / "label-studio/tasks_val.json").read_text())
    assert task["annotations"][0]["result"][0]["value"].items() >= {"x": 25, "y": 20, "width": 50, "height": 60}.items()


def test_a_failure_leaves_nothing_and_an_empty_folder_is_filled_in_place(tmp_path, monkeypatch):
    dataset = dataset_of(tmp_path, {"a.png": [views.CAT]})
    (tmp_path / "out").mkdir()
    before = (tmp_path / "out").stat().st_ino
    with monkeypatch.context() as patch, pytest.raises(ZeroDivisionError):
        patch.setattr(pictures.shutil, "copyfile", lambda *_: 1 / 0)
        convert(dataset, "voc", tmp_path / "out")
    assert sorted(path.name for path in tmp_path.rglob("*")) == ["0.png", "out"]
    assert len(converted(dataset, "voc", tmp_path).records) == 1 and (tmp_path / "out").stat().st_ino == before


def test_predicts_csv_has_no_formula_and_reads_back_as_it_was_named(tmp_path):
    Image.new("RGB", SIZE).save(tmp_path / "=a.png")
    with ROWS["csv"].writing(tmp_path / "found.csv") as write:
        write(Record("=a.png", SIZE, tuple(Box(name, views.CAT.box, 0.9) for name in NAMES)))
    assert not any(f"{start}=" in (tmp_path / "found.csv").read_text() for start in ',"\n')
    assert labels(read([tmp_path])) == {"=a.png": rounded([replace(views.CAT, label=name) for name in NAMES])}


@every_format
def test_real_labels_read_back(shared, tmp_path, format):
    dataset = read([shared / "data/raccoon"])
    assert labels(converted(dataset, format, tmp_path)) == labels(dataset)
