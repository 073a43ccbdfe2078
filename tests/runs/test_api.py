import numpy as np
import pytest
from PIL import Image

import tfdet
from tfdet.core.capacity import Capacity


@pytest.fixture(scope="module")
def detector(tiny_run):
    return tfdet.load(tiny_run, settings={"detect.max_detections": 7})


@pytest.fixture(scope="module")
def path(tiny_data):
    return min(tiny_data.rglob("*.jpg"))


def test_paths_bytes_arrays_and_pictures_give_the_same(detector, path):
    picture = Image.open(path)
    first, *others = detector.detect([path, str(path), path.read_bytes(), np.asarray(picture), picture], threshold=0)
    assert isinstance(first, tfdet.Detections) and len(first) == 7 and first.size == picture.size
    assert first.labels == tuple(detector.classes[index] for index in first.class_ids)
    others += detector.detect(np.asarray(picture), 0) + detector.detect(np.asarray(picture)[None], 0)
    assert [list(other) for other in others] == [list(first)] * 6


def test_boxes_are_in_the_picture_s_own_pixels(detector):
    # Both are one flat colour at the network's size, so they differ only in the way back.
    small, large = detector.detect([Image.new("RGB", (128 * n, 96 * n), "white") for n in (1, 4)], threshold=0)
    assert small.boxes.max() > 10
    np.testing.assert_allclose(np.sort(large.boxes, axis=0), 4 * np.sort(small.boxes, axis=0), atol=0.1)


def test_the_threshold_defaults_to_the_suggested_one(detector, path):
    (everything,) = detector.detect(path, threshold=0)
    assert len(detector.detect(path)[0]) == np.sum(everything.scores >= detector.threshold)
    assert len(detector.detect(path, threshold=float(everything.scores[2]))[0]) == 3


def test_reaching_the_limit_on_detections_is_said_once(capsys):
    class Crowded:
        classes, threshold = ("dot",), 0.5

        def predict(self, files):
            scores = [[0.9, 0.8, self.last]]
            return {"boxes": np.ones((1, 3, 4)), "scores": scores, "class_ids": [[0] * 3], "num_detections": [3]}

    backend = Crowded()
    detector = tfdet.Detector(backend)
    for backend.last, warnings in ((0.4, 0), (0.7, 1), (0.7, 0)):
        detector.detect(Image.new("RGB", (4, 4)))
        assert capsys.readouterr().err.count("detect.max_detections") == warnings


def test_too_few_proposals_for_the_objects_is_said_once(capsys):
    class Crowded:
        classes, threshold, capacity = ("dot",), 0.5, Capacity(max_proposals=8)

        def predict(self, files):
            scores = [[0.9, 0.8, self.third, 0.1]]
            return {"boxes": np.ones((1, 4, 4)), "scores": scores, "class_ids": [[0] * 4], "num_detections": [4]}

    backend = Crowded()
    detector = tfdet.Detector(backend)
    for backend.third, warnings in ((0.4, 0), (0.7, 1), (0.7, 0)):
        detector.detect(Image.new("RGB", (4, 4)))
        assert capsys.readouterr().err.count("limit of 8 proposals") == warnings


def test_a_run_and_its_export_know_their_proposals_and_only_the_run_has_a_model(detector, tiny_export):
    exported = tfdet.load(tiny_export)
    assert detector._backend.capacity == exported._backend.capacity
    assert exported._backend.capacity.max_proposals == detector.model.settings.detect.proposals
    with pytest.raises(tfdet.Error, match="no Keras model"):
        exported.export("again")


def test_dir_shows_the_public_names():
    assert {"load", "fit", "build_model", "dataset", "Detector", "Detections", "Error"} <= set(dir(tfdet))


def test_mistakes_raise_our_error(detector, path, tmp_path):
    (tmp_path / "cut.jpg").write_bytes(path.read_bytes()[:900])
    for image, message in [(tmp_path / "cut.jpg", "cut.jpg"), (tmp_path / "no.jpg", "no.jpg"), (3, "not int")]:
        with pytest.raises(tfdet.Error, match=message):
            detector.detect(image)
    with pytest.raises(tfdet.Error, match="from 0 to 1"):
        detector.detect(path, threshold=50)
    for model, message in [
        (tmp_path, "neither a run"),
        (tmp_path / "no", "does not exist"),
        (path, "is not a .keras file"),
    ]:
        with pytest.raises(tfdet.Error, match=message):
            tfdet.load(model)
