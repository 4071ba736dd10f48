"""What a consumer sees, read with another client than the service's, against an unbroken replay."""

import json
import tempfile
from pathlib import Path

import polars as pl
from kafka import KafkaConsumer, TopicPartition
from polars.testing import assert_frame_equal

import trustream
from tests.service.rig.waiting import wait_until

ANSWERED = ["trust", "distrust", "query"]


def read_topic(address, topic, isolation="read_committed"):
    """The key and value of each record, up to the first open transaction."""
    consumer = KafkaConsumer(
        bootstrap_servers=address,
        isolation_level=isolation,
        enable_auto_commit=False,
        auto_offset_reset="earliest",
        fetch_max_wait_ms=50,
        check_crcs=False,  # in pure Python, they take longer than all the rest
        max_poll_records=50_000,
    )
    records = []
    try:
        partitions = [TopicPartition(topic, n) for n in consumer.partitions_for_topic(topic)]
        consumer.assign(partitions)
        ends = consumer.end_offsets(partitions)

        def is_read():
            return all(consumer.position(partition) >= end for partition, end in ends.items())

        while not is_read():
            polled = wait_until(lambda: consumer.poll(100) or is_read(), f"more of {topic}")
            if polled is not True:
                records.extend((r.key, r.value) for each in polled.values() for r in each)
    finally:
        consumer.close()
    return records


def latest(records):
    """What compaction would leave, with None for a tombstone."""
    return {key.decode(): value and json.loads(value) for key, value in records}


def check_predictions(records, sent, since, **replay_options):
    """Each event of the frame `sent` was answered once, as by a replay. Returns that replay.

    Partitions interleave as they like, so the order is taken from `seq`. That places only events
    that are answered: where there are others, send them all to one partition.
    """
    with tempfile.TemporaryDirectory() as folder:
        log = Path(folder, "log.jsonl")
        with log.open("wb") as file:
            file.writelines(value + b"\n" for _, value in records)
        got = pl.read_ndjson(log, infer_schema_length=None)
        assert got["src"].to_list() == [key.decode() for key, _ in records], "wrong keys"
        got = got.sort("seq").filter(pl.col("seq") >= since)
        assert got["seq"].is_unique().all(), "a seq is repeated"
        assert got["seq"][-1] - got["seq"][0] == len(got) - 1, "a seq is missing"
        if sent["type"].is_in(ANSWERED).all():
            assert got["id"].sort().equals(sent["id"].sort()), "an event is lost or repeated"
            sent = got.select("id").join(sent.with_row_index(), on="id", maintain_order="left")
            in_order = sent.select((pl.col("index").diff() > 0).over("src").all()).item()
            assert in_order, "a user's events are out of order"
        sent.write_ndjson(log)
        replayed = trustream.replay(log, **replay_options)
    expected = replayed.predictions
    try:
        assert_frame_equal(got.cast(expected.schema), expected, check_exact=True)
    except AssertionError as error:
        raise AssertionError(f"the scores are not those of an unbroken replay: {error}") from None
    return replayed
