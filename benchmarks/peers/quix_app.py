# /// script
# requires-python = ">=3.11"
# dependencies = ["quixstreams>=3.28", "river>=0.28"]
# ///
"""Quix Streams with River, exactly once.

It has its built-in JSON codec (orjson), its default checkpoint of 5 seconds, the bare loop's client
settings, and no check for a lost broker after each record. The model is a plain object in one
process: a second process would see only some of a target's links, and Quix's state store would
serialise the rows for each event. So, unlike trustream, it would lose its model in a crash. With a
broker address, Quix Streams does not contact Quix Cloud.
"""

import sys
from functools import partial

from biased_mf import answer, new_model
from kafka_loop import CONSUMER, PRODUCER
from quixstreams import Application


def main(servers: str, group: str, events: str, predictions: str) -> None:
    app = Application(
        servers,
        consumer_group=group,
        auto_offset_reset="earliest",
        processing_guarantee="exactly-once",
        consumer_extra_config=dict(CONSUMER),
        producer_extra_config=dict(PRODUCER),
        broker_availability_timeout=0,
        use_changelog_topics=False,
        loglevel="WARNING",
    )
    answers = app.dataframe(app.topic(events)).apply(partial(answer, new_model()))
    answers.to_topic(app.topic(predictions))
    app.run()


if __name__ == "__main__":
    main(*sys.argv[1:])
