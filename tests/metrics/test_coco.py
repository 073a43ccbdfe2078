import json
from dataclasses import replace

import numpy as np
import pytest
from pycocotools.coco import COCO
from pycocotools.cocoeval import COCOeval

from tfdet.core.records import Box, Record
from tfdet.data import read
from tfdet.metrics import score

STATS = ["AP", "AP50", "AP75", "APs", "APm", "APl", "AR1", "AR10", "AR100", "ARs", "ARm", "ARl"]
SQUARE = (0, 0, 10, 10)
ELSEWHERE = (200, 200, 300, 300)


def image(*boxes, name="a"):
    return [Record(name, (640, 480), boxes)]


def as_records(truth, annotations):
    names = {category["id"]: category["name"] for category in truth["categories"]}
    boxes = {entry["id"]: [] for entry in truth["images"]}
    for it in annotations:
        x, y, w, h = it["bbox"]
        box = Box(names[it["category_id"]], (x, y, x + w, y + h), it.get("score"), crowd=bool(it.get("iscrowd")))
        boxes[it["image_id"]].append(box)
    return [Record(str(number), (640, 480), tuple(own)) for number, own in boxes.items()]


def score_coco_files(truth, detections):
    names = [category["name"] for category in truth["categories"]]
    return score(as_records(truth, truth["annotations"]), as_records(truth, detections), names)


def pycocotools_evaluation(truth, detections):
    labels = COCO()
    labels.dataset = truth
    labels.createIndex()
    evaluation = COCOeval(labels, labels.loadRes(detections), "bbox")
    evaluation.evaluate()
    evaluation.accumulate()
    evaluation.summarize()
    return evaluation


def pycocotools_scores(truth, detections):
    return pycocotools_evaluation(truth, detections).stats


def test_reproduces_the_bccd_reference(shared):
    reference = json.loads((shared / "reference/image/bccd_detections.json").read_text())
    scores = score_coco_files(reference["ground_truth"], reference["detections"])
    assert {key: scores[key] for key in STATS} == pytest.approx(reference["pycocotools"]["stats"], abs=1e-12)
    for name, expected in reference["pycocotools"]["per_class"].items():
        assert {key: scores["per_class"][name][key] for key in expected} == pytest.approx(expected, abs=1e-12)


@pytest.mark.parametrize(("spread", "repeats"), [(300, 3), (25, 3), (60, 18)], ids=["apart", "piled", "over_the_limit"])
def test_equals_pycocotools_own_summary(spread, repeats):
    random = np.random.default_rng(0)
    annotations, detections = [], []
    for number in range(1, 91):
        box = np.append(random.uniform(0, spread, 2), random.uniform(0.7, 1.3, 2) * random.choice([15, 60, 150]))
        place = {"image_id": number % 3, "category_id": number % 2}
        annotations.append(
            place | {"id": number, "bbox": box.tolist(), "area": box[2] * box[3], "iscrowd": int(number % 11 == 0)}
        )
        for _ in range(random.integers(repeats)):
            moved = box + random.normal(0, 0.06 * box[2], 4)
            detections.append(place | {"bbox": moved.tolist(), "score": round(random.random(), 1)})
    truth = {
        "images": [{"id": number} for number in range(4)],
        "categories": [{"id": number, "name": name} for number, name in enumerate("zyx")],
        "annotations": annotations,
    }
    ours, theirs = score_coco_files(truth, detections), pycocotools_scores(truth, detections)
    assert len(set(theirs)) == 12
    assert [ours[key] for key in STATS] == pytest.approx(theirs, abs=1e-12)


@pytest.mark.parametrize("seed", range(8))
def test_every_class_equals_pycocotools_where_overlaps_scores_and_areas_tie(seed):
    random = np.random.default_rng(seed)
    classes = (3, 12)[seed % 2]

    def boxes(count):  # On a grid of 16 pixels, so that IoUs fall on the thresholds and areas on 32² and 96².
        for number in range(1, count + 1):
            box = 16.0 * np.append(random.integers(2, size=2), random.choice([1, 2, 3, 4, 6, 7], 2))
            place = {"image_id": int(random.integers(6)), "category_id": int(random.integers(classes))}
            yield place | {"id": number, "bbox": box.tolist(), "area": box[2] * box[3]}

    truth = {
        "images": [{"id": number} for number in range(7)],
        "categories": [{"id": number, "name": str(number)} for number in range(classes + 1)],
        "annotations": [box | {"iscrowd": int(random.random() < 0.1)} for box in boxes(70)],
    }
    detections = [box | {"score": round(random.random(), 1)} for box in boxes(250)]
    ours, theirs = score_coco_files(truth, detections), pycocotools_evaluation(truth, detections)
    tables = dict(theirs.eval)
    for index in range(classes + 1):
        theirs.eval = {key: tables[key][..., index : index + 1, :, :] for key in ("precision", "recall")}
        theirs.summarize()
        expected = [None if value == -1 else value for value in theirs.stats]
        assert [ours["per_class"][str(index)][key] for key in STATS] == pytest.approx(expected, abs=1e-12)
    assert 0 < ours["AP75"] < ours["AP50"] < 1


