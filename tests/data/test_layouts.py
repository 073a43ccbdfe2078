"""Finding images, annotations and lists in folders."""

import shutil
from pathlib import Path

import pytest
from PIL import Image

from tfdet import Error
from tfdet.data import read


def names(records):
    return [record.image for record in records]


def labels(dataset):
    return {record.image: record.boxes and record.boxes[0].label for record in dataset.records}


@pytest.mark.parametrize(
    ("images", "annotations"),
    [
        ("{}/", "{}/"),
        ("{}/Images/", "{}/ANNOTATIONS/"),
        ("images/{}/", "annotations/{}/"),
        ("{}/", "{}/xml/"),
        ("my [photos]/{}/", "my boxes/{}/"),
    ],
)
def test_split_folders_with_the_same_file_names(folder, images, annotations):
    for split in ("train", "valid"):
        folder.pair("1", (split, 1, 1, 9, 9), images=images.format(split), labels=annotations.format(split))
    dataset = read([folder.path])
    assert {name: [r.boxes[0].label for r in records] for name, records in dataset.splits.items()} == {
        "train": ["train"],
        "valid": ["valid"],
    }
    assert len(set(names(dataset.records))) == 2
    assert not dataset.problems


def test_split_folders_may_be_given_one_by_one_but_a_lone_folders_name_means_nothing(folder):
    folder.pair("train/a")
    folder.pair("test/b")
    assert names(read([folder.path / "train", folder.path / "test"]).split("test")) == ["b.jpg"]
    assert read([folder.path / "test"]).splits == {}


def test_pairing_prefers_the_stem_then_the_stated_name(folder):
    for image in ("copied.jpg", "first.jpg", "two.jpg", "two.png", "old name.jpg", "LOUD.JPG", "dot.jpg"):
        folder.image(image)
    for stem, stated in [
        ("first", "first.jpg"),
        ("copied", "first.jpg"),
        ("orphan", "first.jpg"),
        ("two", "two.png"),
        ("new name", r"C:\Users\me\old name.jpg"),
        ("loud", ""),
        ("dot.jpg", ""),
    ]:
        folder.xml(f"{stem}.xml", (stem, 1, 1, 9, 9), filename=stated)
    dataset = read([folder.path])
    assert {record.path.name: record.boxes and record.boxes[0].label for record in dataset.records if record.path} == {
        "first.jpg": "first",
        "copied.jpg": "copied",
        "two.jpg": None,
        "two.png": "two",
        "old name.jpg": "new name",
        "LOUD.JPG": "loud",
        "dot.jpg": "dot.jpg",
    }


def test_a_picture_that_cannot_be_read_is_named_unless_it_has_a_twin_that_can(folder):
    folder.pair("a")
    for name in ("a.dng", "b.dcm"):
        folder.file(name, "pixels")
    folder.xml("b.xml", ("cat", 1, 1, 9, 9))
    dataset = read([folder.path])
    assert (labels(dataset), [Path(problem.file).name for problem in dataset.problems]) == ({"a.jpg": "cat"}, ["b.dcm"])
    assert "DICOM" in dataset.problems[0].reason


def test_what_a_picture_loses_is_reported(folder):
    folder.xml("a.xml", ("cat", 1, 1, 9, 9))
    page = Image.new("RGB", (40, 30))
    page.save(folder.path / "a.tif", save_all=True, append_images=[page])
    assert [problem.kind for problem in read([folder.path]).problems] == ["ignored-pages"]


def test_an_annotation_does_not_take_another_folders_image(folder):
    folder.pair("train/a")
    folder.xml("train/b.xml", ("cat", 1, 1, 9, 9))
    folder.image("test/b.jpg")
    assert [record.boxes for record in read([folder.path]).split("test")] == [None]


def test_rival_images_and_rival_annotations_are_reported(folder):
    folder.pair("a")
    folder.image("a.png")
    folder.pair("b")
    folder.xml("xml/b.xml", ("dog", 1, 1, 9, 9))
    dataset = read([folder.path])
    assert labels(dataset) == {"a.jpg": None, "a.png": None, "b.jpg": "cat"}
    assert {problem.kind for problem in dataset.problems} == {"bad-annotation", "unlabelled", "second-annotation"}


