"""The training batches. Each is a function of the seed and its step, whatever came before it."""

import tempfile
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import tensorflow as tf

from tfdet.config import Settings
from tfdet.core.console import progress
from tfdet.core.errors import Error
from tfdet.core.images import encode
from tfdet.core.records import Record
from tfdet.core.refusals import reason
from tfdet.core.words import some
from tfdet.models.sizing import size_for, to_input
from tfdet.models.structures import IGNORE_REGION, PADDING, Batch, Images, Objects
from tfdet.ops.boxes import rescale
from tfdet.pipeline.augment import augment, jitter
from tfdet.pipeline.decode import decode_image
from tfdet.pipeline.order import plan_batches
from tfdet.pipeline.supports import draw_supports
from tfdet.pipeline.unpack import unpack

_READ_DTYPES = (tf.string, tf.int32, tf.float32, tf.int32)


class TrainingBatches:
    """Frames of video files can be read only within `unpacked`. With `slots`, only those rows are read and given."""

    def __init__(
        self, records: Sequence[Record], classes: Sequence[str], settings: Settings, slots: range | None = None
    ) -> None:
        self.records, self.settings = records, settings
        self.slots = range(settings.train.batch_size) if slots is None else slots
        self._ids = {name: index for index, name in enumerate(classes)}
        sizes = [record.size for record in records]
        self._sizes = np.array(sizes, np.int32)[:, ::-1]
        self._plan = plan_batches(sizes, settings.train.batch_size, settings.train.steps, settings.seed)
        self._supports = sum(settings.supports)
        self._unpacked: dict[Path, dict[int, Path]] = {}

    def records_at(self, step: int) -> list[Record]:
        return [self.records[index] for index in self._plan[step]]

    def files_at(self, step: int, slot: int) -> list[Path]:
        """One row's key frame, then its supports. A still image supports itself."""
        record = self.records[self._plan[step, slot]]
        assert record.path is not None
        if record.clip is None:
            return [record.path] * (1 + self._supports)
        files = self._unpacked[record.clip.path] if record.clip.files is None else record.clip.files
        return [files[number] for number in self._frames_at(step, slot)]

    @contextmanager
    def unpacked(self, first_step: int = 0) -> Iterator[None]:
        """Keep, in a temporary folder, those frames of video files that the steps from `first_step` on will read."""
        in_file = np.array([record.clip is not None and record.clip.files is None for record in self.records])
        wanted: dict[Path, set[int]] = defaultdict(set)
        for step, slot in np.argwhere(in_file[self._plan[first_step:, self.slots]]) + np.array(
            [first_step, self.slots.start]
        ):
            clip = self.records[self._plan[step, slot]].clip
            assert clip is not None
            wanted[clip.path].update(self._frames_at(step, slot))
        with tempfile.TemporaryDirectory(prefix="tfdet-frames-") as folder:
            for number, video in enumerate(progress(list(wanted), "Unpacking frames") if wanted else ()):
                self._unpacked[video] = unpack(video, wanted[video], Path(folder, str(number)))
            yield

    def dataset(self, first_step: int = 0) -> tf.data.Dataset:
        """One `Batch` for each step from `first_step` on."""
        steps = np.arange(first_step, len(self._plan), dtype=np.int32)
        places = np.repeat(steps, len(self.slots)), np.tile(np.array(self.slots, np.int32), len(steps))
        examples = tf.data.Dataset.from_tensor_slices(places)
        example = tf.autograph.experimental.do_not_convert(lambda *place: self._example(*place))
        padding = Batch(Images(0.0, 0), Objects(0.0, PADDING), 0, 0.0 if self._supports else ())
        batches = examples.map(example, num_parallel_calls=tf.data.AUTOTUNE, deterministic=True)
        batches = batches.padded_batch(len(self.slots), padding_values=padding)
        sizes = tf.data.Dataset.from_tensor_slices((steps, self._sizes[self._plan[first_step:]]))
        framed = tf.autograph.experimental.do_not_convert(lambda batch, whole: self._framed(batch, *whole))
        # The pipeline is parallel where that matters already, and rewriting it would only delay the first batch.
        options = tf.data.Options()
        options.experimental_optimization.apply_default_optimizations = False
        return tf.data.Dataset.zip(batches, sizes).map(framed).prefetch(2).with_options(options)

    def _size_at(self, step: tf.Tensor, original_size: tf.Tensor) -> tf.Tensor:
        """The whole batch shares one scale, since it would be padded to its largest image anyway."""
        settings = self.settings
        return size_for(original_size, settings.input, jitter(tf.stack([settings.seed, step]), settings.augment.scale))

    def _framed(self, batch: Batch, step: tf.Tensor, original_sizes: tf.Tensor) -> Batch:
        """Padding reaches the losses, through anchors and norms, so every share is padded as the whole batch is."""
        size_of = tf.autograph.experimental.do_not_convert(lambda size: self._size_at(step, size))
        bucket, pixels = self.settings.input.bucket, batch.images.pixels
        frame = (tf.reduce_max(tf.map_fn(size_of, original_sizes), axis=0) + bucket - 1) // bucket * bucket
        extra = frame - tf.shape(pixels)[1:3]
        margins = [[0, 0], [0, extra[0]], [0, extra[1]], [0, 0]]
        supports = tf.pad(batch.supports, [[0, 0], *margins]) if self._supports else ()
        return batch._replace(images=Images(tf.pad(pixels, margins), batch.images.sizes), supports=supports)

    def _frames_at(self, step: int, slot: int) -> list[int]:
        record = self.records[self._plan[step, slot]]
        assert record.clip is not None and record.frame is not None
        random = np.random.default_rng([self.settings.seed, step, slot, 1])
        return [record.frame, *draw_supports(record.frame, record.clip.frames, self.settings, random)]

    def _example(self, step: tf.Tensor, slot: tf.Tensor) -> Batch:
        """One row of a batch."""
        settings = self.settings
        step_seed = tf.stack([settings.seed, step])
        augment_seed, sample_seed = tf.unstack(tf.random.split(tf.random.fold_in(step_seed, slot), 2))
        files, original_size, boxes, class_ids = tf.numpy_function(self._read, [step, slot], _READ_DTYPES, False)
        original_size, count = tf.ensure_shape(original_size, [2]), 1 + self._supports
        size = self._size_at(step, original_size)
        boxes = rescale(tf.ensure_shape(boxes, [None, 4]), original_size, size)
        read = tf.autograph.experimental.do_not_convert(
            lambda file: to_input(decode_image(file, settings.input.autocontrast), settings.input, size)
        )
        frames = tf.map_fn(read, tf.ensure_shape(files, [count]), fn_output_signature=tf.float32)
        # As one tall picture, a key frame and its supports are changed alike.
        tall, boxes = augment(tf.reshape(frames, [-1, size[1], 3]), boxes, augment_seed, settings.augment)
        frames = tf.reshape(tall, [count, size[0], size[1], 3])
        objects = Objects(boxes, tf.ensure_shape(class_ids, [None]))
        return Batch(Images(frames[0], size), objects, sample_seed, frames[1:] if self._supports else ())

    def _read(self, step: np.int32, slot: np.int32) -> tuple[np.ndarray, ...]:
        record = self.records[self._plan[step, slot]]
        assert record.boxes is not None
        ignores_difficult = self.settings.loss.difficult == "ignore"
        class_ids = [
            IGNORE_REGION if box.crowd or (box.difficult and ignores_difficult) else self._ids[box.label]
            for box in record.boxes
        ]
        boxes = np.array([box.box for box in record.boxes], np.float32).reshape(-1, 4)
        files = [encode(path, compact=False)[0] for path in self.files_at(int(step), int(slot))]
        # In an array of objects, because NumPy's own strings lose trailing zero bytes.
        return np.array(files, object), np.array(record.size[::-1], np.int32), boxes, np.array(class_ids, np.int32)


def batch_spec(settings: Settings) -> Batch:
    """What each of the batches looks like."""
    images = Images(tf.TensorSpec([None, None, None, 3]), tf.TensorSpec([None, 2], tf.int32))
    objects = Objects(tf.TensorSpec([None, None, 4]), tf.TensorSpec([None, None], tf.int32))
    count = sum(settings.supports)
    supports = tf.TensorSpec([None, count, None, None, 3]) if count else ()
    return Batch(images, objects, tf.TensorSpec([None, 2], tf.int32), supports)


def read_batch(feed: Iterator[Batch], batches: TrainingBatches, step: int) -> Batch:
    try:
        return next(feed)
    except tf.errors.ResourceExhaustedError:
        raise
    except tf.errors.OpError as error:
        # TensorFlow's error names no file, so each is read again.
        files = [path for slot in batches.slots for path in batches.files_at(step, slot)]
        for path in files:
            try:
                decode_image(encode(path, compact=False)[0])
            except tf.errors.OpError as refusal:
                raise Error(f"{path} cannot be read: {reason(refusal)}") from error
        raise Error(f"One of {some(files)} could not be read: {reason(error)}") from error
