"""The training batches. Each is a function of the seed and its step, whatever came before it."""

import math
import tempfile
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from itertools import product
from pathlib import Path

import numpy as np
import tensorflow as tf

from tfdet.config import Settings
from tfdet.core.console import progress
from tfdet.core.errors import Error
from tfdet.core.images import ImageInput, encode, open_upright
from tfdet.core.pixel_limits import USUAL_PIXELS
from tfdet.core.records import Record
from tfdet.core.refusals import reason
from tfdet.core.words import some
from tfdet.models.sizing import size_for, to_input
from tfdet.models.structures import IGNORE_REGION, PADDING, Batch, Images, Objects
from tfdet.ops.boxes import rescale
from tfdet.pipeline.augment import augment, jitter
from tfdet.pipeline.decode import decode_image, decode_local
from tfdet.pipeline.mosaic import Composer, Source
from tfdet.pipeline.order import plan_batches
from tfdet.pipeline.supports import draw_supports
from tfdet.pipeline.unpack import check_room, unpack

_READ_DTYPES = (tf.string, tf.float32, tf.int32)
_COMPOSED_DTYPES = (tf.uint8, tf.float32, tf.int32)
_FRAME_STEP = 32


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
        composes = settings.augment.zoom or settings.augment.mosaic or settings.input.crop_side
        self._composer = Composer(records, classes, settings) if composes else None

    def records_at(self, step: int) -> list[Record]:
        return [record for slot in range(self.settings.train.batch_size) for record, _ in self._row(step, slot)]

    def files_at(self, step: int, slot: int) -> list[Path]:
        """For each picture in one row, its key frame and then its supports."""
        return [file for source in self._sources(step, slot) for file in source.files]

    @contextmanager
    def unpacked(self, first_step: int = 0, *, says: bool = False) -> Iterator[None]:
        """Keep, in a temporary folder, those frames of video files that the steps from `first_step` on will read."""
        has_files = any(record.clip is not None and record.clip.files is None for record in self.records)
        wanted: dict[Path, set[int]] = defaultdict(set)
        for step, slot in product(range(first_step, len(self._plan)), self.slots) if has_files else ():
            for record, frames in self._row(step, slot):
                if record.clip is not None and record.clip.files is None:
                    wanted[record.clip.path].update(frames)
        if wanted:
            check_room(wanted, self.records, says)
        with tempfile.TemporaryDirectory(prefix="tfdet-frames-") as folder:
            for number, video in enumerate(progress(list(wanted), "Unpacking frames") if wanted else ()):
                self._unpacked[video] = unpack(video, wanted[video], Path(folder, str(number)))
            yield

    def dataset(self, first_step: int = 0) -> tf.data.Dataset:
        """One `Batch` for each step from `first_step` on."""
        steps = np.arange(first_step, len(self._plan), dtype=np.int32)
        places = np.repeat(steps, len(self.slots)), np.tile(np.array(self.slots, np.int32), len(steps))
        examples = tf.data.Dataset.from_tensor_slices((*places, self._sizes[self._plan[places]]))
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
        if settings.input.crop_side:
            original_size = tf.minimum(original_size, settings.input.crop_side)
        size = size_for(original_size, settings.input, jitter(tf.stack([settings.seed, step]), settings.augment.scale))
        # A frame that is composed may have any size. With few sizes and no padding, a step is a quarter shorter.
        return size if self._composer is None else tf.maximum((size + _FRAME_STEP // 2) // _FRAME_STEP, 1) * _FRAME_STEP

    def _framed(self, batch: Batch, step: tf.Tensor, original_sizes: tf.Tensor) -> Batch:
        """Padding reaches the losses, through anchors and norms, so every share is padded as the whole batch is."""
        size_of = tf.autograph.experimental.do_not_convert(lambda size: self._size_at(step, size))
        bucket, pixels = self.settings.input.bucket, batch.images.pixels
        frame = (tf.reduce_max(tf.map_fn(size_of, original_sizes), axis=0) + bucket - 1) // bucket * bucket
        extra = frame - tf.shape(pixels)[1:3]
        margins = [[0, 0], [0, extra[0]], [0, extra[1]], [0, 0]]
        supports = tf.pad(batch.supports, [[0, 0], *margins]) if self._supports else ()
        return batch._replace(images=Images(tf.pad(pixels, margins), batch.images.sizes), supports=supports)

    def _row(self, step: int, slot: int) -> Iterator[tuple[Record, list[int]]]:
        """The records in one row. Those of a clip come with the numbers of the key frame and its supports."""
        random = np.random.default_rng([self.settings.seed, step, slot, 1])
        for index in (self._plan[step, slot], *(self._composer.others(step, slot) if self._composer else ())):
            record = self.records[index]
            if record.clip is None or record.frame is None:
                yield record, []
            else:
                yield record, [record.frame, *draw_supports(record.frame, record.clip.frames, self.settings, random)]

    def _sources(self, step: int, slot: int) -> list[Source]:
        return [self._source(*picture) for picture in self._row(step, slot)]

    def _source(self, record: Record, frames: Sequence[int]) -> Source:
        """A still image supports itself."""
        assert record.path is not None and record.boxes is not None
        files = [record.path] * (1 + self._supports)
        if (clip := record.clip) is not None:
            files = [(self._unpacked[clip.path] if clip.files is None else clip.files)[number] for number in frames]
        ignores_difficult = self.settings.loss.difficult == "ignore"
        class_ids = [
            IGNORE_REGION if box.crowd or (box.difficult and ignores_difficult) else self._ids[box.label]
            for box in record.boxes
        ]
        boxes = np.array([box.box for box in record.boxes], np.float32).reshape(-1, 4)
        return Source(files, record.size, boxes, np.array(class_ids, np.int32))

    def _example(self, step: tf.Tensor, slot: tf.Tensor, original_size: tf.Tensor) -> Batch:
        """One row of a batch."""
        step_seed, size = tf.stack([self.settings.seed, step]), self._size_at(step, original_size)
        augment_seed, sample_seed = tf.unstack(tf.random.split(tf.random.fold_in(step_seed, slot), 2))
        if self._composer is None:
            frames, boxes, class_ids = self._resized(step, slot, original_size, size)
        else:
            frames, boxes, class_ids = tf.numpy_function(self._compose, [step, slot, size], _COMPOSED_DTYPES, False)
        # As one tall picture, a key frame and its supports are changed alike.
        tall, boxes = tf.reshape(tf.cast(frames, tf.float32), [-1, size[1], 3]), tf.ensure_shape(boxes, [None, 4])
        tall, boxes = augment(tall, boxes, augment_seed, self.settings.augment)
        frames = tf.reshape(tall, [1 + self._supports, size[0], size[1], 3])
        objects = Objects(boxes, tf.ensure_shape(class_ids, [None]))
        return Batch(Images(frames[0], size), objects, sample_seed, frames[1:] if self._supports else ())

    def _resized(self, step: tf.Tensor, slot: tf.Tensor, original: tf.Tensor, size: tf.Tensor) -> tuple[tf.Tensor, ...]:
        """The whole picture, exactly as detection prepares it."""
        sizing = self.settings.input
        files, boxes, class_ids = tf.numpy_function(self._read, [step, slot], _READ_DTYPES, False)
        read = tf.autograph.experimental.do_not_convert(
            lambda file: to_input(decode_image(file, sizing.autocontrast), sizing, size)
        )
        frames = tf.map_fn(read, tf.ensure_shape(files, [1 + self._supports]), fn_output_signature=tf.float32)
        return frames, rescale(boxes, original, size), class_ids

    def _read(self, step: np.int32, slot: np.int32) -> tuple[np.ndarray, ...]:
        (source,) = self._sources(int(step), int(slot))
        pictures: Sequence[ImageInput] = source.files
        if math.prod(source.size) > USUAL_PIXELS:  # Too many for the graph, and about to be shrunk anyway.
            pictures = [open_upright(path, self.settings.input.autocontrast).reduce(2) for path in source.files]
        # In an array of objects, because NumPy's own strings lose trailing zero bytes.
        files = np.array([encode(picture, compact=False)[0] for picture in pictures], object)
        return files, source.boxes, source.class_ids

    def _compose(self, step: np.int32, slot: np.int32, size: np.ndarray) -> tuple[np.ndarray, ...]:
        assert self._composer is not None
        return self._composer.compose(self._sources(int(step), int(slot)), size[::-1], int(step), int(slot))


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
                decode_local(encode(path, compact=False)[0], False)
                open_upright(path)
            except tf.errors.OpError as refusal:
                raise Error(f"{path} cannot be read: {reason(refusal)}") from error
        raise Error(f"One of {some(files)} could not be read: {reason(error)}") from error
