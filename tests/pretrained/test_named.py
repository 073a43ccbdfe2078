"""MODEL as a name, and `classes` as a filter."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

import tfdet
from tests import tiny_owlvit
from tests.standin import share_matched
from tfdet import Error, pretrained
from tfdet.config import resolve
from tfdet.convert.coco import COCO_CLASSES
from tfdet.core.classes import class_ids
from tfdet.export.__main__ import main as export
from tfdet.models.build import build_model
from tfdet.models.weights import initialise
from tfdet.serve.named import cached_export


@pytest.fixture
def hub(server, owlvit_folder, tmp_path, monkeypatch):
    server.files = {path.name: path.read_bytes() for path in owlvit_folder.iterdir()}
    monkeypatch.chdir(tmp_path)
    return server


def test_owlvit_by_name_exports_its_classes_and_no_text_model(hub, tmp_path, capsys):
    assert export(["owlvit", "--classes", "cat", "hot dog", "--classes=café", "detect.max_detections=48"]) == 0
    assert capsys.readouterr().out.strip() == "export/owlvit/1"
    graph = (tmp_path / "export/owlvit/1/saved_model.pb").read_bytes()
    assert b"text/" not in graph and b"image/" in graph
    assert (tmp_path / "export/owlvit/1/variables/variables.index").is_file()
    assert json.loads((tmp_path / "export/owlvit/1/assets/description.json").read_bytes())["threshold"] < 0.5

    hub.shutdown()
    hub.server_close()
    photo = Image.fromarray(tiny_owlvit.pixels()).resize((90, 50))
    (expected,) = tfdet.load("owlvit", classes=["café", "cat"], settings={"precision": "float32"}).detect(photo, 0)
    filtered = tfdet.load("export/owlvit", classes=["cafe\u0301", "cat"])
    (found,) = filtered.detect(photo, 0)
    assert filtered.classes == ("café", "cat") and set(found.labels) == {"café", "cat"}
    assert found.labels == expected.labels and found.class_ids.tolist() == expected.class_ids.tolist()
    np.testing.assert_allclose(found.boxes, expected.boxes, atol=0.01)
    with pytest.raises(Error, match="export/owlvit has no class 'hotdog'. Did you mean 'hot dog'"):
        tfdet.load("export/owlvit", classes=["hotdog"])
    assert export(["export/owlvit/1", "--classes", "cat"]) == 1
    assert "--classes is fixed in export/owlvit/1" in capsys.readouterr().err


def test_without_classes_it_looks_for_those_of_coco(hub):
    config = json.loads(hub.files["config.json"])
    config["text_config"]["max_position_embeddings"] = 32  # The tiny vocabulary spells most words out.
    hub.files["config.json"] = json.dumps(config).encode()
    model = pretrained.open_model("owlvit")
    assert dict(zip(model.category_ids, model.classes, strict=True)) == COCO_CLASSES


def test_a_folder_of_the_same_name_wins(hub, tiny_run, tmp_path):
    assert pretrained.is_open_vocabulary("owlvit") and not pretrained.is_open_vocabulary("coco")
    shutil.copytree(tiny_run, tmp_path / "owlvit")
    assert not pretrained.is_open_vocabulary("owlvit")
    assert pretrained.open_model("owlvit").classes == pretrained.open_model(tiny_run).classes
    (tmp_path / "coco").mkdir()
    with pytest.raises(Error, match="The folder coco holds no model, and it hides the pretrained coco"):
        tfdet.load("coco")
    assert hub.downloads == 0


def test_serving_by_name_exports_once_for_each_list_of_classes(hub, monkeypatch):
    calls = []

    def run(words):
        calls.append(words[words.index("owlvit") :])
        version = hub.cache / words[words.index("--to") + 1] / "1"
        version.mkdir(parents=True)
        (version / "saved_model.pb").touch()
        return 0

    monkeypatch.setattr("subprocess.call", lambda words, **_: run(words))
    first, again, other = (cached_export(Path("owlvit"), names) for names in (["-a=b"], ["-a=b"], None))
    assert first == again != other and first.name == "owlvit"
    assert calls == [["owlvit", "--to", str(first), "--classes=-a=b"], ["owlvit", "--to", str(other)]]


@pytest.mark.parametrize("changes", [{"model.unused_classes": 2}, {"model.roi.type": "cascade"}])
def test_a_subset_of_an_r_cnn_gives_the_same_boxes_and_scores(tiny_settings, changes):
    few = {"detect.proposals": 6, "detect.score_floor": 0, "detect.max_detections": 24}
    whole = build_model(resolve(tiny_settings, few, changes), ["a", "b", "c", "d"])
    initialise(whole, 0)
    for weight in whole.roi_heads.weights:
        if weight.name == "bias":
            weight.assign(np.random.default_rng(0).normal(size=weight.shape))
    subset = whole.with_classes([3, 1])
    pixels = tiny_owlvit.pixels()[None]
    before, after = ({key: value[0].numpy() for key, value in model(pixels).items()} for model in (whole, subset))
    rows = np.isin(before["class_ids"], [3, 1])
    assert subset.classes == ("d", "b") and after["num_detections"] == rows.sum() > 2
    expected = before["boxes"][rows], before["scores"][rows], (before["class_ids"][rows] == 1).astype(int)
    assert share_matched(expected, (after["boxes"], after["scores"], after["class_ids"]), score=1e-5) == 1


def test_a_filtered_run_keeps_its_category_ids(tiny_run):
    classes = pretrained.open_model(tiny_run).classes
    subset = pretrained.open_model(tiny_run, [classes[-1], classes[0]])
    assert (subset.classes, subset.category_ids) == ((classes[-1], classes[0]), (len(classes), 1))


@pytest.mark.parametrize(("typed", "nearest"), [("DOG", "dog"), ("traffic_light", "traffic light"), ("kat", "cat")])
def test_an_unknown_class_gets_the_nearest_name(typed, nearest):
    with pytest.raises(Error, match=f"coco has no class '{typed}'. Did you mean '{nearest}'"):
        class_ids([typed], list(COCO_CLASSES.values()), "coco")
