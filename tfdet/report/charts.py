"""The report's charts, as SVG. No user's text enters them: class names are the page's business."""

import io
from collections.abc import Mapping, Sequence

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator
from numpy.typing import NDArray

from tfdet.metrics.threshold import point_at
from tfdet.metrics.voc import Curve

History = Sequence[Mapping[str, float | None]]

_LOSS_TERMS = ("rpn_class", "rpn_box", "roi_class", "roi_box", "stillness")
_MOST_POINTS = 400
_FRACTIONS = (-0.02, 1.02)


def loss_chart(history: History) -> bytes | None:
    """None if no loss was recorded. The scale is logarithmic, because the terms differ by orders of magnitude."""
    series = {key: points for key in ("loss", *_LOSS_TERMS) if (points := _series(history, key))[:, 1].any()}
    if not series:
        return None
    figure, axes = _new_chart("step", "loss")
    for key, points in series.items():
        style = {"color": "#222", "linewidth": 1.8} if key == "loss" else {"linewidth": 1.0}
        axes.plot(*_thinned(points).T, label=key, marker="o" if len(points) == 1 else "", **style)
    axes.set_yscale("log", nonpositive="mask")
    axes.yaxis.set_major_formatter("{x:g}")
    axes.xaxis.set_major_locator(MaxNLocator(6, integer=True, min_n_ticks=1))
    return _svg(figure, axes)


def ap_chart(history: History) -> bytes | None:
    """None if there was no validation."""
    series = {key: points for key in ("AP", "AP50", "AP75") if len(points := _series(history, key))}
    if not series:
        return None
    figure, axes = _new_chart("step", "validation score")
    for key, points in series.items():
        axes.plot(*points.T, label=key, marker="o", markersize=3)
    axes.set_ylim(_FRACTIONS)
    axes.set_xlim(left=0)
    axes.xaxis.set_major_locator(MaxNLocator(6, integer=True, min_n_ticks=1))
    return _svg(figure, axes)


def precision_recall_chart(curves: Mapping[str, Curve], colours: Mapping[str, str], pooled: Curve) -> bytes:
    figure, axes = _new_chart("recall", "precision")
    for name, curve in curves.items():
        axes.plot(*outline(curve).T, color=colours[name], linewidth=1.4, alpha=1.0 if len(curves) <= 10 else 0.35)
    axes.plot(*outline(pooled).T, color="#222", linestyle="--", label="all classes pooled")
    axes.set(xlim=_FRACTIONS, ylim=_FRACTIONS)
    return _svg(figure, axes)


def threshold_chart(pooled: Curve, threshold: float | None) -> bytes:
    """`threshold` is None where each class has its own."""
    figure, axes = _new_chart("score threshold", "")
    thresholds = np.union1d(np.linspace(0, 1, 101), [threshold or 0])
    points = np.array([point_at(pooled, value) for value in thresholds])
    # Precision means nothing once no detection is kept.
    points[thresholds > pooled.scores.max(initial=-1.0), 2] = np.nan
    for column, name in enumerate(("F1", "precision", "recall"), start=1):
        axes.plot(thresholds, points[:, column], label=name, linewidth=2.0 if name == "F1" else 1.2)
    if threshold is not None:
        axes.axvline(threshold, color="#222", linestyle=":", label="in use")
    axes.set(xlim=_FRACTIONS, ylim=_FRACTIONS)
    return _svg(figure, axes)


def outline(curve: Curve) -> NDArray[np.float64]:
    """[N, 2] (recall, precision): the corners of the envelope whose area is all-point AP, ending at precision 0."""
    if not curve.found.any():
        return np.zeros((1, 2))
    rises = np.flatnonzero(np.diff(curve.found, prepend=0))
    envelope = curve.envelope[rises]
    ends = np.flatnonzero(np.diff(envelope, append=-1.0))
    if len(ends) > _MOST_POINTS:
        ends = ends[np.linspace(0, len(ends) - 1, _MOST_POINTS).astype(int)]
    recall = np.append(0.0, np.repeat(curve.recall[rises][ends], 2))
    return np.stack([recall, np.append(np.repeat(envelope[ends], 2), 0.0)], axis=1)


def _series(history: History, key: str) -> NDArray[np.float64]:
    """[N, 2] (step, value), of the rows that have a finite value."""
    points = np.array([(row.get("step"), row.get(key)) for row in history], np.float64).reshape(-1, 2)
    return points[np.isfinite(points).all(axis=1)]


def _thinned(points: NDArray[np.float64]) -> NDArray[np.float64]:
    """A long series as the means of equal stretches."""
    return np.array([part.mean(axis=0) for part in np.array_split(points, min(len(points), _MOST_POINTS))])


def _new_chart(x_label: str, y_label: str) -> tuple[Figure, Axes]:
    figure = Figure(figsize=(5.6, 3.7))
    axes = figure.add_axes((0.12, 0.13, 0.85, 0.77), xlabel=x_label, ylabel=y_label)
    axes.spines[["top", "right"]].set_visible(False)
    axes.grid(color="#e6e6e6")
    return figure, axes


def _svg(figure: Figure, axes: Axes) -> bytes:
    axes.legend(loc="lower left", bbox_to_anchor=(-0.02, 1), ncols=5, frameon=False, fontsize=8.5, columnspacing=1.0)
    file = io.BytesIO()
    figure.savefig(file, format="svg", metadata={"Date": None, "Creator": None})
    return file.getvalue()
