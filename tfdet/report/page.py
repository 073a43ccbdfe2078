"""Fills in the report's template."""

import base64
from collections.abc import Mapping, Sequence

from jinja2 import Environment, PackageLoader, StrictUndefined

from tfdet.core.records import Record
from tfdet.draw import class_colour
from tfdet.metrics.matching import match
from tfdet.metrics.scores import format_score, score, table_row
from tfdet.metrics.sizes import SMALLEST, size_curves
from tfdet.metrics.threshold import best_point, point_at
from tfdet.metrics.voc import Curve, all_point_ap, class_curves, pooled_curve
from tfdet.report import charts
from tfdet.report.mistakes import confusion_table, worst_images


def render(
    title: str,
    facts: Mapping[str, str],
    history: charts.History,
    labels: Sequence[Record],
    results: Sequence[Record],
    classes: Sequence[str],
    threshold: float,
) -> str:
    """One HTML page that needs no other file, no network and no script.

    `results` hold every detection above the floor; the mistakes are those made at `threshold`.
    Pictures are read from the files of the `labels`, which may be frames.
    """
    scores = score(labels, results, classes)
    names = list(scores["per_class"])
    matches = match(labels, results)
    kept = [image.above(threshold) for image in matches]
    pooled = pooled_curve(matches)
    curves = {name: curve for name, curve in class_curves(matches, names).items() if curve.objects}
    colours = {name: "#" + bytes(class_colour(name, names)).hex() for name in names}

    environment = Environment(
        loader=PackageLoader(__package__, "."),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters.update(score=format_score, columns=table_row, data_url=_data_url, polyline=_polyline)
    return environment.get_template("report.html").render(
        title=title,
        facts=facts,
        scores=scores,
        colours=colours,
        curves=curves,
        sizes=[_size_row(end, curve, threshold) for end, curve in size_curves(matches).items()],
        in_use=point_at(pooled, threshold),
        best=best_point(pooled),
        loss_chart=charts.loss_chart(history),
        ap_chart=charts.ap_chart(history),
        precision_recall_chart=charts.precision_recall_chart(curves, colours, pooled),
        threshold_chart=charts.threshold_chart(pooled, threshold),
        confusion=confusion_table(kept, names),
        worst=worst_images(kept, names),
    )


def _size_row(end: int, curve: Curve, threshold: float) -> tuple[str, int, list[float | None]]:
    point = point_at(curve, threshold)
    name = f"under {end}" if end == SMALLEST else f"{end // 2} to {end}"
    return name, curve.objects, [all_point_ap(curve), point.precision, point.recall]


def _data_url(content: bytes, kind: str) -> str:
    return f"data:image/{kind};base64,{base64.b64encode(content).decode()}"


def _polyline(curve: Curve) -> str:
    """The area under a curve, as SVG points in a square of side 100."""
    return "0,100 " + " ".join(f"{100 * x:.1f},{100 * (1 - y):.1f}" for x, y in charts.outline(curve))
