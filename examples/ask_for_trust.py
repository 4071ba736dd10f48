"""Tell a running service what two users did, and ask whether a third will trust the same seller.

python examples/ask_for_trust.py 127.0.0.1:9092
"""

import argparse
import uuid

from trustream.integrations.client import Client, LinkEvent

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("servers", nargs="?", metavar="HOST:PORT")
parser.add_argument("--prefix", default="trustream")
parser.add_argument("--kafka-config", metavar="FILE")
options = parser.parse_args()

with Client(options.servers, prefix=options.prefix, kafka_config=options.kafka_config) as client:
    client.send(LinkEvent("trust", "ann", "bob"), {"type": "trust", "src": "eve", "dst": "bob"})
    question = uuid.uuid4().hex
    client.send(LinkEvent("query", "joe", "bob", id=question))

    answer = next(each for each in client.predictions() if each.id == question)
    print(f"joe will trust bob with probability {answer.p_trust:.2f}")

    profile = client.profile_table().get("bob")
    print("bob is interested in", profile.labels if profile else "nothing that is known yet")
