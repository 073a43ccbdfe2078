import io

import numpy as np
import pytest
from PIL import Image

from tfdet import Error, api
from tfdet.client.errors import Unreachable


class PatchFinder:
    """A backend that finds the red pixels with score 0.9 and the blue ones with 0.3. It refuses green."""

    classes = ("red", "blue")
    threshold = 0.5

    def __init__(self):
        self.opened = []
        self.calls = 0
        self.dies_after = None

    def predict(self, files):
        self.calls += 1
        if self.dies_after is not None and self.calls > self.dies_after:
            raise Unreachable("The server is down.")
        rows = [self.find(np.asarray(Image.open(io.BytesIO(file)).convert("RGB")) > 128) for file in files]
        boxes, scores, class_ids = ([[found[part] for found in row] for row in rows] for part in range(3))
        return {"boxes": boxes, "scores": scores, "class_ids": class_ids, "num_detections": list(map(len, rows))}

    def find(self, lit):
        if lit[..., 1].any():
            raise Error("Green is refused.")
        patches = [Image.fromarray(lit[..., channel]).getbbox() for channel in (0, 2)]
        return [(box, (0.9, 0.3)[index], index) for index, box in enumerate(patches) if box]


@pytest.fixture
def backend(monkeypatch, tmp_path):
    """Any MODEL opens as this backend, and the working folder is an empty one."""
    fake = PatchFinder()

    def open_detector(model, overrides, classes=None):
        fake.opened.append((model, overrides))
        fake.asked_for = classes
        return api.Detector(fake)

    monkeypatch.setattr(api, "open_detector", open_detector)
    monkeypatch.chdir(tmp_path)
    return fake


@pytest.fixture
def paint(tmp_path):
    def write(name, **patches):
        picture = Image.new("RGB", (64, 48))
        for colour, box in patches.items():
            picture.paste(colour, box)
        path = tmp_path / name
        path.parent.mkdir(parents=True, exist_ok=True)
        picture.save(path, "PNG")
        return path

    return write
