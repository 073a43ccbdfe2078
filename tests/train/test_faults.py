"""What goes wrong in the middle of a run is named, and loses nothing."""

import shutil
import signal

import numpy as np
import pytest
import tensorflow as tf

import tfdet
from tests.promises.narrow import Narrow
from tests.train.workers import MEGA, after_step, words
from tfdet.config import resolve
from tfdet.core.records import Record
from tfdet.pipeline.batches import TrainingBatches, read_batch
from tfdet.runs import Run
from tfdet.train.__main__ import main
from tfdet.train.loop import explaining_out_of_memory
from tfdet.train.trainer import Trainer

STEPS = {"train.steps": 12, "train.validations": 3}


@pytest.mark.parametrize("kept", [None, 0, 0.8], ids=["gone", "empty", "cut short"])
def test_the_one_unreadable_file_of_a_batch_is_named(tiny_data, tmp_path, kept):
    sound, spoilt = next(tiny_data.rglob("*.jpg")), tmp_path / "spoilt.jpg"
    if kept is not None:
        spoilt.write_bytes(sound.read_bytes()[: int(kept * sound.stat().st_size)])
    records = [Record(path.name, (128, 96), (), path) for path in (sound, spoilt)]
    batches = TrainingBatches(records, ["a"], resolve({"train.batch_size": 2, "train.steps": 1, "input.min_size": 32}))
    with pytest.raises(tfdet.Error) as caught:
        read_batch(iter(batches.dataset()), batches, 0)
    assert str(caught.value).startswith(f"{spoilt} ")


@pytest.mark.parametrize(
    ("layer", "named", "unnamed"),
    [({}, "train.device_batch_size", "supports"), (MEGA | {"train.device_batch_size": 1}, "train.supports", "batch")],
)
def test_running_out_of_memory_names_the_settings_that_would_help(layer, named, unnamed):
    with (
        pytest.raises(tfdet.Error, match=f"^Out of memory. Lower .*{named}") as caught,
        explaining_out_of_memory(resolve(layer)),
    ):
        np.empty([2**25, 2**25])
    assert unnamed not in str(caught.value)


class Greedy(Narrow):
    def call(self, pixels):
        """It asks for more than any machine has, unless it has one image at a time."""
        waste = tf.random.stateless_uniform([(tf.shape(pixels)[0] - 1) * 2**25, 2**25], [0, 0])
        return super().call(pixels + tf.reduce_sum(waste))


@pytest.fixture(scope="module")
def whole(tiny_data, tmp_path_factory):
    out = tmp_path_factory.mktemp("whole")
    assert main(words(tiny_data, out, STEPS)) == 0
    return Run.open(out)


@pytest.mark.slow
@pytest.mark.exhaustive
class TestInARun:
    def assert_as_whole(self, out, whole):
        run = Run.open(out)
        np.testing.assert_equal((run.state(), run.weights()), (whole.state(), whole.weights()))
        assert (run.best, run.history()) == (whole.best, whole.history())

    @pytest.mark.parametrize("step", [4, 12])
    def test_ctrl_c_cuts_a_validation_short_and_resuming_makes_it_up(self, whole, tiny_data, tmp_path, step):
        with pytest.MonkeyPatch.context() as patch:
            patch.setattr(Trainer, "update", after_step(step, signal.raise_signal, [signal.SIGINT]))
            assert main(words(tiny_data, tmp_path, STEPS)) == 130
        run = Run.open(tmp_path)
        assert run.state()["step"] == step and step not in [row["step"] for row in run.history() if "AP" in row]
        assert main(words(tiny_data, tmp_path, STEPS)) == 0
        self.assert_as_whole(tmp_path, whole)

    @pytest.mark.parametrize("split", ["train", "val"])
    def test_an_image_turns_unreadable_and_is_put_back(self, whole, tiny_data, tmp_path, capsys, split):
        data = shutil.copytree(tiny_data, tmp_path / "data")
        image = data / f"JPEGImages/{(data / f'ImageSets/Main/{split}.txt').read_text().split()[0]}.jpg"
        sound = image.read_bytes()
        with pytest.MonkeyPatch.context() as patch:
            patch.setattr("tfdet.pipeline.pictures._MOST_BYTES", 0)  # A picture that is kept is not read again.
            patch.setattr(Trainer, "update", after_step(1, image.write_bytes, [sound[: len(sound) * 4 // 5]]))
            assert main(words(data, tmp_path / "run", STEPS)) == 1
        assert f"error: {image}" in capsys.readouterr().err and Run.open(tmp_path / "run").state()["step"] >= 1
        image.write_bytes(sound)
        assert main(words(data, tmp_path / "run", STEPS)) == 0
        self.assert_as_whole(tmp_path / "run", whole)

    def test_nothing_after_a_loss_that_is_not_finite_is_saved(self, whole, tiny_data, tmp_path, capsys):
        update = Trainer.update

        def spoil(trainer, batch):
            if trainer.step == 5:
                trainer.model.roi_heads.stage.predictor.classes.bias.assign(
                    trainer.model.roi_heads.stage.predictor.classes.bias * np.nan
                )
                signal.raise_signal(signal.SIGTERM)
            return update(trainer, batch)

        with pytest.MonkeyPatch.context() as patch:
            patch.setattr(Trainer, "update", spoil)
            assert main(words(tiny_data, tmp_path, STEPS)) == 130
        said, run = capsys.readouterr().err, Run.open(tmp_path)
        assert "the loss (roi_class) was not finite" in said and "saved as it was at step 4" in said
        assert run.state()["step"] == run.best["step"] == 4
        assert main(words(tiny_data, tmp_path, STEPS)) == 0
        self.assert_as_whole(tmp_path, whole)

    @pytest.mark.parametrize("kind", ["mega", "fgfa"])
    def test_a_diverging_video_model_is_stopped_in_the_same_way(self, tiny_clips, tmp_path, capsys, kind):
        wild = {"train.learning_rate": 1e30, "train.flow_steps": 0, "model.flow.width": 2, "model.roi.samples": 0}
        assert main(words(tiny_clips, tmp_path, MEGA, wild, {"model.type": kind, "train.steps": 12})) == 1
        assert "At the first, step 2, on " in capsys.readouterr().err

    def test_the_remedy_for_running_out_of_memory_works(self, tiny_data, tmp_path, capsys):
        greedy = {"model.backbone.name": f"{__name__}:Greedy", "train.steps": 2}
        assert main(words(tiny_data, tmp_path, greedy)) == 1
        assert "error: Out of memory. Lower train.device_batch_size" in capsys.readouterr().err
        assert main(words(tiny_data, tmp_path, greedy, {"train.device_batch_size": 1})) == 0
