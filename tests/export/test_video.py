"""Video exports, opened here and served, of a toy model whose boxes spell out the frames that it was shown."""

import io
import json
import subprocess
import sys
from types import SimpleNamespace

import keras
import numpy as np
import pytest
import tensorflow as tf
from PIL import Image

import tfdet
from benchmarks.stream_state import recipe_settings, state_size
from tests.serving import toys
from tfdet.config import resolve
from tfdet.core.refusals import reason
from tfdet.core.thresholds import Thresholds
from tfdet.export import assets, check, notes, publish
from tfdet.export.frozen import FrozenModel
from tfdet.models.detector import DetectionModel
from tfdet.models.structures import Found
from tfdet.models.video.detector import VideoDetector
from tfdet.models.video.nests import Encoded
from tfdet.pipeline.video import VideoInference
from tfdet.runs.servable import WARM_UP_FILE

SPAN = 12
A, B = (
    [int(digit) for digit in digits] for digits in ("31415926535897932384626433832", "27182818284594523536287471352")
)


class Toy(VideoDetector):
    """A frame's value is its shade of grey. The one box has x0 = the window's mean, y0 = the pool's frame,
    x1 = 30 + the sum of the three frames before, and y1 = 30 + the frame's own. Its score is 0.6.

    Like a user's own part, it has a Keras layer, a table, and a state that grows.
    """

    gives_features = False

    def __init__(self, settings):
        DetectionModel.__init__(self, settings, ToyRun.classes)
        self.threshold = 0.25
        self.window, self.pool = settings.video.window, 1
        self.table = tf.fill([1, 50_000], 2.0**-16)
        self.dense = keras.layers.Dense(1, kernel_initializer=keras.initializers.Constant(0.6 * 2**16 / 50_000))
        self.dense(self.table)

    def encode(self, frame):
        value = tf.reduce_mean(frame.pixels) % 10
        return Encoded(value, value)

    def initial_state(self):
        return tf.zeros([0])

    def step(self, before, key, window, pool):
        box = tf.stack([tf.reduce_mean(window), pool[0], 30 + tf.reduce_sum(before), 30 + key.key])
        score = self.dense(self.table)[0]
        count = tf.cast(score[0] > self.score_floor, tf.int32)
        return Found(box[None], score, tf.constant([1]), count), tf.concat([before, [key.key]], 0)[-3:]


class ToyRun:
    path, classes, category_ids, threshold = "toy", ("cat", "dog"), None, 0.25
    layer = {"model.type": "mega", "input.min_size": 48, "input.max_size": 80}  # noqa: RUF012
    layer |= {"video.window": 3, "video.memory": 3, "video.span": SPAN}
    settings = resolve(layer)

    def inference(self, overrides):
        settings = resolve(self.layer, overrides)
        return VideoInference(Toy(settings))


def frame(value, width=64):
    file = io.BytesIO()
    Image.new("L", (width, 48), value).save(file, "PNG")
    return file.getvalue()


def frames(values):
    return [frame(value) for value in values]


def boxes(found):
    return np.concatenate([each.boxes for each in found])


def worked_out(values, window):
    """x0, x1 and y1 for each frame, whose window is at these offsets."""
    near = np.clip(np.arange(len(values))[:, None] + window, 0, len(values) - 1)
    earlier = [sum(values[max(t - 3, 0) : t]) for t in range(len(values))]
    return np.column_stack([np.array(values)[near].mean(axis=1), np.add(earlier, 30), np.add(values, 30)])


def stream(servable, files, *states):
    return servable.run("stream", {"frames": np.array(files, object), "state_bytes": np.array(states, object)})


@pytest.fixture(scope="module")
def export(tmp_path_factory):
    return publish(ToyRun(), tmp_path_factory.mktemp("video") / "toy")


@pytest.fixture(scope="module")
def local(export):
    return tfdet.load(export)


@pytest.fixture(scope="module")
def servable(local):
    return local._backend._servable


@pytest.fixture(scope="module")
def server(export, tmp_path_factory):
    base = tmp_path_factory.mktemp("served") / "toy"
    toys.publish(export, base, 1)
    with toys.serving(base) as running:
        yield running


@pytest.fixture(params=["local", "rest", "grpc"])
def detector(request):
    if request.param == "local":
        return request.getfixturevalue("local")
    return tfdet.load(getattr(request.getfixturevalue("server"), request.param))


@pytest.fixture(scope="module")
def run():
    """The toy's own answers. Called eagerly, it needs no tracing."""
    inference = ToyRun().inference({})

    def online(values):
        before, rows = inference.empty_state(), []
        for file in frames(values):
            outputs, before = inference.detect_stream(tf.constant([file]), before)
            rows.append(outputs["boxes"][0, 0])
        return np.array(rows)

    offline = inference.detect_clip(tf.constant(frames(A[:SPAN])))["boxes"][:, 0]
    return SimpleNamespace(offline=offline, a=online(A), b=online(B))


