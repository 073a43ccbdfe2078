"""The report of a model's scores."""

from collections.abc import Mapping

from tfdet.core.thresholds import Thresholds
from tfdet.draw import class_colour
from tfdet.metrics import operating
from tfdet.metrics.bootstrap import Interval
from tfdet.metrics.scores import Scored
from tfdet.metrics.sizes import SMALLEST, size_curves
from tfdet.metrics.threshold import best_point
from tfdet.metrics.voc import Curve, all_point_ap, class_curves, pooled_curve
from tfdet.report import charts
from tfdet.report.mistakes import confusion_table, worst_images
from tfdet.report.template import Heading, fill


def render(heading: Heading, scored: Scored, thresholds: Thresholds, history: charts.History = ()) -> str:
    """The mistakes are those made at `thresholds`. Pictures are read from the labels' files, which may be videos."""
    names, matches = scored.classes, scored.matches
    kept = [image.above(thresholds) for image in matches]
    pooled, by_class = pooled_curve(matches), thresholds.of_classes(names)
    curves = {name: curve for name, curve in class_curves(matches, names).items() if curve.objects}
    colours = {name: "#" + bytes(class_colour(name, names)).hex() for name in names}
    threshold = thresholds.common(names)
    kept_by_size = size_curves(kept)
    return fill(
        "report.html",
        heading,
        scores=scored.scores,
        colours=colours,
        outlines={name: _polyline(curve) for name, curve in curves.items()},
        sizes=[_size_row(end, curve, kept_by_size) for end, curve in size_curves(matches).items()],
        threshold=threshold,
        thresholds=by_class,
        rates=operating.at_thresholds(matches, names, thresholds),
        best=best_point(pooled),
        interval=Interval,
        loss_chart=charts.loss_chart(history),
        ap_chart=charts.ap_chart(history),
        precision_recall_chart=charts.precision_recall_chart(curves, colours, pooled),
        threshold_chart=charts.threshold_chart(pooled, threshold),
        confusion=confusion_table(kept, names),
        worst=worst_images(kept, names),
    )


def _size_row(end: int, curve: Curve, kept: Mapping[int, Curve]) -> tuple[str, int, list[float | None]]:
    rates = operating.rates(kept[end])
    name = f"under {end}" if end == SMALLEST else f"{end // 2} to {end}"
    return name, curve.objects, [all_point_ap(curve), rates["precision"], rates["recall"]]


def _polyline(curve: Curve) -> str:
    """The area under a curve, as SVG points in a square of side 100."""
    return "0,100 " + " ".join(f"{100 * x:.1f},{100 * (1 - y):.1f}" for x, y in charts.outline(curve))
