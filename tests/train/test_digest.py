import shutil
from pathlib import Path

import pytest

from tfdet.core.records import Box, Clip, Record
from tfdet.train import digest
from tfdet.train.digest import data_changes, data_digest


def digest_of(folder):
    """Two stills, and a clip of which only the first frame has labels."""
    clip = Clip(folder, range(2), [folder / "2", folder / "3"])
    boxes = (Box("cat", (1, 2, 3, 4)),)
    still, other = (Record(name, (9, 9), boxes, folder / name) for name in "01")
    return data_digest([still, Record("2", (9, 9), boxes, folder / "2", clip=clip)], [other])


@pytest.fixture
def folder(tmp_path):
    (tmp_path / "data").mkdir()
    for number in range(4):
        (tmp_path / "data" / str(number)).write_bytes(bytes([number]) * 100_000)
    return tmp_path / "data"


def test_a_copy_is_the_same_data(folder, tmp_path):
    assert digest_of(shutil.copytree(folder, tmp_path / "copy", copy_function=shutil.copyfile)) == digest_of(folder)


@pytest.mark.parametrize("name", "0123")
@pytest.mark.parametrize("budget", [10**6, 400], ids=["read whole", "sampled"])
def test_another_picture_of_the_same_size_is_noticed(folder, monkeypatch, name, budget):
    monkeypatch.setattr(digest, "_MOST_BYTES", budget)
    before = digest_of(folder)
    (folder / name).write_bytes(bytes([int(name)]) * 50_000 + b"x" * 50_000)
    assert data_changes(before, digest_of(folder)).startswith("Pictures have been replaced")


def test_a_large_set_is_sampled_and_every_size_still_counts(folder, monkeypatch):
    monkeypatch.setattr(digest, "_MOST_BYTES", 400)
    monkeypatch.setattr(digest, "_MOST_FILES", 2)
    pieces, read = digest._pieces, {}
    monkeypatch.setattr(digest, "_pieces", lambda path, *rest: read.setdefault(path, list(pieces(path, *rest))))
    before = digest_of(folder)
    assert [len(b"".join(each)) for each in read.values()] == [200, 200]
    next(path for path in folder.iterdir() if path not in read).write_bytes(b"shorter")
    assert data_changes(before, digest_of(folder))


def test_the_first_releases_digest_covers_only_the_labels():
    record = Record("a.jpg", (9, 9), (Box("cat", (1, 2, 3, 4)),), Path("gone"))
    released = "f03b5d47df4698bedad6a73891f5bbe1e14a659d6269ba29c47a4e1a543d9580"
    assert data_changes(released, data_digest([record], [])) is None
    assert "labels" in data_changes(released, data_digest([], [record]))
