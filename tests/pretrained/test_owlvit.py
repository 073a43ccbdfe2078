import json
import shutil
from pathlib import Path

import keras
import numpy as np
import pytest
from PIL import Image

import tfdet
from tests import tiny_owlvit
from tests.standin import share_matched
from tfdet import Error, pretrained
from tfdet.models.sizing import to_input
from tfdet.pretrained.prompts import as_words, tokenise

TRACE = json.loads((Path(__file__).parents[1] / "fixtures/owlvit/trace.json").read_text())
FLOAT32 = {"precision": "float32"}


@pytest.fixture(scope="module")
def model(owlvit_folder):
    return pretrained.open_model(owlvit_folder, tiny_owlvit.NAMES).inference(FLOAT32).model


def tokens(folder, *names):
    return tokenise(names, folder / "vocab.json", folder / "merges.txt", tiny_owlvit.LENGTH)


def test_tokens_boxes_and_scores_equal_those_of_transformers(owlvit_folder, model):
    assert tokens(owlvit_folder, *tiny_owlvit.NAMES) == TRACE["tokens"]
    boxes, scores = model.predict_patches(tiny_owlvit.pixels()[None].astype(np.float32))
    assert np.ptp(TRACE["scores"], axis=1).mean() > 0.02, "the trace would not tell the classes apart"
    np.testing.assert_allclose(boxes[0], TRACE["boxes"], atol=2e-3)
    np.testing.assert_allclose(scores[0], TRACE["scores"], atol=2e-5)


@pytest.mark.parametrize("shape", [(37, 50), (101, 150), (64, 64), (1, 1)])
def test_an_image_is_stretched_to_the_very_pixels_that_pillow_gives(model, shape):
    pixels = np.random.default_rng(0).integers(0, 256, (*shape, 3), np.uint8)
    expected = Image.fromarray(pixels).resize((tiny_owlvit.SIDE,) * 2, Image.Resampling.BICUBIC)
    assert np.mean(to_input(pixels, model.settings.input).numpy() == expected) > 0.99


def test_boxes_come_back_in_the_image_s_own_pixels(owlvit_folder, model):
    photo = Image.fromarray(tiny_owlvit.pixels()[:6, :6]).resize((192, 32), Image.Resampling.BILINEAR)
    boxes, scores = model.predict_patches(to_input(np.asarray(photo), model.settings.input)[None])
    boxes = np.clip(boxes[0], 0, tiny_owlvit.SIDE) * [3, 0.5, 3, 0.5]
    settings = FLOAT32 | {"detect.nms_iou": 1, "detect.max_detections": 20}
    (found,) = tfdet.load(owlvit_folder, classes=["Hot_Dog"], settings=settings).detect(photo, threshold=0)
    assert found.labels == ("Hot_Dog",) * 16
    expected = (boxes, scores[0, :, 1], [0] * 16)
    assert share_matched(expected, (found.boxes, found.scores, found.class_ids), pixels=0.1) == 1


def test_it_saves_as_keras_and_the_file_is_a_model(model, tmp_path, capsys):
    pixels = tiny_owlvit.pixels()[None]
    expected = model(pixels)
    model.save(tmp_path / "owl.keras")
    np.testing.assert_array_equal(keras.saving.load_model(tmp_path / "owl.keras")(pixels)["scores"], expected["scores"])
    (found,) = tfdet.load(tmp_path / "owl.keras", classes="café", settings=FLOAT32).detect(pixels, threshold=0)
    np.testing.assert_allclose(found.scores, expected["scores"][expected["class_ids"] == 2], atol=1e-6)
    with pytest.raises(Error, match="input.min_size means nothing to OWL-ViT"):
        tfdet.load(tmp_path / "owl.keras", settings={"input.min_size": 128})
    model.summary()
    assert "(1, 17, 24)" in capsys.readouterr().out


@pytest.mark.parametrize("typed", ["Traffic_Cone", "TrafficCone", " TRAFFIC\u00a0 cone\n", "\ufeffｔraffic__cone"])
def test_spellings_of_a_name_are_one_query(typed):
    assert as_words(typed) == "traffic cone"
    assert as_words(f"{typed} pottedplant") == "traffic cone potted plant"


@pytest.mark.parametrize(
    ("classes", "message"),
    [
        ([], "list of classes is empty"),
        (["cat", " "], "needs a name"),
        ([3], "needs a name"),
        (["caf\udce9"], "not valid text"),
        (["__"], "has no word"),
        (["hot dog", "Hot_Dog"], "'hot dog' and 'Hot_Dog' are both 'hot dog'"),
        (["cat " * 11], "too long for OWL-ViT: it is 11 tokens, and 10 fit"),
        (["x" * 100_000], r"^.{0,400}$"),
    ],
)
def test_bad_names_are_refused_before_the_weights_are_downloaded(server, owlvit_folder, classes, message):
    server.files = {path.name: path.read_bytes() for path in owlvit_folder.iterdir() if path.suffix != ".safetensors"}
    with pytest.raises(Error, match=message) as caught:
        tfdet.load("owlvit", classes=classes)
    assert "download" not in str(caught.value)


def test_odd_names_are_kept_with_a_warning(owlvit_folder, capsys):
    names = ["собак", "cat,dog", "cat " * 10, "cat,dog"]
    assert pretrained.open_model(owlvit_folder, names).classes == tuple(names[:3])
    warnings = capsys.readouterr().err
    assert "may find little for 'собак'." in warnings and "'cat,dog' is taken as one class" in warnings


@pytest.mark.parametrize("key", ["input.min_size", "detect.proposals", "video.window", "model.roi.width"])
def test_a_setting_that_it_would_ignore_is_refused(owlvit_folder, key):
    with pytest.raises(Error, match=f"{key} means nothing to OWL-ViT.* It takes precision, .*detect.score_floor"):
        tfdet.load(owlvit_folder, classes=["cat"], settings={key: 33})


@pytest.mark.parametrize("name", ["vocab.json", "merges.txt", "model.safetensors"])
def test_a_copy_with_a_damaged_or_missing_file_says_which(owlvit_folder, tmp_path, name):
    folder = shutil.copytree(owlvit_folder, tmp_path / "copy")
    (folder / name).write_bytes((folder / name).read_bytes()[:20])
    with pytest.raises(Error, match=f"{name}.* is damaged"):
        tfdet.load(folder, classes=["cat"])
    (folder / name).unlink()
    with pytest.raises(Error, match=f"lacks {name}"):
        tfdet.load(folder, classes=["cat"])
