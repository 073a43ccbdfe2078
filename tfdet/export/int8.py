"""`export --int8`: ONNX Runtime's static quantisation, calibrated on training images and scored on validation ones."""

import json
import logging
import math
import re
from collections.abc import Sequence
from pathlib import Path
from types import SimpleNamespace
from typing import Any, NamedTuple

from tfdet import data, metrics
from tfdet.api import Detector
from tfdet.config import Settings
from tfdet.core.console import progress, say, warn
from tfdet.core.errors import Error
from tfdet.core.images import encode
from tfdet.core.records import Record
from tfdet.core.video import open_record
from tfdet.core.words import count
from tfdet.evaluate.detect import iter_records
from tfdet.metrics.scores import format_score
from tfdet.runs import StoredModel
from tfdet.runs.onnx_file import INPUT, OnnxModel, to_input

_CALIBRATED, _SCORED = 64, 500
_NOTABLE_LOSS = 0.01
_OUTPUT_LAYER = re.compile("predictor|objectness|deltas")


class Material(NamedTuple):
    calibrated: Sequence[Record]
    scored: Sequence[Record]
    description: str


def read(paths: Sequence[Path], settings: Settings, run: StoredModel) -> Material:
    dataset = data.read(paths, settings.data.encoding, stored_pixels=settings.data.stored_pixels)
    options: dict[str, Any] = {"seed": settings.seed, "val_fraction": settings.data.val_fraction}
    scored, description = data.evaluation_split(dataset, settings.data.val_split, run.validation_images(), **options)
    if not {box.label for record in scored for box in record.boxes or ()} & set(run.classes):
        raise Error(f"--int8 needs labels of the model's classes to tell what it costs, and {description} has none.")
    held_out = {record.image for record in scored}
    training = data.choose_splits(dataset, settings.data.train_split, settings.data.val_split, **options).train
    calibrated = [record for record in training if record.image not in held_out] or scored
    return Material(_spread(calibrated, _CALIBRATED), _spread(scored, _SCORED), description)


def quantise(exact: Path, to: Path, material: Material, producer: str) -> None:
    import onnx
    from onnxruntime import quantization

    logging.getLogger().setLevel(logging.ERROR)
    facts = {entry.key: entry for entry in onnx.load(exact).metadata_props}
    # This joins paddings and biases to their convolutions.
    quantization.quant_pre_process(exact, joined := exact.with_name("joined.onnx"), skip_symbolic_shape=True)
    preprocessing = json.loads(facts["preprocessing"].value)
    files = (encode(open_record(record), compact=False)[0] for record in progress(material.calibrated, "Calibrating"))
    feeds = ({INPUT: to_input(file, preprocessing)[0]} for file in files)
    quantization.quantize_static(
        joined,
        to,
        SimpleNamespace(get_next=lambda: next(feeds, None)),
        nodes_to_quantize=_heavy_nodes(onnx.load(joined).graph),
        per_channel=True,
        # Without VNNI, x86 adds pairs of products in 16 bits, which full weights would overflow.
        reduce_range=True,
        activation_type=quantization.QuantType.QUInt8,
        weight_type=quantization.QuantType.QInt8,
    )
    quantised = onnx.load(to, format="protobuf")
    facts["precision"].value, quantised.producer_name = json.dumps("int8"), producer
    onnx.helper.set_model_props(quantised, {key: entry.value for key, entry in facts.items()})
    to.write_bytes(quantised.SerializeToString())
    before, after = (_ap(file, material.scored) for file in (exact, to))
    say(
        f"Calibrated on {count(len(material.calibrated), 'image')}. "
        f"On {len(material.scored):,} of {material.description}, "
        f"AP is {format_score(after)} in int8, against {format_score(before)} in float32."
    )
    if before - after > _NOTABLE_LOSS:
        warn(f"int8 costs this model {before - after:.3f} of AP. Without --int8 it loses nothing.")


def _heavy_nodes(graph: Any) -> list[str]:
    """The products with weights, but for the output layers, and what lies between those of a convolutional backbone."""
    weights = {tensor.name for tensor in graph.initializer}
    return [
        node.name
        for node in graph.node
        if (
            node.op_type in ("Conv", "Gemm", "MatMul")
            and node.input[1] in weights
            and not _OUTPUT_LAYER.search(node.name)
        )
        or (node.op_type in ("Add", "Relu", "MaxPool") and "backbone/" in node.name)
        or (node.op_type == "Relu" and re.search("hidden|dense|head/", node.name))
    ]


def _ap(file: Path, labels: Sequence[Record]) -> float:
    detector = Detector(OnnxModel(file), warns=False)
    return metrics.score(labels, iter_records(detector, labels), detector.classes)["AP"] or 0


def _spread(records: Sequence[Record], most: int) -> Sequence[Record]:
    return records[:: math.ceil(len(records) / most)]
