"""Exports in the shapes that each tool gives them, with the pictures where their owners have them. All are 40x30."""

import shutil
import zipfile

import pytest

from tests.data.views import YOLO_CAT, kinds, splits
from tfdet import Error
from tfdet.data import read

CAT = ("cat", 10, 6, 30, 24)
STUDIO_CAT = {"x": 25, "y": 20, "width": 50, "height": 60, "rectanglelabels": ["cat"]}
CVAT_CAT = '<box frame="{}" outside="{}" label="cat" xtl="10" ytl="6" xbr="30" ybr="24"/>'


def boxes(dataset):
    """Of the records whose pictures were found."""
    return {
        record.image: None if record.boxes is None else [(box.label, *map(round, box.box)) for box in record.boxes]
        for record in dataset.records
        if record.path
    }


def coco(name, **more):
    return {
        "images": [{"id": 1, "file_name": name}],
        "categories": [{"id": 1, "name": "cat"}],
        "annotations": [{"image_id": 1, "category_id": 1, "bbox": [10, 6, 20, 18], **more}],
    }


def write(folder, format, stem):
    """One cat, in the image `stem`.jpg."""
    if format == "yolo":
        folder.file(f"export/labels/{stem}.txt", YOLO_CAT)
        folder.file("export/classes.txt", "cat")
    elif format == "voc":
        folder.xml(f"export/Annotations/{stem}.xml", ("cat", 11, 7, 30, 24), filename=f"{stem}.jpg")
    else:
        folder.json("export/result.json", coco(f"images/{stem}.jpg"))


def yolo_splits(folder):
    for split, stem in {"train2017": "a", "val2017": "b"}.items():
        folder.image(f"set/{split}/images/{stem}.jpg")
        folder.file(f"set/{split}/labels/{stem}.txt", YOLO_CAT)
    return "train: train2017/images\nval: val2017/images\n"


def test_a_yaml_file_describes_a_folder_that_is_given_with_it(folder):
    file = folder.file("cfg/cats.yaml", f"path: ../set\n{yolo_splits(folder)}names:\n  0: cat")
    with pytest.raises(Error, match="give the folder of images and labels too"):
        read([file])
    dataset = read([file, folder.path / "set"])
    assert (dataset.classes, splits(dataset)) == (("cat",), {"train": ["a.jpg"], "val": ["b.jpg"]})


def test_one_split_of_a_yolo_set_keeps_its_class_names(folder):
    folder.file("set/data.yaml", f"{yolo_splits(folder)}names: [cat]")
    dataset = read([folder.path / "set/val2017"])
    assert (boxes(dataset), kinds(dataset)) == ({"b.jpg": [CAT]}, [])


@pytest.mark.parametrize(("names", "label"), [("nc: 1", "0"), ("names: data/obj.names", "cat")])
def test_a_yaml_file_without_its_own_names_still_has_splits(folder, names, label):
    folder.file("set/data.yaml", yolo_splits(folder) + names)
    folder.file("set/obj.names" if label == "cat" else "set/notes.md", "cat")
    dataset = read([folder.path])
    assert (dataset.classes, list(dataset.splits)) == ((label,), ["train", "val"])


def test_a_nearer_class_list_does_not_silently_overrule_the_yaml_file(folder):
    file = folder.file("set/data.yaml", f"{yolo_splits(folder)}names: [cat, dog]")
    folder.file("set/train2017/labels/classes.txt", "cat")
    assert boxes(read([folder.path])) == {"a.jpg": [CAT], "b.jpg": [CAT]}
    folder.file("set/train2017/labels/classes.txt", "dog\ncat")
    assert "names them differently" in read([folder.path]).problems[-1].reason
    assert read([file]).classes == ("cat",)


def test_split_folders_that_also_say_what_they_hold(folder):
    for split in ("train", "test"):
        folder.pair("1", (split, 1, 1, 9, 9), images=f"{split}_images/", labels=f"{split}_annotations/")
    found = {name: [(r.image, r.boxes[0].label) for r in own] for name, own in read([folder.path]).splits.items()}
    assert found == {split: [(f"{split}_images/1.jpg", split)] for split in ("train", "test")}
    folder.pair("lone/test_data/1")
    assert not read([folder.path / "lone"]).splits


