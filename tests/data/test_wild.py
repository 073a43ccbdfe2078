"""Real exports of labelling tools, through the command."""

import json

import numpy as np
import pytest

from tfdet.data.__main__ import main

CASES = """
cvat-coco cvat-images-xml cvat-video-tracks cvat-voc-cyrillic cvat-voc-non-box-shapes cvat-yolo derived-gbk-declared
derived-gbk-undeclared derived-out-of-bounds derived-swapped-corners derived-utf8-bom labelimg-cmyk
labelimg-exif-stored-frame labelimg-flat labelimg-greyscale labelimg-size-zero labelimg-yolo labelstudio-coco
labelstudio-json labelstudio-json-rotated labelstudio-json-two-annotators labelstudio-voc makesense-voc mot16-gt
roboflow-coco roboflow-coco-exif-upright-frame roboflow-voc-flat roboflow-voc-renamed voc-no-difficult voc-no-objects
voc-no-size-no-filename voc-wrong-filename-and-size voc2012-float
"""


@pytest.fixture(scope="module")
def wild(shared):
    return shared / "data/annotations-in-the-wild"


@pytest.mark.parametrize("case", CASES.split())
def test_the_expected_reading(wild, tmp_path, case):
    settings = ["data.encoding=gbk"] if case == "derived-gbk-undeclared" else []
    status = main(["check", str(wild / case), "--json", str(tmp_path / "read.json"), *settings])
    assert status == 0
    written = json.loads((tmp_path / "read.json").read_bytes())
    expected = json.loads((wild / f"expected/{case}.json").read_bytes())
    records = {record.get("frame", record["image"]): record for record in written["records"]}
    assert len(records) == len(expected)
    for image in expected:
        if "frame" in image:
            record = records[image["frame"]]
        else:
            record = records[image["image"].rpartition("/")[2]] if image["image"] else written["records"][0]
        size, boxes = image["size"] or [0, 0], [box["box"] for box in image["boxes"]]
        if image.get("exif_orientation") == 6 and not image["apply_exif"]:  # The reading is in stored pixels.
            size = size[::-1]
            boxes = [(size[0] - y1, x0, size[0] - y0, x1) for x0, y0, x1, y1 in boxes]
        # Nothing in a lone MOT file says how large its frames are.
        assert record["size"] == ([0, 0] if case == "mot16-gt" else size)
        record["boxes"] = [box for box in record["boxes"] if not (case == "mot16-gt" and box.get("difficult"))]
        assert [(box["label"], box.get("track")) for box in record["boxes"]] == [
            (box["label"], box.get("track")) for box in image["boxes"]
        ]
        np.testing.assert_allclose(
            [box["box"] for box in record["boxes"]], boxes, atol=0.01 if case.startswith("cvat") else 1.001
        )
    skipped = sum(problem["kind"] == "not-a-box" for problem in written["problems"])
    assert skipped == sum(image.get("non_box_shapes", 0) for image in expected)


def test_the_undeclared_encoding_is_refused_by_name(wild, capsys):
    assert main(["check", str(wild / "derived-gbk-undeclared")]) == 1
    message = capsys.readouterr().err
    assert "BloodImage_00001.xml" in message
    assert "data.encoding=gbk" in message
