"""The particulars of COCO, YOLO, CSV, CVAT and Label Studio. Every image is 40x30."""

import pytest

from tests.data.views import CAT, YOLO_CAT, boxes, kinds, splits
from tfdet import Error
from tfdet.core.records import Box
from tfdet.data import read


def coco(*names, annotations=None):
    cats = [{"image_id": number, "category_id": 1, "bbox": [10, 6, 20, 18]} for number in range(len(names))]
    return {
        "images": [{"id": number, "file_name": name} for number, name in enumerate(names)],
        "categories": [{"id": 0, "name": "animals"}, {"id": 1, "name": "cat"}],
        "annotations": cats if annotations is None else annotations,
    }


def test_coco_crowds_areas_quoted_numbers_and_faults(folder):
    for name in "abc":
        folder.image(f"{name}.jpg")
    annotations = [
        {"image_id": "0", "category_id": 1.0, "bbox": [10, 6, "20.0", 18], "iscrowd": 1, "area": 99.5},
        {"image_id": 1, "category_id": 9, "bbox": [1, 1, 5, 5]},
        {"image_id": 1, "category_id": 1, "segmentation": [[1, 1, 5, 5, 1, 5]]},
        {"image_id": 9, "category_id": 1, "bbox": [1, 1, 5, 5]},
    ]
    folder.json("x.json", coco("a.jpg", "b.jpg", "c.jpg", annotations=annotations))
    dataset = read([folder.path])
    assert boxes(dataset) == {"a.jpg": (Box("cat", CAT.box, crowd=True, area=99.5),), "b.jpg": None, "c.jpg": ()}
    assert (dataset.classes, kinds(dataset)) == (("cat",), ["bad-object", "bad-object", "not-a-box", "unlabelled"])


@pytest.mark.parametrize(
    ("labels", "images"),
    [
        ("{}/_annotations.coco.json", "{}"),
        ("annotations/instances_{}.json", "{}"),
        ("{}.json", "images/{}"),
        ("{}/labels/coco.json", "{}/pictures"),
    ],
)
def test_coco_splits_with_the_same_file_names(folder, labels, images):
    for split in ("train", "val"):
        folder.image(f"{images.format(split)}/1.jpg")
        folder.json(labels.format(split), coco("1.jpg"))
    dataset = read([folder.path])
    assert {name: records[0].path for name, records in dataset.splits.items()} == {
        split: folder.path / images.format(split) / "1.jpg" for split in ("train", "val")
    }
    assert not dataset.problems


def test_cocos_own_layout(folder):
    folder.image("val2017/1.jpg")
    folder.image("test2017/2.jpg")
    file = folder.json("annotations/instances_val2017.json", coco("1.jpg"))
    folder.json("annotations/person_keypoints_val2017.json", coco("1.jpg", annotations=[]))
    folder.json("annotations/image_info_test2017.json", coco("2.jpg", annotations=[]))
    dataset = read([folder.path])
    assert boxes(dataset) == {"1.jpg": (CAT,), "2.jpg": None}
    assert splits(dataset) == {"test2017": ["2.jpg"], "val2017": ["1.jpg"]}
    assert [record.path for record in read([file]).records] == [folder.path / "val2017/1.jpg"]


def test_an_id_used_twice_is_refused(folder):
    content = coco("a.jpg", "b.jpg")
    content["images"][1]["id"] = 0
    with pytest.raises(Error, match=r"x\.json: .*id 0 is given to both"):
        read([folder.json("x.json", content)])


def test_stated_paths_find_only_the_data_sets_own_images(folder, tmp_path):
    folder.image("../outside.jpg")
    for name in ("a.jpg", "b c.jpg", "one/d.jpg", "one/e.jpg", "two/e.jpg"):
        folder.image(f"images/{name}")
    stated = [r"..\..\upload\A.jpg", "s3://bucket/b%20c.jpg?key=1", "one/d.jpg", "two/d.jpg", "e.jpg"]
    folder.json("x.json", coco(*stated, "../outside.jpg", str(tmp_path / "outside.jpg")))
    dataset = read([folder.path])
    assert [r.path.name for r in dataset.records if r.path and r.boxes] == ["a.jpg", "b c.jpg", "d.jpg"]
    assert kinds(dataset) == ["ambiguous-image", *["missing-image"] * 4, *["unlabelled"] * 2]


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("data.yaml", "names: [cat, dog]"),
        ("my set.yml", "\ufeffnames:\r\n  1: dog\r\n  0: cat"),
        ("obj.names", "cat\ndog\n"),
        ("labels/classes.txt", "\ufeffcat \r\ndog"),
        ("_darknet.labels", "cat"),
    ],
)
def test_yolo_class_lists(folder, name, content):
    folder.image("images/a.jpg")
    folder.file("labels/a.txt", YOLO_CAT)
    folder.file("README.txt", "1 2 3 4 5 cats\n")
    folder.file(name, content)
    dataset = read([folder.path])
    assert (boxes(dataset), dataset.problems) == ({"a.jpg": (CAT,)}, ())


