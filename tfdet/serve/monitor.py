"""What the server says about its work: a line for each request, and metrics for Prometheus."""

import time
from collections import Counter as Tally
from collections.abc import Iterable, Iterator
from contextlib import contextmanager

from prometheus_client import CollectorRegistry, Counter, Gauge, Histogram, ProcessCollector, generate_latest

from tfdet.core.console import say
from tfdet.serve.status import Failure

_BUCKETS = (0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 5, 10, 30, 120)


class Monitor:
    """`model` is always a served model's name or empty, so that no caller can make the metrics grow."""

    def __init__(self) -> None:
        self._registry = registry = CollectorRegistry()
        ProcessCollector(registry=registry)
        route = ["model", "route"]
        self._seconds = Histogram(
            "request_seconds", "Time to answer", route, "tfdet", registry=registry, buckets=_BUCKETS
        )
        self._errors, self._detections, self.dropped = (
            Counter(name, meaning, labels, namespace="tfdet", registry=registry)
            for name, meaning, labels in (
                ("errors", "Requests and frames that failed", [*route, "status"]),
                ("detections", "Objects at the threshold", ["model", "class"]),
                ("dropped_frames", "Frames that came while the last was being detected", ["model"]),
            )
        )
        self.version = Gauge("model_version", "The served version", ["model"], namespace="tfdet", registry=registry)
        self.streams = Gauge("open_streams", "Open WebSocket streams", namespace="tfdet", registry=registry)

    @contextmanager
    def request(self, model: str, route: str, caller: str | None) -> Iterator[None]:
        """Without a `caller`, as for each frame of a stream, there is no line."""
        began, status = time.monotonic(), 500
        try:
            yield
            status = 200
        except Failure as failure:
            status = failure.http_status
            raise
        finally:
            seconds = time.monotonic() - began
            if status == 200:
                self._seconds.labels(model, route).observe(seconds)
            else:
                self._errors.labels(model, route, status).inc()
            if caller is not None:
                log(caller, model, route, f"{status} in {1000 * seconds:.0f} ms")

    def found(self, model: str, labels: Iterable[str]) -> None:
        for label, count in Tally(labels).items():
            self._detections.labels(model, label).inc(count)

    def text(self) -> bytes:
        return generate_latest(self._registry)


def log(caller: str, model: str, route: str, outcome: str) -> None:
    say(f"{time.strftime('%Y-%m-%d %H:%M:%S')} {caller} {model}:{route} {outcome}")
