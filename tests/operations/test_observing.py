"""The log, the metrics and the probes' port, without a service."""

import json
import math
import re
import subprocess
import sys

import numpy as np
import polars as pl
import pytest
from prometheus_client import CollectorRegistry

from tests.service.rig.broker import ROOT, free_port
from trustream.errors import TrustreamError
from trustream.ingest.batch import PREDICTIONS
from trustream.observe.endpoint import serving
from trustream.observe.metrics import LearnerMetrics
from trustream.observe.quality import WindowQuality
from trustream.service.health import Health, Stopped

EVERY_KIND_OF_LINE = """
import logging, threading, warnings
from trustream.kafka.cluster import Cluster
from trustream.observe.logs import log_as

log_as("json", "learner")
logging.getLogger("trustream.any").info('two\\nlines and a "quote"')
logging.getLogger("library").info("chatter")
warnings.warn("a warning")
thread = threading.Thread(target=lambda: 1 / 0)
thread.start()
thread.join()
# A producer that is given a consumer's property warns of it.
Cluster("", "prefix").producer({"log_level": 4, "fetch.min.bytes": 1}).poll(0.1)
"""


def test_warnings_threads_and_librdkafka_all_go_to_the_json_log():
    done = subprocess.run([sys.executable, "-c", EVERY_KIND_OF_LINE], capture_output=True)
    ours, warning, crash, *kafka = map(json.loads, done.stderr.splitlines())
    assert (ours["message"], ours["level"]) == ('two\nlines and a "quote"', "info")
    assert "a warning" in warning["message"]
    assert "ZeroDivisionError" in crash["exception"]
    assert any("fetch.min.bytes" in line["message"] for line in kafka)


def test_every_documented_reason_is_counted_from_zero():
    table = (ROOT / "docs/events.md").read_text().partition("| reason |")[2].partition("\n\n")[0]
    reasons = re.findall(r"`(\w+)`", "".join(re.findall(r"^\|[^|]+", table, re.MULTILINE)))
    registry = LearnerMetrics().registry
    assert len(reasons) > 10
    for reason in reasons:
        assert registry.get_sample_value("trustream_dead_letters_total", {"reason": reason}) == 0


def test_a_record_from_the_future_or_with_no_time_is_still_counted():
    metrics = LearnerMetrics()
    metrics.latency.observe(np.array([-5, math.nan, 0.1, 2]))
    value = metrics.registry.get_sample_value
    assert value("trustream_event_latency_seconds_count") == 4
    assert value("trustream_event_latency_seconds_sum") == 2.1
    assert value("trustream_event_latency_seconds_bucket", {"le": "0.1"}) == 3


def test_small_batches_give_the_quality_of_one_large_one():
    p_trust, luck = np.random.default_rng(0).random((2, 3000))
    columns = {"p_trust": p_trust, "threshold": luck, "seq": np.arange(3000), "standing": None}
    for name, cut in {"actual": luck, "predicted": 0.5}.items():
        columns[name] = np.where(p_trust > cut, "trust", "distrust")
    predictions = pl.DataFrame(columns).cast({name: PREDICTIONS[name] for name in columns})
    metrics, whole = LearnerMetrics(), WindowQuality()
    whole.update(predictions)
    for batch in predictions.iter_slices(100):
        metrics.quality.update(batch)
    metrics.show_quality()
    assert metrics.registry.get_sample_value("trustream_window_auc") == whole.window_auc > 0.8
    assert metrics.registry.get_sample_value("trustream_threshold") == whole.threshold


def test_a_process_that_falls_behind_or_is_stopping_is_not_ready():
    health = Health()
    health.ready = True
    assert health.why_unready() is None
    health.ready = False
    assert health.why_unready() == "behind the journal"
    health.ready = health.stopping = True
    with pytest.raises(Stopped):
        health.heartbeat()
    assert (health.why_unready(), health.why_stuck()) == ("stopping", None)


def test_a_port_that_is_taken_is_named():
    where = "127.0.0.1", free_port(), CollectorRegistry(), {}
    with (
        serving(*where),
        pytest.raises(TrustreamError, match=f"{where[1]}.*--metrics-port"),
        serving(*where),
    ):
        pass
