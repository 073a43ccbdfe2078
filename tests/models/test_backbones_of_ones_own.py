import keras
import numpy as np
import pytest
import tensorflow as tf

import tfdet
from tests.promises.small import SMALL
from tfdet.config import parse_overrides, read_yaml, resolve, to_yaml
from tfdet.extend import Backbone
from tfdet.models.weights import get_weights, named_variables


class Normed(Backbone):
    def __init__(self, depth=4, pretrained=False, groups=1):
        super().__init__()
        self.channels, self.pretrained = [depth] * 4, pretrained
        self.convs = [
            keras.layers.Conv2D(depth, 3, 2, "same", groups=groups if n else 1, name=f"c{n}") for n in range(5)
        ]
        self.norms = [keras.layers.BatchNormalization(name=f"n{n}") for n in range(5)]

    def call(self, pixels, training=False):
        maps = [pixels]
        for conv, norm in zip(self.convs, self.norms, strict=True):
            maps.append(norm(conv(maps[-1]), training=training))
        return maps[2:]


class Untold(Normed):
    def call(self, pixels):
        return super().call(pixels, None)


class CallsPython(Normed):
    def call(self, pixels):
        return super().call(tf.ensure_shape(tf.numpy_function(np.abs, [pixels], tf.float32), pixels.shape))


class Compiled(Normed):
    def call(self, pixels):
        return super().call(tf.function(lambda values: values * 2, jit_compile=True)(pixels))


class Strays(Normed):
    def __init__(self):
        super().__init__()
        stray = tf.Variable(1.0)
        self.gain = lambda: stray

    def call(self, pixels):
        return super().call(pixels * self.gain())


def build(name="Normed", arguments=None, **changes):
    own = {"model.backbone.name": f"{__name__}:{name}", "model.backbone.arguments": arguments or {}}
    return tfdet.build_model(["a", "b"], settings=SMALL | own | changes)


def frozen_layers(model):
    trained = {name.split("/")[1] for name, weight in named_variables(model).items() if weight.trainable}
    return [name for n in range(5) for name in (f"c{n}", f"n{n}") if name not in trained]


def test_arguments_come_from_the_command_line_and_are_stored(tmp_path):
    words = ["model.backbone.name=a.b:C", "model.backbone.arguments.depth=6", "model.backbone.arguments.more=[x, null]"]
    settings = resolve(parse_overrides(words))
    assert settings.model.backbone.arguments == {"depth": 6, "more": ["x", None]}
    (tmp_path / "settings.yaml").write_text(to_yaml(settings))
    assert resolve(read_yaml(tmp_path / "settings.yaml")) == settings
    assert list(build(arguments={"depth": 6}).backbone.channels) == [6] * 4
    with pytest.raises(tfdet.Error, match="unexpected keyword argument 'dpeth'"):
        build(arguments={"dpeth": 6})
    with pytest.raises(tfdet.Error, match="resnet50 takes none"):
        resolve(parse_overrides(words[1:]))


def test_only_a_pretrained_backbone_starts_with_frozen_stages():
    assert frozen_layers(build()) == []
    assert frozen_layers(build(arguments={"pretrained": True})) == ["c0", "n0", "c1", "n1"]


@pytest.mark.parametrize("stages", [1, 3, 5])
def test_frozen_stages_fix_weights_and_statistics_and_the_rest_get_training(stages, batch, repeatable):
    model = build(**{"train.frozen_stages": stages})
    assert frozen_layers(model) == [f"{kind}{n}" for n in range(stages) for kind in "cn"]
    model.compute_losses(batch)
    weights = get_weights(model)
    assert [weights[f"backbone/n{n}/moving_mean"].any() for n in range(5)] == [n >= stages for n in range(5)]


def test_a_backbone_without_a_training_parameter_is_never_told(batch):
    model = build("Untold")
    model.compute_losses(batch)
    assert not get_weights(model)["backbone/n4/moving_mean"].any()


@pytest.mark.parametrize(
    ("name", "cause"), [("CallsPython", "PyFunc"), ("Compiled", "jit_compile"), ("Strays", "tf.Variable")]
)
def test_what_could_not_be_exported_is_refused_before_training(name, cause):
    with pytest.raises(tfdet.Error, match=f"{name} could not be exported.*{cause}"):
        build(name)


@pytest.mark.parametrize("groups", [2, 4])
def test_keras_s_grouped_convolutions_are_accepted_and_unchanged(groups):
    ours = build(arguments={"groups": groups}).backbone.convs[1]
    theirs = keras.layers.Conv2D(4, 3, 2, "same", groups=groups)
    maps = tf.random.stateless_normal([1, 8, 8, 4], [0, 0])
    theirs.build(maps.shape)
    theirs.set_weights(ours.get_weights())
    np.testing.assert_allclose(ours(maps), theirs(maps), atol=1e-5)
