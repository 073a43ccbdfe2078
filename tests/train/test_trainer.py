import keras
import numpy as np
import pytest
import tensorflow as tf

from tfdet.config.training import TrainSettings
from tfdet.models.layers import Dense
from tfdet.train.optimizers import decayed_rate, warmup_factor
from tfdet.train.trainer import Trainer


def learning_rate(step, settings):
    return decayed_rate(step, settings) * warmup_factor(step, settings)


def test_warm_up_then_drops():
    settings = TrainSettings(steps=100, learning_rate=1, warmup_steps=10, warmup_start=0.2, drops=(0.5, 0.9))
    rates = [learning_rate(step, settings) for step in (0, 5, 10, 49, 50, 90)]
    assert rates == pytest.approx([0.2, 0.6, 1, 1, 0.1, 0.01])


def test_a_short_run_is_not_all_warm_up_and_a_cosine_halves_halfway():
    assert learning_rate(4, TrainSettings(steps=8, learning_rate=1, decay="cosine")) == pytest.approx(0.5)


class Ramp(keras.Model):
    """The gradient of every weight is the batch, a number."""

    def __init__(self, dtype):
        super().__init__(dtype=dtype)
        self.backbone, self.head = Dense("backbone", 1, 1), Dense("head", 1, 1)
        for variable in self.weights:
            variable.assign(np.ones(variable.shape))

    def compute_losses(self, batch):
        return {"ramp": batch * sum(tf.reduce_sum(variable) for variable in self.weights)}


def trainer(dtype="float32", **changes):
    settings = {"steps": 2, "learning_rate": 1, "drops": (0.5,), "momentum": 0.5, "weight_decay": 0.1} | changes
    return Trainer(Ramp(dtype), TrainSettings(**settings), tf.TensorSpec([]))


@pytest.mark.parametrize("dtype", ["float32", "mixed_float16"])
def test_two_updates_by_hand_with_a_restart_between(dtype):
    first, second = trainer(dtype, backbone_rate=0.5), trainer(dtype, backbone_rate=0.5)
    assert first.update(2.0) == {"loss": 8, "ramp": 8, "learning_rate": 1}
    second.restore(first.state(), "state")
    second.update(2.0)
    # Kernel: v = 2.1, w = -1.1; v = 1.05 + 2 - 0.11, w = -1.1 - 0.294. Bias: v = 2, w = -1; v = 3, w = -1.3.
    assert [variable.numpy().item() for variable in second.model.head.weights] == pytest.approx([-1.394, -1.3])
    assert second.model.backbone.bias.numpy().item() == pytest.approx(1 - 1 - 0.15)


def test_clipping_scales_all_gradients_together():
    clipped = trainer(clip_norm=1)
    clipped.update(50.0)
    assert clipped.model.head.bias.numpy().item() == pytest.approx(0.5)


def test_in_float16_an_overflow_skips_the_update_and_halves_the_scale():
    scaled = trainer("mixed_float16")
    before = scaled.state()["loss_scale/scale"]
    scaled.update(1e37)
    assert scaled.model.head.bias.numpy().item() == 1 and scaled.state()["loss_scale/scale"] == before / 2
    assert scaled.update(1.0).not_finite is None and scaled.model.head.bias.numpy().item() == pytest.approx(0.9)


def test_the_scale_doubles_after_2000_sound_steps_and_clipping_allows_for_it():
    scaled = trainer("mixed_float16", clip_norm=1)
    scaled.restore(scaled.state() | {"loss_scale/steps": np.array(1999, np.int32)}, "state")
    scaled.update(50.0)
    assert (scaled.state()["loss_scale/scale"], scaled.state()["loss_scale/steps"]) == (2048, 0)
    assert scaled.model.head.bias.numpy().item() == pytest.approx(0.5)


def test_a_term_or_a_gradient_that_is_not_finite_is_named():
    assert trainer().update(1.0).not_finite is None
    assert trainer().update(np.inf).not_finite == "the loss (ramp)"
    assert trainer().update(1e37).not_finite == "the gradient"
    # In float16 that is a fault only once no scale is left to give up.
    scaled = trainer("mixed_float16")
    assert [scaled.update(1e37).not_finite for _ in range(11)] == [None] * 10 + ["the gradient"]


