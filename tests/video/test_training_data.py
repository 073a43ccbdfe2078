"""Support frames and their batches. Each frame's left half is filled with a shade that gives its number."""

import re
import shutil
from types import SimpleNamespace

import av
import numpy as np
import pytest
from PIL import Image

from tests.videos import write_video
from tfdet import Error
from tfdet.config import load_recipe, resolve
from tfdet.config.inputs import InputSettings
from tfdet.convert.msra import CONVENTIONS
from tfdet.core.records import Box, Clip, Record
from tfdet.data.splits.cuts import stretches
from tfdet.models.sizing import size_for, to_input
from tfdet.pipeline.batches import TrainingBatches
from tfdet.pipeline.supports import draw_supports

SMALL = {"model.type": "mega", "input.min_size": 32, "train.steps": 6, "train.batch_size": 2, "video.window": 3}
BOXES = (Box("a", (0, 0, 16, 32)),)


def picture(number, width=32):
    pixels = np.zeros((32, width, 3), np.uint8)
    pixels[:, : width // 2] = 20 + 10 * number
    return pixels


@pytest.mark.parametrize(
    ("model", "groups"),
    [
        ("dff", [range(91, 101)]),
        ("fgfa", [range(91, 110)] * 2),
        ("rdn", [range(82, 119)] * 2),
        ("mega", [range(88, 113)] * 2 + [range(200)] * 2 + [range(63, 88)] * 3),
    ],
)
def test_the_published_recipes_draw_as_the_papers_do(model, groups):
    settings, random = resolve(*load_recipe(f"{model}_r101_vid")), np.random.default_rng(0)
    draws = np.array([draw_supports(100, range(200), settings, random) for _ in range(2000)])
    assert [set(column) for column in draws.T] == [set(group) for group in groups]
    for group in set(groups):
        together = draws[:, [own == group for own in groups]]
        assert all(len(set(row)) == len(row) for row in together)


@pytest.mark.parametrize("frames", [range(1), range(50, 54)])
def test_no_support_lies_outside_the_clip(frames):
    random = np.random.default_rng(0)
    draws = [draw_supports(key, frames, resolve(SMALL), random) for key in frames for _ in range(20)]
    assert set(np.ravel(draws)) == set(frames)


@pytest.mark.parametrize("form", ["folder", "file"])
def test_a_batch_has_the_drawn_frames_flipped_alike_and_a_still_supports_itself(tmp_path, form):
    files = [tmp_path / f"{number}.png" for number in range(12)]
    with av.open(str(tmp_path / "clip.avi"), "w") as video:
        stream = video.add_stream("png", 10, width=32, height=32, pix_fmt="rgb24")
        for number, file in enumerate(files):
            Image.fromarray(picture(number)).save(file)
            video.mux(stream.encode(av.VideoFrame.from_ndarray(picture(number))))
        video.mux(stream.encode())
    Image.fromarray(picture(20, 48)).save(tmp_path / "still.png")
    clip = Clip(tmp_path, range(12), files) if form == "folder" else Clip(tmp_path / "clip.avi", range(12))
    records = [
        Record("frame", (32, 32), BOXES, clip.path, "clip", 6, clip=clip),
        Record("still", (48, 32), BOXES, tmp_path / "still.png"),
    ]
    batches, flips = TrainingBatches(records, ["a"], resolve(SMALL)), set()
    with batches.unpacked():
        for step, batch in enumerate(batches.dataset().as_numpy_iterator()):
            for slot, record in enumerate(batches.records_at(step)):
                flips.add(flipped := bool(batch.objects.boxes[slot, 0, 0]))
                frames = np.concatenate([batch.images.pixels[slot, None], batch.supports[slot]])
                numbers = np.round((frames[:, 0, record.size[0] - 4 if flipped else 4, 0] - 20) / 10)
                assert numbers.tolist() == (
                    [20] * 8 if record.clip is None else [int(file.stem) for file in batches.files_at(step, slot)]
                )
                assert numbers[0] == 20 or (numbers[0] == 6 and set(numbers[1:3]) < {5, 6, 7})
    assert flips == {False, True}


@pytest.mark.parametrize(
    ("size", "expected"), [((720, 1280), (562, 999)), ((358, 1280), (280, 1001)), ((640, 480), (800, 600))]
)
def test_the_papers_sizes(size, expected):
    assert tuple(size_for(size, resolve(*load_recipe("mega_r50_vid")).input)) == expected


def test_resizing_is_within_a_grey_level_of_the_authors(shared):
    recorded, frame = (
        np.load(shared / "reference/video/preprocess.npz"),
        np.load(shared / "reference/video/clip.npz")["frames"][20],
    )
    settings = resolve(*load_recipe("mega_r50_vid"))
    assert [size_for(size, settings.input).numpy().tolist() for size in recorded["sizes_in"]] == recorded[
        "sizes_out"
    ].tolist()
    for name, short, long, every in (("shrink", 60, 100, 1), ("enlarge", 600, 1000, 7)):
        resized = to_input(
            frame, InputSettings(min_size=short, max_size=long, antialias=True, rounding="maskrcnn")
        ).numpy()
        np.testing.assert_allclose(
            resized[::every, ::every, ::-1] - CONVENTIONS["pixel_mean"], recorded[name], atol=1.001
        )


def test_only_the_frames_that_are_shown_are_unpacked_and_their_size_is_said(tmp_path, monkeypatch, capsys):
    clip = Clip(write_video(tmp_path / "a.mp4", 30), range(30))
    records = [Record(str(number), (96, 64), BOXES, clip.path, "a", number, clip=clip) for number in clip.frames]
    batches = TrainingBatches(records, ["a"], resolve(SMALL, {"model.type": "single_frame", "train.steps": 2}))
    with batches.unpacked(says=True):
        sizes = [file.stat().st_size for file in batches.files_at(0, 0)[0].parent.iterdir()]
    (kilobytes,) = re.findall(r"Unpacking 4 of the 30 frames, about ([\d.]+) kB", capsys.readouterr().err)
    assert len(sizes) == 4 and 1000 * float(kilobytes) == pytest.approx(sum(sizes), rel=0.3)
    monkeypatch.setattr(shutil, "disk_usage", lambda _: SimpleNamespace(free=100))
    with pytest.raises(Error, match="needs to unpack 4 of the 30 frames.*Set TMPDIR"), batches.unpacked():
        pass


def test_validation_takes_stretches_from_all_over_every_clip(tmp_path):
    clips = {name: Clip(tmp_path / name, range(length)) for name, length in (("long", 900), ("short", 8))}
    records = [
        Record(f"{name}/{number}", (9, 9), (), video=name, frame=number, clip=clip)
        for name, clip in clips.items()
        for number in clip.frames
    ]
    records.append(Record("still", (9, 9), ()))
    kept = stretches(records, 32)
    spans = [range(145, 155), range(445, 455), range(745, 755), range(8)]
    assert list(dict.fromkeys(record.clip.frames for record in kept[:-1])) == spans
    assert [record.frame for record in kept] == [*(number for span in spans for number in span), None]
    assert stretches(records, 908) == stretches(records, None) == tuple(records)