@pytest.mark.parametrize(
    ("row", "expected", "problems"),
    [
        ("0.0\t0.5 5e-1  .5 0.6\r\n\r\n", (CAT,), []),
        (f"{YOLO_CAT} 1.5708", (CAT,), ["unused-column"]),
        (f"{YOLO_CAT} 0.93 1", (CAT,), ["unused-column"]),
        (f"{YOLO_CAT} 0.1 0.1 2 0.9 0.9 0", (CAT,), []),
        ("0 7 0.5 0.5 0.5 0.6", (Box("cat", CAT.box, track=7),), ["track-column"]),
        ("0 0,5 0,5 0,5 0,6", (CAT,), []),
        ("0, 0.5, 0.5, 0.5, 0.6", (CAT,), []),
        ("0 0.25 0.2 0.75 0.5 0.5 0.8", (CAT,), ["enclosed-shape"]),
        ("", (), []),
        ("0 20 15 20 18", None, ["bad-object", "unlabelled"]),
        ("1 0.5 0.5 0.5 0.6", None, ["bad-object", "unlabelled"]),
        (None, None, ["unlabelled"]),
    ],
)
def test_yolo_rows(folder, row, expected, problems):
    folder.file("classes.txt", "cat")
    for stem, text in {"a": row, "b": YOLO_CAT}.items():
        folder.image(f"{stem}.jpg")
        if text is not None:
            folder.file(f"{stem}.txt", text)
    dataset = read([folder.path])
    assert (dataset.records[0].boxes, kinds(dataset)) == (expected, problems)


def test_yolo_names_that_are_absent_broken_or_in_dispute(folder):
    folder.image("a.jpg")
    folder.file("a.txt", YOLO_CAT)
    assert (read([folder.path]).classes, kinds(read([folder.path]))) == (("0",), ["unnamed-classes"])
    names = folder.file("obj.names", "dog\n\ncat")
    with pytest.raises(Error, match=r"obj\.names\. Line 2 is blank"):
        read([folder.path])
    names.unlink()
    folder.file("data.yaml", "names: [cat")
    with pytest.raises(Error, match=r"data\.yaml\. It is not valid YAML"):
        read([folder.path])
    folder.file("data.yaml", "names: [cat]")
    other = folder.file("other.yaml", "names: [dog]")
    with pytest.raises(Error, match="names them differently"):
        read([folder.path])
    assert read([other]).classes == ("dog",)


def test_yolo_key_points_are_not_a_polygon(folder):
    folder.image("a.jpg")
    folder.file("a.txt", f"{YOLO_CAT} 0.1 0.1 0.9 0.9")
    folder.file("data.yaml", "names: [cat]\nkpt_shape: [2, 2]")
    assert boxes(read([folder.path])) == {"a.jpg": (CAT,)}


@pytest.mark.parametrize(
    ("images", "stated", "problems"),
    [
        (("train/images", "valid/images"), "train: ../train/images\nval: ../valid/images\ntest: ../test/images", 1),
        (("images/mon", "images/tue"), "path: C:\\sets\ntrain: [images\\mon]\nval: /content/images/tue/\ntest:", 0),
        (("images", "images"), "train: first.txt\nval: ./second.txt", 0),
    ],
)
def test_yolo_splits(folder, images, stated, problems):
    for stem, place, listed in zip("ab", images, ("first", "second"), strict=True):
        folder.image(f"{place}/{stem}.jpg")
        folder.file(f"{place.replace('images', 'labels')}/{stem}.txt", YOLO_CAT)
        folder.file(f"{listed}.txt", f"data/{place}/{stem}.jpg")
    folder.file("data.yaml", f"names: [cat]\n{stated}")
    dataset = read([folder.path])
    assert (splits(dataset), kinds(dataset)) == ({"train": ["a.jpg"], "val": ["b.jpg"]}, ["empty-split"] * problems)


@pytest.mark.parametrize(
    "text",
    [
        "filename,width,height,class,xmin,ymin,xmax,ymax\na.jpg,40,30,cat,11,7,30,24\n",
        "\ufeffMy cats\r\n\r\nFile Name;Label;X Min;Y Min;X Max;Y Max\r\na.jpg;cat;11,0;7;30;24\r\n;;;;;\r\n",
        '\tymax\txmax\tymin\txmin\tclass\timage\n0\t24\t30\t7\t11\t"cat"\tC:\\x\\a.jpg',
        "filename, class, xmin, ymin, xmax, ymax\r" * 2 + 'a.jpg , "cat", 11, 7, 30, 24,',
    ],
)
def test_tables_as_people_save_them(folder, text):
    folder.image("images/a.jpg")
    file = folder.file("data/train_labels.csv", text)
    for path in (folder.path, file):
        dataset = read([path])
        assert (boxes(dataset), splits(dataset), kinds(dataset)) == ({"a.jpg": (CAT,)}, {"train": ["a.jpg"]}, [])


