"""The small video recipes' changes for frames that are mostly scenery.

They are measured only together. The likely reasons: mosaics hide most of the little scenery that a few clips have, a
backbone that learns knows it by heart, and zoom and tint take away the size and colour that tell small objects apart.
"""

import math
from collections.abc import Sequence

import numpy as np

from tfdet.config import Layer, Settings, as_layer, flatten, resolve
from tfdet.config.recipes import Recipe
from tfdet.config.training import PARTICULAR_TO_AN_OPTIMIZER
from tfdet.core.console import say
from tfdet.core.records import Record
from tfdet.train.sizes import object_sides

# Nearly all objects are shorter than this share of the frame's side, in frames of at least that many pixels across.
_SHARE, _LEAST_SIDE = 0.3, 256
_PLAIN = {"augment.zoom": 0, "augment.mosaic": 0, "augment.tint": 0, "augment.colour": 0.2, "augment.scale": 0.1}
_SGD = {key: value for key, value in as_layer(Settings()).items() if key in PARTICULAR_TO_AN_OPTIMIZER}


def for_scenery(recipe: Recipe, overrides: Layer, records: Sequence[Record]) -> Recipe:
    """The recipe with other suggestions, if the frames call for them. What was asked for stands."""
    wanted, asked = resolve(*recipe, overrides), flatten(recipe.asked, overrides)
    if not (recipe.suggested and wanted.adapt and wanted.model.is_video and _is_mostly_scenery(records)):
        return recipe
    changes: Layer = {
        **_PLAIN,
        # A rate that is given is meant for a backbone that learns.
        **({} if "train.backbone_rate" in asked else {"train.frozen_stages": 5}),
        # What learns from other frames has its rates set for AdamW.
        **({} if wanted.model.temporal.uses_other_frames else _SGD),
    }
    say("Most of each frame is scenery, so the recipe suggests a frozen backbone and plain augmentation.")
    return Recipe(flatten(recipe.suggested, changes), recipe.asked)


def _is_mostly_scenery(records: Sequence[Record]) -> bool:
    sides = [math.sqrt(math.prod(record.size)) for record in records]
    shares = object_sides(records, [1 / side for side in sides])[1].max(axis=1)
    return bool(np.median(sides) >= _LEAST_SIDE and np.quantile(shares, 0.95) < _SHARE)
