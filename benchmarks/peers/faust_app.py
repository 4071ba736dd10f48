# /// script
# requires-python = ">=3.11"
# dependencies = ["aiokafka<0.15", "faust-streaming>=0.15", "orjson", "river>=0.28", "uvloop"]
# ///
"""Faust with River, exactly once.

It has its Cython extensions, uvloop and orjson, plain dictionaries in place of `faust.Record`, a
larger stream buffer and producer batches, and no web server. It commits on its default timer, and
does not wait for each record's acknowledgement. As with Quix Streams, the model is a plain object
in one process.
"""

import asyncio
import sys

import faust
import uvloop
from biased_mf import answer, new_model


def main(servers: str, group: str, events: str, predictions: str) -> None:
    asyncio.set_event_loop(loop := uvloop.new_event_loop())
    app = faust.App(
        group,
        broker=f"kafka://{servers}",
        loop=loop,
        processing_guarantee="exactly_once",
        key_serializer="raw",
        stream_buffer_maxsize=65_536,
        producer_linger=0.05,
        producer_max_batch_size=500_000,
        topic_disable_leader=True,
        web_enabled=False,
    )
    model, out = new_model(), app.topic(predictions)

    @app.agent(app.topic(events))
    async def learn(stream: faust.Stream) -> None:
        async for key, event in stream.items():
            await out.send(key=key, value=answer(model, event))

    faust.Worker(app, loop=loop, loglevel="WARNING").execute_from_commandline()


if __name__ == "__main__":
    main(*sys.argv[1:])
