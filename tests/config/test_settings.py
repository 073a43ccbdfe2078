import pytest

from tfdet import Error
from tfdet.config import load_recipe, parse_overrides, read_yaml, resolve, to_yaml


def overridden(*words):
    return resolve(parse_overrides(words))


def test_values_are_read_as_their_setting_s_type():
    settings = overridden(
        "train.learning_rate=1e-3",
        "augment.flip=off",
        "model.anchors.sizes=[8, 16,32]",
        "model.anchors.ratios=1",
        "model.backbone.weights=null",
        "model.neck.norm=none",
        "data.val_split=007",
    )
    assert (settings.train.learning_rate, settings.augment.flip) == (0.001, False)
    assert (settings.model.anchors.sizes, settings.model.anchors.ratios) == ((8, 16, 32), (1,))
    assert (settings.model.backbone.weights, settings.model.neck.norm, settings.data.val_split) == (None, "none", "007")


@pytest.mark.parametrize(
    ("word", "message"),
    [
        ("train.stpes=5", "Did you mean 'train.steps'"),
        ("batch_size=5", "Did you mean 'train.batch_size'"),
        ("input=5", "group of settings.*input.min_size"),
        ("train.steps=0", "train.steps=0: .*greater than 0"),
        ("train.steps=many", "train.steps=many: .*integer"),
        ("train.learning_rate=nan", "finite"),
        ("train.learning_rate=0,01", "train.learning_rate=0,01: .*number"),
        ("input.tile=8", "input.tile=8: it must be `auto`, 0 for no tiles, or a side from 32"),
        ("input.tile=true", "input.tile=true: it must be `auto`"),
        ("input.max_pixels=200000000", "less than or equal to 178000000"),
        ("precision=int8", "'bfloat16'"),
        ("loss.rpn.negative_iou=0.9", "may not exceed"),
    ],
)
def test_a_mistake_names_the_key_and_the_cause(word, message):
    with pytest.raises(Error, match=message):
        overridden(word)


def test_auto_tiles_keep_the_trained_scale_or_have_the_input_size():
    sizing = {"min_size": 400, "tile": "auto"}
    assert [resolve({"input": sizing | {"trained_scale": s}}).input.tile_side for s in (None, 0.5)] == [400, 800]
    with pytest.raises(Error, match=r"input\.tile is for image models, and mega is a video model"):
        resolve({"input": sizing, "model.type": "mega"})


def test_stored_settings_read_back_the_same(tmp_path):
    settings = overridden("model.backbone.weights=données/a: b.pth", "train.weight_decay=1e-5", "data.val_split=no")
    (tmp_path / "settings.yaml").write_text(to_yaml(settings), encoding="utf-8")
    assert resolve(read_yaml(tmp_path / "settings.yaml")) == settings


@pytest.mark.parametrize(
    "content",
    [
        b"train:\n  steps: 7\n  learning_rate: 0.001\n",
        b"\xef\xbb\xbftrain:\r\n  steps: 7\r\n  learning_rate: 1e-3\r\ninput:\r\n#  min_size: 3\r\n",
        "train.steps: '7'\ntrain.learning_rate: .001".encode("utf-16"),
    ],
)
def test_a_recipe_changes_the_default_one(tmp_path, content):
    (tmp_path / "mine.yaml").write_bytes(content)
    settings = resolve(*load_recipe(str(tmp_path / "mine.yaml")))
    assert (settings.train.steps, settings.train.learning_rate) == (7, 0.001)
    assert settings.model.backbone.name == "resnet18" and settings.adapt


def test_a_base_is_found_beside_the_recipe(tmp_path):
    (tmp_path / "base.yaml").write_text("base: faster_rcnn_r50_fpn_coco\nseed: 3\ntrain: {steps: 5}")
    (tmp_path / "mine.yaml").write_text("base: base.yaml\nseed: 4")
    settings = resolve(*load_recipe(str(tmp_path / "mine.yaml")))
    assert (settings.seed, settings.train.steps, settings.train.batch_size, settings.adapt) == (4, 5, 16, False)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("train: {steps: 5}\ntrain: {batch_size: 1}", "'train' is given twice"),
        ("train:\n\tsteps: 5", "not valid YAML"),
        ("train.steps=5", "`key: value`"),
        ("trian: {steps: 5}", "Did you mean 'train.steps'"),
        ("base: mine.yaml", "its own base"),
        ("seed: !!python/object/apply:os.getpid []", "not valid YAML"),
    ],
)
def test_a_faulty_recipe_is_named(tmp_path, text, message):
    (tmp_path / "mine.yaml").write_text(text)
    with pytest.raises(Error, match=f"mine.yaml.*{message}"):
        load_recipe(str(tmp_path / "mine.yaml"))


def test_a_misspelt_recipe_gets_a_suggestion():
    with pytest.raises(Error, match="Did you mean 'faster_rcnn'"):
        load_recipe("faster-rcnn")
