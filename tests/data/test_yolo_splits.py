"""A YOLO YAML file alone decides the splits."""

import pytest

from tests.data.views import CAT, YOLO_CAT, boxes, kinds, splits
from tfdet.data import read


def project(folder, stated, **places):
    for stem, place in places.items():
        folder.image(f"{place}/{stem}.jpg")
        folder.file(f"{place.replace('images', 'labels')}/{stem}.txt", YOLO_CAT)
    return folder.file("data.yaml", f"names: [cat]\n{stated}")


@pytest.mark.parametrize(
    ("stated", "places", "problems"),
    [
        ("train: x/images\nval: y/images\ntest: z/images", ["x/images", "y/images"], ["empty-split"]),
        ("train: [images/a.jpg]\nval: [images/b.jpg]", ["images", "images"], []),
        ("train: images/day\nvalidation: images/night", ["images/day", "images/night"], []),
        ("train: images/val\nval: images/train", ["images/val", "images/train"], []),
        ("train: /content/x/train/images\nval: /content/x/val/images", ["train/images", "valid/images"], []),
        ("train: images/x\nval: images/val", ["images/x", "images/val", "images/train"], ["unlisted-images"]),
        ("path: v2\ntrain: train\nval: val", ["v2/train", "v2/val", "v1/train"], ["unlisted-images"]),
        ("path: D:\\sets\\v2\ntrain: train\nval: val", ["v2/train", "v2/val", "v1/val"], ["unlisted-images"]),
    ],
)
def test_only_what_it_names_is_in_a_split(folder, stated, places, problems):
    file = project(folder, stated, **dict(zip("abc", places, strict=False)))
    for dataset in (read([folder.path]), read([file])):
        assert (splits(dataset), kinds(dataset)) == ({"train": ["a.jpg"], "val": ["b.jpg"]}, problems)


def test_other_lists_and_yaml_files_are_named_as_unused(folder):
    project(folder, "train: x\nval: y", a="x", b="y")
    folder.file("val.txt", "x/a.jpg")
    other = folder.file("cross.yaml", "names: [cat]\ntrain: y\nval: x")
    dataset = read([folder.path])
    assert (splits(dataset), kinds(dataset)) == ({"train": ["a.jpg"], "val": ["b.jpg"]}, ["unused-split"] * 2)
    assert splits(read([other])) == {"train": ["b.jpg"], "val": ["a.jpg"]}


@pytest.mark.parametrize("run", ["runs/detect/predict", "yolov5/runs/val/exp2"])
def test_saved_predictions_are_not_labels(folder, run):
    project(folder, "", a="images", b=f"{run}/images")
    dataset = read([folder.path])
    assert (boxes(dataset), kinds(dataset)) == ({"a.jpg": (CAT,)}, ["unused-results"])
    assert list(boxes(read([folder.path / run]))) == ["b.jpg"]


def test_an_image_without_a_label_file_is_background_only_where_ultralytics_would_train_on_it(folder):
    project(folder, "train: x\ntest: y", a="x")
    for name in ("x/empty", "x/spoilt", "y/withheld", "z/stray"):
        folder.image(f"{name}.jpg")
    folder.file("x/spoilt.txt", "é".encode("cp1252"))
    dataset = read([folder.path])
    assert boxes(dataset) == {
        "a.jpg": (CAT,),
        "empty.jpg": (),
        "spoilt.jpg": None,
        "stray.jpg": None,
        "withheld.jpg": None,
    }
    assert "an empty stray.txt" in dataset.problems[-1].reason
