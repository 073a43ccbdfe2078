import json
import subprocess
import sys

import numpy as np
import onnx
import pytest
import tensorflow as tf
from hypothesis import given, settings
from hypothesis import strategies as st

import tfdet
from tests import tiny_owlvit
from tfdet.core.images import resizing
from tfdet.export import check, int8
from tfdet.export.__main__ import main
from tfdet.ops import nms, resize, roi_align
from tfdet.ops.portable import portably
from tfdet.runs import Run
from tfdet.runs.onnx_file import OnnxModel, to_input

slow = pytest.mark.slow
RANDOM = np.random.default_rng(0)


def random_boxes(count, size):
    corners = np.sort(RANDOM.uniform(-0.2, 1.2, (count, 2, 2)).clip(0, 1), axis=1) * size
    return corners.reshape(count, 4).astype(np.float32)


@settings(max_examples=25)
@given(
    st.tuples(st.integers(1, 90), st.integers(1, 90)),
    st.sampled_from(["torchvision", "maskrcnn", "owlvit"]),
    st.booleans(),
)
def test_resizing_needs_no_tensorflow(size, rounding, antialias):
    image = np.random.default_rng(size).integers(256, size=(*size, 3), dtype=np.uint8)
    target = resizing.input_size(size, 32, 50, rounding)
    assert list(target) == resize.input_size(size, 32, 50, rounding).numpy().tolist()
    expected = np.moveaxis(resize.resize(image, target, antialias, rounding), 2, 0)
    errors = np.abs(resizing.resize(image, target, antialias, rounding) - expected)
    # A value may lie on the edge between two whole numbers.
    assert errors.max() < 0.01 if rounding == "torchvision" else errors.max() <= 2 and errors.mean() < 0.3


