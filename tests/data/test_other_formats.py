"""Labelme, TFRecords, KITTI, VisDrone, WIDER FACE, NDJSON, and outlines in COCO and VOC. Every image is 40x30."""

import base64
import json
from dataclasses import replace

import numpy as np
import pytest
from pycocotools import mask

from tests.data.views import CAT, boxes, kinds, splits
from tests.data.writers import example
from tfdet import Error
from tfdet.core.records import Box
from tfdet.data import read

TRIANGLE = [10, 6, 30, 15, 20, 24]


def coco(folder, *annotations, images=1):
    folder.image("a.jpg")
    content = {
        "images": [{"id": id, "file_name": "a.jpg"} for id in range(images)],
        "categories": [{"id": 1, "name": "cat"}],
        "annotations": [{"image_id": 0, "category_id": 1} | annotation for annotation in annotations],
    }
    return read([folder.json("x.json", content)])


def cats_mask():
    pixels = np.zeros((30, 40), np.uint8, order="F")
    pixels[6:24, 10:30] = 1
    return {"size": [30, 40], "counts": mask.encode(pixels)["counts"].decode()}


@pytest.mark.parametrize(
    "outline",
    [
        [TRIANGLE],
        [[10, 6, 11, 9, 12, 7], [30, 24, 29, 20, 28, 21]],
        cats_mask(),
        {"size": [30, 40], "counts": [306, *[18, 12] * 19, 18, 306]},
    ],
)
def test_coco_outlines_become_boxes_where_a_file_has_none(folder, outline):
    dataset = coco(folder, {"bbox": [], "segmentation": outline})
    assert (boxes(dataset), kinds(dataset)) == ({"a.jpg": (CAT,)}, ["enclosed-shape"])
    assert kinds(coco(folder, {"segmentation": outline}, {"bbox": [1, 1, 5, 5]})) == ["not-a-box"]


@pytest.mark.parametrize(
    "outline", [[[1, 2, 3]], {"size": [0, 0], "counts": "0"}, {"size": [30, 40], "counts": "é"}, {"counts": [1]}, "x"]
)
def test_damaged_outlines_are_skipped(folder, outline):
    assert "bad-object" in kinds(coco(folder, {"segmentation": outline}, {"segmentation": [TRIANGLE]}))


def test_coco_masks_are_crowds_unless_a_tool_marks_them_all(folder):
    crowd = {"bbox": [10, 6, 20, 18], "iscrowd": 1, "segmentation": cats_mask()}
    single = {"bbox": [1, 1, 5, 5]}
    assert coco(folder, crowd, single).records[0].boxes[0].crowd
    for dataset in (coco(folder, crowd), coco(folder, crowd | {"attributes": {"occluded": False}}, single)):
        assert (dataset.records[0].boxes[0], kinds(dataset)) == (CAT, ["mask-not-crowd"])
    assert kinds(coco(folder, single | {"iscrowd": 1}, {"bbox": [2, 2, 5, 5], "iscrowd": 1})) == ["only-crowds"]


@pytest.mark.parametrize(
    ("annotations", "problems"),
    [
        ([{"bbox": [10, 6, 20, 18]}, {"bbox": [11, 7, 19, 17], "image_id": 1}], ["second-annotation"]),
        ([{"bbox": [10, 6, 20, 18], "image_id": 1}], []),
        ([{"bbox": [0.25, 0.2, 0.5, 0.6], "area": 0.3}], ["fractional-box"]),
        ([{"bbox": [10, 6, 30, 24], "bbox_mode": 0}], []),
        ([{"bbox": [10, 6, 20, 18], "score": 0.4}], ["unused-column"]),
    ],
)
def test_coco_keys_that_change_the_meaning(folder, annotations, problems):
    dataset = coco(folder, *annotations, images=2)
    assert (boxes(dataset), kinds(dataset)) == ({"a.jpg": (CAT,)}, problems)


@pytest.mark.parametrize("point", ["<x{n}>{}</x{n}><y{n}>{}</y{n}>", "<pt><x>{}</x><y>{}</y></pt>"])
def test_voc_polygons_become_boxes_where_a_file_has_none(folder, point):
    points = "".join(point.format(*TRIANGLE[2 * n : 2 * n + 2], n=n + 1) for n in range(3))
    folder.image("a.jpg")
    folder.file("a.xml", f"<annotation><object><name>cat</name><polygon>{points}</polygon></object></annotation>")
    assert boxes(read([folder.path])) == {"a.jpg": (CAT,)}


