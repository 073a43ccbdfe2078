"""`export --format onnx`: write a draft, check it against the run, perhaps quantise it, and then give it its name."""

import tempfile
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, TextIO

from tfdet.api.loading import model_settings
from tfdet.config import Settings, as_layer, flatten, resolve
from tfdet.core.console import say
from tfdet.core.errors import Error
from tfdet.core.extras import optional
from tfdet.core.files import replacing
from tfdet.core.outputs import check_output_file
from tfdet.core.thresholds import Given, Thresholds
from tfdet.export import int8
from tfdet.export.publishing import suggested
from tfdet.runs import StoredModel
from tfdet.runs.onnx_file import OnnxModel

if TYPE_CHECKING:
    from tfdet.pipeline.inference import Inference

PRODUCER = "tfdet"


def write_onnx(
    run: StoredModel,
    to: Path,
    overrides: Mapping[str, Any],
    calibration: Sequence[Path] = (),
    threshold: Given | None = None,
) -> Path:
    """With `calibration`, which is labelled data, the convolutions are in int8."""
    settings = resolve(as_layer(run.settings), overrides)
    _check(settings, flatten(overrides), to)
    to = check_output_file(to, "--to", _is_own)
    for module in ("onnxruntime", "onnx"):
        optional(module, "onnx")
    thresholds = suggested(run, threshold)
    material = int8.read(calibration, settings, run) if calibration else None
    plain = {"precision": "float32"} | ({"convolution": "direct"} if settings.model.is_rcnn else {})
    inference: Any = run.inference(model_settings(overrides) | plain)
    from tfdet.export.onnx_graph import converted

    say(f"Exporting {run.path} as ONNX")
    with tempfile.TemporaryDirectory() as folder, replacing(to) as draft:
        exact = draft if material is None else Path(folder, "exact.onnx")
        exact.write_bytes(converted(inference, PRODUCER, thresholds))
        compared = _compare(exact, inference, Path(folder))
        say(f"In ONNX Runtime, it agrees with the run on {compared} detections in generated images")
        if material is not None:
            int8.quantise(exact, draft, material, PRODUCER)
    return to


def _check(settings: Settings, overrides: Mapping[str, Any], to: Path) -> None:
    obstacles = {
        f"ONNX is for image models, and this is {settings.model.type}. Export a SavedModel.": settings.model.is_video,
        "ONNX has no tiles. Export a SavedModel, or give input.tile=0 for single tiles.": settings.input.tile,
        "ONNX needs a fixed model.roi.samples, not 0.": settings.model.is_rcnn and not settings.model.roi.samples,
        "ONNX is in float32, or with --int8.": overrides.get("precision", "auto") not in ("auto", "float32"),
        f"{to} must end in .onnx, or no command would take it for a model.": to.suffix.lower() != ".onnx",
    }
    for message, holds in obstacles.items():
        if holds:
            raise Error(message)


def _is_own(file: TextIO) -> bool:
    """The producer's name is the second field of the file."""
    return PRODUCER in file.read(16)


def _compare(file: Path, inference: "Inference", folder: Path) -> int:
    from tfdet.export import check, warm_up
    from tfdet.export.frozen import using_floor
    from tfdet.export.onnx_graph import converted

    samples = warm_up.sample_images(inference.settings.input)
    with check.exact_float32(), using_floor(inference.model, 0.0):
        expected = check.rows([inference.predict(samples)], inference.classes, samples)

        def agreeing(file: Path, least: float) -> int:
            found = check.rows([OnnxModel(file).predict(samples)], inference.classes, samples)
            return check.agree(expected, found, least, check.ONNX)

        if compared := agreeing(file, inference.settings.detect.score_floor + check.ONNX.score):
            return compared
        # Two empty answers would agree whatever was wrong, so the same graph is made again without its floor.
        (folder / "unfloored.onnx").write_bytes(converted(inference, PRODUCER, Thresholds(0)))
        return agreeing(folder / "unfloored.onnx", 0) or check.found_nothing()
