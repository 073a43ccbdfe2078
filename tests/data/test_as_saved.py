"""Label files give the same result as Windows and spreadsheets save them."""

import random
import re

import pytest

from tests.data.test_properties import SIZES, with_images
from tests.data.writers import WRITERS
from tfdet.core.records import Box, Record
from tfdet.data import read

SAMPLE = [Record(name, size, (Box("chât", (1, 2, 9, 8)), Box("dog", (3, 4, 15, 20)))) for name, size in SIZES.items()]
TEXTS = {
    "a b.txt": "chât 0.00 0 -1.58 1.50 2.00 9.00 8.00 1.6 1.6 3.6 -0.6 1.7 46.7 -1.5\n",
    "é.1.txt": "1,2,8,6,1,4,0,0\n3,4,8,6,0,0,0,0\n",
    "faces.txt": "é.1.png\n2\n1 2 8 16 0 0 0 0 0 0\n3 4 9 18 0 0 0 1 0 0\na b.jpg\n0\n0 0 0 0 0 0 0 0 0 0\n",
}
TABLES = [
    "a b.jpg,1.5,2,9,8,chât\né.1.png,,,,,\n",
    "TRAIN,a b.jpg,chât,0.25,0.2,,,0.75,0.8,,\nTEST,é.1.png,dog,0.5,0.5,,,1,1,,\n",
    "image,label,cx,cy,w,h\na b.jpg,chât,0.5,0.5,0.25,0.1\n",
    "image,x1,y1,x2,y2,x3,y3,x4,y4\né.1.png,1.5,2,9,2,9,8,1,8\n",
    "ImageID,LabelName,XMin,XMax,YMin,YMax,IsGroupOf\na b,/m/01,0.25,0.75,0.125,1,0\n",
]


def as_windows_saves(text, choose):
    ending = choose(["\n", "\r\n", "\r\n\r\n", " \r\n"])
    return text.replace("\n", ending).encode(choose(["utf-8", "utf-8-sig", "utf-16"]))


def as_a_spreadsheet_saves(text, choose):
    delimiter, quote, padding = choose(",;\t"), choose(["", '"']), choose([0, 2])
    rows = [[*line.split(","), *[""] * padding] for line in text.splitlines()]
    rows = [["My labels"], [""] * len(rows[0])] * choose([0, 1]) + rows + [[""] * len(rows[0])] * choose([0, 2])
    if delimiter != "," and choose([False, True]):
        rows = [[re.sub(r"^([0-9]+)\.([0-9]+)$", r"\1,\2", cell) for cell in row] for row in rows]
    return "".join(delimiter.join(f"{quote}{cell}{quote}" for cell in row) + "\n" for row in rows)


def assert_the_same_however_saved(folder):
    clean = read([folder])
    assert any(record.boxes for record in clean.records)
    files = {file: file.read_text("utf-8") for file in folder.glob("*.*") if file.suffix != ".record"}
    for seed in range(12):
        choose = random.Random(seed).choice
        for file, text in files.items():
            saved = as_a_spreadsheet_saves(text, choose) if file.suffix == ".csv" else text
            file.write_bytes(as_windows_saves(saved, choose))
        assert read([folder]) == clean, seed


@pytest.mark.parametrize("format", ["labelme", "createml", "ndjson", "tfrecord", "coco"])
def test_structured_files(tmp_path_factory, format):
    WRITERS[format](folder := with_images(tmp_path_factory), SAMPLE)
    assert_the_same_however_saved(folder)


@pytest.mark.parametrize(("name", "text"), [*TEXTS.items(), *(("labels.csv", text) for text in TABLES)])
def test_rows(tmp_path_factory, name, text):
    folder = with_images(tmp_path_factory)
    (folder / name).write_text(text, "utf-8")
    (folder / "class-descriptions.csv").write_text("/m/01,chât\n", "utf-8")
    assert_the_same_however_saved(folder)
