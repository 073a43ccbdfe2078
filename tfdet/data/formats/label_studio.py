"""Label Studio's JSON and JSON-MIN: tasks, whose rectangles are in percentages and turn about their first corner."""

from pathlib import Path
from typing import Any, NamedTuple

from tfdet.core.errors import Error
from tfdet.core.images import is_image
from tfdet.core.records import Box
from tfdet.core.video import is_video
from tfdet.data.entries import Entry, Problems, Units
from tfdet.data.files.clips import Videos
from tfdet.data.files.pairing import as_path, entries_for
from tfdet.data.files.parsing import stated_size
from tfdet.data.files.sources import Files
from tfdet.data.formats import label_studio_tracks
from tfdet.data.formats.label_studio_regions import corners, is_outline, label, outline, rectangle, spare_labels

_LABEL_KEYS = {"rectanglelabels", "polygonlabels"}
_MEDIA_KEYS = ("image", "video", "img", "ocr", "image_url", "video_url")
_OTHER_SHAPES = {"points": "polygon", "radiusX": "ellipse", "rle": "brush stroke", "x": "key point"}


class _Task(NamedTuple):
    """Each region is a result's `value`, with the result's own keys. None if the task has no annotation."""

    name: str
    media: str
    regions: list[dict] | None


def recognises(content: Any) -> bool:
    return any(
        (isinstance(item.get("data"), dict) and ("annotations" in item or "completions" in item))
        or (isinstance(item.get("task"), dict) and "result" in item)
        or "annotation_id" in item
        or any(_LABEL_KEYS & region.keys() for value in item.values() for region in _dicts(value))
        for item in _dicts(content if isinstance(content, list) else [content])
    )


def read(path: Path, content: Any, files: Files, videos: Videos, problems: Problems) -> list[Entry]:
    tasks: dict[str, _Task] = {}
    for index, item in enumerate(_dicts(content if isinstance(content, list) else [content])):
        task = _task(path, item, f"task {item.get('id', index)}", problems)
        if not task.media:
            problems.add(path, "bad-object", f"Skipped {task.name}: it names no image or video.")
        elif task.media not in tasks or tasks[task.media].regions is None:
            tasks[task.media] = task
        elif task.regions is not None:
            problems.add(path, "second-annotation", f"Skipped {task.name}: {task.media!r} was labelled before it.")
    moving = [task for task in tasks.values() if _is_video(task)]
    still = (task.media for task in tasks.values() if not _is_video(task))
    images = entries_for(still, path, files, problems, Units.FRACTIONS)
    regions = [region for task in tasks.values() for region in task.regions or ()]
    if not (has_boxes := any("height" in region for region in regions)) and any(map(is_outline, regions)):
        problems.add(path, "enclosed-shape", "It has no rectangles, so the box around each polygon is used.")
    entries = [_image(path, tasks[media], entry, has_boxes, problems) for media, entry in images.items()]
    for task in tasks.values():
        for spare in filter(None, map(spare_labels, task.regions or ())):
            problems.add(path, "second-label", f"A region in {task.name} has several labels. Unused: {spare}.")
    for task in moving:
        if task.regions is not None:
            try:
                name = as_path(task.media)
                video = videos.find(path, [name, files.original_name(name)])
                entries += label_studio_tracks.read(path, task.name, task.regions, video, problems)
            except (Error, ValueError) as error:
                problems.add(path, "bad-annotation", f"Skipped {task.name}: {str(error).rstrip('.')}.")
    return entries


def _dicts(value: Any) -> list[dict]:
    return [item for item in value if isinstance(item, dict)] if isinstance(value, list) else []


def _task(path: Path, item: dict, name: str, problems: Problems) -> _Task:
    if isinstance(item.get("task"), dict):  # Cloud storage has a file for each annotation.
        item = {"data": item["task"].get("data"), "annotations": [item]}
    if not isinstance(item.get("data"), dict):  # JSON-MIN, in which a skipped task looks like an empty one.
        regions = [region for value in item.values() for region in _dicts(value)]
        return _Task(name, _media(item), regions or None)
    # Predictions and drafts are not labels, and a skipped task is not an empty one.
    done = [one for one in _dicts(item.get("annotations") or item.get("completions")) if not one.get("was_cancelled")]
    if not done:
        return _Task(name, _media(item["data"]), None)
    chosen = chosen_annotation(done)
    if len(done) > 1:
        which = "ground truth" if chosen.get("ground_truth") else "first"
        problems.add(path, "second-annotation", f"There are {len(done)} annotations of {name}. The {which} is used.")
    # A shape and its class may be two results with one id.
    merged: dict[object, dict] = {}
    for index, result in enumerate(_dicts(chosen.get("result"))):
        if isinstance(value := result.get("value"), dict):
            merged.setdefault(str(result.get("id") or index), {}).update(result | value)
    regions = list(merged.values())
    targets = {str(region.get("to_name")) for region in regions if "height" in region or "sequence" in region}
    if len(targets) > 1:
        problems.add(path, "bad-object", f"Skipped {name}: its boxes are on several pictures.")
        return _Task(name, _media(item["data"]), None)
    return _Task(name, _media(item["data"], *targets), regions)


def chosen_annotation(annotations: list[dict]) -> dict:
    """Of a labelled task's, the ground truth or else the first."""
    return min(annotations, key=lambda one: (bool(one.get("was_cancelled")), not one.get("ground_truth")))


def _media(data: dict, target: str = "") -> str:
    """The key is the user's choice. Among several pictures, it is the one named like the boxes' `target`."""
    texts = {key: value for key, value in data.items() if isinstance(value, str) and value.strip()}
    files = {key: text for key, text in texts.items() if is_image(file := Path(as_path(text))) or is_video(file)}
    return files.get(target) or next(iter([*(texts[key] for key in _MEDIA_KEYS if key in texts), *files.values()]), "")


def _is_video(task: _Task) -> bool:
    return is_video(Path(as_path(task.media))) or any("sequence" in region for region in task.regions or ())


def _image(path: Path, task: _Task, entry: Entry, has_boxes: bool, problems: Problems) -> Entry:
    """Polygons are objects only if the file has no boxes."""
    if task.regions is None:
        entry.boxes = None
    for region in task.regions or ():
        size = stated_size(region.get("original_width"), region.get("original_height"))
        entry.size = entry.size or size
        try:
            if "height" in region:
                entry.add(Box(label(region), corners(rectangle(region), size)))
            elif is_outline(region) and not has_boxes:
                entry.add(Box(label(region), corners(outline(region), size)))
            elif shape := next((shape for key, shape in _OTHER_SHAPES.items() if key in region), None):
                problems.add(path, "not-a-box", f"Skipped a {shape} in {task.name}, so it counts as background.")
        except ValueError as error:
            problems.add(path, "bad-object", f"Skipped a box in {task.name}: {error}.")
            entry.add(None)
    return entry
