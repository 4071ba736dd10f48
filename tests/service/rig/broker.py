"""Apache Kafka, by way of deploy/local-kafka."""

import os
import signal
import socket
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path

from confluent_kafka import KafkaException
from confluent_kafka.admin import AdminClient

from tests.service.rig.waiting import wait_until

ROOT = Path(__file__).parents[3]
QUICK_ELECTIONS = "group.min.session.timeout.ms=1000"


class Broker:
    def __init__(self, folder, *properties, sasl_ssl_port=None):
        self.folder = folder
        self._options = [f"--data={folder}", *(f"--property={each}" for each in properties)]
        if sasl_ssl_port:
            self._options.append(f"--sasl-ssl-port={sasl_ssl_port}")

    def __enter__(self):
        self.start()
        return self

    def __exit__(self, *_):
        self.kill()

    def start(self):
        """After `kill`, this resumes the same broker on the same port."""
        command = [sys.executable, ROOT / "deploy/local-kafka", *self._options]
        self._process = subprocess.Popen(command, stdout=subprocess.PIPE, start_new_session=True)
        with self._process.stdout as output:
            self.address = output.readline().decode().strip()
        assert self.address, "Kafka did not start"

    def kill(self):
        if self._process.poll() is None:
            os.killpg(self._process.pid, signal.SIGKILL)
            self._process.wait()
            wait_until(lambda: not any(map(listens, self.address.split(","))), "Kafka to die")


class ThreeBrokers(Broker):
    """A cluster with Kafka's default timeouts. Its brokers have the ids 1, 2 and 3."""

    IDS = 1, 2, 3

    def __init__(self, folder, *properties):
        super().__init__(folder, *properties)
        self._options.append("--brokers=3")
        self._restarted = []

    def kill(self):
        for broker in self._restarted:
            broker.kill()
        super().kill()

    def address_of(self, broker):
        return self.address.split(",")[broker - 1]

    def send_signal(self, broker, number):
        os.kill(self._pid(broker), number)

    def stop(self, broker, number=signal.SIGKILL):
        process = Path(f"/proc/{self._pid(broker)}")
        self.send_signal(broker, number)
        wait_until(lambda: not process.exists(), f"broker {broker} to end")

    def restart(self, *brokers):
        """Start those that were stopped, and wait until every replica has caught up."""
        started = [Broker(self.folder / f"broker-{broker}") for broker in brokers]
        self._restarted += started
        with ThreadPoolExecutor() as pool:  # one alone may lack a quorum
            list(pool.map(Broker.start, started))
        self.await_replicas()

    def await_replicas(self):
        def are_in_sync():
            topics = self.topics().values()
            each = [partition for topic in topics for partition in topic.partitions.values()]
            return each and all(len(p.isrs) == len(p.replicas) for p in each)

        wait_until(are_in_sync, "every replica to catch up")

    def holders(self, service):
        """For each duty that a broker has towards a service, a function that finds that broker."""
        topics = {
            "the journal's leader": service.cluster.journal,
            "the transaction coordinator": "__transaction_state",
            "the group coordinator": "__consumer_offsets",
        }
        return {duty: partial(self.leader_of, topic) for duty, topic in topics.items()}

    def leader_of(self, topic):
        """The broker that leads the first partition. An internal topic has no other."""

        def find():
            found = self.topics().get(topic)
            return found and max(found.partitions[0].leader, 0)

        return wait_until(find, f"a leader of {topic}")

    def topics(self):
        """As a new client sees them, or none if it gets no answer."""
        try:
            client = AdminClient({"bootstrap.servers": self.address, "log_level": 0})
            return client.list_topics(timeout=3).topics
        except KafkaException:
            return {}

    def _pid(self, broker):
        return int((self.folder / f"broker-{broker}/pid").read_text())


def listens(address):
    host, port = address.split(":")
    with socket.socket() as probe:
        return probe.connect_ex((host, int(port))) == 0


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]
