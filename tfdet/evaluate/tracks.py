"""The scores of tracks, beside those of boxes."""

from collections.abc import Iterable, Iterator, Sequence
from importlib.util import find_spec
from typing import Any

from tfdet.core.console import say, warn
from tfdet.core.records import Box, Record
from tfdet.metrics.tracks import track_scores, with_ids


class TrackScorer:
    """It keeps only the boxes that have ids, which are those that reach the threshold."""

    def __init__(self, labels: Sequence[Record]) -> None:
        self._labels = with_ids(labels)
        self._tracked: dict[str, list[Box]] = {}

    def noting(self, results: Iterable[Record]) -> Iterator[Record]:
        for result in results:
            self._tracked[result.image] = [box for box in result.boxes or () if box.track is not None]
            yield result

    def scores(self, linked: bool) -> dict[str, Any]:
        """Results that were not `linked` may have come with ids."""
        if not linked and not any(self._tracked.values()):
            return {}
        if not self._labels:
            say("The labels have no track ids, so the tracks are not scored.")
        elif find_spec("trackeval") is None:
            warn("HOTA, IDF1 and MOTA need TrackEval. Run `pip install trackeval`, or install tfdet[tracks].")
        else:
            return {"tracks": track_scores(self._labels, self._tracked)}
        return {}
