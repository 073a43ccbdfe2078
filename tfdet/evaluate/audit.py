"""`tfdet data audit`: from a model and labels to a list of likely mistakes in the labels."""

from collections import Counter
from collections.abc import Sequence
from pathlib import Path
from typing import Any, TextIO

from tfdet import report
from tfdet.core.console import say
from tfdet.core.files import write_json, write_text
from tfdet.core.outputs import check_output_file, show
from tfdet.core.words import count, tally
from tfdet.evaluate.labels import Request, read_labels
from tfdet.evaluate.sources import as_source, find, only_data_settings, run_of
from tfdet.metrics.audit import Suspect, suspects_in

FORMAT = 1
_LISTED = 20


def audit(model: str, request: Request, json_file: Path | None, report_file: Path | None) -> None:
    source = as_source(model)
    inputs = [Path(source), *request.data]
    json_file = json_file and check_output_file(json_file, "--json", _is_written, inputs)
    report_file = report_file and report.check_report_file(report_file, json_file, inputs)
    if isinstance(source, Path):
        only_data_settings(request.overrides, "a file of detections")
    labels = read_labels(request, run_of(source), need_images=not isinstance(source, Path))
    found = find(source, labels, request, threshold=0)
    ranked = suspects_in(labels.records, list(found.results))
    if json_file:
        write_json(json_file, {"format": FORMAT, "model": found.name, "suspects": list(map(as_json, ranked))})
    if report_file:
        heading = report.Heading("Suspected mistakes in the labels", {"Data": labels.description, "Model": found.name})
        write_text(report_file, report.render_suspects(heading, ranked, [*found.classes, *labels.dataset.classes]))
    if ranked:
        show(_listing(ranked[:_LISTED]))
    kinds = tally(Counter(it.kind for it in ranked))
    say(f"{count(len(ranked), 'suspect')}{kinds and f': {kinds}'}.")
    say(f"Wrote {report_file}." if report_file else "--report FILE.html shows them in pictures.")
    say("A model repeats some mistakes of the labels that it was trained on, so it finds fewer among those.")


def as_json(suspect: Suspect) -> dict[str, Any]:
    record, label, suggestion = suspect.record, suspect.label, suspect.suggestion
    return {
        "image": record.image,
        **({} if record.video is None else {"video": record.video, "frame": record.frame}),
        "kind": suspect.kind,
        "box": [round(value, 2) for value in suspect.box.box],
        "label": label and label.label,
        "suggestion": suggestion and suggestion.label,
        "suggested_box": suggestion and [round(value, 2) for value in suggestion.box],
        "score": suggestion and round(suggestion.score or 0, 4),
    }


def _is_written(file: TextIO) -> bool:
    lines = [file.readline(10_000) for _ in range(4)]
    return lines[1] == f' "format": {FORMAT},\n' and lines[3].startswith(' "suspects": ')


def _listing(ranked: Sequence[Suspect]) -> str:
    return "\n".join(
        f"{place:3}. {it.record.image} at {it.box.box[0]:.0f}, {it.box.box[1]:.0f}: {it}"
        for place, it in enumerate(ranked, 1)
    )
