"""Choosing the images to train on, to validate on and to score."""

import shlex
from collections.abc import Sequence
from typing import NamedTuple

from tfdet.core.console import warn
from tfdet.core.errors import Error
from tfdet.core.records import Record
from tfdet.core.words import count, some
from tfdet.data.dataset import EVERYTHING, UNLISTED, Dataset
from tfdet.data.splits.cuts import apart, by_video
from tfdet.data.splits.holding_out import held_out
from tfdet.data.splits.names import BOTH, PUBLISHED, TRAIN, VAL, role

Records = tuple[Record, ...]


class Splits(NamedTuple):
    """`generated` says that `val` was drawn from the training images, so the run must record it."""

    train: Records
    val: Records
    description: str
    generated: bool


class _Side(NamedTuple):
    name: str
    records: Records

    def __str__(self) -> str:
        return f"{self.name} ({amount(self.records)})"

    @property
    def images(self) -> set[str]:
        return {record.image for record in self.records}

    def without(self, images: set[str]) -> "_Side":
        return _Side(self.name, tuple(record for record in self.records if record.image not in images))


def amount(records: Sequence[Record]) -> str:
    """As in `12 images and 300 frames of 2 videos`."""
    videos = by_video(records)
    frames = sum(map(len, videos.values()))
    parts = [count(len(records) - frames, "image")] if frames < len(records) or not frames else []
    return " and ".join(parts + [f"{count(frames, 'frame')} of {count(len(videos), 'video')}"] * bool(frames))


def choose_splits(dataset: Dataset, train: str | None, val: str | None, *, seed: int, val_fraction: float) -> Splits:
    """The named splits, or defaults that overlap neither the other side nor a test split."""
    training = None if train is None else _named(dataset, train)
    validation = None if val is None else _named(dataset, val)
    if training and validation and (shared := training.images & validation.images):
        warn(f"{train} and {val} share {count(len(shared), 'image')}, so validation scores will be too high.")
    tests = _test_images(dataset, training or validation)
    if validation is None:
        validation = _default_validation(dataset, tests | (training.images if training else set()))
        if validation and not training and not tests and len(validation.records) == len(_usable(dataset.records)):
            warn(f"All the labelled data is in {validation.name}, so it is divided for training and validation.")
            validation = None
    training = training or _default_training(dataset, tests | (validation.images if validation else set()))
    if not any(record.boxes for record in training.records):
        raise Error(f"There is nothing to learn: {training} has no boxes.")
    generated = validation is None
    if validation is None:
        training, validation = _hold_out(training, seed, val_fraction)
    held = apart(validation.records, training.records)
    return Splits(apart(training.records, held), held, f"training on {training}, validating on {validation}", generated)


def evaluation_split(
    dataset: Dataset,
    name: str | None,
    recorded: Sequence[str] | None,
    *,
    seed: int,
    val_fraction: float,
    need_images: bool = True,
) -> tuple[Records, str]:
    """The named split, or else the validation one, and its description.

    `recorded` is the validation split that a run generated. Scoring a file of detections does not `need_images`.
    """
    side = _named(dataset, name, need_images) if name is not None else None
    side = side or _recorded(dataset, recorded or (), need_images)
    side = side or _default_validation(dataset, _test_images(dataset, None), need_images)
    # A validation list that was cut wholly from the test split is still the validation list.
    side = side or _default_validation(dataset, set(), need_images)
    if side is None:
        side = _Side("the training images", _usable(_training_pool(dataset).records, need_images))
        side = side.without(_test_images(dataset, None))
        if not side.records:
            _named(dataset, EVERYTHING, need_images)
            raise Error(f"The data has no validation split. Name one with --split: {_choices(dataset)}.")
        if recorded and not dataset.splits and not dataset.select(recorded):
            side = _Side(EVERYTHING, side.records)  # The run was trained on other data.
        else:
            rest, side = _hold_out(side, seed, val_fraction)
            warn("If the model was trained on this data with another seed or data.val_fraction, give those too.")
            return apart(side.records, rest.records), f"{side}; --split {EVERYTHING} scores every image"
    return side.records, str(side)


def _usable(records: Records, need_images: bool = True) -> Records:
    return tuple(record for record in records if record.boxes is not None and (record.path or not need_images))


