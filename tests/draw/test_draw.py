import numpy as np
import pytest
from PIL import Image

from tfdet.core.drawings import CHECK_MARK, MARK, PREDICT_MARK
from tfdet.core.records import Box, Record
from tfdet.draw import class_colour, draw_record, fonts, write_pictures

CLASSES = ("cat", "dog")
GREY = (90, 90, 90)


def drawn(*boxes, size=(200, 100), picture=None):
    return np.asarray(draw_record(Image.new("RGB", picture or size, GREY), Record("a", size, boxes), CLASSES))


def saved(path, name=None, **options):
    path.parent.mkdir(exist_ok=True)
    Image.new("RGB", (400, 200), GREY).save(path, **options)
    return Record(name or path.name, (400, 200), (Box("cat", (50, 50, 150, 150), 0.9),), path)


@pytest.mark.parametrize("scale", [1, 2])
def test_the_outline_covers_the_boxs_own_edge_pixels(scale):
    pixels = drawn(Box("dog", (40, 30, 160, 90)), picture=(200 * scale, 100 * scale))
    coloured = (pixels == class_colour("dog", CLASSES)).all(axis=-1)
    assert np.flatnonzero(coloured[60 * scale]).tolist() == [40 * scale, 160 * scale - 1]
    assert np.flatnonzero(coloured[:, 150 * scale]).tolist() == [30 * scale, 90 * scale - 1]


def test_the_original_is_left_alone():
    original = Image.new("RGB", (50, 50))
    assert draw_record(original, Record("a", (50, 50), (Box("cat", (5, 5, 40, 40)),)), CLASSES).getbbox()
    assert original.getbbox() is None


def test_eighty_classes_have_eighty_colours():
    classes = [str(number) for number in range(80)]
    assert len({class_colour(name, classes) for name in classes}) == 80


def test_by_track_a_box_has_its_tracks_colour_whatever_its_class():
    def colour(label, track):
        record = Record("a", (200, 100), (Box(label, (40, 30, 160, 90), track=track),))
        return draw_record(Image.new("RGB", record.size), record, CLASSES, by_track=True).getpixel((40, 60))

    assert colour("cat", 5) == colour("dog", 5)
    assert len({colour("cat", track) for track in (None, *range(40))}) == 41


def caption_pixels(box, size):
    return int((drawn(Box("cat", box, 0.5), size=size) == 255).all(axis=-1).sum())


def test_a_caption_stays_inside_the_picture_and_grows_with_it_and_its_object():
    whole = caption_pixels((300, 300, 400, 400), (800, 800))
    assert whole > 0
    assert caption_pixels((730, 0, 800, 70), (800, 800)) == caption_pixels((0, 0, 800, 800), (800, 800)) == whole
    assert caption_pixels((300, 300, 500, 500), (1600, 1600)) > 3 * whole


def test_a_small_object_in_a_large_picture_is_not_buried():
    speck = Box("cat", (1000, 1000, 1050, 1050), 0.5)
    rows, columns = np.nonzero((drawn(speck, size=(3000, 2000)) != GREY).any(axis=-1))
    assert np.ptp(columns) < 80 and 50 < np.ptp(rows) < 75
    rows, columns = np.nonzero((drawn(speck, size=(3000, 2000), picture=(300, 200)) != GREY).any(axis=-1))
    assert np.ptp(columns) == np.ptp(rows) == 4


@pytest.mark.parametrize("size", [(1, 1), (500, 20), (80, 500)])
@pytest.mark.parametrize("box", [(0, 0, 0, 0), (-1e9, -5, 1e9, 1e9), (900, 900, 901, 901)])
def test_any_box_shows_on_any_picture(size, box):
    assert (drawn(Box("unknown\n\udce9", box), size=size) != GREY).any()


@pytest.mark.parametrize("names", [("кот", "пёс"), ("猫", "犬")])
def test_names_in_other_scripts_can_be_told_apart(names):
    blank = Image.new("RGB", (200, 100))
    first, second = (draw_record(blank, Record("a", blank.size, (Box(n, (9, 40, 90, 90)),)), [n]) for n in names)
    assert first.tobytes() != second.tobytes()


def test_a_letter_in_no_font_is_drawn_as_an_escape():
    assert fonts.caption_font("é\U000e0fff", 12)[0] == "é\\U000e0fff"


def test_names_neither_collide_nor_leave_the_folder(tmp_path):
    names = ["a.jpg", "a.png", "A.jpg", "v/a.jpg", "v_a.jpg", "../../up.jpg", "/top.jpg", "..", "c:\\w.jpg", "猫" * 200]
    files, _ = write_pictures([saved(tmp_path / "in.png", name) for name in names], tmp_path / "out", CLASSES)
    stems = ["a", "a-2", "A-3", "v_a", "v_a-2", "up", "_top", "image", "c_w", "猫" * 66]
    assert files == [tmp_path / "out" / f"{stem}.jpg" for stem in stems]
    assert {path for path in tmp_path.rglob("*") if path.is_file()} == {*files, tmp_path / "in.png"}


def test_only_earlier_pictures_are_replaced_and_never_an_input(tmp_path):
    record = saved(tmp_path / "a.jpg")
    saved(tmp_path / "a-2.jpg")
    before = {path: path.read_bytes() for path in tmp_path.iterdir()}
    for _ in range(2):
        assert write_pictures([record], tmp_path, CLASSES).files == [tmp_path / "a-3.jpg"]
    assert all(path.read_bytes() == content for path, content in before.items())
    again = Record("a-3.jpg", record.size, (), tmp_path / "a-3.jpg")
    assert write_pictures([again], tmp_path, CLASSES).files == [tmp_path / "a-3-2.jpg"]


def test_a_turned_photograph_is_drawn_upright(tmp_path):
    exif = Image.Exif()
    exif[274] = 6
    record = Record("a.jpg", (200, 400), (), saved(tmp_path / "a.jpg", exif=exif).path)
    with Image.open(write_pictures([record], tmp_path / "out", CLASSES).files[0]) as picture:
        assert (picture.size, picture.getexif().get(274)) == ((200, 400), None)


def test_a_bad_image_does_not_stop_the_others(tmp_path):
    records = [saved(tmp_path / name) for name in ("a.jpg", "b.jpg")]
    records[0].path.write_text("no picture")
    files, problems = write_pictures(records, tmp_path / "out", CLASSES)
    assert ([path.name for path in files], [problem.file for problem in problems]) == (["b.jpg"], ["a.jpg"])


@pytest.mark.parametrize(("mark", "name"), [(CHECK_MARK, "a.jpg"), (MARK, "a.jpg"), (PREDICT_MARK, "a-2.jpg")])
def test_a_drawing_replaces_only_its_own_commands(tmp_path, mark, name):
    Image.new("RGB", (8, 8)).save(tmp_path / "a.jpg", comment=mark)
    Image.new("RGB", (8, 8)).save(tmp_path / "a.png")
    assert write_pictures([Record("a.png", (8, 8), (), tmp_path / "a.png")], tmp_path, CLASSES).files == [
        tmp_path / name
    ]