def test_the_signatures_and_the_description(servable, export):
    def declared(infos):
        return {name: [dim.size for dim in info.tensor_shape.dim] for name, info in infos.items()}

    rows = {"boxes": [-1, 1, 4], "scores": [-1, 1], "labels": [-1, 1], "class_ids": [-1, 1], "num_detections": [-1]}
    assert {name: (declared(one.inputs), declared(one.outputs)) for name, one in servable.signatures.items()} == {
        "serving_default": ({"frames": [-1]}, rows),
        "stream": ({"frames": [-1], "state_bytes": [1]}, rows | {"state_bytes": [1]}),
        "describe": ({"request": [-1]}, {"description": [-1]}),
    }
    (text,) = servable.run("describe", {"request": np.array([b""], object)})["description"]
    expected = {"kind": "video", "max_frames": SPAN, "frames_before": 4, "frames_after": 1, "period": 1, "window": 3}
    assert json.loads(text).items() >= expected.items()
    assert json.loads(text) == json.loads((export / "assets/description.json").read_bytes())


def test_the_weights_and_the_table_are_in_the_file_once(export):
    content = (export / "saved_model.pb").read_bytes()
    toy = Toy(ToyRun.settings)
    for values in (toy.table, toy.dense.kernel):
        assert content.count(values.numpy().tobytes()) == 1


def test_a_variable_that_keras_does_not_know_is_refused():
    toy, stray = Toy(ToyRun.settings), tf.Variable([1.0])
    toy.initial_state = lambda: stray * 2
    with tf.Graph().as_default(), pytest.raises(tfdet.Error, match="neither tf.Variable"):
        FrozenModel(toy, tf.constant(0.0)).initial_state()


def test_the_warm_up_has_a_request_that_a_batching_server_refuses(export):
    """It demands as many rows in each input. Otherwise it would load the model, and mix its callers' clips."""
    logs = tf.data.TFRecordDataset(str(export / WARM_UP_FILE)).as_numpy_iterator()
    requests = [toys.PredictionLog.FromString(log).predict_log.request for log in logs]
    assert {
        request.model_spec.signature_name: {name: len(tensor.string_val) for name, tensor in request.inputs.items()}
        for request in requests
    } == {"serving_default": {"frames": 2}, "stream": {"frames": 2, "state_bytes": 1}, "describe": {"request": 1}}


@pytest.mark.parametrize(
    ("broken", "change"), [("stream", {"state_bytes": [b""]}), ("serving_default", {"frames": frames([2, 1])})]
)
def test_the_check_before_publishing_notices_a_fault_in_either_signature(servable, broken, change):
    def call(name, inputs):
        return servable.run(name, inputs | change if name == broken else inputs)

    faulty = SimpleNamespace(signatures=servable.signatures, run=call)
    with pytest.raises(tfdet.Error, match="differs from the run"):
        check.compare(faulty, ToyRun().inference({"precision": "float32"}), frames([1, 2]))


def test_a_clip_within_the_limit_equals_the_run(detector, run):
    assert detector.is_video
    found = detector.detect_video(frames(A[:SPAN]))
    np.testing.assert_allclose(boxes(found), run.offline, atol=1e-3)
    assert [(box.label, box.score) for box in found[0]] == [("dog", pytest.approx(0.6, abs=1e-3))]


def test_a_longer_clip_keeps_its_window_and_memory_across_the_cuts(detector):
    found = boxes(detector.detect_video(frames(A)))
    np.testing.assert_allclose(found[:, [0, 2, 3]], worked_out(A, [-1, 0, 1]), atol=1e-3)


@pytest.mark.parametrize("cuts", [range(1, len(A)), [1, 3, 10, 22], [SPAN + 1], []], ids=str)
def test_interleaved_streams_in_any_chunks_each_equal_the_run(detector, run, cuts):
    first, second = detector.stream(), detector.stream()
    a, b = [], []
    for these, those in zip(np.split(A, cuts), np.split(B, [len(B) - cut for cut in cuts][::-1]), strict=True):
        a += first.detect(frames(these.tolist()))
        b += second.detect(frames(those.tolist()))
    np.testing.assert_allclose(boxes(a), run.a, atol=1e-3)
    np.testing.assert_allclose(boxes(b), run.b, atol=1e-3)
    np.testing.assert_allclose(boxes(a)[:, [0, 2, 3]], worked_out(A, [-2, -1, 0]), atol=1e-3)


def test_a_refused_frame_leaves_the_stream_as_it_was(detector, run):
    advance = detector._backend.open_stream()
    advance(frames(A[:2]))
    with pytest.raises(tfdet.Error, match=r"^A frame is 60 x 48 pixels, but its clip began with 64 x 48\."):
        advance([*frames(B[:SPAN]), frame(1, width=60)])
    np.testing.assert_allclose(np.array(advance(frames(A[2:5]))["boxes"])[:, 0], run.a[2:5], atol=1e-3)