def test_cvats_voc_files_lose_no_pixel(folder):
    file = folder.pair("a", ("cat", 10.0, 6.0, 30.0, 24.0))
    source = "<source><database>Unknown</database><annotation>Unknown</annotation><image>Unknown</image></source>"
    file.write_text(file.read_text().replace("<size>", source + "<size>"))
    assert boxes(read([folder.path])) == {"a.jpg": (CAT,)}


def test_labelme_shapes(folder):
    shapes = [
        {"label": "cat", "points": [[10, 6], [12, 9], [11, 9]], "group_id": 1},
        {"label": "ball", "points": [[20, 15], [23, 19]], "shape_type": "circle", "flags": {"difficult": True}},
        {"label": "cat", "points": [[30, 24], [29, 20], [28, 24]], "group_id": 1, "shape_type": "polygon"},
        {"label": "nose", "points": [[5, 5]], "shape_type": "point"},
    ]
    folder.image("train_1.jpg")
    folder.json("train_1.json", {"shapes": shapes, "imagePath": "..\\photos\\train_1.jpg"})
    dataset = read([folder.path])
    assert boxes(dataset) == {"train_1.jpg": (CAT, Box("ball", (15, 10, 25, 20), difficult=True))}
    assert (splits(dataset), kinds(dataset)) == ({}, ["enclosed-shape", "not-a-box"])


def picture(folder, name):
    folder.image(f"../{name}")
    return (folder.path.parent / name).read_bytes()


def test_labelme_files_may_hold_their_images(folder):
    content = picture(folder, "a.jpg")
    shape = {"label": "cat", "points": [[10, 6], [30, 24]], "shape_type": "rectangle"}
    folder.json("a.json", {"shapes": [shape], "imagePath": "a.jpg", "imageData": base64.b64encode(content).decode()})
    (record,) = read([folder.path]).records
    assert (record.image, record.boxes, record.path.read_bytes()) == ("a.jpg", (CAT,), content)


def cat_example(content, name=b"a.jpg", **more):
    corners = zip(("xmin", "ymin", "xmax", "ymax"), (0.25, 0.2, 0.75, 0.8), strict=True)
    place = {f"image__object__bbox__{key}": [value] for key, value in corners}
    return example(image__encoded=[content], image__filename=[name], **place, **more)


def test_tfrecords_hold_images_classes_and_splits(folder):
    first, second, third = (picture(folder, f"{stem}.jpg") for stem in "abc")
    label_map = 'item { name: "/m/01" id: 300 display_name: "caf\\303\\251" keypoints { id: 0 } } # item { id: 2 }'
    folder.file("label_map.pbtxt", label_map)
    by_id = cat_example(first, image__object__class__label=[300], image__object__difficult=[1])
    folder.file("pets_train.record-00000-of-00001", by_id + cat_example(second, image__object__class__text=[b"/m/01"]))
    folder.file("valid/pets.tfrecord", cat_example(third, b"", image__object__class__label=[2]))
    dataset = read([folder.path])
    assert {r.path.read_bytes(): r.boxes for r in dataset.records} == {
        first: (replace(CAT, label="café", difficult=True),),
        second: (replace(CAT, label="café"),),
        third: None,
    }
    assert splits(dataset) == splits(read([folder.path]))
    assert {name: len(images) for name, images in splits(dataset).items()} == {"train": 2, "valid": 1}
    assert all(problem.file.startswith(str(folder.path)) for problem in dataset.problems)


def test_tfrecords_give_their_splits_to_the_files_that_they_were_made_from(folder):
    for stem, split in {"a": "train", "b": "test"}.items():
        content = folder.pair(stem, ("cat", 11, 7, 30, 24)).with_suffix(".jpg").read_bytes()
        folder.file(
            f"{split}.record", cat_example(content, f"{stem}.jpg".encode(), image__object__class__text=[b"cat"])
        )
    dataset = read([folder.path])
    assert (splits(dataset), kinds(dataset)) == ({"test": ["b.jpg"], "train": ["a.jpg"]}, [])


