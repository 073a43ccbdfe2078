"""COCO's matching of detections to labels, by pycocotools, which is only given the boxes that can match.

In one image there are D detections and G labels. A is the number of area ranges, and T that of IoU thresholds.
"""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray
from pycocotools import mask
from pycocotools.cocoeval import COCOeval, Params

from tfdet.core.records import Box
from tfdet.metrics.matching import Outcome

PARAMS = Params("bbox")

# A call costs about as much as a few more labels in one, so small groups share a call.
_LABELS_PER_CALL = 4


def coco_outcomes(detections: Sequence[Box], labels: Sequence[Box]) -> NDArray[np.int8]:
    """The `Outcome` of each detection, [D, A, T]. Detections must be listed best first.

    `COCOeval.evaluate` visits every class of every image, and compares each detection with each label in Python, 40
    times over. Boxes of different classes, or that overlap too little, cannot affect each other, so this hands it a
    few groups of boxes at a time.
    """
    unmatched = np.where(in_area_ranges(detections), Outcome.FALSE, Outcome.IGNORED).astype(np.int8)
    outcomes = np.repeat(unmatched[..., None], len(PARAMS.iouThrs), axis=2)
    if not detections or not labels:
        return outcomes
    ious = mask.iou(_xywh(detections), _xywh(labels), [int(label.crowd) for label in labels])
    ious *= np.equal.outer([box.label for box in detections], [label.label for label in labels])
    evaluation = COCOeval(iouType="bbox")
    for rows, columns in _groups(ious >= min(PARAMS.iouThrs)):
        # `evaluateImg` has no arguments for its boxes: it reads these, by image and class.
        evaluation._dts = {(0, 0): _annotations([detections[row] for row in rows])}
        evaluation._gts = {(0, 0): _annotations([labels[column] for column in columns])}
        evaluation.ious = {(0, 0): ious[np.ix_(rows, columns)]}
        results = [evaluation.evaluateImg(0, 0, areas, len(rows)) for areas in PARAMS.areaRng]
        ignored, matched = (np.array([result[key] for result in results]) > 0 for key in ("dtIgnore", "dtMatches"))
        found = np.where(ignored, Outcome.IGNORED, np.where(matched, Outcome.TRUE, Outcome.FALSE))
        outcomes[rows] = found.transpose(2, 0, 1)
    return outcomes


def in_area_ranges(boxes: Sequence[Box]) -> NDArray[np.bool_]:
    """[boxes, A]"""
    areas = np.array(list(map(_area, boxes)), np.float64)[:, None]
    low, high = np.transpose(PARAMS.areaRng)
    return (areas >= low) & (areas <= high)


def _area(box: Box) -> float:
    # `iscrowd` would excuse every detection inside a difficult object. An area outside all the ranges makes
    # pycocotools ignore the object and still match it by IoU.
    x0, y0, x1, y1 = box.box
    return -1.0 if box.difficult else (x1 - x0) * (y1 - y0) if box.area is None else box.area


def _xywh(boxes: Sequence[Box]) -> NDArray[np.float64]:
    corners = np.array([box.box for box in boxes], np.float64)
    return np.hstack([corners[:, :2], corners[:, 2:] - corners[:, :2]])


def _annotations(boxes: Sequence[Box]) -> list[dict[str, Any]]:
    """Numbered from 1, because pycocotools takes 0 for "unmatched"."""
    return [
        {"id": number, "area": _area(box), "iscrowd": box.crowd, "ignore": box.crowd, "score": box.score or 0.0}
        for number, box in enumerate(boxes, start=1)
    ]


def _groups(close: NDArray[np.bool_]) -> Iterator[tuple[NDArray[np.intp], NDArray[np.intp]]]:
    """close [D, G] -> rows and columns, with any close pair in one group. A box that is close to none is left out."""
    rows, columns = np.flatnonzero(close.any(axis=1)), np.flatnonzero(close.any(axis=0))
    close = close[np.ix_(rows, columns)]
    # Connected components: each box takes the lowest number among its neighbours, until nothing changes.
    of_label = np.arange(len(columns))
    while len(columns):
        of_detection = np.where(close, of_label, len(columns)).min(axis=1)
        lowest = np.where(close, of_detection[:, None], len(columns)).min(axis=0)
        if np.array_equal(lowest, of_label):
            break
        of_label = lowest
    for group in np.unique(of_label // _LABELS_PER_CALL):
        yield rows[of_detection // _LABELS_PER_CALL == group], columns[of_label // _LABELS_PER_CALL == group]
