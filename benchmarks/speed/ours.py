"""tfdet's contenders."""

from pathlib import Path

from benchmarks.speed import worker
from tfdet import data, runtime
from tfdet.api import Detector
from tfdet.config import as_layer, resolve
from tfdet.runs import Run

runtime.start()

import tensorflow as tf  # noqa: E402

from tfdet.models.build import build_model  # noqa: E402
from tfdet.models.sizing import to_input  # noqa: E402
from tfdet.models.structures import Images  # noqa: E402
from tfdet.models.weights import set_weights  # noqa: E402
from tfdet.pipeline.batches import TrainingBatches, batch_spec  # noqa: E402
from tfdet.pipeline.decode import decode_image  # noqa: E402
from tfdet.train.trainer import Trainer  # noqa: E402


def best_time(function, *arguments):
    """The least of three timings of `function` as a graph of its own, and its result."""
    traced = tf.function(function, autograph=False)

    def work():
        result = traced(*arguments)
        tf.test.experimental.sync_devices()
        return result

    work()
    return min((worker.timed(work) for _ in range(3)), key=lambda timing: timing[0])


def default_precision():
    worker.answer(precision=runtime.choose_precision("auto"))


def matrix_rate(precision):
    matrix = tf.cast(tf.random.normal([4096, 4096]), precision)
    worker.answer(rate=2 * 4096**3 / best_time(tf.matmul, matrix, matrix)[0])


def inference(run, image, precision):
    backend, file = Run.open(run).inference({"precision": precision}), Path(image).read_bytes()
    detector, model, stages = Detector(backend, warns=False), backend.model, {}

    def stage(name, function, *arguments):
        stages[name], result = best_time(function, *arguments)
        return result

    def prepare(encoded):
        resized = to_input(decode_image(encoded), backend.settings.input)
        sizes = tf.shape(resized)[None, :2]
        return model.network_input(Images(resized[None], sizes)), sizes

    def details():
        pixels, sizes = stage("decode, resize", prepare, tf.constant(file))
        maps = stage("neck", model.neck, stage("backbone", model.backbone, pixels))
        levels = stage("RPN head", model.rpn, maps.rpn, tf.shape(pixels)[1:3])
        proposals = stage("proposals", lambda levels: model.rpn.propose(levels, sizes, model.detect_top_k), levels)
        pooled = stage("RoIAlign", model.roi_heads.stage.features.pool, maps.roi, proposals.boxes)
        rows, box = tf.reshape(pooled, [1, len(pooled), -1]), model.roi_heads.stage
        logits, deltas = stage("box head", lambda rows: box.predictor(box.head(box.features.dense(rows))), rows)
        scores = tf.nn.softmax(logits)
        found = stage("final NMS", model.roi_heads.select, scores, deltas, proposals, sizes, model.score_floor)
        return {"stages": stages, "proposals": int(proposals.valid.numpy().sum()), "detections": int(found.counts[0])}

    worker.take_turns(lambda: detector.detect(file, 0), details)


def trainer_for(run, folder, changes):
    run = Run.open(run)
    settings = resolve(as_layer(run.settings), changes)
    model = build_model(settings, run.classes)
    set_weights(model, run.weights(), run.path)
    batches = TrainingBatches(data.read([Path(folder)]).split("train"), run.classes, settings)
    return Trainer(model, settings.train, batch_spec(settings)), runtime.reading_ahead(batches.dataset())


def training(run, folder, changes):
    with runtime.repeatable():
        trainer, feed = trainer_for(run, folder, changes)
        worker.take_turns(lambda: dict(trainer.update(next(feed))))


def waiting(run, folder, steps):
    with runtime.repeatable():
        trainer, feed = trainer_for(run, folder, {})
        trainer.update(next(feed))
        waited = worked = 0
        for _ in range(steps):
            seconds, batch = worker.timed(next, feed)
            waited, worked = waited + seconds, worked + worker.timed(lambda b: dict(trainer.update(b)), batch)[0]
    worker.answer(share=waited / (waited + worked))


if __name__ == "__main__":
    worker.run({job.__name__: job for job in (default_precision, matrix_rate, inference, training, waiting)})
