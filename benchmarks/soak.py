"""Three learners and three brokers under seeded random faults, a calm stretch, and an audit.

    uv run python -m benchmarks.soak

Prints one JSON object. Fails if a prediction is lost, repeated or unlike an unbroken replay's, if
a process stops by itself, or if the memory of the undisturbed leader grows. Needs Linux.
"""

import argparse
import json
import random
import signal
import sys
import tempfile
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from statistics import median

from tests.service.rig.broker import QUICK_ELECTIONS, ThreeBrokers
from tests.service.rig.deployment import Deployment
from tests.service.rig.points import COMMIT, SNAPSHOT
from tests.service.rig.process import Process
from tests.service.rig.waiting import wait_until

USERS = 700
"""Few enough that nearly every pair is linked before memory is measured."""
LEARNERS = 3
CALM_SHARE = 0.4
CALM_ROUNDS = 100
MOST_GROWTH = 1.1


class Storm:
    """Each fault strikes while a portion of the events flows."""

    def __init__(self, service: Deployment, brokers: ThreeBrokers, portion: int) -> None:
        self._service, self._brokers = service, brokers
        self._feed = partial(service.send_links, portion, USERS)
        self.learners = [service.start() for _ in range(LEARNERS)]

    def faults(self) -> dict[str, Callable[[Process], None]]:
        holders = self._brokers.holders(self._service).items()
        return {
            **{f"kill at {point}": partial(self._kill_at, point) for point in COMMIT + SNAPSHOT},
            **{f"pause at {point}": partial(self._pause_at, point) for point in COMMIT},
            "pause in a snapshot": partial(self._pause_at, "file-written"),
            "commit request lost": partial(self._time_out_at, "journaled"),
            "commit reply lost": partial(self._time_out_at, "committed"),
            "kill at any moment": self._kill,
            "kill every learner": self._kill_all,
            "hand over": self._hand_over,
            "damage a snapshot": self._damage_snapshot,
            **{f"kill {duty}": partial(self._kill_broker, holder) for duty, holder in holders},
            **{f"freeze {duty}": partial(self._freeze_broker, holder) for duty, holder in holders},
            "lose two brokers": partial(self._lose_brokers, 2),
            "lose every broker": partial(self._lose_brokers, 3),
        }

    def strike(self, fault: Callable[[Process], None]) -> None:
        fault(self._service.leader())
        for learner in self.learners:
            if not learner.is_running:
                assert learner.exit_status() in (0, -signal.SIGKILL), learner.log
        self.learners = [p if p.is_running else self._service.start() for p in self.learners]
        self._service.settle()

    def _spring(self, leader: Process, point: str, action: str) -> None:
        leader.arm(point, action)
        self._feed()

        def has_sprung() -> bool:
            # The trap needs input after it is set, and another may have been elected meanwhile.
            if not leader.has_reached(point) and not self._service.lag():
                self._service.send_links(10, USERS)
                if leader.metric("leader") == 0:
                    self._service.leader().stop()
            return leader.has_reached(point)

        wait_until(has_sprung, point)

    def _kill_at(self, point: str, leader: Process) -> None:
        self._spring(leader, point, "SIGKILL")
        leader.exit_status()

    def _pause_at(self, point: str, leader: Process) -> None:
        self._spring(leader, point, "SIGSTOP")
        others = [learner for learner in self.learners if learner is not leader]
        wait_until(lambda: any(p.metric("leader") == 1 for p in others), "a takeover")
        leader.signal(signal.SIGCONT)
        wait_until(lambda: leader.metric("leader") == 0, "the sleeper to step down")

    def _time_out_at(self, point: str, leader: Process) -> None:
        epochs = self._epochs()
        self._spring(leader, point, "time out")
        wait_until(lambda: self._epochs() > epochs, "a takeover")

    def _kill(self, leader: Process) -> None:
        self._feed()
        leader.kill()

    def _kill_all(self, _: Process) -> None:
        self._feed()
        for learner in self.learners:
            learner.kill()

    def _hand_over(self, leader: Process) -> None:
        self._feed()
        leader.stop()

    def _damage_snapshot(self, leader: Process) -> None:
        store = self._service.snapshots
        wait_until(lambda: len(store.numbers()) > 1, "two snapshots")
        self._kill_all(leader)
        newest = store.numbers()[0]
        (self._service.state / f"snapshot-{newest:012}/records.npy").write_bytes(b"damaged")
        self.learners[0] = self._service.start()
        wait_until(lambda: newest not in store.numbers(), "the damage to be cleared")

    def _kill_broker(self, holder: Callable[[], int], leader: Process) -> None:
        with self._in_a_transaction(leader):
            self._brokers.stop(victim := holder())
        self._service.await_predictions()
        self._brokers.restart(victim)

    def _freeze_broker(self, holder: Callable[[], int], leader: Process) -> None:
        with self._in_a_transaction(leader):
            self._brokers.send_signal(victim := holder(), signal.SIGSTOP)
        self._service.await_predictions()
        self._brokers.send_signal(victim, signal.SIGCONT)
        self._brokers.await_replicas()

    def _lose_brokers(self, count: int, leader: Process) -> None:
        """Nothing can be committed until they are back, and no learner may exit meanwhile."""
        spared = self._brokers.leader_of(self._service.cluster.journal)
        victims = sorted(self._brokers.IDS, key=spared.__eq__)[:count]
        with self._in_a_transaction(leader):
            for victim in victims:
                self._brokers.stop(victim)
        wait_until(lambda: leader.metric("leader") != 1, "the leader to give up")
        self._brokers.restart(*victims)

    @contextmanager
    def _in_a_transaction(self, leader: Process) -> Iterator[None]:
        self._spring(leader, "journaled", "wait")
        yield
        leader.release("journaled")

    def _epochs(self) -> int:
        return sum(learner.log.count("Leading") for learner in self.learners)


