import json
from collections import Counter

import numpy as np
import pytest

from tests.data.writers import WRITERS
from tfdet.data import read


def test_bccd_has_the_references_ground_truth(shared):
    truth = json.loads((shared / "reference/image/bccd_detections.json").read_bytes())["ground_truth"]
    images = {image["id"]: image["file_name"] for image in truth["images"]}
    classes = {category["id"]: category["name"] for category in truth["categories"]}
    expected = Counter()
    for item in truth["annotations"]:
        x, y, width, height = item["bbox"]
        expected[images[item["image_id"]], classes[item["category_id"]], (x, y, x + width, y + height)] += 1
    dataset = read([shared / "data/bccd"])
    assert Counter((r.image, box.label, box.box) for r in dataset.split("test") for box in r.boxes) == expected
    assert sum(len(record.boxes) for record in dataset.records) == 4888


@pytest.mark.parametrize(
    ("name", "counts", "splits"),
    [
        ("raccoon", (200, 217, 0, 1), ["test", "train"]),
        ("voc2007-subset", (300, 923, 211, 20), ["sampletrain", "sampleval", "test"]),
    ],
)
def test_published_counts(shared, name, counts, splits):
    dataset = read([shared / "data" / name])
    boxes = [box for record in dataset.records for box in record.boxes]
    assert (len(dataset.records), len(boxes), sum(box.difficult for box in boxes), len(dataset.classes)) == counts
    assert list(dataset.splits) == splits
    # The sample lists were cut from the test split.
    assert Counter(problem.kind for problem in dataset.problems) == ({"two-splits": 300} if name != "raccoon" else {})


@pytest.mark.slow
@pytest.mark.parametrize("format", WRITERS)
def test_bccd_reads_back_the_same_from_each_format(shared, tmp_path, format):
    records = read([shared / "data/bccd"]).records
    (tmp_path / "images").symlink_to(records[0].path.parent)
    WRITERS[format](tmp_path, records)
    assert read([tmp_path]).records == records


def test_the_raccoons_table_equals_their_xml(shared):
    raccoon = shared / "data/raccoon"
    dataset = read([raccoon / "data/train_labels.csv", raccoon / "data/test_labels.csv"])
    assert (dataset.records, dataset.splits) == (read([raccoon]).records, read([raccoon]).splits)
    assert {name: len(records) for name, records in dataset.splits.items()} == {"test": 40, "train": 160}


def test_vid_xml_equals_the_mot_labels_that_it_was_made_from(shared):
    home = shared / "data/pedestrians-vid"
    vid = read([home]).split("val")
    mot = read([home / "mot-labels/TUD-Campus", home / "Data/VID/val"]).records
    assert [(r.image, r.frame, r.clip) for r in vid] == [(r.image, r.frame, r.clip) for r in mot]
    ours, theirs = ([box for record in records for box in record.boxes] for records in (vid, mot))
    assert (len(ours), [box.track + 1 for box in ours]) == (359, [box.track for box in theirs])
    np.testing.assert_allclose([box.box for box in ours], [box.box for box in theirs], atol=1.5)


@pytest.mark.slow
def test_a_video_file_with_mot_labels(shared):
    dataset = read([shared / "data/pets09-video"])
    boxes = [box for record in dataset.records for box in record.boxes]
    assert (len(boxes), sum(box.difficult for box in boxes), len({box.track for box in boxes})) == (4650, 174, 19)
    assert [(record.frame, record.size) for record in dataset.split("all[500:]")] == [
        (frame, (768, 576)) for frame in range(500, 795)
    ]