@pytest.mark.parametrize(("samples", "aligned"), [(1, True), (2, True), (2, False)])
def test_the_portable_roi_align_is_the_same(samples, aligned):
    maps = [RANDOM.normal(size=(1, 64 // stride, 96 // stride, 3)).astype(np.float32) for stride in (8, 16)]
    arguments = maps, random_boxes(60, [96, 64]), np.zeros(60, np.int32)
    options = {"strides": (8, 16), "canonical_size": 30, "size": 3, "samples": samples, "aligned": aligned}
    with portably():
        found = roi_align.pyramid_roi_align(*arguments, **options)
    np.testing.assert_allclose(found, roi_align.pyramid_roi_align(*arguments, **options), atol=1e-4)


@pytest.mark.parametrize(("count", "keep"), [(0, 5), (60, 5), (60, 100)])
def test_the_portable_soft_nms_is_the_same(count, keep):
    scores, groups = RANDOM.uniform(0.1, 1, count).astype(np.float32), RANDOM.integers(2, size=count, dtype=np.int32)
    arguments = tf.constant(random_boxes(count, 100)), scores, groups, 0.35, 0.1, keep
    with portably():
        found = nms.soft_nms(*arguments)
    for ours, expected in zip(found, nms.soft_nms(*arguments), strict=True):
        np.testing.assert_allclose(ours, expected, atol=1e-5)


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (["--format=onnx", "input.tile=auto"], "no tiles"),
        (["--format=onnx", "precision=bfloat16"], "in float32"),
        (["--format=onnx", "--to=m.bin"], "must end in .onnx"),
        (["--format=onnx", "--to=mine.onnx"], "will not replace it"),
        (["--format=onnx", "--int8"], "go together"),
        (["--int8", "--data=."], "go together"),
    ],
)
def test_what_cannot_be_done_is_refused_at_once(tiny_run, words, message, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "mine.onnx").write_text("mine")
    assert main([str(tiny_run), *words]) == 1 and message in capsys.readouterr().err
    assert [path.read_text() for path in tmp_path.iterdir()] == ["mine"]
    with pytest.raises(tfdet.Error, match="mine.onnx is damaged"):
        tfdet.load("mine.onnx")


@pytest.fixture(scope="module")
def exported(tiny_run, tmp_path_factory):
    file = tmp_path_factory.mktemp("onnx") / "tiny é.onnx"
    (chosen := file.with_name("scores.json")).write_text('{"operating_point": {"thresholds": {"disc": 0.125}}}')
    assert main([str(tiny_run), "--format", "onnx", "--to", str(file), "--threshold", str(chosen)]) == 0
    return file


@slow
class TestAFile:
    def test_it_finds_what_its_run_does(self, exported, tiny_files, tiny_replies, assert_same):
        model = OnnxModel(exported)
        assert model.thresholds == {"cross": model.threshold, "disc": 0.125, "triangle": model.threshold}
        for path, expected in zip(tiny_files, tiny_replies, strict=True):
            assert_same(model.predict([path.read_bytes()]), expected)

    def test_it_is_loaded_without_tensorflow(self, exported, tiny_files, tiny_run):
        code = "import sys, tfdet; d = tfdet.load(sys.argv[1]); print(d.classes, len(d.detect(sys.argv[2], 0)[0]) > 0"
        words = [sys.executable, "-c", code + ", 'tensorflow' in sys.modules)", exported, tiny_files[0]]
        assert subprocess.check_output(words, text=True) == f"{Run.open(tiny_run).classes} True False\n"

    def test_it_is_valid_and_runs_in_openvino(self, exported, tiny_files, assert_same, monkeypatch):
        monkeypatch.setitem(sys.modules, "openvino_telemetry", None)
        import openvino

        onnx.checker.check_model(graph := onnx.load(exported))
        facts = {entry.key: json.loads(entry.value) for entry in graph.metadata_props}
        pixels, _ = to_input(tiny_files[0].read_bytes(), facts["preprocessing"])
        theirs = openvino.Core().compile_model(exported, "CPU", {"INFERENCE_PRECISION_HINT": "f32"})(pixels)
        names = [output.name for output in graph.graph.output]
        ours = dict(zip(names, OnnxModel(exported)._session.run(None, {"pixels": pixels}), strict=True))
        assert_same({name: theirs[name] for name in names}, ours)

    def test_in_int8_it_is_smaller_and_finds_much_the_same(self, exported, tiny_run, tiny_data, tiny_files, capsys):
        run, file = Run.open(tiny_run), exported.with_name("int8.onnx")
        material = int8.read([tiny_data], run.settings, run)
        assert not {it.image for it in material.calibrated} & {it.image for it in material.scored}
        int8.quantise(exported, file, material, "tfdet")
        assert "in int8, against" in capsys.readouterr().err and file.stat().st_size < exported.stat().st_size / 3
        ours, exact = (tfdet.load(path).detect(tiny_files[0], 0)[0] for path in (file, exported))
        assert check.has_twin(exact[:5], ours, check.Tolerance(pixels=8, score=0.1, share=1)).any()

    def test_a_graph_that_differs_from_the_run_is_not_written(self, exported, tiny_run, tmp_path, monkeypatch, capsys):
        monkeypatch.setattr("tfdet.export.onnx_graph.converted", lambda *_: exported.read_bytes())
        assert main([str(tiny_run), "--format=onnx", f"--to={tmp_path}/m.onnx", "input.min_size=64"]) == 1
        assert "differs from the run" in capsys.readouterr().err and not list(tmp_path.iterdir())


@slow
@pytest.mark.exhaustive
@pytest.mark.parametrize("kind", ["owlvit", "cascade"])
def test_other_image_models_agree_with_their_files(kind, tiny_data, tiny_settings, tmp_path, capsys):
    if kind == "owlvit":
        words = [str(tiny_owlvit.write_folder(tmp_path)), "--classes", "cat", "dog"]
    else:
        settings = tiny_settings | {"model.roi.type": kind, "train.validations": 1}
        tfdet.fit(tiny_data, tmp_path / "run", settings=settings)
        words = [str(tmp_path / "run")]
    assert main([*words, "--format=onnx", f"--to={tmp_path}/m.onnx"]) == 0
    assert "it agrees with the run on" in capsys.readouterr().err
