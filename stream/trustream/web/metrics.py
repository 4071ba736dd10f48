"""What the look-ups tell Prometheus. Routes have fixed names, so no label holds user data."""

from collections.abc import Callable
from itertools import product

from prometheus_client import Counter, Histogram

from trustream.observe.metrics import Metrics

ROUTES = {
    ("GET", "/v1/trust"): "trust",
    ("POST", "/v1/trust"): "trust_many",
    ("GET", "/v1/profile"): "profile",
    ("GET", "/v1/suggestions"): "suggestions",
}
STATUSES = 200, 400, 401, 404, 405, 413, 500, 503
BOUNDS = 0.0005, 0.001, 0.003, 0.01, 0.03, 0.1, 0.3, 1


class LookupMetrics(Metrics):
    def __init__(self, age: Callable[[], float]) -> None:
        super().__init__()
        self._gauge("lookup_age_seconds", "Since the as_of of the answers").set_function(age)
        self._requests = Counter(
            "trustream_lookups", "Requests answered", ["route", "status"], registry=self.registry
        )
        self._seconds = Histogram(
            "trustream_lookup_seconds",
            "From a request's headers to the end of its answer",
            ["route"],
            registry=self.registry,
            buckets=BOUNDS,
        )
        for route, status in product([*ROUTES.values(), "other"], STATUSES):
            self._requests.labels(route, status)
            self._seconds.labels(route)

    def count(self, method: str, path: str, status: int, seconds: float) -> None:
        route = ROUTES.get((method, path.rstrip("/")), "other")
        self._requests.labels(route, status).inc()
        self._seconds.labels(route).observe(seconds)