def test_faults_in_tables_name_their_lines(folder):
    rows = ["a.jpg,cat,11,7,30,24", "b.jpg,cat,11,5,7,30,24", ",cat,1,1,9,9", "c.jpg"]
    dataset = read([folder.file("x.csv", "\n".join(["filename,class,xmin,ymin,xmax,ymax", *rows]))])
    assert boxes(dataset) == {"a.jpg": (CAT,), "b.jpg": None, "c.jpg": None}
    assert [p.reason[:14] for p in dataset.problems if p.kind == "bad-object"] == [
        f"Skipped line {n}" for n in (3, 4, 5)
    ]
    with pytest.raises(Error, match=r"line 2, the point in 1\.234 may separate thousands"):
        read([folder.file("x.csv", "filename;class;xmin;ymin;xmax;ymax\na.jpg;cat;1;1;1.234;9,5")])
    with pytest.raises(Error, match="no header with the columns filename, class"):
        read([folder.file("x.csv", "a.jpg,0,11,7,30,24")])


def test_cvat_turned_boxes_other_shapes_and_subsets(folder):
    box = '<box label="cat" xtl="11" ytl="5" xbr="29" ybr="25" rotation="90"/><tag label="day"/>'
    shapes = {"Train": box, "Validation": '<polygon label="cat" points="1,1;5,5;1,5"/>'}
    for subset in shapes:
        folder.image(f"images/{subset}/1.jpg")
    images = "".join(f'<image name="1.jpg" subset="{subset}">{inner}</image>' for subset, inner in shapes.items())
    folder.file("annotations.xml", f"<annotations>{images}</annotations>")
    dataset = read([folder.path])
    assert splits(dataset) == {"Train": ["Train/1.jpg"], "Validation": ["Validation/1.jpg"]}
    assert dataset.records[0].boxes[0].box == pytest.approx(CAT.box)
    assert kinds(dataset) == ["not-a-box"]


STUDIO_CAT = {"x": 25, "y": 20, "width": 50, "height": 60, "rectanglelabels": ["cat"]}


def annotation(*values, **fields):
    return {"result": [{"original_width": 80, "original_height": 60, "value": value} for value in values], **fields}


@pytest.mark.parametrize(
    ("annotations", "expected", "problems"),
    [
        ([annotation()], (), []),
        ([annotation({"choices": ["day"]}, {"points": [[1, 1]]})], (), ["not-a-box"]),
        ([], None, ["unlabelled"]),
        ([annotation(was_cancelled=True)], None, ["unlabelled"]),
        ([annotation(was_cancelled=True), annotation(STUDIO_CAT)], (CAT,), ["wrong-size"]),
        ([annotation(), annotation(STUDIO_CAT, ground_truth=True)], (CAT,), ["second-annotation", "wrong-size"]),
        # 18 pixels down from (30, 6), and 20 to the left.
        ([annotation(STUDIO_CAT | {"x": 75, "width": 45, "height": 200 / 3, "rotation": 90})], (CAT,), ["wrong-size"]),
        (
            [
                {
                    "result": [
                        {"id": "r", "value": STUDIO_CAT | {"rectanglelabels": []}},
                        {"id": "r", "value": {"labels": ["cat"]}},
                    ]
                }
            ],
            (CAT,),
            [],
        ),
    ],
)
def test_label_studio_tasks(folder, annotations, expected, problems):
    folder.image("photos/a 1.jpg")
    folder.image("b.jpg")
    task = {"data": {"shot": "/data/local-files/?d=photos/a%201.jpg"}, "predictions": [annotation(STUDIO_CAT)]}
    folder.json(
        "x.json", [task | {"annotations": annotations}, {"data": {"image": "b.jpg"}, "annotations": [annotation()]}]
    )
    dataset = read([folder.path])
    assert (boxes(dataset), kinds(dataset)) == ({"a 1.jpg": expected, "b.jpg": ()}, problems)


@pytest.mark.parametrize(
    "content",
    [
        [{"image": "/data/upload/1/0a1b2c3d-a.jpg", "annotation_id": 1, "label": [STUDIO_CAT]}],
        {"task": {"data": {"image": "a.jpg"}}, "result": [{"value": STUDIO_CAT}]},
    ],
)
def test_label_studios_other_exports(folder, content):
    folder.image("a.jpg")
    assert boxes(read([folder.json("x.json", content)])) == {"a.jpg": (CAT,)}


def test_formats_mix_and_an_image_takes_its_labels_from_one(folder):
    folder.pair("one/a", ("dog", 1, 1, 9, 9))
    folder.image("two/b.jpg")
    folder.json("two/x.json", coco("b.jpg"))
    folder.file("one/x.csv", "filename,class,xmin,ymin,xmax,ymax\na.jpg,rat,1,1,9,9")
    for paths in ([folder.path], [folder.path / "one", folder.path / "two"]):
        assert read(paths).classes == ("cat", "dog")
