"""Training OWL-ViT's heads, alone and as the rival in `accurate`."""

import shutil
import signal

import numpy as np
import pytest
import tensorflow as tf

import tfdet
from tests import tiny_owlvit
from tests.promises.small import SMALL
from tests.train.workers import after_step
from tfdet import Error, pretrained
from tfdet.config.owlvit import QUERIES
from tfdet.models.feature_cache import FeatureCache
from tfdet.models.patch_losses import patch_losses
from tfdet.models.structures import IGNORE_REGION, PADDING, Objects
from tfdet.pretrained.prompts import tokenise
from tfdet.runs import Run
from tfdet.train.job import train
from tfdet.train.plan import Request, make_plan
from tfdet.train.rival import keep_better
from tfdet.train.summary import Trained
from tfdet.train.trainer import Trainer

ON_TRAIN = {"precision": "float32", "data.train_split": "val", "data.val_split": "val"}
LEARNING = ON_TRAIN | {"train.steps": 100, "train.learning_rate": 0.02, "augment.flip": False, "train.validations": 1}


def test_an_object_trains_its_best_patch_and_a_crowd_trains_none():
    boxes = tf.Variable([[[0, 0, 0.4, 0.5], [0, 0, 0.1, 0.1], [0.6, 0.6, 0.9, 0.9]]])
    logits = tf.Variable(tf.zeros([1, 3, 2]))
    objects = Objects(
        tf.constant([[[0, 0, 0.5, 0.5], [0.5, 0.5, 1, 1], [0, 0, 0, 0]]]), tf.constant([[1, IGNORE_REGION, PADDING]])
    )
    with tf.GradientTape() as tape:
        losses = patch_losses(
            1 * logits, lambda rows: 1 * boxes if rows is None else tf.gather(boxes, rows, batch_dims=1), objects
        )
    of_logits, of_boxes = (tf.convert_to_tensor(each)[0] for each in tape.gradient(losses, [logits, boxes]))
    # Every score is a half. The matched one should be its IoU of 0.8, and three others nothing.
    assert float(losses["class"]) == pytest.approx(np.log(2) * (0.3**2 + 3 * 0.5**2))
    assert float(losses["box"]) == pytest.approx(2 * (0.1 + 0.2))
    assert np.sign(of_logits).tolist() == [[1, -1], [1, 1], [0, 0]]
    assert of_boxes[0, 2] < 0 and not np.any(of_boxes[1:])


def test_the_cache_computes_each_image_once():
    calls, cache = tf.Variable(0), FeatureCache()

    def compute(pixels):
        with tf.control_dependencies([calls.assign_add(1)]):
            return tf.sqrt(pixels)

    cached = tf.function(lambda pixels: cache(compute, pixels))
    for values in ([2.0, 3], [3.0, 2], [2.0, 3], [3.0, 2]):
        np.testing.assert_array_equal(cached(tf.constant(values)), tf.sqrt(values))
    cache.close()
    assert calls.numpy() == 2


def test_any_class_name_will_do_to_train(owlvit_folder):
    files = owlvit_folder / "vocab.json", owlvit_folder / "merges.txt"
    queries = tokenise(["__", "a b", "A_b", "cat " * 40], *files, tiny_owlvit.LENGTH, to_train=True)
    assert len({query[-1] for query in queries}) == 1 and len(queries[-1]) == tiny_owlvit.LENGTH


@pytest.mark.parametrize(
    ("recipe", "overrides", "message"),
    [
        (None, {"input.min_size": 96}, "input.min_size means nothing to OWL-ViT"),
        ("faster_rcnn", {}, "is owlvit, whose weights cannot start faster_rcnn"),
        ("owlvit", {"train.steps": 5, "train.minutes": 1}, "Give only one of them"),
    ],
)
def test_what_it_cannot_obey_is_refused(owlvit_folder, tiny_data, tmp_path, recipe, overrides, message):
    with pytest.raises(Error, match=message):
        make_plan(Request([tiny_data], tmp_path, recipe, overrides, owlvit_folder))


@pytest.fixture(scope="module")
def run(owlvit_folder, tiny_data, tmp_path_factory):
    return train(Request([tiny_data], tmp_path_factory.mktemp("owlvit"), None, LEARNING, owlvit_folder))


def test_only_the_heads_learn_and_the_run_scores_as_it_did_in_validation(run, owlvit_folder, tiny_data):
    before = pretrained.open_model(owlvit_folder, run.classes).weights()
    changed = {name for name, values in run.weights().items() if not np.array_equal(values, before[name])}
    assert changed == {name for name in before if name.startswith("heads/") and "norm" not in name}
    scores = tfdet.load(run.path, settings={"precision": "float32"}).evaluate(tiny_data, split="val")
    assert run.best["AP50"] > 0.3 and scores["AP"] == pytest.approx(run.best["AP"], abs=1e-4)


def test_a_later_run_keeps_the_queries_of_the_classes_that_it_shares(run, tiny_data, tmp_path):
    data = shutil.copytree(tiny_data, tmp_path / "data")
    for file in (data / "Annotations").iterdir():
        file.write_text(file.read_text().replace(f">{run.classes[0]}<", ">zebra<"))
    plan = make_plan(Request([data], tmp_path / "next", init=run.path))
    assert plan.classes == (*run.classes[1:], "zebra") and plan.settings.model == run.settings.model
    old = run.weights()[QUERIES]
    np.testing.assert_array_equal(plan.start({})[QUERIES], [*old[1:], old.mean(axis=0)])


@pytest.mark.slow
def test_accurate_resumes_and_ends_as_one_run_of_the_better_detector(run, tiny_data, tmp_path, monkeypatch, capsys):
    overrides = SMALL | ON_TRAIN | {"train.steps": 4, "train.validations": 1}
    request = Request([tiny_data], tmp_path, "accurate", overrides, run.path)
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(Trainer, "update", after_step(2, signal.raise_signal, [signal.SIGINT]))
        train(request)
    kept = train(request)
    said = capsys.readouterr().err
    assert "rival-run from step 2" in said and "Chosen: owlvit had a validation AP of" in said
    assert kept.settings == Run.open(tmp_path).settings and kept.best["AP50"] > 0.3
    assert not (tmp_path / "rival-run").exists() and "for faster_rcnn" in (tmp_path / "report.html").read_text()
    assert train(request).best == kept.best and "has taken 4 steps" in capsys.readouterr().err


def test_a_rival_that_is_no_better_leaves_the_run_as_it_was(run, tiny_run, tmp_path):
    own = Run.open(shutil.copytree(tiny_run, tmp_path / "run"))
    rival = Run.open(shutil.copytree(run.path, own.path / "rival-run"))
    winner, verdict = keep_better(*(Trained(each, {"AP": 0.5}, [], [], 1, 0) for each in (own, rival)))
    assert winner.run is own and verdict.startswith("faster_rcnn had") and not rival.path.exists()
    np.testing.assert_equal(Run.open(own.path).weights(), Run.open(tiny_run).weights())