def test_two_years_join_and_can_be_told_apart(folder):
    folder.year("VOC2007", trainval=["1", "2"], test=["3"])
    folder.year("VOC2012", trainval=["2012_1"], test=["2012_2"])
    folder.file("VOC2007/ImageSets/Main/train_trainval.txt", "1 -1\n2  1\n")
    folder.file("VOC2007/ImageSets/Segmentation/val.txt", "1\n")
    folder.image("VOC2007/SegmentationClass/1.png")
    dataset = read([folder.path])
    assert dataset == read([folder.path / "VOC2012", folder.path / "VOC2007"])
    assert dataset == read([folder.path, folder.path / "VOC2007"])
    assert (list(dataset.splits), dataset.problems) == (["test", "trainval"], ())
    assert names(dataset.split("trainval")) == ["1.jpg", "2.jpg", "2012_1.jpg"]
    assert names(dataset.split("VOC2007/test")) == ["3.jpg"]
    assert names(dataset.split("VOC2012/test + test")) == ["3.jpg", "2012_2.jpg"]
    assert names(read([folder.path / "VOC2007"]).split("VOC2007/test")) == ["3.jpg"]
    with pytest.raises(Error, match="Did you mean 'trainval'"):
        dataset.split("test+trainvl")


def test_names_survive_moving_retyping_and_stray_copies(folder, tmp_path, monkeypatch):
    folder.year("A", train=["1", "2"])
    folder.year("B", train=["1"])
    expected = ["2.jpg", "A/JPEGImages/1.jpg", "B/JPEGImages/1.jpg"]
    assert names(read([folder.path]).split("train")) == expected
    moved = shutil.move(folder.path, tmp_path / "moved")
    monkeypatch.chdir(moved / "A")
    assert names(read([Path("../B/"), Path(".")]).split("train")) == expected
    shutil.copytree("JPEGImages", "drawn")
    shutil.copytree("Annotations", "backup/deeper")
    assert names(read([moved]).split("B/train")) == expected[2:]
    shutil.rmtree("backup")
    assert names(read([moved]).split("train")) == expected


def test_a_linked_folder_is_read_once(folder):
    folder.year("VOC2007", train=["1"])
    (folder.path / "again").symlink_to("VOC2007")
    (folder.path / "VOC2007/images").symlink_to("JPEGImages")
    dataset = read([folder.path])
    assert (labels(dataset), dataset.problems) == ({"1.jpg": "cat"}, ())


@pytest.mark.parametrize(
    "text",
    [
        "a.b\nphoto 1\n",
        "\ufeffa.b \r\n\r\n\tphoto 1",
        "a.b\rphoto 1\r",
        "a.b.jpg\nPhoto 1.JPG\na.b",
        "/home/me/JPEGImages/a.b.jpg\nD:\\data\\photo 1.jpg",
        "JPEGImages/a.b.jpg Annotations/a.b.xml\n./photo 1",
        '"a.b"\n# the second batch\n"photo 1"',
    ],
)
def test_lists_as_people_write_them(folder, text):
    folder.year("v", val=["c"], my_train=["a.b", "photo 1"])
    folder.file("v/ImageSets/Main/my_train.txt", text)
    dataset = read([folder.path])
    assert (names(dataset.split("my_train")), dataset.problems) == (["a.b.jpg", "photo 1.jpg"], ())


def test_faults_in_lists_are_reported(folder):
    folder.year("v", train=["a"], val=[])
    folder.file("v/ImageSets/Main/train.txt", "a\ngone\n")
    dataset = read([folder.path])
    assert [problem.kind for problem in dataset.problems] == ["bad-list-line", "empty-split"]
    assert "line 2: 'gone'" in dataset.problems[0].reason
    folder.file("v/ImageSets/Main/train.txt", "a".encode("utf-16"))
    assert names(read([folder.path]).split("train")) == ["a.jpg"]
    folder.file("v/ImageSets/Main/train.txt", "é".encode("cp1252"))
    with pytest.raises(Error, match=r"train\.txt is not UTF-8"):
        read([folder.path])


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("instances.json", "{}", "no usable labels"),
        ("labels.zip", "", "give .*labels.zip"),
        ("all.xml", "<annotations/>", "not Pascal VOC"),
        ("b.jpg", "", "only images"),
    ],
)
def test_a_folder_without_labels_is_refused_even_beside_a_good_one(folder, name, content, message):
    folder.pair("good/z")
    folder.image("other/a.jpg")
    folder.file(f"other/{name}", content)
    for paths in (["other"], ["good", "other"]):
        with pytest.raises(Error, match=message):
            read([folder.path / path for path in paths])
