"""The contenders of benchmarks/runtimes.py. Each imports only what its own environment has."""

import os
import sys
from pathlib import Path
from types import SimpleNamespace

from benchmarks.speed import worker

# Run from this checkout, another's interpreter would import this one's tfdet.
sys.path.insert(0, str(Path(sys.prefix).parent))


def singly(model, images):
    import tfdet

    detector = tfdet.load(model)
    worker.take_turns(lambda: [detector.detect(image) for image in images])


def together(model, images):
    import tfdet

    detector = tfdet.load(model)
    worker.take_turns(lambda: detector.detect(images))


def openvino(model, images):
    sys.modules["openvino_telemetry"] = None
    import openvino

    import tfdet

    detector = tfdet.load(model)
    compiled = openvino.Core().compile_model(model, "CPU", {"INFERENCE_PRECISION_HINT": "f32"})
    detector._backend._session = SimpleNamespace(run=lambda _, inputs: list(compiled(inputs).values()))
    worker.take_turns(lambda: [detector.detect(image) for image in images])


def yolo(model, images):
    os.environ["YOLO_OFFLINE"] = "true"
    import torch
    from ultralytics import YOLO

    torch.set_num_threads(os.cpu_count())
    detector = YOLO(f"{model}.yaml")
    worker.take_turns(lambda: [detector.predict(image, verbose=False) for image in images])


if __name__ == "__main__":
    worker.run(globals())