def test_pycocotools_is_called_for_boxes_that_overlap_and_not_for_each_class_of_each_image(monkeypatch):
    calls, evaluate = [], COCOeval.evaluateImg
    monkeypatch.setattr(COCOeval, "evaluateImg", lambda *arguments: calls.append(1) or evaluate(*arguments))
    labels = [Record(str(number), (640, 480), (Box(str(number), SQUARE),)) for number in range(50)]
    results = [replace(it, boxes=(Box(it.image, SQUARE, 0.9), Box("0", ELSEWHERE, 0.1))) for it in labels]
    assert (score(labels, results, [])["AP"], len(calls)) == (1, 50 * 4)  # Four area ranges.


def test_a_real_coco_file_with_crowds_and_masks_scores_as_in_pycocotools(shared):
    folder = shared / "data/coco-tiny"
    truth = json.loads((folder / "annotations/instances_val2017.json").read_text())
    random = np.random.default_rng(0)
    detections = [
        {key: it[key] for key in ("image_id", "category_id")}
        | {"bbox": (it["bbox"] * random.normal(1, 0.04, 4)).tolist(), "score": random.random()}
        for it in truth["annotations"]
        for _ in range(random.integers(3))
    ]
    files = {entry["id"]: entry["file_name"] for entry in truth["images"]}
    results = [replace(it, image=files[int(it.image)]) for it in as_records(truth, detections)]
    ours = score(read([folder]).records, results, [])
    assert [ours[key] for key in STATS] == pytest.approx(pycocotools_scores(truth, detections), abs=1e-12)


def test_one_box_by_hand_and_in_silence(capsys):
    # IoU 0.72 passes five of the ten thresholds.
    scores = score(image(Box("cat", SQUARE)), image(Box("cat", (0, 0, 7.2, 10), 0.9)), ["cat"])
    assert [scores[key] for key in STATS[:6]] == pytest.approx([0.5, 1, 0, 0.5, None, None])
    assert capsys.readouterr() == ("", "")


@pytest.mark.parametrize("results", [[], image()])
def test_no_detections_score_zero(results):
    scores = score(image(Box("cat", SQUARE)), results, ["cat"])
    assert [scores[key] for key in ("AP", "AP50", "AR100", "voc07", "voc12")] == [0] * 5


@pytest.mark.parametrize("labels", [[], image(), image(Box("cat", SQUARE, difficult=True))])
def test_nothing_to_find_is_undefined(labels):
    scores = score(labels, image(Box("cat", ELSEWHERE, 0.9)), ["cat"])
    assert {row[key] for row in (scores, scores["per_class"]["cat"]) for key in [*STATS, "voc07", "voc12"]} == {None}


def test_classes_match_by_name():
    labels = image(Box("cat", SQUARE), Box("dog", ELSEWHERE))
    scores = score(labels, image(Box("cat", SQUARE, 0.9), Box("bird", ELSEWHERE, 0.9)), ["bird", "cat"])
    by_class = {name: row["AP"] for name, row in scores["per_class"].items()}
    assert by_class == pytest.approx({"bird": None, "cat": 1, "dog": 0})
    assert (scores["AP"], scores["voc07"]) == pytest.approx((0.5, 0.5))


@pytest.mark.parametrize(("boxes", "expected"), [(None, 1), ((), 0.5)])
def test_a_detection_is_false_in_an_empty_image_but_not_in_an_unlabelled_one(boxes, expected):
    labels = [*image(Box("cat", SQUARE)), Record("b", (640, 480), boxes)]
    scores = score(labels, image(Box("cat", SQUARE, 0.9), name="b") + image(Box("cat", SQUARE, 0.8)), ["cat"])
    assert (scores["AP"], scores["voc12"]) == pytest.approx((expected, expected))


@pytest.mark.parametrize(
    ("flag", "place", "expected"),
    [("difficult", ELSEWHERE, 1), ("difficult", (210, 210, 220, 220), 0.5), ("crowd", (210, 210, 220, 220), 1)],
)
def test_difficult_objects_are_matched_by_iou_and_crowds_by_cover(flag, place, expected):
    labels = image(Box("cat", SQUARE), Box("cat", ELSEWHERE, **{flag: True}))
    scores = score(labels, image(Box("cat", place, 0.9), Box("cat", SQUARE, 0.8)), ["cat"])
    assert (scores["AP"], scores["APl"], scores["objects"]) == pytest.approx((expected, None, 1))


def test_more_than_100_objects_of_a_class_are_all_scored():
    places = [(20 * index, 0, 20 * index + 10, 10) for index in range(125)]
    scores = score(image(*(Box("cat", at) for at in places)), image(*(Box("cat", at, 0.9) for at in places)), ["cat"])
    assert (scores["AP"], scores["ARs"], scores["AR100"], scores["coco_limit"]) == pytest.approx((1, 1, 0.8, 125))


def test_otherwise_the_limit_is_the_standard_one():
    results = image(*[Box("cat", ELSEWHERE, 0.9)] * 100, Box("cat", SQUARE, 0.1))
    scores = score(image(Box("cat", SQUARE)), results, ["cat"])
    assert (scores["AP"], scores["coco_limit"], scores["voc12"]) == pytest.approx((0, 100, 1 / 101))


def test_a_label_with_an_outline_is_sized_by_its_area():
    scores = score(image(Box("cat", ELSEWHERE, area=900)), image(Box("cat", ELSEWHERE, 0.9)), ["cat"])
    assert [scores[key] for key in ("APs", "APm", "APl")] == pytest.approx([1, None, None])
