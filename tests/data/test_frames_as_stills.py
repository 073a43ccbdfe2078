"""Frames of a video that come as separate images must not be dealt out at random."""

import random
from pathlib import Path

import pytest

from tfdet.core.records import Box, Record
from tfdet.data import choose_splits, read
from tfdet.data.splits.holding_out import held_out
from tfdet.data.splits.sequences import interleaved

MOVING = range(20)
STILL = [5] * 20
SCATTERED = random.Random(0).sample(range(20), 20)


def stills(pattern, lefts):
    paths = [Path("/set", pattern.format(number)) for number in range(len(lefts))]
    boxes = [(Box("cat", (left, 0, left + 9, 9)),) for left in lefts]
    return [Record(str(path), (40, 30), own, path) for path, own in zip(paths, boxes, strict=True)]


@pytest.mark.parametrize(
    ("pattern", "lefts", "is_video"),
    [
        ("frame{}.jpg", SCATTERED, True),
        ("yard_mp4-{0}_jpg.rf.9f{0}c.jpg", SCATTERED, True),
        ("video1/{:04d}.png", STILL, True),
        ("{:06d}.jpg", MOVING, True),
        ("{:06d}.jpg", SCATTERED, False),
        ("IMG_{:04d}.JPG", STILL, False),
    ],
)
def test_the_end_of_a_series_of_frames_is_held_out(pattern, lefts, is_video):
    records = stills(pattern, lefts)
    held = held_out(records, seed=0, fraction=0.2)
    assert (len(held), held == {record.image for record in records[16:]}) == (4, is_video)


def test_frames_of_many_videos_are_held_out_by_video():
    videos = [stills(f"clip_{name}_{{}}.jpg", STILL) for name in "abcde"]
    held = held_out([record for video in videos for record in video], seed=0, fraction=0.2)
    assert held in [{record.image for record in video} for video in videos]


def test_splits_that_interleave_a_videos_frames_are_reported():
    train, val = (stills(f"{split}/frame{{}}.jpg", STILL) for split in ("train", "valid"))
    (problem,) = interleaved({"train": train[::2], "valid": val[1::2]})
    assert (problem.file, problem.kind) == (val[1].image, "interleaved-frames")
    assert interleaved({"train": train[:15], "valid": val[15:]}) == []
    assert interleaved({"train": train, "valid": val}) == []


@pytest.mark.parametrize(
    ("numbers", "last_size", "is_video"),
    [([0, 1, 2, 4, 5], (40, 30), True), ([0, 5, 10, 15, 20], (40, 30), True), ([0, 1, 2, 3, 4], (30, 40), False)],
)
def test_cvats_frames_are_one_video_and_keep_their_names(folder, numbers, last_size, is_video):
    names = [f"frame_{number:06d}.PNG" for number in numbers]
    for name in names:
        folder.image(f"obj_train_data/{name}", last_size if name == names[-1] else (40, 30))
        folder.file(f"obj_train_data/{name[:-4]}.txt", "0 0.5 0.5 0.5 0.5")
    dataset = read([folder.path])
    assert [(r.image, r.frame) for r in dataset.records] == [
        (n, at if is_video else None) for at, n in enumerate(names)
    ]
    if is_video:
        splits = choose_splits(dataset, None, None, seed=0, val_fraction=0.4)
        assert (splits.train[0].clip.frames, splits.val[0].clip.frames) == (range(3), range(3, 5))
