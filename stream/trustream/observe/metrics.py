"""Defines the Prometheus metrics. No label holds user data, and nothing is counted per event."""

import math
from collections.abc import Callable, Iterable, Iterator

import numpy as np
from numpy.typing import NDArray
from prometheus_client import (
    CollectorRegistry,
    Counter,
    Gauge,
    Info,
    ProcessCollector,
    disable_created_metrics,
)
from prometheus_client.core import HistogramMetricFamily, Metric

from trustream.observe.quality import BufferedQuality
from trustream_core.graph.kinds import EVENT_TYPES

LATENCY_BOUNDS = np.array([0.01, 0.03, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 10, 60, 600, math.inf])
REFRESH_OUTCOMES = ("published", "unchanged", "held_back", "failed")
ERASURE_PLACES = ("snapshots", "journal")
DEAD_LETTER_REASONS = (
    *("bad_json", "bad_encoding", "bad_row", "bad_sign", "bad_field", "bad_time"),
    *("bad_record", "unknown_type", "missing_field", "self_link", "too_large"),
    *("too_many_users", "too_many_links", "too_many_labels"),
)


class Metrics:
    """The metrics of one role, in a registry of their own."""

    def __init__(self) -> None:
        disable_created_metrics()
        self.registry = CollectorRegistry()

    def _counter(self, name: str, meaning: str, **labels: Iterable[str]) -> Counter:
        """Add a counter whose series all start at zero, or `increase` would miss a first rise."""
        counter = Counter(f"trustream_{name}", meaning, labels, registry=self.registry)
        for label, values in labels.items():
            for value in values:
                counter.labels(**{label: value})
        return counter

    def _gauge(self, name: str, meaning: str, start: float = math.nan) -> Gauge:
        gauge = Gauge(f"trustream_{name}", meaning, registry=self.registry)
        gauge.set(start)
        return gauge


class ProcessMetrics(Metrics):
    def __init__(self, role: str, version: str, pid: Callable[[], int | str]) -> None:
        """`pid` gives the process that does the role's work."""
        super().__init__()
        ProcessCollector(registry=self.registry, pid=pid)
        about = Info("trustream", "The role and release of this process", registry=self.registry)
        about.info({"role": role, "version": version})
        self.ready = self._gauge("ready", "1 while /readyz holds")
        self.silence = self._gauge("silence_seconds", "Since the role's loop last turned")
        self.snapshot_every = self._gauge("snapshot_every_seconds", "service.snapshot_every")
        self.refresh_every = self._gauge("refresh_every_seconds", "service.refresh_every")


class ChildMetrics(Metrics):
    def __init__(self) -> None:
        super().__init__()
        self.restarts = self._counter("restarts", "Of children that died or hung", child=())


class ReplicaMetrics(Metrics):
    def __init__(self) -> None:
        super().__init__()
        self.users = self._gauge("users", "Users in the model")
        self.links = self._gauge("links", "Pairs of users with a relation")
        self.journal_lag = self._gauge("journal_lag_records", "Journal records not yet applied")
        self.loads = self._counter("snapshot_loads", "Times that a snapshot was loaded")
        self.divergences = self._counter("divergences", "Times that scores left the leader's")


class ServerMetrics(ReplicaMetrics):
    def __init__(self) -> None:
        super().__init__()
        self.profiles = self._gauge("profiles", "Published profiles that this server holds")


