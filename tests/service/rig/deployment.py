"""One service on a broker: its topics, its state folder, its processes and what it was sent."""

import json
import secrets
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

import polars as pl

from tests.service.rig import audit, events
from tests.service.rig.process import Process
from tests.service.rig.waiting import PATIENCE, wait_until
from trustream.kafka.admin import Admin, distance
from trustream.kafka.cluster import Cluster
from trustream.kafka.producer import Records, deliver
from trustream.kafka.topics import ensure_topics
from trustream.snapshots.store import SnapshotStore

BRISK = ("--set=service.snapshot_every=0.3", "--set=service.keep_journal=0")
"""Options with which snapshots and truncation happen all the time."""


class Deployment:
    def __init__(self, address, folder, partitions=8):
        self.cluster = Cluster(address, f"t{secrets.token_hex(4)}")
        self.admin, self.folder, self.state = Admin(self.cluster), folder, folder / "state"
        self.options = ["--set=service.session_timeout=2"]
        self.processes, self.sent = [], []
        if partitions:
            ensure_topics(self.admin, partitions)

    def __enter__(self):
        return self

    def __exit__(self, *_):
        for process in self.processes:
            process.kill()

    @property
    def snapshots(self):
        return SnapshotStore(self.state)

    @property
    def where(self):
        return [f"--bootstrap-servers={self.cluster.servers}", f"--prefix={self.cluster.prefix}"]

    def start(self, *options, role="learner", traps=None, **how):
        options = [*self.where, f"--state={self.state}", f"--role={role}", *self.options, *options]
        folder = self.folder / f"{role}-{len(self.processes)}"
        self.processes.append(Process(folder, options, traps or {}, **how))
        return self.processes[-1]

    def command(self, *words, status=0):
        command = [sys.executable, "-m", "trustream", *words, *self.where]
        done = subprocess.run(command, capture_output=True, text=True, timeout=PATIENCE)
        assert done.returncode == status, done.stderr
        return done

    def send_links(self, count=500, users=300):
        self.send(events.links(sum(map(len, self.sent)), count, users))

    @contextmanager
    def feeding(self, count=200, users=300):
        """Links keep arriving, several times a second."""
        done = threading.Event()

        def feed():
            while not done.wait(0.2):
                self.send_links(count, users)

        with ThreadPoolExecutor(1) as pool:
            feeder = pool.submit(feed)
            try:
                yield
            finally:
                done.set()
            feeder.result()

    def await_predictions(self):
        """Wait until the input that has arrived by now, in every partition, has been applied."""
        ends = wait_until(lambda: self.admin.ends(self.cluster.inputs), "the input's leaders")
        wait_until(lambda: not distance(self.admin.input_offsets(), ends), "predictions")

    def send(self, some):
        """Events as a frame or as dictionaries, keyed by their user."""
        frame = pl.DataFrame(some, infer_schema_length=None)
        self.sent.append(frame)
        keys = frame.select(pl.coalesce(pl.col("^(src|user)$"))).to_series()
        self.send_raw(frame.write_ndjson().encode().splitlines(), keys)

    def send_raw(self, values, keys=None):
        keys = [None] * len(values) if keys is None else keys
        deliver(self.cluster, [Records(self.cluster.events, keys, values)])

    def lag(self):
        return distance(self.admin.input_offsets(), self.admin.ends(self.cluster.inputs))

    def settle(self, patience=PATIENCE):
        """Wait until all input is committed, and its outputs can be read."""
        outputs = [self.cluster.predictions, self.cluster.dead_letters]
        wait_until(lambda: not self.lag(), "the input to be applied", patience)
        written = self.admin.ends(outputs, committed=False)
        wait_until(lambda: not distance(self.admin.ends(outputs), written), "transactions to end")

    def leader(self):
        def find():
            return next(
                (p for p in self.processes if p.is_running and p.metric("leader") == 1), None
            )

        return wait_until(find, "a leader")

    def journal_start(self):
        return self.admin.journal_start()

    def read(self, topic, **how):
        return audit.read_topic(self.cluster.servers, topic, **how)

    def profiles(self):
        return audit.latest(self.read(self.cluster.profiles))

    def dead_letters(self):
        return [json.loads(value) for _, value in self.read(self.cluster.dead_letters)]

    def audit(self, since=0, **replay_options):
        """Check the predictions from `seq` `since` on."""
        self.settle()
        sent = pl.concat(self.sent, how="diagonal_relaxed")
        settings = {"profiles.enabled": False} | replay_options.pop("settings", {})
        records = self.read(self.cluster.predictions)
        return audit.check_predictions(records, sent, since, settings=settings, **replay_options)
