"""The steps of an export. What is heavy is imported inside them, so that `--help` and early mistakes are quick."""

from collections.abc import Mapping
from contextlib import closing
from pathlib import Path
from typing import TYPE_CHECKING, Any

from tfdet import runtime
from tfdet.core.files import copy_whole
from tfdet.core.thresholds import Given, Thresholds

if TYPE_CHECKING:
    from tfdet.runs import StoredModel


def publish(
    run: "StoredModel", to: Path, overrides: Mapping[str, Any] | None = None, threshold: Given | None = None
) -> Path:
    """Write, load and check a version of `run`, then give it the next number under `to`. Returns its folder."""
    from tfdet.config import flatten
    from tfdet.core.console import say
    from tfdet.export.staging import next_version

    layer = flatten(overrides or {})
    # The server's hardware is unknown, so `auto` has nothing to go by.
    if layer.get("precision", "auto") == "auto":
        layer["precision"] = "float32"
    thresholds = suggested(run, threshold)
    with next_version(to) as draft:
        inference = run.inference(layer)
        inference.model.threshold = thresholds.default  # Tiles count their detections by it.
        from tfdet.export import assets, check, graph, notes, warm_up
        from tfdet.pipeline.video import VideoInference
        from tfdet.runs.servable import Servable

        category_ids = run.category_ids or tuple(range(1, len(run.classes) + 1))
        description = assets.describe(inference, run.settings, thresholds)
        tuned = ", tuned for a CPU (for a GPU, give convolution=direct)" * (description["convolution"] == "winograd")
        say(f"Exporting {run.path} in {inference.settings.precision}{tuned}")
        graph.write_graph(draft.folder, inference, category_ids, description)
        assets.write_assets(draft.folder, inference, category_ids, description)
        if isinstance(inference, VideoInference):
            samples = warm_up.sample_clip(inference.settings)
            warm_up.write_video_requests(draft.folder, samples)
        else:
            samples = warm_up.sample_images(inference.settings.input)
            warm_up.write_requests(draft.folder, samples[0])
        with check.exact_float32(), closing(Servable(draft.folder)) as servable:
            replies = servable.warm_up()
            compared = check.compare(servable, inference, samples)
        say(f"Loaded as a server would, it agrees with the run on {compared} detections in generated images")
        if isinstance(inference, VideoInference):
            notes.report_state(len(replies["stream"]["state_bytes"][0]), samples[0], inference.settings)
            notes.report_window(description["window"], description["trained_window"])
    return draft.folder


def suggested(run: "StoredModel", given: Given | None) -> Thresholds:
    from tfdet.core.console import say

    thresholds = Thresholds(run.threshold).changed_to(given, run.classes)
    if given is not None:
        say(f"The export suggests {thresholds.words(run.classes)}.")
    return thresholds


def republish(version: Path, to: Path | None = None) -> Path:
    """Copy an old version to the next number. A server takes the highest, so this is how to roll back."""
    from tfdet.export.staging import next_version
    from tfdet.runs.exports import read_description

    read_description(version)
    beside = version.parent if version.name not in ("", "..") else version.resolve().parent
    with next_version(to or beside) as draft:
        runtime.start()
        from tfdet.runs.servable import Servable

        copy_whole(version, draft.folder)
        with closing(Servable(draft.folder, shown_as=version)) as servable:
            servable.warm_up()
    return draft.folder
