"""What real tools write besides the plainest form of each format. Every image is 40x30."""

import gzip
import json

import pytest

from tests.data.test_other_formats import cat_example, picture
from tests.data.test_tables import table
from tests.data.views import CAT, boxes, kinds, splits
from tests.data.writers import example
from tfdet import Error
from tfdet.data import read
from tfdet.data.__main__ import main

CORNERS = "image,label,left,top,right,bottom"
PLACE = {"x": 5, "y": 5, "width": 8, "height": 8}
VIA = "filename,file_size,file_attributes,region_count,region_id,region_shape_attributes,region_attributes"


def via_row(attributes, image="a.jpg", **shape):
    shape = shape or {"name": "rect", "x": 10, "y": 6, "width": 20, "height": 18}
    return f'{image},9,"{{}}",1,0,' + ",".join(
        '"' + json.dumps(c).replace('"', '""') + '"' for c in (shape, attributes)
    )


@pytest.mark.parametrize(
    ("header", "row"),
    [
        (VIA, via_row({"animal": "cat"})),
        (VIA, via_row({"quality": "good", "Type": {"cat": True, "dog": False}})),
        ("Width;Height;Roi.X1;Roi.Y1;Roi.X2;Roi.Y2;ClassId;Path", "40;30;10;6;30;24;cat;a.jpg"),
        (CORNERS, "a.jpg,cat," + "0.25,0.2,0.75,0.8".translate({c: c + 0xFEE0 for c in b".0123456789"})),
    ],
)
def test_more_layouts(folder, header, row):
    dataset = table(folder, header, row)
    assert (boxes(dataset), kinds(dataset)) == ({"a.jpg": (CAT,)}, [])


def test_the_picture_settles_what_a_bbox_holds(folder):
    dataset = table(folder, "image,label,bbox", 'a.jpg,cat,"(20, 6, 38, 24)"')
    assert (dataset.records[0].boxes[0].box, kinds(dataset)) == ((20, 6, 38, 24), [])


def test_via_regions_that_are_in_doubt_are_reported(folder):
    doubtful = via_row({"a": "cat", "b": "dog"}), via_row({"a": "cat"}, name="point", cx=1, cy=1)
    dataset = table(folder, VIA, via_row({"a": "cat"}), *doubtful)
    assert (boxes(dataset), kinds(dataset)) == ({"a.jpg": (CAT,)}, ["bad-object"] * 2)


@pytest.mark.parametrize("blank", ["NA", "nan", "#N/A"])
def test_a_row_of_absent_values_is_an_empty_image(folder, blank):
    folder.image("b.jpg")
    assert boxes(table(folder, CORNERS, "a.jpg,cat,10,6,30,24", "b.jpg" + f",{blank}" * 5))["b.jpg"] == ()


@pytest.mark.parametrize(("image", "stated"), [("my cat.jpg", "my%20cat.jpg"), ("000012.jpg", "12")])
def test_names_as_vott_and_spreadsheets_change_them(folder, image, stated):
    folder.image(image)
    assert boxes(read([folder.file("x.csv", f"{CORNERS}\n{stated},cat,10,6,30,24")])) == {image: (CAT,)}


def test_automl_validate_is_the_validation_split(folder):
    assert splits(table(folder, "VALIDATE,gs://b/a.jpg,cat,0.25,0.2,,,0.75,0.8,,")) == {"validation": ["a.jpg"]}


def test_a_class_number_that_became_a_float_is_reported(folder):
    assert kinds(table(folder, CORNERS, "a.jpg,1,10,6,30,24", "a.jpg,1.0,1,1,9,9")) == ["alike-classes"]


@pytest.mark.parametrize("name", ["train.tfrecord", "train.record-00000-of-00001.gz"])
def test_gzipped_tfrecords(folder, name):
    packed = gzip.compress(cat_example(picture(folder, "a.jpg"), image__object__class__label=[1]))
    folder.file("label_map.pbtxt", "item < id: 1 name: 'cat' >")
    assert boxes(read([folder.file(name, packed)])) == {"a.jpg": (CAT,)}
    with pytest.raises(Error, match="cut short"):
        read([folder.file(name, packed[:-20])])
    with pytest.raises(Error, match="unpacks to more than"):
        read([folder.file(name, gzip.compress((10**9).to_bytes(12, "little")))])


def test_a_shard_may_hold_only_backgrounds(folder):
    folder.file("a.record-00000-of-00003", cat_example(picture(folder, "a.jpg"), image__object__class__text=[b"cat"]))
    folder.file("a.record-00001-of-00003", example(image__encoded=[picture(folder, "b.jpg")], image__filename=[b"b"]))
    folder.file("a.record-00002-of-00003", b"")
    dataset = read([folder.path])
    assert (boxes(dataset), kinds(dataset)) == ({"a.jpg": (CAT,), "b.jpg": ()}, [])


def test_coco_vid_without_frame_numbers_goes_by_names(folder):
    folder.image("v/9.jpg")
    folder.image("v/10.jpg")
    images = [{"id": n, "file_name": f"v/{n}.jpg", "video_id": 1} for n in (10, 9)]
    cat = {"image_id": 9, "category_id": 1, "bbox": [10, 6, 20, 18]}
    folder.file(
        "x.json", json.dumps({"images": images, "annotations": [cat], "categories": [{"id": 1, "name": "cat"}]})
    )
    assert [(record.frame, record.boxes) for record in read([folder.path]).records] == [(0, (CAT,)), (1, ())]


def test_labelme_scores_are_reported(folder):
    folder.image("a.jpg")
    shape = {"label": "cat", "points": [[10, 6], [30, 24]], "shape_type": "rectangle", "score": 0.3}
    assert kinds(read([folder.file("a.json", json.dumps({"imagePath": "a.jpg", "shapes": [shape]}))])) == [
        "unused-column"
    ]


def test_missing_face_landmarks_are_no_polygon(folder):
    folder.image("a.jpg")
    folder.file("a.txt", "0 0.5 0.5 0.5 0.6" + " -1" * 10)
    folder.file("data.yaml", "names: [cat]")
    assert boxes(read([folder.path])) == {"a.jpg": (CAT,)}
    folder.file("data.yaml", 'names: [cat]\ntrain: "C:\\Users"')
    with pytest.raises(Error, match=r"line 2: .* without double quotes"):
        read([folder.path])


def test_check_passes_backgrounds_but_not_lost_boxes(folder):
    folder.image("a.jpg")
    folder.xml("a.xml")
    assert main(["check", str(folder.path)]) == 0
    folder.pair("b", ("cat", 100, 100, 120, 120))
    assert main(["check", str(folder.path)]) == 1


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("annotations/a.txt", "1,1,9,9,1,4,0,0"),
        ("images/a.json", '{"imagePath": "a.jpg", "shapes": [{"label": "dog", "points": [[1, 1], [9, 9]]}]}'),
        ("x.json", json.dumps([{"image": "a.jpg", "annotations": [{"label": "dog", "coordinates": PLACE}]}])),
    ],
)
def test_yolo_labels_come_before_those_that_they_were_converted_from(folder, name, content):
    folder.image("images/a.jpg")
    folder.file("labels/a.txt", "0 0.5 0.5 0.5 0.6")
    folder.file("data.yaml", "names: [cat]")
    folder.file(name, content)
    dataset = read([folder.path])
    assert (boxes(dataset), kinds(dataset)) == ({"a.jpg": (CAT,)}, ["second-annotation"])
