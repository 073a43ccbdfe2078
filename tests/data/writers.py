"""Records written out again in each image format, as labelling tools do it. The images must be in `folder/images`."""

import csv
import json
import struct

import yaml
from lxml import etree


def classes_of(records):
    return sorted({box.label for record in records for box in record.boxes}, reverse=True)


def add(parent, tag, text=None, **attributes):
    element = etree.SubElement(parent, tag, {key: str(value) for key, value in attributes.items()})
    element.text = None if text is None else str(text)
    return element


def voc(folder, records):
    (folder / "annotations").mkdir()
    for record in records:
        root = etree.Element("annotation")
        size = add(root, "size")
        add(size, "width", record.size[0])
        add(size, "height", record.size[1])
        for box in record.boxes:
            x0, y0, x1, y1 = box.box
            element = add(root, "object")
            add(element, "name", box.label)
            corners = add(element, "bndbox")
            for tag, value in {"xmin": x0 + 1, "ymin": y0 + 1, "xmax": x1, "ymax": y1}.items():
                add(corners, tag, value)
        (folder / "annotations" / record.image).with_suffix(".xml").write_bytes(etree.tostring(root))


def coco(folder, records, **extra):
    classes, annotations = classes_of(records), []
    for number, record in enumerate(records):
        for box in record.boxes:
            x0, y0, x1, y1 = box.box
            place = {
                "image_id": number,
                "category_id": 3 * classes.index(box.label),
                "bbox": [x0, y0, x1 - x0, y1 - y0],
            }
            annotations.append({"id": len(annotations), **place, **extra})
    images = [{"id": n, "file_name": r.image, "width": r.size[0], "height": r.size[1]} for n, r in enumerate(records)]
    categories = [{"id": 3 * number, "name": name} for number, name in enumerate(classes)]
    content = {"images": images, "categories": categories, "annotations": annotations}
    (folder / "labels.json").write_text(json.dumps(content))


def yolo_values(box, size):
    (x0, y0, x1, y1), (width, height) = box.box, size
    return (x0 + x1) / 2 / width, (y0 + y1) / 2 / height, (x1 - x0) / width, (y1 - y0) / height


def yolo(folder, records):
    classes = classes_of(records)
    (folder / "labels").mkdir()
    (folder / "data.yaml").write_text(yaml.safe_dump({"names": classes}))
    for record in records:
        text = ""
        for box in record.boxes:
            values = yolo_values(box, record.size)
            text += f"{classes.index(box.label)} {' '.join(f'{value:.6f}' for value in values)}\n"
        (folder / "labels" / record.image).with_suffix(".txt").write_text(text)


def table(folder, records):
    with (folder / "labels.csv").open("w", newline="", encoding="utf-8") as file:
        rows = csv.writer(file)
        rows.writerow(["filename", "width", "height", "class", "xmin", "ymin", "xmax", "ymax"])
        for record in records:
            boxes = [(box.label, box.box[0] + 1, box.box[1] + 1, *box.box[2:]) for box in record.boxes]
            rows.writerows([record.image, *record.size, *box] for box in boxes or [[""] * 5])


def cvat(folder, records):
    root = etree.Element("annotations")
    for record in records:
        image = add(root, "image", name=record.image, width=record.size[0], height=record.size[1])
        for box in record.boxes:
            add(image, "box", label=box.label, **dict(zip(("xtl", "ytl", "xbr", "ybr"), box.box, strict=True)))
    (folder / "annotations.xml").write_bytes(etree.tostring(root))


def label_studio(folder, records):
    tasks = []
    for record in records:
        (width, height), results = record.size, []
        for box in record.boxes:
            x0, y0, x1, y1 = (100 * value / side for value, side in zip(box.box, record.size * 2, strict=True))
            value = {"x": x0, "y": y0, "width": x1 - x0, "height": y1 - y0, "rectanglelabels": [box.label]}
            results.append({"original_width": width, "original_height": height, "value": value})
        tasks.append(
            {"data": {"image": f"/data/upload/1/0a1b2c3d-{record.image}"}, "annotations": [{"result": results}]}
        )
    (folder / "export.json").write_text(json.dumps(tasks))


def labelme(folder, records):
    for record in records:
        shapes = [
            {"label": box.label, "points": [box.box[2:], box.box[:2]], "shape_type": "rectangle"}
            for box in record.boxes
        ]
        content = {"shapes": shapes, "imagePath": f"images/{record.image}", "imageWidth": record.size[0]}
        (folder / record.image).with_suffix(".json").write_text(json.dumps(content | {"imageHeight": record.size[1]}))


def createml(folder, records):
    def place(x0, y0, x1, y1):
        return {"x": (x0 + x1) / 2, "y": (y0 + y1) / 2, "width": x1 - x0, "height": y1 - y0}

    images = [
        {"image": r.image, "annotations": [{"label": box.label, "coordinates": place(*box.box)} for box in r.boxes]}
        for r in records
    ]
    (folder / "labels.json").write_text(json.dumps(images))


def ndjson(folder, records):
    classes = classes_of(records)
    lines = [{"type": "dataset", "class_names": dict(enumerate(classes))}]
    for record in records:
        rows = [[classes.index(box.label), *yolo_values(box, record.size)] for box in record.boxes]
        lines.append({"type": "image", "file": record.image, "annotations": {"boxes": rows}})
    (folder / "labels.ndjson").write_text("\n".join(map(json.dumps, lines)))


def example(**features):
    """One record of a TFRecord file, without checksums. A `__` in a name stands for `/`."""

    def varint(value):
        return bytes([value]) if value < 128 else bytes([value & 127 | 128]) + varint(value >> 7)

    def field(number, content):
        return varint(number << 3 | 2) + varint(len(content)) + content

    def feature(values):
        if all(isinstance(value, bytes) for value in values):
            return field(1, b"".join(field(1, value) for value in values))
        if isinstance(values[0], float):
            return field(2, field(1, struct.pack(f"<{len(values)}f", *values)))
        return field(3, field(1, b"".join(map(varint, values))))

    pairs = (field(1, name.replace("__", "/").encode()) + field(2, feature(v)) for name, v in features.items())
    message = field(1, b"".join(field(1, pair) for pair in pairs))
    return struct.pack("<Q4x", len(message)) + message + bytes(4)


def tfrecord(folder, records):
    classes, content = classes_of(records), b""
    items = (f"item {{\n  id: {id}\n  name: '{name}'\n}}\n" for id, name in enumerate(classes, 1))
    (folder / "label_map.pbtxt").write_text("".join(items), "utf-8")
    for record in records:
        corners = {
            f"image__object__bbox__{name}": [box.box[at] / record.size[at % 2] for box in record.boxes]
            for at, name in enumerate(("xmin", "ymin", "xmax", "ymax"))
        }
        content += example(
            image__encoded=[(folder / "images" / record.image).read_bytes()],
            image__filename=[record.image.encode()],
            image__object__class__label=[classes.index(box.label) + 1 for box in record.boxes],
            **corners,
        )
    (folder / "labels.record").write_bytes(content)


WRITERS = {write.__name__: write for write in (voc, coco, yolo, table, cvat, label_studio)}
WRITERS |= {write.__name__: write for write in (labelme, createml, ndjson, tfrecord)}
