"""Archives, and files that are too large or too deep."""

import io
import os
import tarfile
import zipfile

import pytest

from tfdet import Error
from tfdet.data import read
from tfdet.data.files.parsing import MAX_BYTES


def archive(path, members):
    with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED, compresslevel=9) as file:
        for name, content in members.items():
            file.writestr(name, content)
    return path


def test_problems_are_named_inside_the_archive(folder, tmp_path):
    labels = folder.pair("a", ("cat", 9, 9, 1, 1))
    members = {"set\\é.xml": labels.read_bytes(), "set\\é.jpg": labels.with_suffix(".jpg").read_bytes()}
    path = archive(tmp_path / "train.zip", members | {"__MACOSX/set/._é.xml": "junk"})
    dataset = read([path])
    assert [(problem.file, problem.kind) for problem in dataset.problems] == [(f"{path}/set/é.xml", "swapped-corners")]
    other = archive(tmp_path / "valid.zip", members)
    assert list(read([path, other]).splits) == ["train", "valid"]


@pytest.mark.parametrize("name", ["../escaped.xml", "a/../../escaped.xml", "..\\escaped.xml", "{}/escaped.xml"])
def test_no_member_is_written_outside(tmp_path, name):
    with pytest.raises(Error, match="points outside"):
        read([archive(tmp_path / "a.zip", {name.format(tmp_path): "<annotation/>"})])
    assert not (tmp_path / "escaped.xml").exists()


def tar(path, *members):
    """A member is its name and content, or its name, the name that it links to, and the kind of link."""
    with tarfile.open(path, "w:gz" if path.suffix == ".tgz" else "w") as file:
        for name, content, *kind in members:
            info = tarfile.TarInfo(name)
            if kind:
                info.linkname, info.type = content, kind[0]
            else:
                info.size = len(content)
            file.addfile(info, None if kind else io.BytesIO(content))
    return path


def test_a_tar_file_follows_only_links_to_its_own_members(folder, tmp_path):
    labels = folder.pair("a")
    image = labels.with_suffix(".jpg")
    members = [(f"./{stem}.xml", labels.read_bytes()) for stem in "abcd"] + [("./a.jpg", image.read_bytes())]
    members += [("b.jpg", "./a.jpg", tarfile.LNKTYPE), ("c.jpg", "a.jpg", tarfile.SYMTYPE)]
    path = tar(tmp_path / "a.tgz", *members, ("d.jpg", str(image), tarfile.SYMTYPE))
    dataset = read([path])
    assert [record.image for record in dataset.records if record.path] == ["a.jpg", "b.jpg", "c.jpg"]
    assert [(problem.file, problem.kind) for problem in dataset.problems] == [(f"{path}/d.xml", "missing-image")]


def test_tar_files_and_other_archives_that_are_refused(tmp_path, monkeypatch):
    whole = tar(tmp_path / "a.tar", ("a.txt", bytes(512)), ("b.txt", bytes(512))).read_bytes()
    for length in (100, 700, 1024, 1100):
        (tmp_path / "a.tar").write_bytes(whole[:length])
        with pytest.raises(Error, match=r"a\.tar cannot be unpacked: .{,60}$"):
            read([tmp_path / "a.tar"])
    with pytest.raises(Error, match="points outside"):
        read([tar(tmp_path / "a.tar", ("../escaped.xml", b""))])
    monkeypatch.setattr("tfdet.data.files.archives._SMALL", 1000)
    with pytest.raises(Error, match="200 times its own size"):
        read([tar(tmp_path / "a.tgz", ("a.txt", bytes(1_000_000)))])
    with pytest.raises(Error, match="not a zip or tar file"):
        read([tar(tmp_path / "a.rar")])


def test_a_yaml_file_that_is_too_deep_or_too_large_is_named(folder):
    folder.file("a.txt", "0 0.5 0.5 0.1 0.1")
    for content, message in [("names: " + "[" * 600, "nested too deeply"), ("#" * 2_000_001, "limit of 2,000,000")]:
        folder.file("data.yaml", content)
        with pytest.raises(Error, match=rf"data\.yaml\. .*{message}"):
            read([folder.path])


def test_a_damaged_or_swollen_archive_is_refused(tmp_path, monkeypatch):
    path = archive(tmp_path / "a.zip", {"a.txt": bytes(1_000_000)})
    monkeypatch.setattr("tfdet.data.files.archives._SMALL", 1000)
    with pytest.raises(Error, match="200 times its own size"):
        read([path])
    path.write_bytes(path.read_bytes()[:-30])
    with pytest.raises(Error, match=r"a\.zip cannot be unpacked"):
        read([path])


@pytest.mark.parametrize("name", ["a.json", "a.xml", "a.csv", "gt.txt"])
def test_a_file_past_the_limit_is_refused_by_its_size(folder, name):
    os.truncate(folder.file(name, ""), MAX_BYTES + 1)
    with pytest.raises(Error, match=f"{name}: .*limit of 2,000,000,000 bytes"):
        read([folder.path])


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("a.json", "[" * 100_000, "nested too deeply"),
        ("a.xml", "<annotation>" * 300 + "</annotation>" * 300, "nested too deeply"),
        ("gt.txt", "1,1,5,5,9,9\n2000001,1,5,5,9,9", "a video may have 2,000,000"),
        (
            "a.xml",
            "<annotations><meta><stop_frame>1000000</stop_frame></meta>"
            + '<track id="0" label="a"><box frame="0" xtl="1" ytl="1" xbr="9" ybr="9"/></track>' * 11
            + "</annotations>",
            "limit of 10,000,000 boxes",
        ),
    ],
    ids=["json", "xml", "frames", "boxes"],
)
def test_small_files_that_ask_too_much(folder, name, content, message):
    with pytest.raises(Error, match=message):
        read([folder.file(name, content)])
