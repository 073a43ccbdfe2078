"""Data of each kind, through training, prediction and scoring."""

import json

import numpy as np
import pytest
from PIL import Image
from pycocotools.coco import COCO
from pycocotools.cocoeval import COCOeval

import tfdet
from tests.promises.small import SMALL
from tfdet.core.images import open_upright
from tfdet.data import read
from tfdet.evaluate.__main__ import main as evaluate
from tfdet.predict.__main__ import main as predict
from tfdet.train.job import train
from tfdet.train.plan import Request

pytestmark = pytest.mark.slow

BRIEF = {"train.steps": 2, "train.validations": 1}
COCO_KEYS = ("AP", "AP50", "AP75", "APs", "APm", "APl", "AR1", "AR10", "AR100", "ARs", "ARm", "ARl")


@pytest.fixture(scope="module")
def coco_tiny(shared):
    return shared / "data/coco-tiny"


def scores(tmp_path, *arguments):
    assert evaluate([*map(str, arguments), "--split", "all", "--json", str(tmp_path / "scores.json")]) == 0
    written = json.loads((tmp_path / "scores.json").read_text())
    return [written[key] for key in COCO_KEYS]


def by_pycocotools(coco_tiny, records):
    truth = COCO(coco_tiny / "annotations/instances_val2017.json")
    images = {image["file_name"]: image["id"] for image in truth.imgs.values()}
    classes = {category["name"]: category["id"] for category in truth.cats.values()}
    detections = []
    for record in records:
        for box in record["boxes"]:
            x0, y0, x1, y1 = box["box"]
            ids = {"image_id": images[record["image"].rpartition("/")[2]], "category_id": classes[box["label"]]}
            detections.append({**ids, "bbox": [x0, y0, x1 - x0, y1 - y0], "score": box["score"]})
    evaluation = COCOeval(truth, truth.loadRes(detections), "bbox")
    evaluation.evaluate()
    evaluation.accumulate()
    evaluation.summarize()
    return evaluation.stats


def test_coco_trains_and_scores_as_pycocotools_does(coco_tiny, tmp_path):
    overrides = SMALL | BRIEF | {"data.val_fraction": 0.04}
    run = train(Request([coco_tiny], tmp_path / "run", overrides=overrides)).path
    file = tmp_path / "detections.json"
    assert predict([str(run), str(coco_tiny / "val2017"), "--threshold", "0", "--json", str(file)]) == 0
    found = json.loads(file.read_text())
    # A few steps find next to nothing, so near misses of the labels are added, to make every score count.
    random = np.random.default_rng(0)
    for record, labelled in zip(found["records"], read([coco_tiny]).records, strict=True):
        for box in labelled.boxes:
            corners = np.array(box.box)
            corners += random.uniform(-0.2, 0.2, 4) * np.tile(corners[2:] - corners[:2], 2)
            record["boxes"].append({"label": box.label, "box": corners.tolist(), "score": random.random()})
    file.write_text(json.dumps(found))
    expected = by_pycocotools(coco_tiny, found["records"])
    assert 0.05 < min(expected) < max(expected) < 1
    np.testing.assert_allclose(scores(tmp_path, "--detections", file, "--data", coco_tiny), expected, atol=1e-9)


def test_images_of_every_kind_train_and_predict(folder, tmp_path):
    picture = Image.fromarray(np.random.default_rng(0).integers(0, 256, (12, 16, 3), np.uint8)).resize((128, 96))
    deep = Image.fromarray(np.asarray(picture.convert("L")).astype(np.uint16) * 257)
    turned = Image.Exif()
    turned[0x0112] = 6
    kinds = {
        "grey.jpg": (picture.convert("L"), "JPEG", {}),
        "palette.png": (picture.convert("P"), "PNG", {}),
        "alpha.png": (picture.convert("RGBA"), "PNG", {}),
        "cmyk.jpg": (picture.convert("CMYK"), "JPEG", {}),
        "deep.png": (deep, "PNG", {}),
        "deeper.tif": (deep, "TIFF", {}),
        "plain.bmp": (picture, "BMP", {}),
        "plain-2.webp": (picture, "WEBP", {"lossless": True}),
        "misnamed.jpg": (picture, "TIFF", {}),
        "turned.jpg": (picture, "JPEG", {"exif": turned}),
        "turned-2.png": (picture, "PNG", {"exif": turned}),
    }
    for name, (image, format, options) in kinds.items():
        image.save(folder.file(name, b""), format, **options)
        folder.xml(f"{name}.xml", ("cat", 11, 11, 120, 60), size=(128, 96))
    overrides = SMALL | BRIEF | {"train.batch_size": 6, "data.train_split": "all", "data.val_split": "all"}
    detector = tfdet.load(train(Request([folder.path], tmp_path / "run", overrides=overrides)).path)
    for name in kinds:
        file, pixels = detector.detect([folder.path / name, np.asarray(open_upright(folder.path / name))], threshold=0)
        assert file.size == pixels.size == ((96, 128) if "turned" in name else (128, 96))
        np.testing.assert_allclose(file.scores[:3], pixels.scores[:3], atol=0.01, err_msg=name)
