"""How likely a detection is to have a label, going by how this data's other detections of its class fared.

A score alone would mislead. Labellers may pass over faint, small or cut-off objects of one class and none of another,
and do some images more thoroughly than others.
"""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from tfdet.metrics.overlap import Floats

# With few detections, the weights stay near those that take the score at its word: a Gaussian prior of this precision.
_PRIOR = 3.0
_STEPS = 25
_NEAR_EDGE = 0.005


def describe(boxes: Floats, scores: Floats, size: Sequence[int]) -> Floats:
    """[N, F], for detections in one image: the score's log-odds, 1, whether it is cut off, and its log size."""
    bounded, sides = np.clip(scores, 1e-3, 1 - 1e-3), np.maximum(size, 1)
    margins = np.hstack([boxes[:, :2], sides - boxes[:, 2:]]) / np.tile(sides, 2)
    extent = np.log(np.maximum(boxes[:, 2:] - boxes[:, :2], 1)).mean(axis=1)
    return np.column_stack(
        [np.log(bounded / (1 - bounded)), np.ones(len(boxes)), margins.min(axis=1) < _NEAR_EDGE, extent]
    )


def labelled_odds(features: Floats, images: NDArray[np.intp], is_labelled: NDArray[np.bool_]) -> Floats:
    """[N], for one class's detections, by logistic regression. An image's own habit is judged without the detection."""
    extent = features[:, 3] - np.mean(features[is_labelled, 3] if is_labelled.any() else features[:, 3])
    features = np.column_stack([features[:, :3], extent, extent**2])
    chance = _logistic(_fitted(features, is_labelled))
    surplus, spread = (
        np.bincount(images, each)[images] - each for each in (is_labelled - chance, chance * (1 - chance))
    )
    return np.exp(_fitted(np.column_stack([features, surplus / (spread + _PRIOR)]), is_labelled))


def _fitted(features: Floats, is_labelled: NDArray[np.bool_]) -> Floats:
    """The log-odds, by Newton's method."""
    identity = np.eye(features.shape[1])
    weights = np.zeros(features.shape[1])
    for _ in range(_STEPS):
        chance = _logistic(features @ weights)
        slope = features.T @ (is_labelled - chance) - _PRIOR * (weights - identity[0])
        weights += np.linalg.solve(features.T * (chance * (1 - chance)) @ features + _PRIOR * identity, slope)
    return np.clip(features @ weights, -30, 30)


def _logistic(logits: Floats) -> Floats:
    return 0.5 + 0.5 * np.tanh(logits / 2)
