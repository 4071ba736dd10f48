"""Apache Kafka, by way of deploy/local-kafka."""

import os
import signal
import socket
import subprocess
import sys
from pathlib import Path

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
            wait_until(lambda: not listens(self.address), "the broker to die")


def listens(address):
    host, port = address.split(":")
    with socket.socket() as probe:
        return probe.connect_ex((host, int(port))) == 0


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]
