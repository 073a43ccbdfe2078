"""The public interfaces for a backbone or an aggregator of your own. See docs/reference/extending.md."""

from tfdet.models.backbone import Backbone
from tfdet.models.video.aggregator import Aggregator, Rows

__all__ = ["Aggregator", "Backbone", "Rows"]
