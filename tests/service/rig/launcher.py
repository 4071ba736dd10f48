"""`trustream` with traps in it: at a named point, the process does what a file tells it to.

The folder of these files is in TRAPS. SABOTAGE takes a safeguard out, to show that tests notice.
"""

import math
import os
import signal
import time
from dataclasses import replace
from pathlib import Path

from confluent_kafka import KafkaError, KafkaException, Producer

from trustream.cli import main
from trustream.kafka import cluster
from trustream.kafka.admin import Admin
from trustream.kafka.errors import failure
from trustream.kafka.journal import JournalReader
from trustream.service import inputs
from trustream.service.refresher import profile_writer, role
from trustream.snapshots.store import SnapshotStore

TRAPS = Path(os.environ["TRAPS"])
SABOTAGE = os.environ.get("SABOTAGE")


def reach(point):
    trap = TRAPS / point
    if not trap.exists():
        return None
    action = trap.read_text()
    sprung = trap.rename(trap.with_suffix(".sprung"))
    if action.startswith("SIG"):
        os.kill(os.getpid(), signal.Signals[action])
    while action == "wait" and sprung.exists():
        time.sleep(0.02)
    if action == "time out":
        raise KafkaException(KafkaError(KafkaError._TIMED_OUT))
    return action


class TrappedProducer(Producer):
    """Only transactions that carry predictions or profiles reach the points of a commit."""

    def __init__(self, config):
        if SABOTAGE == "fencing":
            config = config | {"transactional.id": f"{config['transactional.id']}.{os.getpid()}"}
        super().__init__(config)
        self.carrying = False

    def init_transactions(self, timeout):
        reach("elected")
        super().init_transactions(timeout)

    def produce(self, topic, *record, **more):
        if not self.carrying and topic.endswith((".predictions", ".profiles")):
            self.carrying = True
            reach("applied")
        super().produce(topic, *record, **more)

    def flush(self, timeout):
        left = super().flush(timeout)
        if self.carrying:
            reach("produced")
        return left

    def commit_transaction(self, timeout):
        carrying, self.carrying = self.carrying, False
        if carrying and (TRAPS / "journaled").exists():
            super().flush(timeout)
            reach("journaled")
        super().commit_transaction(timeout)
        if carrying:
            reach("committed")


def wrap(owner, name):
    def install(wrapper):
        original = getattr(owner, name)
        setattr(owner, name, lambda *arguments: wrapper(original, *arguments))

    return install


@wrap(SnapshotStore, "_write")
def _(write, store, path, *data):
    write(store, path, *data)
    reach("manifest-written" if path.endswith(".partial") else "file-written")


@wrap(SnapshotStore, "save")
def _(save, *arguments):
    save(*arguments)
    reach("renamed")


@wrap(Admin, "truncate_journal")
def _(truncate, *arguments):
    reach("pruned")
    truncate(*arguments)
    reach("truncated")


@wrap(JournalReader, "read")
def _(read, *arguments):
    if reach("journal-read"):
        raise failure(KafkaError(KafkaError._AUTO_OFFSET_RESET))
    return read(*arguments)


@wrap(inputs, "input_ends")
def _(ends, *arguments):
    reach("measuring-lag")
    if reach("measured-lag"):
        raise failure(KafkaError(KafkaError.NOT_LEADER_FOR_PARTITION))
    return ends(*arguments)


@wrap(role, "refresh")
def _(refresh, *arguments):
    if reach("training") == "spoil":
        return replace(refresh(*arguments), f1=0.0)
    trained = refresh(*arguments)
    reach("trained")
    return trained


cluster.Producer = TrappedProducer
profile_writer.CHUNK = 50
if SABOTAGE in ("replay", "checksum", "scores"):
    from trustream.service import replica

    if SABOTAGE == "replay":
        replica.Replica._apply_steps = lambda *_: None
    elif SABOTAGE == "checksum":
        replica.checksum = lambda _: -1
    else:

        @wrap(replica.Engine, "apply")
        def _(apply, *arguments):
            applied = apply(*arguments)
            spoiled = applied.predictions.with_columns(p_trust=math.nan)
            is_warm_up = spoiled["id"].has_nulls()
            return applied if is_warm_up else applied._replace(predictions=spoiled)


if __name__ == "__main__":
    main()
