"""Labels in several formats: what is not used must give its splits, or be named."""

import pytest

from tests.data.views import CAT, YOLO_CAT, boxes, kinds, splits
from tfdet import Error
from tfdet.data import read

HEADER = "filename,class,xmin,ymin,xmax,ymax"


@pytest.fixture
def voc(folder):
    for stem in "ab":
        folder.pair(stem, ("cat", 11, 7, 30, 24), images="images/", labels="annotations/")
    return folder


def test_tables_give_their_splits(voc):
    for name, stems in {"all": "ab", "train": "a", "test": "b"}.items():
        voc.file(f"data/{name}_labels.csv", "\n".join([HEADER, *(f"{stem}.jpg,cat,10,6,30,24" for stem in stems)]))
    dataset = read([voc.path])
    assert (splits(dataset), kinds(dataset)) == ({"test": ["b.jpg"], "train": ["a.jpg"]}, [])
    assert (boxes(dataset), dataset.formats) == ({"a.jpg": (CAT,), "b.jpg": (CAT,)}, ("Pascal VOC",))


def test_a_yaml_file_gives_its_splits(voc):
    for stem in "ab":
        voc.file(f"labels/{stem}.txt", YOLO_CAT)
    voc.file("data.yaml", "names: [cat]\ntrain: [images/b.jpg]\nval: [images/a.jpg]")
    dataset = read([voc.path])
    assert (splits(dataset), kinds(dataset)) == ({"train": ["b.jpg"], "val": ["a.jpg"]}, [])


@pytest.mark.parametrize(
    ("name", "text", "kind"),
    [
        ("fixed.csv", f"{HEADER}\na.jpg,cat,15,7,30,24", "second-annotation"),
        ("fixed.csv", f"{HEADER}\na.jpg,dog,11,7,30,24", "second-annotation"),
        ("more.csv", f"{HEADER}\nc.jpg,cat,11,7,30,24", "unused-labels"),
        ("test.csv", f"{HEADER}\na.jpg,cat,11,7,30,24", "unused-split"),
        ("folds.csv", "filename,fold\na.jpg,1", "other-format"),
    ],
)
def test_a_file_that_would_change_the_meaning_is_named(voc, name, text, kind):
    voc.file("train.txt", "a\nb")
    file = voc.file(name, text)
    dataset = read([voc.path])
    assert (boxes(dataset)["a.jpg"], splits(dataset)) == ((CAT,), {"train": ["a.jpg", "b.jpg"]})
    assert [(problem.file, problem.kind) for problem in dataset.problems] == [(str(file), kind)]


def test_folders_that_only_end_in_a_splits_name_count_together(folder):
    folder.pair("cats-train/a")
    folder.pair("contest/c")
    assert splits(read([folder.path])) == {}
    folder.pair("Cats test-dev/b")
    assert splits(read([folder.path])) == {"test": ["b.jpg"], "train": ["a.jpg"]}


def test_files_of_no_known_format_are_named(folder):
    folder.image("a.jpg")
    with pytest.raises(Error, match="Save it as CSV"):
        read([folder.file("boxes.xlsx", "")])
    with pytest.raises(Error, match=r"None were found in boxes\.xlsx"):
        read([folder.path])
