"""A Faust app that joins likely distrust with both users' interests, into moderation alerts.

    KAFKA=127.0.0.1:9092 python examples/moderation_alerts.py worker --without-web

On a secured cluster, set KAFKA_CONFIG to a file of properties instead.
"""

import os

import faust

from trustream.integrations.faust import App, Prediction

ENOUGH_EVIDENCE = 5

app = App(
    "moderation",
    os.environ.get("KAFKA"),
    prefix=os.environ.get("TOPIC_PREFIX", "trustream"),
    kafka_config=os.environ.get("KAFKA_CONFIG"),
    topic_disable_leader=True,  # no task here needs a leader, or the topic that elects one
)
profiles = app.profile_table()


class Alert(faust.Record, include_metadata=False):
    src: str
    dst: str
    p_distrust: float
    interests: list[str]
    shared: list[str]
    seq: int  # a restart may repeat an alert, and this tells


alerts = app.topic("moderation.alerts", key_type=str, key_serializer="raw", value_type=Alert)


def interests(user: str) -> list[str]:
    return profiles[user].labels if user in profiles else []


@app.agent(app.predictions())
async def watch(predictions: faust.StreamT[Prediction]) -> None:
    await alerts.maybe_declare()
    async for each in predictions:
        if each.predicted == "distrust" and each.dst_seen >= ENOUGH_EVIDENCE:
            theirs = interests(each.dst)
            shared = [label for label in theirs if label in interests(each.src)]
            alert = Alert(each.src, each.dst, 1 - each.p_trust, theirs, shared, each.seq)
            await alerts.send(key=each.dst, value=alert)


if __name__ == "__main__":
    app.main()