@pytest.mark.parametrize("format", ["yolo", "voc", "coco"])
@pytest.mark.parametrize("renamed", ["0a1b2c3d-my_cat_1", "0a1b2c3d__my%20cat%20(1)"])
def test_label_studios_names_find_the_pictures_that_were_uploaded(folder, format, renamed):
    write(folder, format, renamed)
    folder.image("photos/my cat (1).jpg")
    dataset = read([folder.path])
    assert (boxes(dataset), kinds(dataset)) == ({"my cat (1).jpg": [CAT]}, [])
    folder.image("photos/my cat [1].jpg")
    assert boxes(read([folder.path]))["my cat [1].jpg"] is None


def test_json_min_without_annotation_ids(folder):
    folder.image("a.jpg")
    file = folder.json("x.json", [{"image": "b.jpg"}, {"image": "/data/upload/a.jpg", "tag": [STUDIO_CAT]}])
    assert boxes(read([file])) == {"a.jpg": [CAT]}


def test_boxes_stay_on_their_own_picture_of_a_label_studio_task(folder):
    def task(first, second, *targets):
        result = [{"to_name": target, "value": STUDIO_CAT} for target in targets]
        return {"data": {"before": first, "after": second}, "annotations": [{"result": result}]}

    for stem in "abcd":
        folder.image(f"{stem}.jpg")
    folder.json("x.json", [task("a.jpg", "b.jpg", "after"), task("c.jpg", "d.jpg", "before", "after")])
    assert boxes(read([folder.path])) == {"a.jpg": None, "b.jpg": [CAT], "c.jpg": None, "d.jpg": None}


def test_makesenses_table(folder):
    folder.image("a.jpg")
    header = "label_name,bbox_x,bbox_y,bbox_width,bbox_height,image_name,image_width,image_height"
    dataset = read([folder.file("labels.csv", f"{header}\ncat,10,6,20,18,a.jpg,40,30")])
    assert (boxes(dataset), kinds(dataset)) == ({"a.jpg": [CAT]}, [])


def test_cvats_turned_boxes_in_coco_and_voc(folder):
    turn = "<attributes><attribute><name>rotation</name><value>90.0</value></attribute></attributes>"
    folder.pair("a", ("cat", 11, 7, 30, 24, turn))
    folder.image("b.jpg")
    folder.json("x.json", coco("b.jpg", attributes={"rotation": 90.0}))
    assert boxes(read([folder.path])) == {"a.jpg": [("cat", 11, 5, 29, 25)], "b.jpg": [("cat", 11, 5, 29, 25)]}


@pytest.mark.parametrize("format", ["yolo", "voc", "coco"])
def test_cvats_image_formats_of_a_video_task_label_the_video(folder, format):
    write(folder, format, "frame_000001")
    if format == "coco":
        (folder.path / "export/result.json").rename(folder.path / "export/instances_train.json")
    else:
        folder.file("export/train.txt", "data/obj_train_data/frame_000001.PNG")
    folder.video("export/walk.mp4", 2)
    dataset = read([folder.path / "export"])
    assert (boxes(dataset), splits(dataset)) == ({"walk.mp4/000001": [CAT]}, {"train": ["walk.mp4/000001"]})
    assert kinds(dataset) == ["frames-of-video", "unlabelled-frames"]


def job(start, stop, *keys):
    meta = f"<meta><job><start_frame>{start}</start_frame><stop_frame>{stop}</stop_frame></job></meta>"
    track = "".join(CVAT_CAT.format(*key) for key in keys)
    return f'<annotations>{meta}<track id="0" label="cat">{track}</track></annotations>'


@pytest.mark.parametrize("pictures", ["videos", "videos/walk.mp4"])
def test_a_cvat_job_with_its_video_given_apart(folder, pictures):
    folder.file("job/annotations.xml", job(0, 1, (1, 0), (2, 1)))
    folder.video("videos/walk.mp4", 4)
    archive = shutil.make_archive(folder.path / "job", "zip", folder.path / "job")
    assert boxes(read([archive, folder.path / pictures])) == {"walk.mp4/000000": [], "walk.mp4/000001": [CAT]}