class LearnerMetrics(ReplicaMetrics):
    """A learner's metrics. Only a leader counts events, so sums over all learners are right."""

    def __init__(self) -> None:
        super().__init__()
        self.leader = self._gauge("leader", "1 while this learner leads", 0)
        self.lag = self._gauge("consumer_lag_records", "Input records not yet applied")
        self.blocked = self._gauge("blocked_records", "Input records behind an open transaction")
        self.snapshot_time = self._gauge("snapshot_timestamp_seconds", "When one was last written")
        self.snapshot_failures = self._counter("snapshot_failures", "Snapshots that failed")
        self.deletion_failures = self._counter(
            "deletion_failures", "Times that old data was not deleted", place=ERASURE_PLACES
        )
        self.forget_time = self._gauge("forget_timestamp_seconds", "When one was last applied", 0)
        self._overdue = Gauge(
            "trustream_erasure_overdue_seconds",
            "How long a forgotten user has been kept past the deadline",
            ["place"],
            registry=self.registry,
        )
        self.unsafe_topics = self._gauge(
            "unsafe_topics", "Our topics whose settings void the guarantees", 0
        )
        self.dead_letters = self._counter(
            "dead_letters", "Records not applied", reason=DEAD_LETTER_REASONS
        )
        self.skipped = self._counter("skipped", "Records that map to no event")
        events = self._counter("events", "Events applied", type=EVENT_TYPES)
        self._events = list(map(events.labels, EVENT_TYPES))
        self._event_time = self._gauge("event_timestamp_seconds", "When one was last applied", 0)
        self._threshold = self._gauge("threshold", "The p_trust above which trust is predicted")
        self._auc = self._gauge("window_auc", "AUC of recent predictions")
        self._macro_f1 = self._gauge("window_macro_f1", "Macro-F1 of recent predictions")
        self._drifts = self._counter("drift", "Times that the predictions got clearly worse")
        self.quality, self._drifts_counted = BufferedQuality(), 0
        self.latency = Latency()
        self.registry.register(self.latency)

    def show_overdue(self, place: str, seconds: Callable[[], float]) -> None:
        """Asked at each scrape, so it rises even while the thread that should delete hangs."""
        self._overdue.labels(place).set_function(
            lambda: seconds() if next(iter(self.leader.collect())).samples[0].value else math.nan
        )

    def count_events(self, kinds: NDArray[np.uint8]) -> None:
        for counter, count in zip(self._events, np.bincount(kinds).tolist(), strict=False):
            if count:
                counter.inc(count)
                self._event_time.set_to_current_time()

    def show_quality(self) -> None:
        quality = self.quality.flush()
        self._threshold.set(or_nan(quality.threshold))
        self._auc.set(or_nan(quality.window_auc))
        self._macro_f1.set(or_nan(quality.window_macro_f1))
        self._drifts.inc(quality.drifts - self._drifts_counted)
        self._drifts_counted = quality.drifts

    def stand_by(self) -> None:
        """Clear what only a leader knows, since an old value would raise alerts."""
        self.leader.set(0)
        lagging = self.lag, self.blocked, self.snapshot_time
        for gauge in (*lagging, self._threshold, self._auc, self._macro_f1):
            gauge.set(math.nan)


class RefreshMetrics(Metrics):
    def __init__(self) -> None:
        super().__init__()
        self.leader = self._gauge("refresh_leader", "1 while this refresher leads", 0)
        self.time = self._gauge("refresh_timestamp_seconds", "When profiles were last up to date")
        self.duration = self._gauge("refresh_duration_seconds", "How long the last training took")
        self.f1 = self._gauge("refresh_f1", "Validation micro-F1 of the published refresh")
        self.written = self._counter("profiles_published", "Profiles written to their topic")
        self.tombstones = self._counter("tombstones", "Profiles erased from their topic")
        self.tombstone_time = self._gauge(
            "tombstone_timestamp_seconds", "Forgets before this time have their tombstones"
        )
        self.erasure_time = self._gauge(
            "refresh_erasure_timestamp_seconds", "Forgets before this time left the stored refresh"
        )
        self.unfinished = self._gauge("unfinished_trainings", "In a row, that ended their process")
        outcomes = self._counter(
            "refreshes", "Refreshes, by how they ended", outcome=REFRESH_OUTCOMES
        )
        self.outcomes = {outcome: outcomes.labels(outcome) for outcome in REFRESH_OUTCOMES}

    def stand_by(self) -> None:
        self.leader.set(0)
        erasing = self.tombstone_time, self.erasure_time
        for gauge in (*erasing, self.time, self.duration, self.f1, self.unfinished):
            gauge.set(math.nan)


class Latency:
    """A histogram that takes a column at a time, which the client's own cannot."""

    def __init__(self) -> None:
        self._tally = np.zeros(len(LATENCY_BOUNDS), np.int64), 0.0

    def observe(self, seconds: NDArray[np.float64]) -> None:
        # A producer's clock may be ahead of ours, and a record may have no time.
        known = np.fmax(seconds, 0)
        added = np.bincount(LATENCY_BOUNDS.searchsorted(known), minlength=len(LATENCY_BOUNDS))
        counts, total = self._tally
        self._tally = counts + added, total + float(known.sum())

    def collect(self) -> Iterator[Metric]:
        counts, total = self._tally
        bounds = [str(bound).replace("inf", "+Inf") for bound in LATENCY_BOUNDS]
        yield HistogramMetricFamily(
            "trustream_event_latency_seconds",
            "From a record's Kafka time to the commit of its effects",
            list(zip(bounds, counts.cumsum().tolist(), strict=True)),
            total,
        )


def or_nan(value: float | None) -> float:
    return math.nan if value is None else value
