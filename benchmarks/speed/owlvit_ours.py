"""tfdet's contender for benchmarks/owlvit.py."""

import numpy as np
from PIL import Image

import tfdet
from benchmarks.speed import worker


def detect(photo, square, classes, precision):
    detector = tfdet.load("owlvit", classes=classes, settings={"precision": precision})

    def details():
        boxes, scores = detector.model.predict_patches(np.asarray(Image.open(square), np.float32)[None])
        return {"boxes": boxes[0].numpy().tolist(), "scores": scores[0].numpy().tolist()}

    worker.take_turns(lambda: detector.detect(photo), details)


if __name__ == "__main__":
    worker.run({"detect": detect})
