"""The layouts of CSV files. Every image is 40x30."""

from dataclasses import replace

import pytest

from tests.data.views import CAT, boxes, kinds, splits
from tfdet import Error
from tfdet.data import read


def table(folder, *lines):
    folder.image("a.jpg")
    return read([folder.file("x.csv", "\n".join(lines))])


@pytest.mark.parametrize(
    ("header", "row"),
    [
        ("filename,class,xmin,ymin,xmax,ymax", "a.jpg,cat,0.25,0.2,0.75,0.8"),
        ("image,label,x1,y1,x2,y2,x3,y3,x4,y4", "a.jpg,cat,10,9,27,6,30,21,13,24"),
        ("image,label,x0,y0,x1,y1", "a.jpg,cat,10,6,30,24"),
        ("image,label,left,top,width,height", "a.jpg,cat,10,6,20,18"),
        ("image,label,width,height,xmin,ymin,w,h", "a.jpg,cat,40,30,10,6,20,18"),
        ("image,label,x_center,y_center,width,height", "a.jpg,cat,0.5,0.5,0.5,0.6"),
        ("image,label,x,y,w,h", "a.jpg,cat,10,6,20,18"),
        ("image,label,x,y,w,h", "a.jpg,cat,0.5,0.5,0.5,0.6"),
        ("image,label,x,y,w,h", "a.jpg,cat,0.25,0.2,0.5,0.6"),
        ("image,label,width,height,x,y,w,h", "a.jpg,cat,40,30,20,15,20,18"),
        ("image_id,width,height,bbox,label", 'a,40,30,"[10.0, 6.0, 20.0, 18.0]",cat'),
        ("photo\tlabel\tleft\ttop\tright\tbottom", "a.jpg\tcat\t10,0\t6\t30\t24"),
        ("", "a.jpg,10,6,30,24,cat"),
        ("", "a.jpg,10,6,30,24,cat,40,30"),
        ("", "a.jpg,cat,11,7,30,24"),
        ("", "a.jpg,40,30,cat,11,7,30,24"),
        ("", "cat,10,6,20,18,a.jpg,40,30"),
        ("", "UNASSIGNED,gs://bucket/a.jpg,cat,0.25,0.2,,,0.75,0.8"),
        ("", "a.jpg,cat,0.25,0.2,0.75,0.2,0.75,0.8,0.25,0.8"),
    ],
)
def test_layouts(folder, header, row):
    dataset = table(folder, header, row)
    assert boxes(dataset) == {"a.jpg": (CAT,)}
    assert kinds(dataset) == ["unsure-columns"] * ("bbox" in header)


def test_columns_that_could_mean_two_things_are_reported(folder):
    dataset = table(folder, "image,label,x,y,w,h", "a.jpg,cat,20,15,10,10")
    assert dataset.records[0].boxes[0].box == (20, 15, 30, 25)
    assert "taken as left, top, w, h, but could be cx, cy, w, h" in dataset.problems[0].reason


@pytest.mark.parametrize(
    ("lines", "message"),
    [
        (["a.jpg,20,15,5,5,cat"], "Add a header"),
        (["picture,north,west,south,east,kind", "a.jpg,6,10,24,30,cat"], "no header with the columns"),
    ],
)
def test_numbers_are_not_guessed_against_the_evidence(folder, lines, message):
    with pytest.raises(Error, match=message):
        table(folder, *lines)


def test_every_column_is_used_or_named(folder):
    header = "id,image,xmin,ymin,xmax,ymax,species,angle,Set,iscrowd,blank"
    dataset = table(folder, header, "1,a.jpg,11,7,30,24,cat,90,TEST.,1,")
    assert boxes(dataset) == {"a.jpg": (replace(CAT, label="object", crowd=True),)}
    assert (splits(dataset), kinds(dataset)) == ({"test": ["a.jpg"]}, ["unnamed-classes", "unused-column"])
    assert dataset.problems[1].reason.endswith(": angle, species.")


def test_the_whole_file_decides_whether_it_has_fractions(folder):
    rows = ["a.jpg,cat,0.25,0.2,0.75,0.8", "a.jpg,floor,0,0,1,1", "a.jpg,dog,1,1,9,9"]
    dataset = table(folder, "filename,class,xmin,ymin,xmax,ymax", *rows)
    assert ([box.box for box in dataset.records[0].boxes], kinds(dataset)) == (
        [CAT.box, (0, 0, 40, 30)],
        ["bad-object"],
    )


def test_a_row_of_totals_is_reported_and_is_not_an_image(folder):
    dataset = table(folder, "filename,class,xmin,ymin,xmax,ymax", "a.jpg,cat,11,7,30,24", "Total,,11,7,30,24")
    assert (boxes(dataset), kinds(dataset)) == ({"a.jpg": (CAT,)}, ["bad-object"])


def test_open_images(folder):
    folder.image("validation/00ab.jpg")
    header = "ImageID,Source,LabelName,Confidence,XMin,XMax,YMin,YMax,IsOccluded,IsGroupOf"
    rows = ["00ab,xclick,/m/01,1,0.25,0.75,0.2,0.8,0,-1", "00ab,xclick,/m/02,1,0,1,0,1,0,1"]
    file = folder.file("validation-annotations-bbox.csv", "\n".join([header, *rows]))
    assert (read([file]).classes, kinds(read([file]))) == (("/m/01", "/m/02"), ["unnamed-classes"])
    folder.file("class-descriptions.csv", 'LabelName,DisplayName\n/m/01,cat\n/m/02,"Wall, brick"')
    for dataset in (read([file]), read([folder.path])):
        assert dataset.records[0].boxes == (CAT, replace(CAT, label="Wall, brick", box=(0, 0, 40, 30), crowd=True))
        assert (splits(dataset), kinds(dataset)) == ({"validation": ["00ab.jpg"]}, [])