def test_a_tfrecord_that_is_cut_short_or_for_another_task_is_refused(folder):
    whole = cat_example(b"picture")
    for content, message in [
        *((whole[:length], "cut short") for length in (5, 12, 40, -1)),
        (example(pixels=[b"picture"]), "not for the Object Detection API"),
        (example(image__encoded=[b"picture"]), "None of its examples"),
    ]:
        with pytest.raises(Error, match=message):
            read([folder.file("a.record", content)])


def test_kitti_as_it_is_published(folder):
    rest = "1.6 1.6 3.6 -0.6 1.7 46.7 -1.5"
    rows = [f"cat 0.00 0 -1.58 10 6 30 24 {rest}", f"DontCare -1 -1 -10 1 1 5 5 {rest}"]
    for number, split in enumerate(("train", "val")):
        for place in ("training/image_2", "training/image_3", "testing/image_2"):
            folder.image(f"{place}/{number:06d}.jpg")
        folder.file(
            f"training/label_2/{number:06d}.txt", "\n".join(rows).replace("cat", "big dog" if number else "cat")
        )
        folder.file(f"training/calib/{number:06d}.txt", "P0: 1 0 0 0 0 1 0 0 0 0 1 0")
        folder.file(f"ImageSets/{split}.txt", f"{number:06d}")
    folder.file("ImageSets/test.txt", "000000")
    dataset = read([folder.path])
    (trained,), (held,) = dataset.split("train"), dataset.split("val")
    assert trained.boxes == (CAT, *(Box(label, (1, 1, 5, 5), crowd=True) for label in ("big dog", "cat")))
    assert (trained.path.parent.name, dataset.classes) == ("image_2", ("big dog", "cat"))
    assert (held in dataset.split("training"), set(kinds(dataset))) == (False, {"unlabelled"})


def test_visdrone(folder):
    for split in ("train", "val"):
        folder.image(f"VisDrone2019-DET-{split}/images/{split}.jpg")
        folder.file(f"VisDrone2019-DET-{split}/annotations/{split}.txt", "1,1,4,4,0,0.0,0,0\n10.0,6,20,18,1,4,0,1,\n")
    dataset = read([folder.path])
    assert dataset.records[0].boxes == (replace(CAT, label="car"), Box("car", (1, 1, 5, 5), crowd=True))
    assert (splits(dataset), kinds(dataset)) == ({"train": ["train.jpg"], "val": ["val.jpg"]}, [])


def test_wider_face(folder):
    for stem in "abc":
        folder.image(f"WIDER_val/images/0--A/{stem}.jpg")
    faces = ["10 6 20 18 2 0 0 0 1 0", "1 1 20 18 0 0 0 1 0 0", "1 1 9 10 0 0 0 0 0 0"]
    lines = ["0--A/a.jpg", "3", *faces, "0--A/b.jpg", "0", "0 " * 10, "0--A/c.jpg", "2", faces[0]]
    folder.file("wider_face_split/wider_face_val_bbx_gt.txt", "\n".join(lines))
    dataset = read([folder.path])
    ignored = (Box("face", box, difficult=True) for box in ((1, 1, 21, 19), (1, 1, 10, 11)))
    assert boxes(dataset) == {"a.jpg": (replace(CAT, label="face"), *ignored), "b.jpg": (), "c.jpg": None}
    assert (list(dataset.splits), kinds(dataset)) == (["val"], ["bad-object", "unlabelled"])


def test_ndjson_splits_and_shapes(folder):
    shapes = {
        "train": {"pose": [[0, 0.5, 0.5, 0.5, 0.6, 0.1, 0.1, 0.9, 0.9]]},
        "val": {"segments": [[0, 0.25, 0.2, 0.75, 0.5, 0.5, 0.8]]},
    }
    lines = [{"type": "dataset", "class_names": {"0": "cat"}}]
    for split, annotations in shapes.items():
        folder.image(f"images/{split}/a.jpg")
        lines.append({"type": "image", "file": "a.jpg", "split": split, "annotations": annotations})
    dataset = read([folder.file("test.ndjson", "\n".join([*map(json.dumps, lines), '{"file": "cut']))])
    assert boxes(dataset) == {"train/a.jpg": (CAT,), "val/a.jpg": (CAT,)}
    assert (splits(dataset), kinds(dataset)) == ({s: [f"{s}/a.jpg"] for s in shapes}, ["bad-object", "enclosed-shape"])