def _named(dataset: Dataset, name: str, need_images: bool = True) -> _Side:
    records = dataset.split(name)
    if usable := _usable(records, need_images):
        return _Side(name, usable)
    missing = any(record.path is None for record in records)
    hint = "Give the folder that holds the images too." if missing else "`tfdet data check` says why."
    raise Error(f"No image in {'the data' if name == EVERYTHING else name} is both present and labelled. {hint}")


def _recorded(dataset: Dataset, recorded: Sequence[str], need_images: bool) -> _Side | None:
    """A few names in common may be chance, so most of the run's images must be here."""
    records = _usable(dataset.select(recorded), need_images)
    if 2 * len(records) <= len(recorded):
        return None
    if len(records) < len(recorded):
        warn(f"The data lacks {len(recorded) - len(records)} of the run's {len(recorded)} validation images.")
    rest = _Side(EVERYTHING, _usable(dataset.records, need_images)).without(set(recorded))
    return _Side("the run's generated validation split", apart(records, rest.records))


def _find(dataset: Dataset, usual: tuple[str, ...]) -> str | None:
    """The splits with one of the usual names, joined; or ImageNet's lists; or the only split with a name like those."""
    if exact := [name for name in dataset.splits if name.lower() in usual]:
        return "+".join(exact)
    groups = ([name for name in group if name in dataset.splits] for group in PUBLISHED.get(usual, ()))
    if published := [names[0] for names in groups if names]:
        return "+".join(published)
    alike = [name for name in dataset.splits if role(name) in usual]
    return alike[0] if len(alike) == 1 else None


def _test_images(dataset: Dataset, asked: _Side | None) -> set[str]:
    """The images that no default may use. A test split that the user has already drawn on is no longer kept apart."""
    images: set[str] = set()
    for name, records in (dataset.qualified or dataset.splits).items():
        members = _Side(name, records).images
        if role(name.rpartition("/")[2]) == "test" and not (asked and asked.images <= members):
            images |= members
    return images


def _default_validation(dataset: Dataset, barred: set[str], need_images: bool = True) -> _Side | None:
    name = _find(dataset, VAL)
    if name is None:
        return None
    whole = _Side(name, _usable(dataset.split(name), need_images))
    side = whole.without(barred)
    if side.records and side != whole:
        warn(f"Left {count(len(whole.images & barred), 'training or test image')} out of {name}.")
    return side if any(record.boxes for record in side.records) else None


def _training_pool(dataset: Dataset) -> _Side:
    name = _find(dataset, TRAIN) or _find(dataset, BOTH)
    return _Side(name, dataset.split(name)) if name else _Side("the data", dataset.records)


def _default_training(dataset: Dataset, barred: set[str]) -> _Side:
    pool = _training_pool(dataset)
    whole = _Side(pool.name, _usable(pool.records))
    side = whole.without(barred)
    if not side.records:
        _named(dataset, EVERYTHING)
        train, val = _find(dataset, TRAIN), _find(dataset, VAL)
        flags = train and val and f"--train-split {shlex.quote(train)} --val-split {shlex.quote(val)}"
        advice = f"To use them all the same, give {flags}." if flags else "Name the split with --train-split."
        raise Error(
            f"No labelled image of {pool.name} lies outside the test and validation splits, which are not trained on "
            f"unasked. {advice} The splits are {_choices(dataset)}."
        )
    if side != whole and role(pool.name) in TRAIN:
        warn(f"Left {count(len(whole.images & barred), 'validation or test image')} out of {pool.name}.")
    if unused := _Side(UNLISTED, _usable(dataset.unlisted)).without(side.images | barred).records:
        flag = shlex.quote(f"{pool.name}+{UNLISTED}")
        warn(
            f"No split holds {count(len(unused), 'labelled image')}. To train on those too, give --train-split {flag}."
        )
    return side


def _choices(dataset: Dataset) -> str:
    return some((_Side(*item) for item in {**dataset.splits, EVERYTHING: dataset.records}.items()), 10)


def _hold_out(pool: _Side, seed: int, fraction: float) -> tuple[_Side, _Side]:
    held = held_out(pool.records, seed, fraction)
    validation = _Side(f"a split generated with seed {seed}", pool.records).without(pool.images - held)
    if len(full := [record for record in pool.records if record.boxes]) == 1:
        warn("Only one image has objects. It is used for both training and validation, so scores will be too high.")
        validation = _Side(validation.name, tuple(r for r in pool.records if r.image in held or r is full[0]))
        held.discard(full[0].image)
    return pool.without(held), validation