@pytest.mark.parametrize("count", [0, SPAN + 1])
def test_too_few_or_too_many_frames_are_refused(servable, count):
    given = np.array(frames(A[:count]), object)
    for call in (lambda: servable.run("serving_default", {"frames": given}), lambda: stream(servable, given, b"")):
        with pytest.raises(tf.errors.InvalidArgumentError) as caught:
            call()
        assert reason(caught.value).startswith(f"The call has {count} frames. It must have from 1 to {SPAN}")


def test_any_damage_to_a_state_is_named(servable):
    (good,) = stream(servable, frames(A[:4]), b"")["state_bytes"]
    shortened = [good[:length] for length in range(1, len(good))]
    altered = [good[:place] + bytes([good[place] ^ 1]) + good[place + 1 :] for place in range(len(good))]
    for bad in (*shortened, *altered, good + b"\0", frame(1)):
        with pytest.raises(tf.errors.InvalidArgumentError) as caught:
            stream(servable, frames([1]), bad)
        assert reason(caught.value).startswith("The state is damaged or cut short.")


@pytest.mark.parametrize("count", [0, 2])
def test_a_call_has_one_state(servable, count):
    with pytest.raises(tf.errors.InvalidArgumentError, match=rf"one state, but its shape is \({count}\)"):
        stream(servable, frames([1]), *[b""] * count)


@pytest.mark.slow
def test_no_stream_carries_on_in_another_export_of_the_same_run(server, servable, run, tmp_path):
    again = publish(ToyRun(), tmp_path / "toy")
    detectors = [tfdet.load(url) for url in (server.rest, server.grpc)]
    begun, unused = ([each.stream() for each in detectors] for _ in range(2))
    for each in begun:
        each.detect(frames(A[:2]))

    def slowly_read():
        """A clip whose version is replaced before its first call."""
        toys.publish(again, server.base, 2)
        toys.eventually(lambda: "Now serving version 2" in server.log.read_text())
        yield from frames(A[:SPAN])

    (outputs,) = detectors[0]._backend.predict_clip(slowly_read())
    np.testing.assert_allclose(np.array(outputs["boxes"])[:, 0], run.offline, atol=1e-3)
    for each in begun:
        with pytest.raises(tfdet.Error, match="no longer serves version 1, on which this clip began"):
            each.detect(frames(A[2:4]))
    for each in unused:
        np.testing.assert_allclose(boxes(each.detect(frames(A[:4]))), run.a[:4], atol=1e-3)

    # A caller who names no version is refused by the graph itself.
    (foreign,) = stream(servable, frames(A[:4]), b"")["state_bytes"]
    for each in detectors:
        with pytest.raises(tfdet.Error, match=r"^The state comes from another version of the model\."):
            each._backend._caller.call("stream", {"frames": frames([1]), "state_bytes": [foreign]})


def test_the_stand_alone_example_carries_the_state(server, run, tmp_path):
    for number, file in enumerate(frames(A[:5])):
        (tmp_path / f"{number}.png").write_bytes(file)
    words = [sys.executable, "-S", toys.ROOT / "serving/examples/stream_rest.py", server.rest]
    text = subprocess.check_output([*words, *(f"{number}.png" for number in range(5))], cwd=tmp_path, text=True)
    rows = [line.split("\t") for line in text.splitlines()]
    assert [row[:3] for row in rows] == [[f"{number}.png", "dog", "0.600"] for number in range(5)]
    np.testing.assert_allclose(np.array([row[3:] for row in rows], float), run.a[:5], atol=0.06)


def test_an_export_with_another_window_says_so(capsys):
    for window in (3, 1):
        description = assets.describe(ToyRun().inference({"video.window": window}), ToyRun.settings, Thresholds(0.5))
        assert (description["window"], description["trained_window"]) == (window, 3)
        notes.report_window(window, 3)
    assert capsys.readouterr().err.count("warning: this export has video.window=1, and the run has 3") == 1


@pytest.mark.parametrize(
    ("kind", "size", "said", "remedy"),
    [
        ("mega", 1_100_000, "1.1 MB\n", None),
        ("mega", 21_300_000, "21.3 MB\n", "video.window=N, for an odd N below 25"),
        ("fgfa", 560_000_000, "560.0 MB for 64 x 48 frames", "video.window=N"),
        ("dff", 12_000_000, "12.0 MB for 64 x 48 frames", "input.min_size"),
    ],
)
def test_the_size_of_the_state_is_told_with_a_remedy_if_it_is_large(capsys, kind, size, said, remedy):
    notes.report_state(size, frame(1), resolve({"model.type": kind}))
    text = capsys.readouterr().err
    assert said in text
    assert remedy in text if remedy else "warning" not in text


def test_the_default_recipes_state_is_under_2_mb():
    assert 0.5e6 < state_size(recipe_settings("mega")) < 2e6


@pytest.mark.slow
def test_the_published_megas_state_is_about_21_mb():
    # Each row has 1,024 features, a box and a flag. The window and the pool keep 75 rows a frame; the memory 105.
    assert state_size(recipe_settings("mega_r101_vid")) == (1024 * 4 + 4 * 4 + 1) * ((24 + 10) * 75 + 25 * 105)
