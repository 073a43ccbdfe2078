"""Publishing a run as the next version of a model that TensorFlow Serving can load."""

from tfdet.export.publishing import publish, republish
from tfdet.runs.exports import default_destination

__all__ = ["default_destination", "publish", "republish"]