@pytest.mark.parametrize("optimizer", ["sgd", "adamw"])
@pytest.mark.parametrize("clip_norm", [None, 1])
def test_a_step_that_is_not_finite_changes_nothing(optimizer, clip_norm):
    skipping, plain = (trainer(optimizer=optimizer, clip_norm=clip_norm, drops=()) for _ in range(2))
    for batch in (2.0, np.nan, np.inf, 1e37, 3.0):
        skipping.update(batch)
    for batch in (2.0, 3.0):
        plain.update(batch)
    np.testing.assert_equal(skipping.state(), plain.state() | {"step": 5})


def test_adamw_takes_kerass_steps_at_each_parts_rate_with_a_restart_between():
    changes = {"optimizer": "adamw", "learning_rate": 0.1, "backbone_rate": 0.5, "bias_rate": 3, "drops": ()}
    batches, ours = (2.0, -5.0, 0.25), trainer(**changes)
    for batch in batches:
        ours.update(batch)
        state, ours = ours.state(), trainer(**changes)
        ours.restore(state, "state")
    parts = {
        "head/kernel": (0.1, 0.1),
        "head/bias": (0.3, 0),
        "backbone/kernel": (0.05, 0.1),
        "backbone/bias": (0.15, 0),
    }
    for name, (rate, decay) in parts.items():
        weight, theirs = keras.Variable([1.0]), keras.optimizers.AdamW(rate, decay, beta_1=0.5, epsilon=1e-8)
        for batch in batches:
            theirs.apply([tf.constant([batch])], [weight])
        assert state[f"model/{name}"].item() == pytest.approx(weight.numpy().item(), rel=1e-5), name


class Rows(Ramp):
    """The gradient of every weight is the mean of the rows' squares."""

    def compute_losses(self, batch):
        return super().compute_losses(tf.reduce_mean(batch**2))


@pytest.mark.parametrize(("at_once", "passes"), [(None, 1), (9, 1), (3, 2), (1, 5)])
@pytest.mark.parametrize("dtype", ["float32", "mixed_float16"])
def test_uneven_parts_add_up_to_the_whole_batch(at_once, passes, dtype):
    settings = TrainSettings(steps=2, learning_rate=1, batch_size=5, device_batch_size=at_once)
    split = Trainer(Rows(dtype), settings, tf.TensorSpec([None]))
    assert split.passes == passes and split.update(np.float32([1, 2, 3, 4, 5]))["ramp"] == pytest.approx(44)
    assert split.model.head.bias.numpy().item() == pytest.approx(1 - 11)


class Stateful(keras.Model):
    def __init__(self):
        super().__init__()
        self.norm = keras.layers.BatchNormalization(momentum=0.5, name="norm")
        self.dropout = keras.layers.Dropout(0.5)
        self.norm.build((None, 1))

    def compute_losses(self, batch):
        kept = self.dropout(tf.range(1000.0), training=True)
        return {"norm": tf.reduce_mean(self.norm(batch[:, None], training=True)), "kept": tf.reduce_mean(kept)}


@pytest.mark.parametrize("at_once", [None, 2])
def test_layers_with_state_skip_and_resume_like_the_rest(at_once):
    settings = TrainSettings(steps=9, batch_size=3, device_batch_size=at_once)
    first, second = (Trainer(Stateful(), settings, tf.TensorSpec([None])) for _ in range(2))
    rows = np.float32([1, 2, 9])
    kept = [first.update(batch)["kept"] for batch in (rows, rows * np.nan)]
    assert first.model.norm.moving_mean.numpy() == pytest.approx([2]) and kept[0] != kept[1]
    second.restore(first.state(), "state")
    assert dict(second.update(rows)) == dict(first.update(rows))


def test_the_average_is_shown_without_changing_the_course_of_training():
    plain, averaged, resumed = (trainer(average=age, momentum=0, drops=()) for age in (0, 1 / 3, 1 / 3))
    for _ in range(3):
        plain.update(1.0)
        averaged.update(1.0)
        averaged.show_average()
    # The bias was 0, -1 and -2, and at this age the weights go as the step.
    assert averaged.model.head.bias.numpy().item() == pytest.approx((0 - 2 - 6) / 6)
    assert all(np.array_equal(averaged.state()[name], values) for name, values in plain.state().items())
    resumed.restore(averaged.state(), "state")
    averaged.model.backbone.bias.assign(averaged.model.backbone.bias + 10)  # as a callback might
    for each in (averaged, resumed):
        each.update(1.0)
        each.show_average()
        assert each.model.head.bias.numpy().item() == pytest.approx((0 - 2 - 6 - 12) / 10)
    assert averaged.state()["model/backbone/bias"].item() == pytest.approx(-3 + 10)
