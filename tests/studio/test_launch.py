"""Creating the project, and the command's refusals."""

import io
import stat

import numpy as np
import pytest
from PIL import Image

from tests.studio import loopback
from tests.studio.fake_label_studio import picture
from tfdet import Error
from tfdet.studio import SECRET_VARIABLE, TOKEN_VARIABLE
from tfdet.studio.__main__ import main


@pytest.fixture
def refusal(loop, capsys):
    def refusal(*words):
        assert main(loop.words("--once", *words)) == 1
        message = capsys.readouterr().err.splitlines()[-1]
        assert message.startswith("error: ")
        return message

    return refusal


def test_a_project_is_made_from_a_folder_and_no_image_is_uploaded_twice(loop, studio, capsys):
    studio.project, photos = None, loop.home / "photos"
    (photos / "inner").mkdir(parents=True)
    (photos / 'a "b".png').write_bytes(picture(1))
    (photos / "inner/copy.png").write_bytes(picture(1))
    (photos / "broken.jpg").write_text("no")
    Image.new("RGB", (9, 7)).save(photos / "scan.tif")
    flags = ("--images", photos, "--classes", "cat", '<dog & "é">')
    loop.once(*flags)
    assert studio.project["parsed_label_config"]["label"]["labels"] == ["cat", '<dog & "é">']
    assert "broken.jpg" in capsys.readouterr().err
    studio.is_uploader = False  # Another user's token.
    (photos / "inner/new.png").write_bytes(picture(2, (20, 10)))
    loop.once(*flags)
    uploads = [Image.open(io.BytesIO(content)) for content in studio.files.values()]
    assert [(each.format, each.size) for each in uploads] == [("PNG", (40, 30)), ("PNG", (9, 7)), ("PNG", (20, 10))]


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (["--project", "Birds"], "To create it, give --classes too"),
        (["--project", "7"], "no project number 7"),
        (["--project", "Birds", "--classes", "$image"], "cannot be a label"),
        (["--label-studio", "localhost:8080"], "needs an address such as"),
        (["--served", "grpc://127.0.0.1:8500/detector"], "needs a REST address"),
        (["train.stepz=3"], "train.steps"),
        (["model.type=mega"], "trains on images"),
        (["data.val_split=test"], "come from Label Studio"),
    ],
)
def test_mistakes_are_explained(refusal, words, message):
    assert message in refusal(*words)


@pytest.mark.parametrize("token", ["", "wrong-legacy", "wrong.personal.token", "wrong\nheader"])
def test_a_bad_token_is_named_but_not_shown(refusal, monkeypatch, token):
    monkeypatch.setenv(TOKEN_VARIABLE, token)
    message = refusal()
    assert TOKEN_VARIABLE in message and "wrong" not in message


def test_another_kind_of_server_is_noticed(refusal):
    with loopback.serving(lambda _: (200, b"<html>")) as address:
        assert "does not answer as Label Studio does" in refusal("--label-studio", address)


def test_a_form_without_boxes_is_refused(refusal, studio):
    studio.project["parsed_label_config"]["label"]["type"] = "PolygonLabels"
    assert "exactly one RectangleLabels" in refusal()


def test_a_folder_of_the_users_or_of_another_project_is_left_alone(refusal, loop, studio):
    (mine := loop.home / "mine/data/cat.png").parent.mkdir(parents=True)
    mine.touch()
    assert "not a folder of `tfdet studio`" in refusal("--out", loop.home / "mine") and mine.exists()
    loop.once()
    studio.project["created_at"] = "tomorrow"
    assert "belongs to project 1, created today" in refusal()


@pytest.mark.parametrize(
    ("text", "message"),
    [('{"format": 2}', "Upgrade tfdet"), ('{"live": "yes"}', "is damaged"), ('{"loss": [1]}', "is not the history")],
)
def test_a_history_that_cannot_be_read_is_not_replaced(refusal, loop, text, message):
    loop.folder.path.mkdir()
    (path := loop.folder.path / "history.json").write_text(text)
    assert message in refusal() and path.read_text() == text


def test_the_secret_is_made_once_and_kept_private(loop, monkeypatch):
    monkeypatch.delenv(SECRET_VARIABLE)
    assert loop.folder.secret() == loop.folder.secret() == loop.folder.secret_file.read_text().strip()
    assert stat.S_IMODE(loop.folder.secret_file.stat().st_mode) == 0o600
    monkeypatch.setenv(SECRET_VARIABLE, "short")
    with pytest.raises(Error, match="8 or more"):
        loop.folder.secret()


def test_twelve_bits_in_sixteen_are_uploaded_as_the_model_sees_them(loop, studio):
    (photos := loop.home / "photos").mkdir()
    Image.fromarray(np.uint16([[0, 4095]] * 2)).save(photos / "a.png")
    loop.once("--images", photos)
    (upload,) = studio.files.values()
    assert Image.open(io.BytesIO(upload)).getextrema() == ((0, 255),) * 3


@pytest.mark.parametrize(("title", "has_names"), [("Pets", True), ("2025", True), ("Pets", False)])
def test_a_renamed_project_is_still_the_one_meant(loop, studio, capsys, refusal, title, has_names):
    studio.project = None
    loop.once("--project", title, "--classes", "cat")
    assert studio.project["title"] == title
    studio.project["title"] = "Animals"
    with loop.folder.editing() as history:
        history.names *= has_names  # Release 0.1.0 kept none.
    assert "choose another --out" in refusal("--project", "Birds", "--classes", "owl")
    studio.label(5)
    assert loop.once("--project", title, "--classes", "cat").state == "promoted"
    assert studio.project["title"] == "Animals" and "is now called 'Animals'" in capsys.readouterr().err