def calm_memory(service: Deployment, portion: int) -> list[int]:
    """The leader's resident megabytes in each fifth of a stretch with no faults."""
    leader, samples = service.leader(), []
    for _ in range(CALM_ROUNDS):
        service.send_links(portion, USERS)
        service.settle()
        samples.append(leader.metric("process_resident_memory_bytes") / 1e6)
    fifth = CALM_ROUNDS // 5
    return [round(median(samples[at : at + fifth])) for at in range(0, CALM_ROUNDS, fifth)]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--faults", type=int, default=84)
    parser.add_argument("--events", type=int, default=5_000_000)
    parser.add_argument("--keep", type=Path, help="a new folder in which to leave the logs")
    options = parser.parse_args()
    with (
        tempfile.TemporaryDirectory() as scratch,
        ThreeBrokers(Path(scratch, "kafka"), QUICK_ELECTIONS) as brokers,
        Deployment(brokers.address, options.keep or Path(scratch)) as service,
    ):
        service.options += ["--set=service.snapshot_every=1", "--set=service.keep_journal=0"]
        storm = Storm(service, brokers, int(options.events * (1 - CALM_SHARE) / options.faults) + 1)
        faults = storm.faults()
        names = (list(faults) * options.faults)[: options.faults]
        random.Random(options.seed).shuffle(names)
        for number, name in enumerate(names, 1):
            print(f"{number}: {name}", file=sys.stderr)
            storm.strike(faults[name])
        leader = service.leader()
        for standby in (learner for learner in storm.learners if learner is not leader):
            standby.kill()
        memory = calm_memory(service, int(options.events * CALM_SHARE / CALM_ROUNDS))
        print(f"auditing; the leader's megabytes were {memory}", file=sys.stderr)
        audited = len(service.audit().predictions)
        takeovers = sum(process.log.count("Leading") for process in service.processes)
    counts = {"faults": len(names), "takeovers": takeovers, "predictions_audited": audited}
    print(json.dumps(counts | {"leader_megabytes": memory, "kinds": Counter(sorted(names))}))
    if memory[-1] > MOST_GROWTH * memory[1]:
        sys.exit("the leader's memory grew")


if __name__ == "__main__":
    main()