@pytest.mark.parametrize("start", [0, 1])
def test_cvat_frames_whose_first_was_deleted_or_left_out_do_not_shift(folder, start):
    folder.file("annotations.xml", job(start, 2, (2, 0)))
    for number in (1, 2):
        folder.image(f"images/frame_{number:06d}.PNG")
    assert list(boxes(read([folder.path])).values()) == [[], [CAT]]


@pytest.mark.parametrize("with_frames", [False, True])
def test_a_cvat_project_numbers_frames_on_through_each_subset(folder, with_frames):
    tasks, tracks = "", ""
    for id, (name, subset, offset) in enumerate([("a", "Train", 0), ("b", "Train", 2), ("c", "Validation", 0)]):
        tasks += f"<task><id>{id}</id><name>{name}</name><size>2</size><subset>{subset}</subset>"
        tasks += f"<start_frame>0</start_frame><stop_frame>1</stop_frame><source>{name}.mp4</source></task>"
        tracks += f'<track id="{id}" label="{name}" task_id="{id}">{CVAT_CAT.format(offset + 1, 0)}</track>'
        if with_frames:
            for number in (offset, offset + 1):
                folder.image(f"images/{subset}/frame_{number:06d}.jpg")
        else:
            folder.video(f"{name}.mp4", 2)
    text = f"<annotations><meta><project><tasks>{tasks}</tasks></project></meta>{tracks}</annotations>"
    folder.file("annotations.xml", text)
    dataset = read([folder.path])
    found = [(record.frame, [box.label for box in record.boxes]) for record in dataset.records]
    assert found == [frame for name in "abc" for frame in ((0, []), (1, [name]))]
    assert dataset.records[3].image == ("1-b/frame_000003.jpg" if with_frames else "b.mp4/000001")
    assert (len({r.clip for r in dataset.records}), len(dataset.split("Validation")), kinds(dataset)) == (3, 2, [])
    folder.file("annotations.xml", text.replace('frame="3"', 'frame="1"'))
    with pytest.raises(Error, match="task 1 has boxes beyond its frames"):
        read([folder.path])


def test_mot_rows_of_ten_columns_with_classes(folder):
    assert read([folder.file("u.txt", "1,1,11,7,20,18,1,4,0,0\n1,2,1,7,20,18,1,1,0,1")]).classes == ("1", "4")


def test_mot_labels_whose_video_is_absent_do_not_take_another(folder):
    folder.video("a.mp4", 2)
    folder.file("a.txt", "1,1,11,7,20,18")
    folder.file("b.txt", "2,1,11,7,20,18")
    assert list(boxes(read([folder.path]))) == ["a.mp4/000000"]


def test_mot17s_copies_of_a_video_are_reported(folder):
    for name in ("MOT17-02-DPM", "MOT17-02-SDP", "MOT17-04-SDP"):
        folder.image(f"{name}/img1/000001.jpg")
        folder.file(f"{name}/gt/gt.txt", "1,1,11,7,20,18,1,1,1")
    problems = [(problem.file, problem.kind) for problem in read([folder.path]).problems]
    assert problems == [(str(folder.path / "MOT17-02-SDP"), "repeated-video")]


@pytest.mark.parametrize("name", ["ü".encode(), "ü".encode("cp437") + b"1"], ids=["macOS", "Windows"])
def test_zip_files_that_do_not_say_how_names_are_written(folder, tmp_path, name):
    labels, path = folder.pair("a"), tmp_path / "a.zip"
    with zipfile.ZipFile(path, "w") as file:
        for suffix in (".xml", ".jpg"):
            file.write(labels.with_suffix(suffix), f"@@-cat{suffix}")
    path.write_bytes(path.read_bytes().replace(b"@@-cat", name + b"-cat"))
    assert [image.replace("1", "") for image in boxes(read([path]))] == ["ü-cat.jpg"]
